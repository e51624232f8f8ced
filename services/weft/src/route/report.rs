//! What `weft route` prints.

use std::time::Duration;

use serde::Serialize;
use weft_fabric::policy::EngineName;
use weft_fabric::{Fabric, LaneMap, NodeId, PortId};
use weft_mad::NodeGuid;
use weft_routing::{Analysis, Judgement, Summary};

use crate::client::output::{count, fields, list, port_name, table, when};

const BUSIEST_LINKS: usize = 5;
const NAMES_SHOWN: usize = 4;

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub routed: Outcome,
    pub with_lanes: Option<LaneGain>,
    pub after_failure: Option<Outcome>,
}

/// What `multi-lane` would give, where another engine ran.
#[derive(Serialize)]
pub struct LaneGain {
    lanes: usize,
    permutation_bandwidth: f64,
}

#[derive(Serialize)]
pub struct Outcome {
    /// `None` where tables were repaired.
    engine: Option<EngineName>,
    reason: String,
    roots: Vec<Switch>,
    failures: Vec<String>,
    switches: usize,
    hosts: usize,
    unreachable: Vec<Port>,
    /// Of a dump that is judged: how many LIDs some switch must reach and does not, and what the verifier says.
    broken_lids: usize,
    violations: Vec<String>,
    credit_loop: bool,
    /// Those that paths are spread over. `None` where any one will do.
    lanes: Option<usize>,
    /// At index n, the pairs of hosts with n links between switches on their route.
    hops: Vec<u64>,
    mean_link_paths: f64,
    busiest_link_paths: u64,
    busiest_links: Vec<Link>,
    permutation_bandwidth: f64,
    /// `None` for a dump that is judged.
    lft_blocks: Option<usize>,
    seconds: f64,
}

#[derive(Serialize)]
struct Switch {
    guid: NodeGuid,
    description: String,
}

#[derive(Serialize)]
struct Port {
    node_guid: NodeGuid,
    description: String,
    number: u8,
}

#[derive(Serialize)]
struct Link {
    from: Port,
    to: Port,
    paths: u64,
}

impl Port {
    fn new(fabric: &Fabric, id: PortId) -> Self {
        let node = fabric.node(id.node);
        Self { node_guid: node.guid(), description: node.description.to_string(), number: id.number.0 }
    }

    fn name(&self) -> String {
        port_name(&self.description, &self.node_guid.to_string(), self.number.into())
    }
}

impl Outcome {
    /// `fabric` is `intact` less what has failed.
    pub fn new(
        intact: &Fabric,
        fabric: &Fabric,
        is_routed: impl Fn(NodeId) -> bool,
        summary: &Summary,
        analysis: &Analysis,
        lft_blocks: Option<usize>,
        time: Duration,
    ) -> Self {
        // Without a switch, each cable is a subnet of its own, with two hosts and no tables.
        let pair = fabric.links().next().filter(|_| intact.switches().next().is_none());
        let is_reached = |id: PortId| {
            is_routed(id.node)
                || fabric.port(id).peer.is_some_and(|peer| is_routed(peer.node))
                || pair.is_some_and(|(one, other)| id == one || id == other)
        };
        let root = |&guid| {
            Some(Switch { guid, description: fabric.node(fabric.find(guid)?).description.to_string() })
        };
        let busiest = analysis.links.iter().take(BUSIEST_LINKS).filter_map(|link| {
            let to = Port::new(fabric, fabric.port(link.from).peer?);
            Some(Link { from: Port::new(fabric, link.from), to, paths: link.paths })
        });
        let paths: u64 = analysis.links.iter().map(|link| link.paths).sum();
        Self {
            engine: summary.engine,
            reason: summary.reason.clone(),
            roots: summary.roots.iter().filter_map(root).collect(),
            failures: summary.failures.iter().map(ToString::to_string).collect(),
            switches: analysis.switches,
            hosts: pair.map_or(analysis.hosts, |_| 2),
            unreachable: fabric
                .end_ports()
                .filter(|&(id, _)| !is_reached(id))
                .map(|(id, _)| Port::new(fabric, id))
                .collect(),
            broken_lids: 0,
            violations: Vec::new(),
            credit_loop: analysis.credit_loop,
            lanes: None,
            hops: pair.map_or_else(|| analysis.hops.clone(), |_| vec![2]),
            mean_link_paths: paths as f64 / analysis.links.len().max(1) as f64,
            busiest_link_paths: analysis.links.first().map_or(0, |link| link.paths),
            busiest_links: busiest.collect(),
            permutation_bandwidth: (analysis.permutation_bandwidth * 1000.0).round() / 1000.0,
            lft_blocks,
            seconds: time.as_secs_f64(),
        }
    }

    pub fn judged(self, judgement: &Judgement) -> Self {
        let violations = judgement.violations.iter().map(ToString::to_string).collect();
        Self { broken_lids: judgement.broken_lids, violations, ..self }
    }

    /// Fails for judged tables that the verifier would not pass.
    pub fn verdict(&self, allows_credit_loops: bool) -> anyhow::Result<()> {
        let is_sound = self.violations.is_empty() || allows_credit_loops && self.broken_lids == 0;
        anyhow::ensure!(is_sound, "{}", self.violations.join("; "));
        Ok(())
    }

    /// Tables with a map have passed the verifier on their lanes.
    pub fn on_lanes(self, map: Option<&LaneMap>) -> Self {
        let lanes = map.map(|map| map.levels().count().max(1));
        Self { credit_loop: self.credit_loop && map.is_none(), lanes, ..self }
    }

    /// Only `acyclic` gives up shortest paths for want of lanes.
    pub fn may_gain_from_lanes(&self) -> bool {
        self.engine == Some(EngineName::Acyclic)
    }

    pub fn as_gain(&self) -> Option<LaneGain> {
        Some(LaneGain { lanes: self.lanes?, permutation_bandwidth: self.permutation_bandwidth })
    }

    fn for_people(&self, with_lanes: Option<&LaneGain>) -> String {
        let gain = with_lanes.map(|LaneGain { lanes, permutation_bandwidth: bandwidth }| {
            let (change, lanes) = (100.0 * (bandwidth / self.permutation_bandwidth - 1.0), count(*lanes as u64, "lane"));
            format!("{bandwidth:.3} ({change:+.0}%) on {lanes} with multi-lane, if all hosts use the SA's service levels")
        });
        let pairs = self.hops.iter().sum::<u64>() as f64;
        let hops = self.hops.iter().enumerate().filter(|&(_, &count)| count > 0);
        let reach = match self.unreachable.len() {
            _ if self.broken_lids > 0 => {
                format!("{} cannot be reached from everywhere", count(self.broken_lids as u64, "LID"))
            }
            0 => "every port reaches every other".to_owned(),
            lost => format!(
                "{} cut off: {}",
                count(lost as u64, "port"),
                some(self.unreachable.iter().map(Port::name))
            ),
        };
        let load = format!(
            "{} pairs of hosts at most, {:.0} on average",
            self.busiest_link_paths, self.mean_link_paths
        );
        let summary = fields([
            ("Fabric", list([count(self.switches as u64, "switch"), count(self.hosts as u64, "host")])),
            (
                "Engine",
                self.engine.map_or(self.reason.clone(), |engine| format!("{engine}: {}", self.reason)),
            ),
            ("Passed over", self.failures.join("; ")),
            ("Roots", some(self.roots.iter().map(|root| root.description.clone()))),
            ("Reachability", reach),
            ("Credit loop", if self.credit_loop { "YES: traffic can deadlock" } else { "none" }.to_owned()),
            ("Lanes", self.lanes.map(|lanes| format!("{lanes}, and one for multicast")).unwrap_or_default()),
            (
                "Hops",
                list(hops.map(|(hops, &count)| format!("{hops} for {}", percent(count as f64 / pairs)))),
            ),
            ("Link load", when(self.busiest_link_paths > 0, &load)),
            (
                "Bandwidth",
                format!("{:.3} of a link for each flow of a random permutation", self.permutation_bandwidth),
            ),
            ("With lanes", gain.unwrap_or_default()),
            (
                "To write",
                self.lft_blocks.map(|blocks| count(blocks as u64, "forwarding block")).unwrap_or_default(),
            ),
            ("Computed in", format!("{:.1?}", Duration::from_secs_f64(self.seconds))),
        ]);
        if self.busiest_link_paths == 0 {
            return summary;
        }
        let rows =
            self.busiest_links.iter().map(|link| [link.from.name(), link.to.name(), link.paths.to_string()]);
        format!("{summary}\n\n{}", table(["Busiest links", "To", "Pairs"], rows))
    }
}

impl Report {
    pub fn for_people(&self) -> String {
        let after = self
            .after_failure
            .as_ref()
            .map(|after| format!("\n\nAfter the failure:\n\n{}", after.for_people(None)));
        self.routed.for_people(self.with_lanes.as_ref()) + &after.unwrap_or_default()
    }
}

fn some(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = names.len().saturating_sub(NAMES_SHOWN);
    list(names.take(NAMES_SHOWN)) + &when(more > 0, &format!(" and {more} more"))
}

fn percent(share: f64) -> String {
    if share < 0.001 { "under 0.1%".to_owned() } else { format!("{:.1}%", 100.0 * share) }
}
