//! Reads the virtual ports of ConnectX-4 and later adapters. They are never written: how their Sets behave is not public.

use std::collections::BTreeMap;

use weft_fabric::{Port, PortId};
use weft_mad::{Capabilities2, PortState, VirtualPortInfo, VirtualizationInfo};

use super::Wire;
use crate::model::{Model, Topic};

/// No adapter has more functions on a port, and a host that claims more must not keep the sweeper asking.
const MOST_VIRTUAL_PORTS: u16 = 1024;

impl Wire {
    /// Asks the running ports that were never asked, or are audited. It comes before LIDs are given out.
    pub async fn read_virtual_ports(&self, model: &mut Model) {
        let is_open = |&(id, port): &(PortId, &Port)| {
            port.state() == Some(PortState::ACTIVE)
                && port.info.is_some_and(|info| info.capabilities2().contains(Capabilities2::VIRTUALIZATION))
                && !model.fabric.node(id.node).is_switch()
                && (port.functions.as_ref().is_none_or(|it| it.virtualization.is_none())
                    || model.audited.contains(&id.node))
        };
        let ports = Vec::from_iter(model.fabric.addressed_ports().filter(is_open).map(|(id, _)| (id, 0)));
        let mut found = BTreeMap::new();
        for (id, info) in self.ask::<VirtualizationInfo>(model, ports, &mut false).await {
            let was_asked =
                model.fabric.port(id).functions.as_ref().is_some_and(|it| it.virtualization.is_some());
            found.extend(info.or((!was_asked).then(Default::default)).map(|info| (id, (info, Vec::new()))));
        }
        // One index at a time, so that a port which stops answering costs one timeout.
        for index in 0..MOST_VIRTUAL_PORTS {
            let open = found.iter().filter(|(_, (info, answers)): &(_, &(VirtualizationInfo, Vec<_>))| {
                info.is_enabled() && info.top() >= index.max(1) && answers.len() == usize::from(index)
            });
            let questions = Vec::from_iter(open.map(|(&id, _)| (id, VirtualPortInfo::modifier(index))));
            if questions.is_empty() {
                break;
            }
            for (id, answer) in self.ask::<VirtualPortInfo>(model, questions, &mut false).await {
                found.entry(id).and_modify(|(_, answers)| answers.extend(answer));
            }
        }
        for (id, (info, answers)) in found {
            let known = model.fabric.port(id).functions.as_ref();
            if known.is_none_or(|known| known.virtualization != Some(info) || known.answers != answers) {
                let had_any = model.fabric.port(id).virtualization().is_some();
                let functions = model.fabric.port_mut(id).functions_mut();
                (functions.virtualization, functions.answers) = (Some(info), answers);
                let matters = had_any || model.fabric.port(id).virtualization().is_some();
                model.revisions.raise(if matters { Topic::Other } else { Topic::Shown });
            }
        }
    }
}
