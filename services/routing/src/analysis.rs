//! Figures of merit for a set of tables.

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use weft_fabric::PortId;

use crate::column::Column;
use crate::graph::FULL_SPEED;
use crate::network::Network;
use crate::tables::Tables;
use crate::verify::Survey;
use crate::{Input, Violation};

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
    let (graph, tables) = (&network.graph, Tables::programmed(&network));
    let survey = Survey::of(&network, &tables, &network.targets);
    let credit_loop = survey.judge(&network, true)?;
    let loads =
        survey.paths.iter().zip(0..).map(|(&paths, channel)| LinkLoad { from: graph.port(channel), paths });
    let mut links: Vec<LinkLoad> = loads.collect();
    links.sort_by_key(|link| std::cmp::Reverse(link.paths));

    let hosts = network.host_layers().into_iter().next().unwrap_or_default();
    let (mut hops, mut column) = (Vec::new(), Column::new(graph));
    for target in &hosts {
        column.follow(graph, &tables, target);
        for switch in graph.switches() {
            let pairs = network.hosts(switch) - u32::from(switch == target.home);
            if let Some(count) = column.hops(switch).filter(|_| pairs > 0) {
                hops.resize(hops.len().max(count as usize + 1), 0);
                hops[count as usize] += u64::from(pairs);
            }
        }
    }
    let permutation_bandwidth =
        permutation_bandwidth(&network, &tables, &vec![FULL_SPEED; graph.channels.len()]);
    Ok(Analysis {
        switches: graph.len(),
        hosts: hosts.len(),
        credit_loop,
        hops,
        links,
        permutation_bandwidth,
    })
}

/// As a share of the fastest link, where `slowness` is by channel. The routes to all hosts must arrive.
pub fn permutation_bandwidth(network: &Network, tables: &Tables, slowness: &[u32]) -> f64 {
    let hosts = network.host_layers().into_iter().next().unwrap_or_default();
    if hosts.is_empty() {
        return 1.0;
    }
    let graph = &network.graph;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let (rounds, mut shares) = ((SAMPLED_FLOWS / hosts.len()).min(1000), 0.0);
    let (mut partners, mut crossed, mut ends) = (hosts.clone(), Vec::new(), Vec::new());
    for _ in 0..rounds {
        partners.shuffle(&mut random);
        let mut flows = vec![0_u32; graph.channels.len()];
        for (source, partner) in hosts.iter().zip(&partners) {
            let (start, mut at) = (crossed.len(), source.home);
            while at != partner.home {
                let step = graph.step_at(at, tables.get(at, partner.lid));
                flows[step.channel as usize] += slowness[step.channel as usize];
                crossed.push(step.channel as usize);
                at = step.to;
            }
            ends.push(start..crossed.len());
        }
        let sharing = ends
            .drain(..)
            .map(|path| crossed[path].iter().map(|&exit| flows[exit]).max().unwrap_or(FULL_SPEED));
        shares += sharing.map(|flows| f64::from(FULL_SPEED) / f64::from(flows)).sum::<f64>();
        crossed.clear();
    }
    shares / (rounds * hosts.len()) as f64
}
