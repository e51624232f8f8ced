//! Weft and OpenSM in turn, each on a fresh ibsim. Routes are judged as `ibroute` reads them from the switches.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::{Context, ensure};
use weft_fabric::{Fabric, LidMap, NodeId, topology};
use weft_mad::LinearBlock;
use weft_routing::{Analysis, Input, analyse};
use weft_tests::table::{Table, seconds};
use weft_tests::{Ibsim, Process};

use crate::settings;
use crate::usage::{peak_megabytes, processor_time};
use crate::wire::Watch;

#[derive(clap::Args)]
pub struct Arguments {
    /// Generated fabrics or topology files
    #[arg(
        value_name = "TOPOLOGY",
        default_values = ["tree-648", "tree-3456", "tree-11664", "torus-432", "dragonfly-1056", "irregular-512"]
    )]
    topologies: Vec<String>,
    /// OpenSM's engines [default: ftree,updn,nue for a generated tree, and otherwise nue]
    #[arg(long, value_name = "ENGINES")]
    opensm_routing: Option<String>,
}

struct Report {
    cold_start: Table<10>,
    pulled_cable: Table<8>,
    reboot: Table<4>,
}

impl Arguments {
    pub fn run(self) -> anyhow::Result<()> {
        let fabrics = self.topologies.iter().map(|spec| Ok((spec, topology::load(spec)?)));
        let mut report = Report::new();
        for (spec, fabric) in fabrics.collect::<anyhow::Result<Vec<_>>>()? {
            let cast =
                Cast::of(&fabric).with_context(|| format!("{spec} needs two hosts and two switches"))?;
            let usual = if spec.starts_with("tree") { settings::TREE_ENGINES } else { "nue" };
            let engines = self.opensm_routing.as_deref().unwrap_or(usual);

            let ibsim = Ibsim::of(fabric.clone());
            let watch = Watch::start(&ibsim)?;
            let weft = ibsim.worker(&cast.manager, &settings::WEFT);
            report.add([spec, "Weft"], &ibsim, &cast, &weft.process, watch)?;
            drop((weft, ibsim));

            let ibsim = Ibsim::of(fabric);
            let watch = Watch::start(&ibsim)?;
            let opensm = ibsim.opensm(&cast.manager, &[&settings::opensm(engines)]);
            report.add([spec, &format!("OpenSM ({engines})")], &ibsim, &cast, &opensm, watch)?;
        }
        print!("{}{}{}", report.cold_start, report.pulled_cable, report.reboot);
        Ok(())
    }
}

impl Report {
    fn new() -> Self {
        let [fabric, manager, seconds, packets] = ["Fabric", "Manager", "Seconds", "SMPs"];
        let [bandwidth, busiest, credit_loop] = ["Bandwidth", "Pairs on the busiest link", "Credit loop"];
        let [pause, processor, peak] = ["Longest pause", "CPU seconds", "Peak MB"];
        Self {
            cold_start: Table::new(
                "A cold start",
                [fabric, manager, seconds, pause, packets, processor, peak, bandwidth, busiest, credit_loop],
            ),
            pulled_cable: Table::new(
                "A cable between switches is pulled",
                [fabric, manager, seconds, packets, "Blocks changed", bandwidth, busiest, credit_loop],
            ),
            reboot: Table::new("A host returns from a reboot", [fabric, manager, seconds, packets]),
        }
    }

    /// `watch` has run since before `manager` was started.
    fn add(
        &mut self,
        [fabric, name]: [&str; 2],
        ibsim: &Ibsim,
        cast: &Cast,
        manager: &Process,
        watch: Watch,
    ) -> anyhow::Result<()> {
        let react = |command: String| {
            let watch = Watch::start(ibsim)?;
            // `Ibsim::console` would wait for the prompt, and miss the start of the reaction.
            ibsim.process.stdin().write_all(format!("{command}\n").as_bytes())?;
            watch.until_rest(manager)
        };
        let read_back = || {
            ensure!(ibsim.is_active(&cast.manager), "{name} left links of {fabric} inactive");
            let programmed = ibsim.read_back(&cast.manager);
            anyhow::Ok((merits(&programmed).with_context(|| format!("{name} on {fabric}"))?, programmed))
        };

        let work = watch.until_rest(manager)?;
        let (processor, peak) = (seconds(processor_time(manager)?), peak_megabytes(manager)?);
        let ([bandwidth, busiest, credit_loop], whole) = read_back()?;
        self.cold_start.push([
            fabric.into(),
            name.into(),
            seconds(work.time),
            seconds(work.longest_pause),
            work.packets.to_string(),
            processor,
            peak,
            bandwidth,
            busiest,
            credit_loop,
        ]);

        react(format!("Clear \"{}\"", ibsim.id(&cast.host)))?;
        let work = react(format!("ReLink \"{}\"", ibsim.id(&cast.host)))?;
        self.reboot.push([fabric.into(), name.into(), seconds(work.time), work.packets.to_string()]);

        let work = react(format!("Unlink \"{}\"[{}]", ibsim.id(&cast.switch), cast.uplink))?;
        let ([bandwidth, busiest, credit_loop], damaged) = read_back()?;
        self.pulled_cable.push([
            fabric.into(),
            name.into(),
            seconds(work.time),
            work.packets.to_string(),
            changed_blocks(&whole, &damaged).to_string(),
            bandwidth,
            busiest,
            credit_loop,
        ]);
        Ok(())
    }
}

/// The descriptions of the nodes that something happens to.
struct Cast {
    manager: String,
    host: String,
    /// The host's switch, with a port that leads to another switch.
    switch: String,
    uplink: u8,
}

impl Cast {
    fn of(fabric: &Fabric) -> Option<Self> {
        let name = |id: NodeId| {
            Some(fabric.node(id).description.to_string())
                .filter(|name| topology::named(fabric, name) == Some(id))
        };
        let mut hosts = (fabric.nodes())
            .filter(|(_, node)| !node.is_switch() && !node.is_aggregation_node())
            .filter_map(|(id, node)| Some((name(id)?, node.ports.get(1)?.peer?.node)));
        let (manager, home) = hosts.next()?;
        hosts.filter(|&(_, switch)| switch != home).find_map(|(host, switch)| {
            let mut peers = fabric.node(switch).ports.iter().map(|port| port.peer);
            let uplink =
                peers.position(|peer| peer.is_some_and(|peer| fabric.node(peer.node).is_switch()))?;
            Some(Self { manager: manager.clone(), host, switch: name(switch)?, uplink: uplink as u8 })
        })
    }
}

/// The bandwidth, the pairs on the busiest link, and whether one lane would have a credit loop.
pub fn merits(fabric: &Fabric) -> anyhow::Result<[String; 3]> {
    let lids: LidMap =
        fabric.end_ports().filter_map(|(_, port)| Some((port.guid?.into(), port.lids()?))).collect();
    let input = Input { fabric, lids: &lids, policy: &Default::default(), avoid: &BTreeSet::new() };
    let Analysis { permutation_bandwidth, links, credit_loop, .. } = analyse(&input)?;
    Ok([
        format!("{permutation_bandwidth:.3}"),
        links.first().map_or(0, |link| link.paths).to_string(),
        if credit_loop { "yes" } else { "no" }.to_owned(),
    ])
}

fn changed_blocks(before: &Fabric, after: &Fabric) -> usize {
    let changed = |(_, node): (_, &weft_fabric::Node)| {
        let old = &before.node(before.find(node.guid())?).switch.as_ref()?.linear;
        let blocks = old
            .entries()
            .chunks(LinearBlock::LIDS)
            .zip(node.switch.as_ref()?.linear.entries().chunks(LinearBlock::LIDS));
        Some(blocks.filter(|(old, new)| old != new).count())
    };
    after.switches().filter_map(changed).sum()
}
