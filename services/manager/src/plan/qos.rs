//! SL-to-VL and VL arbitration tables.

use weft_fabric::PortId;
use weft_fabric::tables::qos;
use weft_mad::PortNumber;

use super::{Inputs, Phase, Planned};
use crate::model::tables::SAMPLE_INPUT;
use crate::model::{Model, Write};

pub const LANES: Phase = Phase {
    is_due: |_, inputs| inputs.policy.lane_tables().is_some(),
    ..Phase::new("writing QoS tables", plan)
};

fn plan(model: &Model, inputs: &Inputs) -> Planned {
    let (fabric, policy) = (&model.fabric, &*inputs.policy);
    // The table that is read back stands for all of a port's inputs, so it is written after the others.
    let (mut others, mut samples) = (Vec::new(), Vec::new());
    for (id, port) in fabric.ports() {
        if let Some(table) = qos::sl_to_vl(fabric, policy, id).filter(|&wanted| port.sl_to_vl != Some(wanted))
        {
            others.extend(
                other_inputs(model, id).map(|input| (id, Write::SlToVl(Some(input), Box::new(table)))),
            );
            samples.push((id, Write::SlToVl(None, Box::new(table))));
        }
        let blocks = qos::vl_arbitration(fabric, policy, id).into_iter();
        let differing = blocks.filter(|(number, wanted)| port.vl_arbitration.get(number) != Some(wanted));
        samples.extend(differing.map(|(number, block)| (id, Write::Arbitration(number, Box::new(block)))));
    }
    let mut stages = vec![others, samples];
    // Neighbours in a list go to different nodes.
    stages.iter_mut().for_each(|stage| stage.sort_by_key(|(port, _)| port.number));
    Planned::new(stages)
}

/// The inputs that need a Set of their own, beside the sample.
fn other_inputs(model: &Model, port: PortId) -> impl Iterator<Item = PortNumber> {
    let node = model.fabric.node(port.node);
    let needs_each = node.is_switch() && !model.maps_all_inputs_at_once(port);
    node.port_numbers().filter(move |&input| needs_each && input != SAMPLE_INPUT)
}
