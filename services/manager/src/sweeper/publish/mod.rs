//! Publishes snapshots, and tells operators and subscribers what changed between them.

mod changes;
pub mod problems;

use std::sync::Arc;

use weft_fabric::{Fabric, LidMap, Subnet};
use weft_mad::{NodeType, Notice, PortState, TrapNumber};

use super::{Stage, Sweeper};
use crate::values::Snapshot;
use crate::values::events::EventKind;
use crate::values::report::{Counts, Problem, Report, Sweep};

/// Half a fabric may go at once, and its events must not push all others out of the log.
const EVENTS_AT_ONCE: usize = 500;

impl Sweeper {
    /// Makes the fabric as it is now the one that the SA answers from.
    pub(super) fn publish(&mut self) {
        if !std::mem::take(&mut self.view.changes.any) && self.published.policy == self.policy {
            return;
        }
        self.is_report_stale = true;
        let subnet =
            Arc::new(Subnet::new(self.view.fabric.clone(), self.policy.clone(), self.managers.clone()));
        let before = std::mem::replace(&mut self.published, subnet);
        self.hub.publish(self.snapshot());

        let changes = changes::between(&before, &self.published);
        if before.fabric().node_count() > 0 {
            for (kind, message) in changes.events.into_iter().take(EVENTS_AT_ONCE) {
                self.hub.events.record(kind, message);
            }
        }
        let is_master = matches!(self.stage, Stage::Pointing | Stage::Leading);
        if let Some(manager) = self.published.manager_lid().filter(|_| is_master) {
            for (number, gid) in changes.notices {
                if number == TrapNumber::PORT_GONE && self.stage == Stage::Pointing {
                    self.missing.push(gid);
                } else {
                    self.administration.notify(Notice::from_manager(number, manager, gid));
                }
            }
        }
    }

    /// Once all is read back, the ports that are still missing have gone.
    pub(super) fn announce_missing(&mut self) {
        let Some(manager) = self.published.manager_lid() else { return };
        for gid in self.missing.drain(..).filter(|gid| self.published.port_by_guid(gid.guid()).is_none()) {
            self.administration.notify(Notice::from_manager(TrapNumber::PORT_GONE, manager, gid));
        }
    }

    /// At the end of a sweep: the report too.
    pub(super) fn publish_with(&mut self, sweep: Option<Sweep>) {
        // A view that is half read would have the SA deny paths that work.
        if self.view.audited.is_empty() && self.view.fabric.local.is_some() {
            self.publish();
        }
        let settled = self.is_settled();
        let is_same = self.report.settled == settled
            && self.hindrance.iter().all(|it| self.report.problems.contains(it));
        if !std::mem::take(&mut self.is_report_stale) && sweep.is_none() && is_same && settled {
            return;
        }
        let problems = self.problems();
        self.announce(&problems);
        self.report = Arc::new(Report {
            counts: counts(&self.view.fabric, &self.lids),
            routing: self.routed.summary.clone(),
            problems,
            last_sweep: sweep.or_else(|| self.report.last_sweep.clone()),
            settled,
        });
        self.hub.publish(self.snapshot());
    }

    /// So that whoever waits for the fabric to settle does not take the time before a sweep for its end.
    pub(super) fn publish_if_unsettled(&mut self) {
        if self.report.settled && !self.is_settled() {
            Arc::make_mut(&mut self.report).settled = false;
            self.hub.publish(self.snapshot());
        }
    }

    pub(super) fn is_settled(&self) -> bool {
        self.stage == Stage::Leading && !self.policy.paused && !self.is_dirty && !self.view.has_needs()
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot { subnet: self.published.clone(), lids: self.lids.clone(), report: self.report.clone() }
    }

    fn announce(&self, problems: &[Problem]) {
        let before = &self.report.problems;
        let gone = before.iter().filter(|it| problems.binary_search(it).is_err()).map(|it| (it, true));
        let new = problems.iter().filter(|it| before.binary_search(it).is_err()).map(|it| (it, false));
        for (Problem { kind, port, message }, resolved) in new.chain(gone).take(EVENTS_AT_ONCE) {
            let prefix = if resolved { "no longer so: " } else { "" };
            self.hub.events.record(
                EventKind::Problem { kind: *kind, port: *port, resolved },
                format!("{prefix}{message}"),
            );
        }
    }
}

fn counts(fabric: &Fabric, lids: &LidMap) -> Counts {
    let of_type = |node_type| fabric.nodes().filter(|(_, node)| node.info.node_type() == node_type).count();
    let is_active = |port| fabric.port(port).state() == Some(PortState::ACTIVE);
    let hosts = fabric.end_ports().filter(|(id, _)| !fabric.node(id.node).is_switch());
    let unusable = hosts.filter(|&(id, port)| {
        let switch = port.peer.and_then(|peer| fabric.node(peer.node).switch.as_ref());
        let is_routed =
            port.lids().is_some_and(|lids| switch.is_none_or(|it| it.linear.port(lids.base).is_some()));
        !is_active(id) || !is_routed
    });
    let present = fabric.end_ports().filter_map(|(_, port)| lids.get(&port.guid?.into()));
    Counts {
        switches: of_type(NodeType::SWITCH),
        adapters: of_type(NodeType::ADAPTER),
        routers: of_type(NodeType::ROUTER),
        links: fabric.links().count(),
        active_links: fabric.links().filter(|&(one, other)| is_active(one) && is_active(other)).count(),
        unusable_host_ports: unusable.count(),
        absent_ports: lids.len().saturating_sub(present.count()),
    }
}
