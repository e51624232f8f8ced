//! `weft route`: routes a topology offline, for planning.

mod report;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, bail, ensure};
use clap::value_parser;
use weft_fabric::lids::{Claim, allocate};
use weft_fabric::policy::{EngineName, RoutingPolicy};
use weft_fabric::{Fabric, LidMap, NodeId, PortId, Subnet, opensm};
use weft_mad::{Lid, Lmc};
use weft_routing::{Input, Routing, RoutingError, analyse, repair, route, write_order};

use self::report::{Outcome, Report};
use crate::Global;

const EXAMPLES: &str = "\
Examples:
  ibnetdiscover > fabric.topo
  weft route --topology fabric.topo
  weft route --topology fabric.topo --routing minhop --allow-credit-loops
  weft route --topology tree-648 --fail-link leaf-3/19 --fail-switch spine-1";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Route a topology offline, verify the tables and report on them
    #[command(after_help = EXAMPLES)]
    Route(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    /// A dump from ibnetdiscover, an ibsim file, or a generated fabric such as tree-648
    #[arg(long, value_name = "FILE")]
    topology: String,
    /// Engines to try in order: auto, fat-tree, acyclic, updn or minhop [default: auto]
    #[arg(long, value_name = "ENGINE", value_delimiter = ',')]
    routing: Vec<EngineName>,
    /// The GUIDs of root switches for updn and fat-tree, one a line
    #[arg(long, value_name = "FILE")]
    root_guids: Option<PathBuf>,
    /// Accept minhop's tables though they could deadlock
    #[arg(long)]
    allow_credit_loops: bool,
    /// Give each adapter port 2^LMC LIDs
    #[arg(long, value_name = "0-7", default_value = "0", value_parser = value_parser!(u8).range(..=7))]
    lmc: u8,
    /// Also show the repair after this port's link fails: NODE/NUMBER, or an adapter. May be repeated
    #[arg(long, value_name = "PORT")]
    fail_link: Vec<String>,
    /// Also show the repair after this switch fails: a GUID, LID or description. May be repeated
    #[arg(long, value_name = "NODE")]
    fail_switch: Vec<String>,
}

impl Command {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let Self::Route(arguments) = self;
        global.show(&arguments.report()?, Report::for_people)
    }
}

impl Arguments {
    fn report(&self) -> anyhow::Result<Report> {
        let mut fabric = crate::client::load_topology(&self.topology)?;
        // Wherever the dump was taken, the plan is for the largest connected part.
        fabric.local = None;
        let roots =
            self.root_guids.as_deref().map(opensm::nodes::read_roots).transpose()?.unwrap_or_default();
        let policy = RoutingPolicy {
            engines: self.routing.clone(),
            roots,
            allow_credit_loops: self.allow_credit_loops,
        };
        let (links, switches) = self.faults(&fabric)?;
        let mut plan =
            Plan { lids: fresh_lids(&fabric, Lmc(self.lmc))?, intact: fabric.clone(), fabric, policy };

        let routed = plan.apply(route)?;
        let mut after_failure = None;
        if !links.is_empty() || !switches.is_empty() {
            links.into_iter().for_each(|port| _ = plan.fabric.disconnect(port));
            switches.into_iter().for_each(|switch| _ = plan.fabric.remove(switch));
            after_failure = Some(plan.apply(repair)?);
        }
        Ok(Report { routed, after_failure })
    }

    fn faults(&self, fabric: &Fabric) -> anyhow::Result<(Vec<PortId>, Vec<NodeId>)> {
        let subnet = Subnet::new(fabric.clone(), Default::default(), Vec::new());
        let link = |name: &String| {
            let port = weft_server::find_port(&subnet, name).context("--fail-link")?;
            let named = fabric.describe(port);
            ensure!(
                fabric.port(port).peer.is_some(),
                "--fail-link: {named} has no cable; give NODE/NUMBER of one that has"
            );
            Ok(port)
        };
        let switch = |name: &String| {
            let node = weft_server::find_node(&subnet, name).context("--fail-switch")?;
            ensure!(fabric.node(node).is_switch(), "--fail-switch: {name:?} is no switch; use --fail-link");
            Ok(node)
        };
        let links = self.fail_link.iter().map(link).collect::<anyhow::Result<_>>()?;
        Ok((links, self.fail_switch.iter().map(switch).collect::<anyhow::Result<_>>()?))
    }
}

struct Plan {
    /// Before any failure.
    intact: Fabric,
    fabric: Fabric,
    lids: LidMap,
    policy: RoutingPolicy,
}

impl Plan {
    fn apply(&mut self, compute: fn(&Input) -> Result<Routing, RoutingError>) -> anyhow::Result<Outcome> {
        let (lids, policy, avoid) = (&self.lids, &self.policy, &BTreeSet::new());
        let start = Instant::now();
        let routing = compute(&Input { fabric: &self.fabric, lids, policy, avoid })?;
        let time = start.elapsed();
        let blocks = write_order(&self.fabric, &routing).iter().map(Vec::len).sum();
        routing.install(&mut self.fabric);
        let analysis = analyse(&Input { fabric: &self.fabric, lids, policy, avoid })?;
        Ok(Outcome::new(&self.intact, &self.fabric, &routing, &analysis, blocks, time))
    }
}

/// As on a cold fabric, where the hosts of a leaf get consecutive LIDs.
fn fresh_lids(fabric: &Fabric, lmc: Lmc) -> anyhow::Result<LidMap> {
    let mut ports: Vec<_> = fabric.addressed_ports().collect();
    ports.sort_by_key(|(_, port)| port.peer.map(|peer| fabric.key(peer)));
    let claims: Vec<Claim> = (ports.iter())
        .filter_map(|(id, port)| {
            let lmc = if fabric.node(id.node).is_switch() { Lmc(0) } else { lmc };
            Some(Claim { port: port.guid?, lmc, live: None, running: false, foreign: false })
        })
        .collect();
    let mut lids = LidMap::new();
    let allocation = allocate(&claims, &lids, &Default::default(), Lid::LAST_UNICAST);
    if let Some((port, error)) = allocation.errors.first() {
        bail!("port {port} gets no LID: {error}");
    }
    allocation.apply(&mut lids);
    Ok(lids)
}
