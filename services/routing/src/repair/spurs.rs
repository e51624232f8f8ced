//! Drained switches, each of which hangs on the rest by the one link that still reaches it.
//!
//! Such a switch may have adapters of its own, if only an aggregation node. Finding ways for their traffic can run
//! into credit loops that pulling the switch would not. So the rest is mended as if it were pulled, and its traffic
//! then takes the routes of its neighbour's adapters. That closes no cycle: nothing turns into the link from the
//! spur, and nothing turns out of the link to it.

use std::collections::BTreeSet;

use weft_fabric::PortId;
use weft_mad::PortNumber;

use crate::graph::Channel;
use crate::network::{Kind, Network, Target, Traffic};
use crate::tables::{NO_ROUTE, Tables};

/// For each spur, its link towards the rest. One that hangs on another spur comes before that one.
pub struct Spurs(Vec<Channel>);

impl Spurs {
    pub fn find(network: &Network, avoid: &BTreeSet<PortId>) -> Option<Self> {
        let graph = &network.graph;
        let drained = avoid.iter().filter(|port| port.number == PortNumber::MANAGEMENT);
        let drained: Vec<u32> = drained.filter_map(|port| graph.switch(port.node)).collect();
        let (mut links, mut is_spur) = (Vec::new(), vec![false; graph.len()]);
        loop {
            let found = links.len();
            for &switch in &drained {
                let mut inward = graph.links(switch).iter().filter(|link| !is_spur[link.to as usize]);
                if let (Some(&link), None, false) = (inward.next(), inward.next(), is_spur[switch as usize]) {
                    is_spur[switch as usize] = true;
                    links.push(link);
                }
            }
            if links.len() == found {
                return (found > 0).then_some(Self(links));
            }
        }
    }

    /// `network` with no traffic to or from the spurs.
    pub fn silenced<'a>(&self, network: &Network<'a>) -> Network<'a> {
        let mut rest = network.clone();
        for link in &self.0 {
            rest.host_count -= rest.hosts(link.from);
            rest.sources[link.from as usize] = Traffic::default();
            rest.targets.retain(|target| target.home != link.from);
        }
        rest
    }

    /// Sends everything from the spurs inwards.
    pub fn point_inwards(&self, network: &Network, tables: &mut Tables) {
        for link in &self.0 {
            for target in network.targets.iter().filter(|target| target.home != link.from) {
                tables.set(link.from, target.lid, link.port.0);
            }
        }
    }

    /// Routes the spurs' adapters. Where the neighbour has no adapter to copy, the spur's routes are left to be mended.
    pub fn graft(&self, network: &Network, tables: &mut Tables) {
        let graph = &network.graph;
        let adapters_at = |switch: u32| {
            network.targets.iter().filter(move |target| target.home == switch && target.kind != Kind::Switch)
        };
        for link in self.0.iter().rev() {
            let models: Vec<&Target> = adapters_at(link.to).collect();
            for (index, target) in adapters_at(link.from).enumerate() {
                for switch in graph.switches() {
                    let model = models.get(index % models.len().max(1));
                    tables.set(
                        switch,
                        target.lid,
                        model.map_or(NO_ROUTE, |model| tables.get(switch, model.lid)),
                    );
                }
                tables.set(link.to, target.lid, graph.entry(link.back));
                tables.set(link.from, target.lid, target.port.0);
            }
            for target in
                network.targets.iter().filter(|target| models.is_empty() && target.home != link.from)
            {
                tables.set(link.from, target.lid, NO_ROUTE);
            }
        }
    }
}
