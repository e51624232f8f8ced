//! Figures of merit for a set of tables.

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use weft_fabric::{NodeId, PortId};

use crate::column::Column;
use crate::engine::file;
use crate::graph::FULL_SPEED;
use crate::network::Network;
use crate::tables::Tables;
use crate::verify::Survey;
use crate::{Input, RoutingError, Violation};

/// Enough flows for three digits.
const SAMPLED_FLOWS: usize = 200_000;

/// Hosts are adapter and router ports, without aggregation nodes. Each is addressed by its base LID.
#[derive(Clone, Debug, PartialEq)]
pub struct Analysis {
    pub switches: usize,
    pub hosts: usize,
    pub credit_loop: bool,
    /// At index n, the ordered pairs of hosts whose route crosses n links between switches.
    pub hops: Vec<u64>,
    /// Each direction of each link between switches that may be used, the busiest first.
    pub links: Vec<LinkLoad>,
    /// The mean share of a link that a flow gets when every host sends to one random other, all links being
    /// taken as equally fast.
    pub permutation_bandwidth: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LinkLoad {
    pub from: PortId,
    /// Ordered pairs of hosts.
    pub paths: u64,
}

/// Measures the tables in `input.fabric`, which must reach everything but may have a credit loop.
pub fn analyse(input: &Input) -> Result<Analysis, Violation> {
    let network = Network::new(input)?;
    let tables = Tables::programmed(&network);
    let survey = Survey::of(&network, &tables, &network.targets);
    Ok(measure(&network, &tables, &survey, survey.judge(&network, true)?))
}

/// What the tables of a dump would do, with nothing repaired.
#[derive(Clone, Debug, PartialEq)]
pub struct Judgement {
    /// A flow that does not arrive has no hops, loads no link and gets no bandwidth.
    pub analysis: Analysis,
    /// How many LIDs some switch must reach and does not.
    pub broken_lids: usize,
    /// One for the first of those LIDs, and one for a credit loop among the routes that arrive.
    pub violations: Vec<Violation>,
    /// The switches that need tables.
    pub switches: Vec<NodeId>,
}

/// Measures `input.policy.lfts`.
pub fn judge(input: &Input) -> Result<Judgement, RoutingError> {
    let network = Network::new(input)?;
    let tables = file::load(&network, &input.policy.lfts);
    let mut survey = Survey::of(&network, &tables, &network.targets);
    let unreachable = survey.judge(&network, true).err();
    let broken_lids = std::mem::take(&mut survey.broken).len();
    let credit_loop = survey.judge(&network, false).err();
    let analysis = measure(&network, &tables, &survey, credit_loop.is_some());
    let violations = unreachable.into_iter().chain(credit_loop).collect();
    Ok(Judgement { analysis, broken_lids, violations, switches: network.graph.nodes })
}

fn measure(network: &Network, tables: &Tables, survey: &Survey, credit_loop: bool) -> Analysis {
    let graph = &network.graph;
    let loads =
        survey.paths.iter().zip(0..).map(|(&paths, channel)| LinkLoad { from: graph.port(channel), paths });
    let mut links: Vec<LinkLoad> = loads.collect();
    links.sort_by_key(|link| std::cmp::Reverse(link.paths));

    let hosts = network.host_layers().into_iter().next().unwrap_or_default();
    let (mut hops, mut column) = (Vec::new(), Column::new(graph));
    for target in &hosts {
        column.follow(graph, tables, target);
        for switch in graph.switches() {
            let pairs = network.hosts(switch) - u32::from(switch == target.home);
            if let Some(count) = column.hops(switch).filter(|_| pairs > 0) {
                hops.resize(hops.len().max(count as usize + 1), 0);
                hops[count as usize] += u64::from(pairs);
            }
        }
    }
    let permutation_bandwidth =
        permutation_bandwidth(network, tables, &vec![FULL_SPEED; graph.channels.len()]);
    Analysis { switches: graph.len(), hosts: hosts.len(), credit_loop, hops, links, permutation_bandwidth }
}

/// As a share of the fastest link, where `slowness` is by channel.
pub fn permutation_bandwidth(network: &Network, tables: &Tables, slowness: &[u32]) -> f64 {
    let hosts = network.host_layers().into_iter().next().unwrap_or_default();
    if hosts.is_empty() {
        return 1.0;
    }
    let graph = &network.graph;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let (rounds, mut shares) = ((SAMPLED_FLOWS / hosts.len()).min(1000), 0.0);
    let (mut partners, mut crossed, mut ends) = (hosts.clone(), Vec::new(), Vec::new());
    let mut path = Vec::new();
    for _ in 0..rounds {
        partners.shuffle(&mut random);
        let mut flows = vec![0_u32; graph.channels.len()];
        for (source, partner) in hosts.iter().zip(&partners) {
            if partner.route_from(graph, source.home, |at| tables.get(at, partner.lid), &mut path) {
                path.iter().for_each(|&exit| flows[exit as usize] += slowness[exit as usize]);
                ends.push(crossed.len()..crossed.len() + path.len());
                crossed.extend(path.iter().map(|&exit| exit as usize));
            }
        }
        let sharing = ends
            .drain(..)
            .map(|path| crossed[path].iter().map(|&exit| flows[exit]).max().unwrap_or(FULL_SPEED));
        shares += sharing.map(|flows| f64::from(FULL_SPEED) / f64::from(flows)).sum::<f64>();
        crossed.clear();
    }
    shares / (rounds * hosts.len()) as f64
}
