//! `weft route`: routes a topology offline, for planning.

mod report;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::BufWriter;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, bail, ensure};
use clap::value_parser;
use weft_fabric::lids::{Claim, allocate};
use weft_fabric::policy::{EngineName, Lfts, RoutingPolicy};
use weft_fabric::tables::qos::routing_levels;
use weft_fabric::{Fabric, LidMap, NodeId, Policy, PortId, Subnet, opensm};
use weft_mad::{Lid, Lmc};
use weft_routing::{Input, LaneRouting, Lanes, Routing, RoutingError, Summary, analyse, judge};

use self::report::{LaneGain, Outcome, Report};
use crate::Global;

const EXAMPLES: &str = "\
Examples:
  ibnetdiscover > fabric.topo
  weft route --topology fabric.topo
  weft route --topology fabric.topo --routing minhop --allow-credit-loops
  weft route --topology tree-648 --fail-link leaf-3/19 --fail-switch spine-1
  weft route --topology fabric.topo --write-lfts tables.dump
  weft route --topology fabric.topo --lfts opensm-lfts.dump";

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
    /// Engines to try in order: auto, fat-tree, acyclic, multi-lane, updn, minhop or file [default: auto]
    #[arg(long, value_name = "ENGINE", value_delimiter = ',')]
    routing: Vec<EngineName>,
    /// The GUIDs of root switches for updn and fat-tree, one a line
    #[arg(long, value_name = "FILE")]
    root_guids: Option<PathBuf>,
    /// Judge these tables, dumped by OpenSM or dump_fts, as they are. With `--routing file`, load and repair them
    #[arg(long, value_name = "FILE")]
    lfts: Option<PathBuf>,
    /// Write the tables here, after any failures, in the form that OpenSM and `--lfts` load
    #[arg(long, value_name = "FILE")]
    write_lfts: Option<PathBuf>,
    /// Accept the tables of minhop or file though they could deadlock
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
        let report = arguments.report()?;
        global.show(&report, Report::for_people)?;
        report.routed.verdict(arguments.allow_credit_loops)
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
            lfts: self.tables()?.into(),
        };
        let (links, switches) = self.faults(&fabric)?;
        let (lids, lanes) =
            (fresh_lids(&fabric, Lmc(self.lmc), self.lfts.is_some())?, lanes(&fabric, &policy));
        let mut plan = Plan { lids, intact: fabric.clone(), fabric, policy, lanes };

        if self.lfts.is_some() && self.routing.is_empty() {
            return Ok(Report { routed: plan.judge()?, with_lanes: None, after_failure: None });
        }
        let (routing, routed) = plan.apply(Lanes::route)?;
        let with_lanes = routed.may_gain_from_lanes().then(|| plan.with_lanes()).transpose()?.flatten();
        let mut after_failure = None;
        if !links.is_empty() || !switches.is_empty() {
            links.into_iter().for_each(|port| _ = plan.fabric.disconnect(port));
            switches.into_iter().for_each(|switch| _ = plan.fabric.remove(switch));
            after_failure = Some(plan.apply(|lanes, input| lanes.repair(input, Some(&routing)))?.1);
        }
        if let Some(path) = &self.write_lfts {
            File::create(path)
                .and_then(|file| opensm::lfts::write(&plan.fabric, &plan.lids, BufWriter::new(file)))
                .with_context(|| format!("{} cannot be written", path.display()))?;
        }
        Ok(Report { routed, with_lanes, after_failure })
    }

    fn tables(&self) -> anyhow::Result<Lfts> {
        let is_loaded = self.routing.contains(&EngineName::File);
        let Some(path) = &self.lfts else {
            ensure!(!is_loaded, "--routing file has no tables; name a dump with --lfts");
            return Ok(Lfts::default());
        };
        let only_judges = self.routing.is_empty()
            && self.fail_link.is_empty()
            && self.fail_switch.is_empty()
            && self.write_lfts.is_none();
        ensure!(
            is_loaded || only_judges,
            "--lfts alone only judges the tables; to use them, give --routing file"
        );
        Ok(opensm::lfts::read(path)?)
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
    lanes: Lanes,
}

impl Plan {
    fn apply(
        &mut self,
        compute: impl FnOnce(&Lanes, &Input) -> Result<LaneRouting, RoutingError>,
    ) -> anyhow::Result<(Routing, Outcome)> {
        let (lids, policy, avoid) = (&self.lids, &self.policy, &BTreeSet::new());
        let start = Instant::now();
        let input = Input { fabric: &self.fabric, lids, policy, avoid };
        let routed = compute(&self.lanes, &input)?;
        let time = start.elapsed();
        let blocks = self.lanes.write_order(&input, &routed)?.iter().map(Vec::len).sum();
        routed.routing.install(&mut self.fabric);
        self.lanes.held.clone_from(&routed.map);
        let analysis = analyse(&Input { fabric: &self.fabric, lids, policy, avoid })?;
        let LaneRouting { routing, map } = routed;
        let is_routed = |node: NodeId| routing.tables[node.index()].is_some();
        let outcome = Outcome::new(
            &self.intact,
            &self.fabric,
            is_routed,
            &routing.summary,
            &analysis,
            Some(blocks),
            time,
        );
        Ok((routing, outcome.on_lanes(map.as_deref())))
    }

    fn judge(&self) -> anyhow::Result<Outcome> {
        let (fabric, start) = (&self.fabric, Instant::now());
        let judged =
            judge(&Input { fabric, lids: &self.lids, policy: &self.policy, avoid: &BTreeSet::new() })?;
        let summary =
            Summary { reason: "the tables of the file, as they are".to_owned(), ..Summary::default() };
        let switches = BTreeSet::from_iter(&judged.switches);
        let is_routed = |node| switches.contains(&node);
        Ok(Outcome::new(fabric, fabric, is_routed, &summary, &judged.analysis, None, start.elapsed())
            .judged(&judged))
    }

    /// What `multi-lane` makes of the same fabric, if it can run there.
    fn with_lanes(&self) -> anyhow::Result<Option<LaneGain>> {
        let policy = RoutingPolicy { engines: vec![EngineName::MultiLane], ..RoutingPolicy::default() };
        let (lanes, fabric) = (lanes(&self.intact, &policy), self.intact.clone());
        let mut plan = Self { intact: fabric.clone(), fabric, lids: self.lids.clone(), policy, lanes };
        Ok(if plan.lanes.levels.len() > 1 { plan.apply(Lanes::route)?.1.as_gain() } else { None })
    }
}

/// Where every link gets all the lanes that both of its ends have, and QoS is off.
fn lanes(fabric: &Fabric, routing: &RoutingPolicy) -> Lanes {
    let policy = Policy { routing: routing.clone(), ..Policy::default() };
    let cap = |port| Some(fabric.port(port).info?.vl_cap());
    Lanes {
        levels: routing_levels(fabric, &policy, |port, peer| cap(port).min(cap(peer))),
        ..Lanes::default()
    }
}

/// As on a cold fabric, where the hosts of a leaf get consecutive LIDs. A dump may name its ports by LID alone, so
/// with one, ports keep the LIDs that the topology shows.
fn fresh_lids(fabric: &Fabric, lmc: Lmc, keeps_shown: bool) -> anyhow::Result<LidMap> {
    let mut ports: Vec<_> = fabric.addressed_ports().collect();
    ports.sort_by_key(|(_, port)| port.peer.map(|peer| fabric.key(peer)));
    let claims: Vec<Claim> = (ports.iter())
        .filter_map(|(id, port)| {
            let lmc = if fabric.node(id.node).is_switch() { Lmc(0) } else { lmc };
            Some(Claim {
                port: port.guid?,
                lmc,
                live: port.lids().filter(|_| keeps_shown).map(|lids| lids.base),
                running: false,
                foreign: false,
            })
        })
        .collect();
    let mut lids = LidMap::new();
    let allocation = allocate(&claims, &[], &lids, &Default::default(), Lid::LAST_UNICAST);
    if let Some((port, error)) = allocation.errors.first() {
        bail!("port {port} gets no LID: {error}");
    }
    allocation.apply(&mut lids);
    Ok(lids)
}
