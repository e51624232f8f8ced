//! Finds what is at the far end of a cable, and tells a moved cable from a duplicate GUID.

use weft_fabric::{Node, PortId};
use weft_mad::{NodeInfo, NodeType, PortNumber, PortState};
use weft_port::Request;

use super::{Observer, Query};
use crate::model::{Need, Obstacle};

/// How often both sides of a contradiction are asked again before it is called a duplicate.
const HEARINGS: u8 = 3;
/// How many more probes a known switch gets when one is lost. To give it up may cost every host behind it its groups.
const REPRIEVES: u8 = 2;
/// The probes of new cables that are submitted ahead of their answers. Silent nodes keep theirs for a whole timeout.
const EXPLORATIONS: usize = 128;

/// A probe whose answer the model does not bear out yet.
pub struct Doubt {
    answer: NodeInfo,
    /// The known port that has the GUID in question.
    rival: PortId,
}

impl Observer<'_> {
    pub(super) fn probe(&mut self, exit: PortId) {
        if let Some(request) = self.request_beyond(exit) {
            self.batch.submit(request, Query::Probe(exit));
        }
    }

    /// Probes to unknown nodes go out few at a time. While one waits, its cable is often found from the other end.
    pub(super) fn explore(&mut self) {
        while self.exploring < EXPLORATIONS
            && let Some(exit) = self.unexplored.pop_front()
        {
            if !self.model.recent.proven.contains(&exit) || self.model.fabric.port(exit).peer.is_none() {
                let Some(request) = self.request_beyond(exit) else { continue };
                self.exploring += 1;
                self.batch.submit(request, Query::Exploration(exit));
            }
        }
    }

    fn request_beyond(&mut self, exit: PortId) -> Option<Request> {
        let fabric = &self.model.fabric;
        let Some(route) = self.model.routes.beyond(fabric, exit) else {
            self.model.obstruct(exit, Obstacle::TooFar);
            return None;
        };
        let (peer, is_new) = (fabric.port(exit).peer, fabric.port(exit).state() <= Some(PortState::INIT));
        let mut request = Request::get::<NodeInfo>(route, peer.map(|peer| fabric.node(peer.node).guid()), 0)
            .for_port(peer.and_then(|peer| fabric.end_port_guid(peer)))
            .beyond((fabric.end_port_guid(exit)?, exit.number), is_new);
        // Waiting out every retry for a node that is known to be silent would delay other repairs.
        if self.model.obstacles.get(&fabric.key(exit)) == Some(&Obstacle::Silent) {
            request = request.with_retries(0);
        }
        Some(request)
    }

    pub(super) fn heard_nothing(&mut self, exit: PortId) {
        let fabric = &self.model.fabric;
        if let Some(far) = fabric.port(exit).peer.filter(|far| fabric.node(far.node).is_switch()) {
            let silences = self.silences.entry(far.node).or_default();
            if *silences < REPRIEVES {
                *silences += 1;
                return self.probe(exit);
            }
        }
        self.found_nothing(exit, Obstacle::Silent);
    }

    pub(super) fn found_nothing(&mut self, exit: PortId, obstacle: Obstacle) {
        self.model.obstruct(exit, obstacle);
        let Some(far) = self.model.fabric.port(exit).peer else { return };
        let far_node = self.model.fabric.node(far.node);
        if far_node.is_switch() {
            // Asking through its other cables all at once takes one timeout, where one by one takes dozens.
            let others: Vec<PortId> = far_node.ports.iter().filter_map(|port| port.peer).collect();
            for other in others.into_iter().filter(|&other| other != exit) {
                if self.model.is_exit(other) && !self.model.recent.proven.contains(&other) {
                    self.model.probe_again(other);
                }
            }
        } else if self.model.fabric.port(exit).state() == Some(PortState::ACTIVE)
            && self.model.fabric.port(far).info.is_some()
        {
            // Its traffic may well flow, so it keeps its routes and its memberships.
            return;
        }
        self.model.cut(exit);
    }

    pub(super) fn arrived(&mut self, exit: PortId, answer: NodeInfo) {
        let is_sound = answer.node_type().name().is_some()
            && answer.port_count() < PortNumber::NO_ROUTE.0
            && (1..=answer.port_count()).contains(&answer.local_port().0)
            && answer.node_guid().0 != 0
            && answer.port_guid().0 != 0;
        if !is_sound {
            return self.found_nothing(exit, Obstacle::Malformed);
        }
        self.model.unproven.remove(&exit);
        let far = self.known_port(&answer);
        if let Some(far) = far.filter(|&far| self.model.fabric.port(exit).peer == Some(far)) {
            return self.prove(exit, far, false);
        }
        self.model.cut(exit);
        match self.rival(exit, far, &answer) {
            Some(rival) => self.doubt(exit, Doubt { answer, rival }),
            None => self.attach(exit, answer),
        }
    }

    /// The port of the model that `answer` could have come from.
    fn known_port(&self, answer: &NodeInfo) -> Option<PortId> {
        let fabric = &self.model.fabric;
        let id = fabric.find(answer.node_guid())?;
        let (known, port) = (fabric.node(id).info, id.port(answer.local_port()));
        let is_alike = known.node_type() == answer.node_type() && known.port_count() == answer.port_count();
        let has_its_guid =
            || fabric.port(fabric.end_port_of(port)).guid.is_none_or(|guid| guid == answer.port_guid());
        (is_alike && has_its_guid()).then_some(port)
    }

    /// The known port that has to be asked before the cable at `exit` is believed.
    fn rival(&self, exit: PortId, far: Option<PortId>, answer: &NodeInfo) -> Option<PortId> {
        let fabric = &self.model.fabric;
        let owner = self.owners.get(&answer.port_guid()).copied();
        let Some(far) = far else {
            let namesake = fabric.find(answer.node_guid()).and_then(|id| {
                let mut numbers = fabric.node(id).port_numbers().map(|number| id.port(number));
                numbers.find(|&port| fabric.port(port).guid.is_some())
            });
            return namesake.or(owner);
        };
        let port = fabric.port(far);
        if answer.node_type() != NodeType::SWITCH {
            // The planes of one adapter share a port GUID.
            return port.peer.map(|_| far).or(owner.filter(|owner| owner.node != far.node));
        }
        let is_mutual =
            far == exit || self.doubts.get(&far).is_some_and(|it| self.known_port(&it.answer) == Some(exit));
        // The other end of a new switch's cable is probed once the fabric is up, which saves a twentieth of the wait.
        let is_plausible = self.found.contains(&far.node)
            && port.peer.is_none()
            && port.info.is_none_or(|info| info.has_link());
        (!is_mutual && !is_plausible).then_some(far)
    }

    fn doubt(&mut self, exit: PortId, doubt: Doubt) {
        let (rival, end) = (doubt.rival, self.model.fabric.end_port_of(doubt.rival));
        self.doubts.insert(exit, doubt);
        let node = self.model.fabric.node(rival.node);
        if node.is_switch() && self.found.contains(&rival.node) && self.twins.insert(rival.node) {
            // Any of its cables may be its twin's. They are sorted out now, while its route is the one that found it.
            let ports = node.port_numbers().skip(1).map(|number| (number, true)).collect();
            self.visit(end, Need { ports, ..Need::default() });
        } else if node.is_switch() {
            self.model.probe_again(rival);
        } else if let Some(old) = self.model.fabric.port(rival).peer.filter(|&old| self.model.is_exit(old)) {
            self.model.recent.proven.remove(&rival);
            self.model.probe_again(old);
        }
    }

    /// Runs when everything else has answered. Says whether there is more to read.
    pub(super) fn settle_doubts(&mut self) -> bool {
        let doubts = std::mem::take(&mut self.doubts);
        let had_any = !doubts.is_empty();
        for (exit, Doubt { answer, rival }) in doubts {
            let fabric = &self.model.fabric;
            let near = fabric.get(exit.node).and_then(|node| node.port(exit.number));
            if !near.is_some_and(|near| near.peer.is_none() && near.info.is_some_and(|info| info.has_link()))
                || self.way_to(exit).is_none()
            {
                continue;
            }
            if self.way_to(rival).is_none() || self.model.is_silent(rival) {
                self.attach(exit, answer);
                continue;
            }
            let hearings = self.attempts.entry(exit).or_default();
            *hearings += 1;
            if *hearings < HEARINGS {
                self.model.probe_again(exit);
            } else {
                self.model.obstruct(exit, Obstacle::Twin(self.model.fabric.describe(rival)));
            }
        }
        had_any
    }

    fn attach(&mut self, exit: PortId, answer: NodeInfo) {
        let far = match self.known_port(&answer) {
            Some(far) => {
                if answer.node_type() == NodeType::SWITCH && !self.doubts.contains_key(&far) {
                    self.model.unproven.insert(far);
                }
                far
            }
            // Its namesake is out of reach and about to be pruned. The next pass finds the place free.
            None if self.model.fabric.find(answer.node_guid()).is_some() => return self.postpone(exit),
            None => {
                let id = self.model.fabric.insert(Node::new(answer));
                self.found.insert(id);
                id.port(answer.local_port())
            }
        };
        let end = self.model.fabric.end_port_of(far);
        if let Some(owner) =
            self.owners.insert(answer.port_guid(), end).filter(|owner| owner.node != end.node)
        {
            self.model.cut(owner);
        }
        self.model.cut(far);
        self.model.fabric.connect(exit, far);
        self.model.fabric.port_mut(end).guid = Some(answer.port_guid());
        self.model.rewired();
        self.doubts.remove(&exit);
        self.doubts.remove(&far);
        self.model.unobstruct(far);
        self.prove(exit, far, true);
    }

    fn postpone(&mut self, exit: PortId) {
        self.model.stale.insert(exit);
        self.model.rewired();
    }

    /// Notes that the cable is there, and reads its far end unless that is known to be up to date.
    fn prove(&mut self, exit: PortId, far: PortId, is_new: bool) {
        self.model.unobstruct(exit);
        self.model.recent.proven.extend([exit, far]);
        let fabric = &self.model.fabric;
        let end = fabric.end_port_of(far);
        let is_current =
            self.model.recent.fresh.contains(&far) && fabric.port(far).state() == fabric.port(exit).state();
        if !fabric.node(far.node).is_switch() {
            self.model.recent.confirmed.insert(far);
            if is_new {
                // It was out of sight, so its memberships may have been dropped.
                self.model.pending.reregister.insert(fabric.key(far));
            }
            if self.model.audited.contains(&exit.node) {
                self.model.audited.insert(far.node);
            }
            if is_new || !is_current {
                self.visit(far, Need { check: true, description: true, ..Need::default() });
            }
        } else if self.model.routes.to(fabric, end).is_none() {
            let Some(route) = self.model.routes.beyond(fabric, exit) else { return };
            self.model.routes.add(far.node, route);
            self.model.recent.confirmed.insert(end);
            self.visit(end, Need { scan: true, description: true, ..Need::default() });
        } else if !is_current && !self.found.contains(&far.node) && !self.model.audited.contains(&far.node) {
            self.model.need(far).check = true;
            self.model.read_again(far);
        }
    }
}
