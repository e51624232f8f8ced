//! GUIDInfo: the alias GUIDs that the SA has granted.

use std::collections::BTreeSet;

use weft_mad::GuidBlock;

use super::{Flow, Inputs, Phase, Planned};
use crate::model::{Model, Write};

pub const BLOCKS: Phase = Phase::new("writing alias GUIDs", plan);
pub const NEW_BLOCKS: Phase = Phase { is_due: |model, _| model.has_new_aliases, ..BLOCKS };

/// A block that never had an alias of ours is left alone. Its host asks again for what another SM put there.
fn plan(model: &Model, Inputs { registry, .. }: &Inputs) -> Planned {
    let mut stage = Vec::new();
    for (id, port) in model.fabric.addressed_ports() {
        let (Some(guid), written) = (port.guid, port.functions.as_ref().map(|it| &it.guid_blocks)) else {
            continue;
        };
        let granted = registry.aliases_of(guid).map(|alias| alias.index / GuidBlock::GUIDS);
        for block in BTreeSet::from_iter(granted.chain(written.into_iter().flat_map(|it| it.keys().copied())))
        {
            let wanted = registry.guid_block(guid, block);
            if written.and_then(|written| written.get(&block)) != Some(&wanted) {
                stage.push((id, Write::Guids(block, Box::new(wanted))));
            }
        }
    }
    Planned::new(vec![stage]).then(|model, _| {
        model.has_new_aliases = false;
        Flow::Continue
    })
}
