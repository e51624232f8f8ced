//! Writes the multicast trees of the groups that changed.

use std::collections::{BTreeMap, BTreeSet};

use weft_fabric::PortId;
use weft_mad::{Lid, MulticastBlock, PortNumber, SmpData};

use crate::sweeper::Sweeper;
use crate::sweeper::observe::tables;
use crate::sweeper::view::{Target, View};
use crate::sweeper::wire::Halt;

/// Which trees may be wrong.
#[derive(Default)]
pub struct Groups {
    pub stale: BTreeSet<Lid>,
    pub are_all_stale: bool,
}

impl Groups {
    pub fn has_work(&self) -> bool {
        self.are_all_stale || !self.stale.is_empty()
    }
}

impl Sweeper {
    pub(in crate::sweeper) async fn write_multicast(&mut self) -> Result<(), Halt> {
        if !self.groups.has_work() {
            return Ok(());
        }
        let members = self.administration.multicast_members();
        let in_use = members.iter().filter(|(_, ports)| !ports.is_empty()).map(|(&mlid, _)| mlid).next_back();
        // It never falls, so that the trees of groups that have gone are taken down.
        let top = in_use.max(self.tops.multicast).max(self.highest_known_tree()).unwrap_or(Lid::LAST_UNICAST);
        self.groups.are_all_stale |= Some(top) != self.tops.multicast;

        // What a switch holds for multicast is no reason to route again.
        let was_changed = self.view.changes.forwarding;
        self.read_blocks(tables::wanted_multicast(&self.view, top)).await?;
        self.view.changes.forwarding = was_changed;

        let mlids = (Lid::FIRST_MULTICAST.0..=top.0).map(Lid);
        let stale = mlids.filter(|mlid| self.groups.are_all_stale || self.groups.stale.contains(mlid));
        let present =
            |mlid| members.get(&mlid).into_iter().flatten().filter_map(|&it| self.published.port_by_guid(it));
        let groups: BTreeMap<Lid, Vec<PortId>> = stale.map(|mlid| (mlid, present(mlid).collect())).collect();
        let (fabric, avoid) = (self.view.fabric.clone(), self.avoided(&self.policy));
        let stages = match groups.is_empty() {
            true => Vec::new(),
            false => {
                self.timing
                    .compute
                    .run(move || weft_routing::multicast::plan(&fabric, &avoid, &groups, top))
                    .await
            }
        };

        for stage in stages {
            let items =
                stage.into_iter().map(|(id, at, block)| (id.port(PortNumber::MANAGEMENT), (at, block)));
            let request =
                |_: &View, target: Target, _, ((index, position), block): &((u16, u8), MulticastBlock)| {
                    target.set(MulticastBlock::modifier(*index, *position), block)
                };
            let settle = |view: &mut View, port: PortId, (at, block), reply: Option<SmpData>| {
                if let Some(switch) = &mut view.fabric.node_mut(port.node).switch {
                    switch.multicast.remove(&at);
                    switch.multicast.extend(reply.map(|_| (at, block)));
                }
            };
            // A branch that was not removed could close a loop with those of the next stage.
            if !self.write("writing multicast trees", items.collect(), request, settle).await? {
                return Ok(());
            }
        }
        self.groups = Groups::default();
        self.tops.multicast = Some(top);
        self.write_switches().await
    }

    /// The highest MLID that a switch is known to forward.
    fn highest_known_tree(&self) -> Option<Lid> {
        if self.tops.multicast.is_some() {
            return None;
        }
        let switches = self.view.fabric.switches().filter_map(|(_, node)| node.switch.as_ref());
        let last = switches.flat_map(|switch| &switch.multicast).filter_map(|(&(index, _), block)| {
            let offset = block.masks().iter().rposition(|&mask| mask != 0)?;
            Lid::FIRST_MULTICAST.0.checked_add(index * MulticastBlock::MLIDS as u16 + offset as u16)
        });
        last.max().map(Lid)
    }
}
