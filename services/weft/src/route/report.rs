//! What `weft route` prints.

use std::time::Duration;

use serde::Serialize;
use weft_fabric::policy::EngineName;
use weft_fabric::{Fabric, NodeId, PortId};
use weft_mad::NodeGuid;
use weft_routing::{Analysis, Routing};

use crate::client::output::{count, fields, list, port_name, table, when};

const BUSIEST_LINKS: usize = 5;
const NAMES_SHOWN: usize = 4;

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub routed: Outcome,
    pub after_failure: Option<Outcome>,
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
    credit_loop: bool,
    /// At index n, the pairs of hosts with n links between switches on their route.
    hops: Vec<u64>,
    mean_link_paths: f64,
    busiest_link_paths: u64,
    busiest_links: Vec<Link>,
    permutation_bandwidth: f64,
    lft_blocks: usize,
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
        routing: &Routing,
        analysis: &Analysis,
        lft_blocks: usize,
        time: Duration,
    ) -> Self {
        let is_routed = |node: NodeId| routing.tables[node.index()].is_some();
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
            engine: routing.summary.engine,
            reason: routing.summary.reason.clone(),
            roots: routing.summary.roots.iter().filter_map(root).collect(),
            failures: routing.summary.failures.iter().map(ToString::to_string).collect(),
            switches: analysis.switches,
            hosts: pair.map_or(analysis.hosts, |_| 2),
            unreachable: fabric
                .end_ports()
                .filter(|&(id, _)| !is_reached(id))
                .map(|(id, _)| Port::new(fabric, id))
                .collect(),
            credit_loop: analysis.credit_loop,
            hops: pair.map_or_else(|| analysis.hops.clone(), |_| vec![2]),
            mean_link_paths: paths as f64 / analysis.links.len().max(1) as f64,
            busiest_link_paths: analysis.links.first().map_or(0, |link| link.paths),
            busiest_links: busiest.collect(),
            permutation_bandwidth: (analysis.permutation_bandwidth * 1000.0).round() / 1000.0,
            lft_blocks,
            seconds: time.as_secs_f64(),
        }
    }

    fn for_people(&self) -> String {
        let pairs = self.hops.iter().sum::<u64>() as f64;
        let hops = self.hops.iter().enumerate().filter(|&(_, &count)| count > 0);
        let reach = match self.unreachable.len() {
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
            (
                "Hops",
                list(hops.map(|(hops, &count)| format!("{hops} for {}", percent(count as f64 / pairs)))),
            ),
            ("Link load", when(self.busiest_link_paths > 0, &load)),
            (
                "Bandwidth",
                format!("{:.3} of a link for each flow of a random permutation", self.permutation_bandwidth),
            ),
            ("To write", count(self.lft_blocks as u64, "forwarding block")),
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
            .map(|after| format!("\n\nAfter the failure:\n\n{}", after.for_people()));
        self.routed.for_people() + &after.unwrap_or_default()
    }
}

fn some(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = names.len().saturating_sub(NAMES_SHOWN);
    list(names.take(NAMES_SHOWN)) + &when(more > 0, &format!(" and {more} more"))
}

fn percent(share: f64) -> String {
    if share < 0.001 { "under 0.1%".to_owned() } else { format!("{:.1}%", 100.0 * share) }
}
