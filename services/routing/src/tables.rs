//! The unicast tables while they are worked on.

use std::borrow::Cow;
use std::sync::Arc;

use weft_fabric::{Fabric, NodeId};
use weft_mad::{Lid, LinearBlock, PortNumber};

use crate::column::Column;
use crate::graph::{Graph, Step};
use crate::network::{Network, Target};
use crate::proof::Proof;
use crate::verify::Survey;
use crate::{Routing, Summary};

pub const NO_ROUTE: u8 = PortNumber::NO_ROUTE.0;

/// By switch, then LID. A table is copied only when it changes.
#[derive(Clone)]
pub struct Tables<'a> {
    pub rows: Vec<Cow<'a, [u8]>>,
}

impl<'a> Tables<'a> {
    pub fn empty(network: &Network) -> Self {
        Self { rows: network.graph.switches().map(|_| vec![NO_ROUTE; length(network)].into()).collect() }
    }

    /// What the switches hold, cut or padded to the LIDs in use.
    pub fn programmed(network: &Network<'a>) -> Self {
        let fit = |&id| {
            let entries = entries(network.fabric, id).map_or(&[][..], |entries| entries);
            entries.get(..length(network)).map(Cow::Borrowed).unwrap_or_else(|| {
                let mut padded = vec![NO_ROUTE; length(network)];
                padded[..entries.len()].copy_from_slice(entries);
                padded.into()
            })
        };
        Self { rows: network.graph.nodes.iter().map(fit).collect() }
    }

    #[inline]
    pub fn get(&self, switch: u32, lid: Lid) -> u8 {
        self.rows[switch as usize][usize::from(lid.0)]
    }

    #[inline]
    pub fn set(&mut self, switch: u32, lid: Lid, port: u8) {
        if self.get(switch, lid) != port {
            self.rows[switch as usize].to_mut()[usize::from(lid.0)] = port;
        }
    }

    /// The switch of `target`, if that hands it its packets.
    pub fn delivering(&self, target: &Target) -> Option<u32> {
        (self.get(target.home, target.lid) == target.port.0).then_some(target.home)
    }

    /// Takes the routes to `target`.
    pub fn store(&mut self, graph: &Graph, target: &Target, steps: &[Step]) {
        for (entry, switch) in entries_for(graph, target, steps).zip(0..) {
            self.set(switch, target.lid, entry);
        }
    }

    /// Takes the routes of those of `switches` whose packets arrive.
    pub fn store_arriving(&mut self, graph: &Graph, target: &Target, column: &Column, switches: &[u32]) {
        for &switch in switches.iter().filter(|&&switch| column.hops(switch).is_some()) {
            self.set(switch, target.lid, graph.entry(column.exit(switch)));
        }
    }

    /// Adds the switches whose packets to `lid` pass one of `switches`, each after its next hop. `is_listed` is by
    /// switch, and all false before and after.
    pub fn add_feeders(&self, graph: &Graph, lid: Lid, switches: &mut Vec<u32>, is_listed: &mut [bool]) {
        switches.iter().for_each(|&switch| is_listed[switch as usize] = true);
        let mut done = 0;
        while let Some(&switch) = switches.get(done) {
            done += 1;
            for link in graph.links(switch) {
                if self.get(link.to, lid) == graph.entry(link.back)
                    && !std::mem::replace(&mut is_listed[link.to as usize], true)
                {
                    switches.push(link.to);
                }
            }
        }
        switches.iter().for_each(|&switch| is_listed[switch as usize] = false);
    }

    /// Takes all of `batch`, touching each table once, and empties it.
    pub fn store_batch(&mut self, batch: &mut Batch) {
        let switches = self.rows.len();
        for (switch, row) in self.rows.iter_mut().enumerate() {
            let row = row.to_mut();
            for (index, &lid) in batch.lids.iter().enumerate() {
                row[lid] = batch.entries[index * switches + switch];
            }
        }
        batch.lids.clear();
        batch.entries.clear();
    }

    /// Takes over what the switches hold for absent ports, less any loop that recabling has made of it.
    pub fn keep_absent(&mut self, network: &Network) {
        for (&id, switch) in network.graph.nodes.iter().zip(0..) {
            let Some(entries) = entries(network.fabric, id) else { continue };
            for &lid in &network.absent {
                self.set(switch, lid, entries.get(lid.index()).copied().unwrap_or(NO_ROUTE));
            }
        }
        let mut column = Column::new(&network.graph);
        for &lid in &network.absent {
            column.read(&network.graph, self, lid);
            column.trace(None);
            for &switch in &column.loops {
                self.set(switch, lid, NO_ROUTE);
            }
        }
    }

    pub fn finish(self, network: &Network, summary: Summary, survey: Survey) -> Routing {
        let routing = self.unproven(network, summary);
        let rows = network.graph.nodes.iter().filter_map(|id| routing.tables[id.index()].clone());
        let proof =
            (!routing.summary.credit_loop).then(|| Arc::new(Proof::new(network, rows.collect(), survey)));
        Routing { proof, ..routing }
    }

    /// For tables that are not known to be safe on one lane.
    pub fn unproven(self, network: &Network, summary: Summary) -> Routing {
        let mut tables = vec![None; network.fabric.slots().len()];
        for (row, &id) in self.rows.into_iter().zip(&network.graph.nodes) {
            let same = entries(network.fabric, id)
                .filter(|held| std::ptr::eq(held.as_slice(), &*row) || held.as_slice() == &*row);
            tables[id.index()] = Some(same.cloned().unwrap_or_else(|| Arc::new(row.into_owned())));
        }
        Routing { tables, top: network.top, summary, proof: None }
    }
}

/// Routes that wait to be stored together.
#[derive(Default)]
pub struct Batch {
    lids: Vec<usize>,
    /// By LID, then switch.
    entries: Vec<u8>,
}

impl Batch {
    pub fn push(&mut self, graph: &Graph, target: &Target, steps: &[Step]) {
        self.lids.push(target.lid.index());
        self.entries.extend(entries_for(graph, target, steps));
    }

    pub fn is_full(&self) -> bool {
        self.lids.len() >= LinearBlock::LIDS
    }
}

fn entries_for(graph: &Graph, target: &Target, steps: &[Step]) -> impl Iterator<Item = u8> {
    let (home, port) = (target.home as usize, target.port.0);
    steps
        .iter()
        .enumerate()
        .map(move |(switch, step)| if switch == home { port } else { graph.entry(step.channel) })
}

fn length(network: &Network) -> usize {
    (network.top.index() + 1).next_multiple_of(LinearBlock::LIDS)
}

fn entries(fabric: &Fabric, id: NodeId) -> Option<&Arc<Vec<u8>>> {
    Some(fabric.node(id).switch.as_ref()?.linear.entries())
}
