//! How a standby's copy of the fabric follows the master's: only the nodes that changed are sent.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weft_fabric::{Fabric, Node, PortId};

/// Small enough that encoding one frame never holds up the master's other work.
const NODES_PER_FRAME: usize = 32;
/// Four times the unicast LIDs. It bounds what a damaged frame can make us allocate.
const MAX_SLOTS: usize = 200_000;

#[derive(Debug, Serialize, Deserialize)]
pub enum Frame {
    Nodes(Vec<(u32, Option<Arc<Node>>)>),
    /// The frames since the last one make a whole fabric.
    Whole {
        slots: u32,
        local: Option<PortId>,
    },
}

/// The frames that turn `sent` into `fabric`.
pub fn frames(sent: &Fabric, fabric: &Fabric) -> Vec<Frame> {
    let address = |slot: Option<&Option<Arc<Node>>>| slot.and_then(Option::as_ref).map(Arc::as_ptr);
    let changed: Vec<_> = (0..)
        .zip(fabric.slots())
        .filter(|&(index, slot)| address(Some(slot)) != address(sent.slots().get(index as usize)))
        .map(|(index, slot)| (index, slot.clone()))
        .collect();
    let whole = Frame::Whole { slots: fabric.slots().len() as u32, local: fabric.local };
    changed.chunks(NODES_PER_FRAME).map(|nodes| Frame::Nodes(nodes.to_vec())).chain([whole]).collect()
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the master's snapshot does not hold together")]
pub struct Inconsistent;

/// The standby's end.
#[derive(Default)]
pub struct Mirror {
    slots: Vec<Option<Arc<Node>>>,
}

impl Mirror {
    /// Returns the fabric once it is whole.
    pub fn take(&mut self, frame: Frame) -> Result<Option<Fabric>, Inconsistent> {
        match frame {
            Frame::Nodes(nodes) => {
                for (index, node) in nodes {
                    self.resize(self.slots.len().max(index as usize + 1))?;
                    self.slots[index as usize] = node;
                }
                Ok(None)
            }
            Frame::Whole { slots, local } => {
                self.resize(slots as usize)?;
                let fabric = Fabric::from_slots(self.slots.clone(), local);
                holds_together(&fabric).then_some(Some(fabric)).ok_or(Inconsistent)
            }
        }
    }

    fn resize(&mut self, slots: usize) -> Result<(), Inconsistent> {
        (slots <= MAX_SLOTS).then(|| self.slots.resize(slots, None)).ok_or(Inconsistent)
    }
}

/// A `Fabric` panics on an identifier that is not its own, and these came over the network.
fn holds_together(fabric: &Fabric) -> bool {
    let port = |id: PortId| fabric.get(id.node)?.port(id.number);
    fabric.slots().iter().flatten().count() == fabric.node_count()
        && fabric.nodes().all(|(_, node)| node.ports.len() == usize::from(node.info.port_count()) + 1)
        && fabric.local.is_none_or(|local| port(local).is_some())
        && fabric
            .ports()
            .all(|(id, near)| near.peer.is_none_or(|peer| port(peer).is_some_and(|far| far.peer == Some(id))))
}

#[cfg(test)]
mod tests {
    use weft_fabric::topology;
    use weft_mad::NodeDescription;

    use super::*;

    fn carry(mirror: &mut Mirror, frames: Vec<Frame>) -> Result<Option<Fabric>, Inconsistent> {
        let decoded =
            frames.iter().map(|frame| postcard::from_bytes(&postcard::to_stdvec(frame).unwrap()).unwrap());
        decoded.map(|frame| mirror.take(frame)).fold(Ok(None), Result::and)
    }

    #[test]
    fn only_changed_nodes_travel_and_the_copy_is_equal() {
        let (before, mut mirror) = (topology::load("tree-32").unwrap(), Mirror::default());
        let copy = carry(&mut mirror, frames(&Fabric::default(), &before)).unwrap().unwrap();
        assert_eq!(copy.slots(), before.slots());

        let mut after = before.clone();
        let mut hosts =
            before.nodes().filter(|(id, node)| !node.is_switch() && before.local.unwrap().node != *id);
        after.node_mut(hosts.next().unwrap().0).description = NodeDescription::new("renamed");
        after.remove(hosts.next().unwrap().0);
        let delta = frames(&before, &after);
        assert!(
            matches!(&delta[..], [Frame::Nodes(nodes), Frame::Whole { .. }] if nodes.len() == 3),
            "{delta:?}"
        );
        let copy = carry(&mut mirror, delta).unwrap().unwrap();
        assert_eq!((copy.slots(), copy.local), (after.slots(), after.local));
    }

    #[test]
    fn a_snapshot_with_a_missing_frame_is_refused() {
        let mut torn = frames(&Fabric::default(), &topology::load("tree-32").unwrap());
        torn.remove(0);
        assert_eq!(carry(&mut Mirror::default(), torn), Err(Inconsistent));
        assert_eq!(Mirror::default().take(Frame::Nodes(vec![(u32::MAX, None)])), Err(Inconsistent));
    }
}
