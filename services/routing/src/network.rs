//! What has to be routed: the graph, who sends, and where each LID is.

use rustc_hash::FxHashMap;
use weft_fabric::{Fabric, PortId};
use weft_mad::{Lid, PortGuid, PortNumber};

use crate::graph::{Graph, NONE, attachment};
use crate::{Input, RoutingError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// An adapter or router whose traffic is balanced.
    Host,
    /// An aggregation node, a virtual port, or the SM on a switch: its traffic must not deadlock, but it has no
    /// say in the balance.
    Service,
    /// A switch's own port, which sees only management traffic.
    Switch,
}

/// A LID of a port that is present.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    /// The switch that delivers it.
    pub home: u32,
    pub port: PortNumber,
    pub lid: Lid,
    /// From the port's base LID.
    pub offset: u8,
    pub kind: Kind,
}

impl Target {
    /// Puts the channels from `switch` on into `path`, as far as they go, and says whether the packets arrive.
    #[inline]
    pub fn route_from(
        &self,
        graph: &Graph,
        mut switch: u32,
        entry: impl Fn(u32) -> u8,
        path: &mut Vec<u32>,
    ) -> bool {
        path.clear();
        while switch != self.home {
            let step = graph.step_at(switch, entry(switch));
            if step.to == NONE || path.len() == graph.len() {
                return false;
            }
            path.push(step.channel);
            switch = step.to;
        }
        entry(switch) == self.port.0
    }
}

/// What enters the network at one switch, or passes through it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    pub hosts: u32,
    /// Whether there is any that could deadlock.
    pub live: bool,
}

#[derive(Clone)]
pub struct Network<'a> {
    pub fabric: &'a Fabric,
    pub graph: Graph,
    /// By home, then port.
    pub targets: Vec<Target>,
    /// By switch.
    pub sources: Vec<Traffic>,
    pub host_count: u32,
    /// LIDs that are held for ports that are not there.
    pub absent: Vec<Lid>,
    pub top: Lid,
}

impl<'a> Network<'a> {
    pub fn new(input: &Input<'a>) -> Result<Self, RoutingError> {
        let fabric = input.fabric;
        let graph = Graph::new(fabric, input.avoid);
        let present = present_ports(fabric, &graph);
        let smallest = smallest_table(fabric, &graph);
        let sources = vec![Traffic::default(); graph.len()];
        let (targets, absent) = (Vec::new(), Vec::new());
        let mut network = Self { fabric, graph, targets, sources, host_count: 0, absent, top: Lid::NONE };

        let mut taken = vec![false; Lid::FIRST_MULTICAST.index()];
        for (owner, range) in input.lids {
            let place = present.get(&owner.port);
            for (lid, offset) in range.lids().zip(0..=u8::MAX) {
                if !lid.is_unicast() || std::mem::replace(&mut taken[lid.index()], true) {
                    return Err(RoutingError::BadLid { lid });
                }
                match (place, smallest.filter(|&(capacity, _)| lid.0 >= capacity)) {
                    (Some(_), Some((capacity, switch))) => {
                        return Err(RoutingError::BeyondCapacity {
                            lid,
                            switch: network.name(switch),
                            capacity,
                        });
                    }
                    (None, Some(_)) => continue,
                    (None, None) => network.absent.push(lid),
                    (Some(&(home, port, kind)), None) => {
                        let kind = if owner.virtual_port == 0 { kind } else { kind.max(Kind::Service) };
                        network.add(Target { home, port, lid, offset, kind });
                    }
                }
                network.top = network.top.max(lid);
            }
        }
        // Only an adapter's leading plane receives, but any may send.
        for (plane, _) in fabric.end_ports().filter(|&(id, _)| fabric.leading_plane(id) != id) {
            if let Some(switch) = attachment(fabric, plane).and_then(|at| network.graph.switch(at.node)) {
                network.sources[switch as usize].live = true;
            }
        }
        network.targets.sort_unstable();
        Ok(network)
    }

    fn add(&mut self, target: Target) {
        let is_host = u32::from(target.kind == Kind::Host && target.offset == 0);
        let source = &mut self.sources[target.home as usize];
        source.hosts += is_host;
        source.live |= target.kind != Kind::Switch;
        self.host_count += is_host;
        self.targets.push(target);
    }

    pub fn hosts(&self, switch: u32) -> u32 {
        self.sources[switch as usize].hosts
    }

    /// Switches do not talk to each other.
    pub fn must_reach(&self, switch: u32, target: &Target) -> bool {
        target.kind != Kind::Switch || switch == target.home || self.sources[switch as usize].live
    }

    /// The hosts' LIDs, in sets that are each balanced alone: every base LID, then every second LID, and so on.
    /// Most traffic uses one such set at a time.
    pub fn host_layers(&self) -> Vec<Vec<Target>> {
        let mut layers = Vec::new();
        for target in self.targets.iter().filter(|target| target.kind == Kind::Host) {
            layers.resize(layers.len().max(usize::from(target.offset) + 1), Vec::new());
            layers[usize::from(target.offset)].push(*target);
        }
        layers
    }

    pub fn other_targets(&self) -> Vec<Target> {
        self.targets.iter().filter(|target| target.kind != Kind::Host).copied().collect()
    }

    /// The end port that has the LID.
    pub fn port(&self, target: &Target) -> PortId {
        let exit = self.graph.nodes[target.home as usize].port(target.port);
        self.fabric.port(exit).peer.unwrap_or(exit)
    }

    pub fn name(&self, switch: u32) -> String {
        let node = self.fabric.node(self.graph.nodes[switch as usize]);
        format!("\"{}\" ({})", node.description, node.guid())
    }
}

fn present_ports(fabric: &Fabric, graph: &Graph) -> FxHashMap<PortGuid, (u32, PortNumber, Kind)> {
    let place = |id: PortId| {
        let (node, at) = (fabric.node(id.node), attachment(fabric, id)?);
        let kind = match node.is_switch() {
            true if fabric.local.is_some_and(|local| local.node == id.node) => Kind::Service,
            true => Kind::Switch,
            false if node.is_aggregation_node() => Kind::Service,
            false => Kind::Host,
        };
        Some((graph.switch(at.node)?, at.number, kind))
    };
    fabric.addressed_ports().filter_map(|(id, port)| Some((port.guid?, place(id)?))).collect()
}

/// The lowest LinearFDBCap that is known, and its switch.
fn smallest_table(fabric: &Fabric, graph: &Graph) -> Option<(u16, u32)> {
    let capacity =
        |switch: u32| Some(fabric.node(graph.nodes[switch as usize]).switch_info()?.linear_fdb_cap());
    graph.switches().filter_map(|switch| Some((capacity(switch).filter(|&lids| lids > 0)?, switch))).min()
}
