//! Changes port states: brings links up, and takes them down where an operator asked for it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use weft_fabric::{PortId, PortKey};
use weft_mad::{PhysicalState, PortNumber, PortState, SwitchInfo};

use crate::sweeper::Sweeper;
use crate::sweeper::decide::ports::PortWrite;
use crate::sweeper::wire::Halt;
use crate::values::report::ProblemKind;

impl Sweeper {
    /// On a fabric that carries traffic, a cable between switches must be Active before routes are moved to it.
    pub(super) async fn activate_trunks(&mut self) -> Result<(), Halt> {
        let fabric = &self.view.fabric;
        let is_active = |port| fabric.port(port).state() == Some(PortState::ACTIVE);
        let is_trunk =
            |&(one, other): &(PortId, PortId)| [one, other].iter().all(|it| fabric.node(it.node).is_switch());
        let (live, waiting): (Vec<_>, Vec<_>) =
            fabric.links().partition(|&(one, other)| is_active(one) && is_active(other));
        let trunks = waiting.into_iter().filter(is_trunk).filter(|_| !live.is_empty());
        let trunks: BTreeSet<PortId> = trunks.flat_map(|(one, other)| [one, other]).collect();
        if !trunks.is_empty() {
            self.activate(|port| trunks.contains(&port)).await?;
        }
        let fabric = &self.view.fabric;
        let stuck = trunks.into_iter().filter(|&port| fabric.port(port).state() != Some(PortState::ACTIVE));
        let stuck: BTreeSet<_> = stuck.map(|port| fabric.key(port)).collect();
        if stuck == self.stuck_trunks {
            return Ok(());
        }
        self.stuck_trunks = stuck;
        Err(Halt::Changed)
    }

    pub(super) async fn activate_all(&mut self) -> Result<(), Halt> {
        let has_no_routes =
            self.routed.problem.as_ref().is_some_and(|it| it.kind == ProblemKind::RoutingFailed);
        if has_no_routes { Ok(()) } else { self.activate(|_| true).await }
    }

    /// All are armed before any is activated.
    async fn activate(&mut self, is_chosen: impl Fn(PortId) -> bool) -> Result<(), Halt> {
        for (phase, from, to) in [
            ("arming ports", PortState::INIT, PortState::ARMED),
            ("activating ports", PortState::ARMED, PortState::ACTIVE),
        ] {
            let decide = |sweeper: &Self| {
                let ports = sweeper
                    .view
                    .fabric
                    .ports()
                    .filter(|&(id, port)| port.state() == Some(from) && is_chosen(id));
                let ready = ports.filter(|&(id, _)| sweeper.is_ready(id, from));
                let mut writes: Vec<_> = ready
                    .filter_map(|(id, port)| Some((id, PortWrite::states(port, to, PhysicalState::KEEP)?)))
                    .collect();
                writes.sort_by_cached_key(|(id, _)| id.number);
                writes
            };
            let writes = self.freshly_decided(decide).await?;
            self.set_ports(phase, writes).await?;
        }
        Ok(())
    }

    /// Whether both ends of the link at `port` are set up, and have reached `state`.
    fn is_ready(&self, port: PortId, state: PortState) -> bool {
        let fabric = &self.view.fabric;
        let is_set_up = |id: PortId| {
            let port = fabric.port(id);
            let goes_down = self.renewals.get(&fabric.key(id)).is_some_and(|renewal| renewal.goes_down);
            let has_its_lid = |guid: weft_mad::PortGuid| {
                port.lids().is_some() && self.lids.get(&guid.into()).copied() == port.lids()
            };
            port.state() >= Some(state)
                && port.guid.is_none_or(has_its_lid)
                && !goes_down
                && !self.leftovers.unready.contains(&id)
        };
        if port.number == PortNumber::MANAGEMENT {
            return fabric.node(port.node).switch_info().is_some_and(SwitchInfo::enhanced_port0)
                && is_set_up(port);
        }
        fabric.port(port).peer.is_some_and(|peer| is_set_up(port) && is_set_up(peer))
    }

    /// Enables, disables and resets ports. Routes have already left those to be disabled.
    pub(super) async fn switch_ports_on_and_off(&mut self) -> Result<(), Halt> {
        let writes = self.freshly_decided(Self::switchings).await?;
        // A link that is down would cut the directed routes to the ports beyond it.
        let mut by_depth: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (port, write) in writes {
            by_depth.entry(Reverse(self.view.depth(port))).or_default().push((port, write));
        }
        for writes in by_depth.into_values() {
            self.switch_ports(writes).await?;
        }
        if !self.leftovers.has_failed_write {
            self.renewals.clear();
        }
        Ok(())
    }

    async fn switch_ports(&mut self, writes: Vec<(PortId, PortWrite)>) -> Result<(), Halt> {
        self.confirm(writes.iter().map(|&(port, _)| port).collect()).await?;
        let fabric = &self.view.fabric;
        let link = |port| [port, fabric.port(port).peer.unwrap_or(port)].map(|end| fabric.key(end));
        let links: Vec<[PortKey; 2]> = writes.iter().map(|&(port, _)| link(port)).collect();
        let result = self.set_ports("switching ports", writes).await.map(drop);
        if matches!(result, Err(Halt::Port(_))) {
            return result;
        }
        for [one, other] in links {
            if one != other {
                self.flaps.excuse(one.min(other));
            }
            for key in [one, other] {
                // Once is enough, whatever the answer: a port that resets may well lose it.
                self.renewals.remove(&key);
                if let Some(end) = self.view.fabric.find_port(key).filter(|&end| self.view.is_exit(end)) {
                    self.view.recent.proven.remove(&end);
                    self.view.read_again(end);
                }
            }
        }
        result
    }

    fn switchings(&self) -> Vec<(PortId, PortWrite)> {
        let (fabric, mut states) = (&self.view.fabric, BTreeMap::new());
        for (&key, _) in self.renewals.iter().filter(|(_, renewal)| renewal.goes_down) {
            let Some(port) =
                fabric.find_port(key).filter(|&port| fabric.port(port).info.is_some_and(|it| it.has_link()))
            else {
                continue;
            };
            // The answer from the nearer end does not have to cross the link.
            let ends = [port, fabric.port(port).peer.unwrap_or(port)];
            let near = ends.into_iter().min_by_key(|&end| (self.view.depth(end), end));
            states.extend(near.map(|near| (near, (PortState::DOWN, PhysicalState::KEEP))));
        }
        for (&key, settings) in &self.policy.ports {
            let port =
                fabric.find_port(key).filter(|&it| fabric.node(it.node).is_switch() && self.view.is_exit(it));
            let Some((port, info)) = port.and_then(|port| Some((port, fabric.port(port).info?))) else {
                continue;
            };
            match (settings.enabled, info.physical_state() == PhysicalState::DISABLED) {
                (Some(false), false) => states.insert(port, (PortState::DOWN, PhysicalState::DISABLED)),
                (Some(true), true) => states.insert(port, (PortState::KEEP, PhysicalState::POLLING)),
                _ => None,
            };
        }
        let write =
            |(port, (state, physical))| Some((port, PortWrite::states(fabric.port(port), state, physical)?));
        states.into_iter().filter_map(write).collect()
    }
}
