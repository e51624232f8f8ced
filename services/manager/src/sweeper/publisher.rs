//! Publishes snapshots and reports, and tells operators and subscribers what changed between them.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::watch;
use tokio::time::Instant;
use weft_fabric::cabling::Difference;
use weft_fabric::policy::Shared;
use weft_fabric::{Fabric, LidMap, Subnet};
use weft_mad::{Gid, NodeType, Notice, PortState, SmInfo, TrapNumber};
use weft_sa::Registry;

use super::inventory::Inventory;
use super::records::Records;
use super::{TermState, news};
use crate::administration::Administration;
use crate::hub::{Hub, Recollection};
use crate::model::{Model, Revisions, Topic};
use crate::plan::{Findings, health};
use crate::values::events::EventKind;
use crate::values::report::{Counts, Problem, ProblemKind, Report, Sweep};
use crate::values::{ProblemList, Snapshot};

pub struct Publisher {
    hub: Arc<Hub>,
    administration: Arc<Administration>,
    serving: watch::Sender<bool>,
    snapshot: Snapshot,
    /// The revision of the model that `snapshot` shows.
    shown: Option<u64>,
    managers: Vec<SmInfo>,
    /// Ports that the inherited snapshot has no way to any more. It may only lack a cable.
    missing: Vec<Gid>,
    /// Of the last whole pass.
    findings: Findings,
    inventory: Inventory,
    /// What the report was made from.
    reported: Option<(Revisions, Vec<Problem>, Differences)>,
}

/// `None` until the store has told what is expected.
type Differences = Option<Shared<Vec<Difference>>>;

impl Publisher {
    pub fn new(
        hub: Arc<Hub>,
        administration: Arc<Administration>,
        serving: watch::Sender<bool>,
        inherited: &Snapshot,
    ) -> Self {
        // What was lost or accepted under the last master still is.
        let report = Report { settled: false, last_sweep: None, ..Report::clone(&inherited.report) };
        Self {
            hub,
            administration,
            serving,
            snapshot: Snapshot { report: Arc::new(report), ..inherited.clone() },
            shown: None,
            managers: Vec::new(),
            missing: Vec::new(),
            findings: Findings::default(),
            inventory: Inventory::default(),
            reported: None,
        }
    }

    pub fn subnet(&self) -> &Subnet {
        &self.snapshot.subnet
    }

    pub fn findings(&self) -> &Findings {
        &self.findings
    }

    /// The groups that trees are made for.
    pub fn registry(&self) -> Registry {
        self.administration.registry()
    }

    pub fn forget_inheritance(&mut self) {
        (self.snapshot, self.reported) = Default::default();
    }

    pub fn set_serving(&self, is_serving: bool) {
        self.serving.send_if_modified(|serving| std::mem::replace(serving, is_serving) != is_serving);
    }

    pub fn show_managers(&mut self, model: &mut Model, managers: Vec<SmInfo>) {
        let steady = |manager: &SmInfo| manager.with_activity_count(0);
        if self.managers.iter().map(steady).ne(managers.iter().map(steady)) {
            model.revisions.raise(Topic::Shown);
        }
        self.managers = managers;
    }

    pub fn begin_pass(&mut self, model: &Model, records: &Records, state: TermState) {
        self.unsettle();
        if !*self.serving.borrow() {
            // Hosts that are told of a new SM ask the SA at once.
            self.publish(model, records, state);
        }
    }

    pub fn end_pass(&mut self, model: &Model, records: &Records, findings: Findings) {
        (self.findings, self.reported) = (findings, None);
        self.publish(model, records, TermState::Leading);
        // Once all is read back, the ports that are still missing have gone.
        let subnet = &self.snapshot.subnet;
        if let Some(manager) = subnet.manager_lid() {
            for gid in self.missing.drain(..).filter(|gid| subnet.port_by_guid(gid.guid()).is_none()) {
                self.administration.notify(Notice::from_manager(TrapNumber::PORT_GONE, manager, gid));
            }
        }
        self.set_serving(true);
    }

    /// So that whoever waits for the fabric to settle does not take the time before a pass for its end.
    pub fn unsettle(&mut self) {
        if self.snapshot.report.settled {
            Arc::make_mut(&mut self.snapshot.report).settled = false;
            self.hub.publish(self.snapshot.clone());
        }
    }

    /// A model that is half read would have the SA deny paths that work.
    pub fn publish_if_read(&mut self, model: &Model, records: &Records, state: TermState) {
        if model.audited.is_empty() && model.fabric.local.is_some() {
            self.publish(model, records, state);
        }
    }

    /// Makes the fabric as it is now the one that the SA answers from.
    pub fn publish(&mut self, model: &Model, records: &Records, state: TermState) {
        if self.shown.replace(model.revisions.shown) == Some(model.revisions.shown) {
            return;
        }
        let subnet = Subnet::new(model.fabric.clone(), records.policy().clone(), self.managers.clone());
        let subnet = Arc::new(subnet.with_lanes(model.routed.lanes.clone()));
        let before = std::mem::replace(&mut self.snapshot.subnet, subnet);
        self.snapshot.lids = records.lids().clone();
        self.hub.publish(self.snapshot.clone());

        let news = news::between(&before, &self.snapshot.subnet);
        if before.fabric().node_count() > 0 {
            self.hub.events.record_all(news.events.into_iter(), "changes of nodes and links", "weft nodes");
        }
        let is_master = matches!(state, TermState::Pointing | TermState::Leading);
        if let Some(manager) = self.snapshot.subnet.manager_lid().filter(|_| is_master) {
            for (number, gid) in news.notices {
                if number == TrapNumber::PORT_GONE && state == TermState::Pointing {
                    self.missing.push(gid);
                } else {
                    self.administration.notify(Notice::from_manager(number, manager, gid));
                }
            }
        }
    }

    /// At the end of a sweep. `others` are the problems that the model does not show. Returns the last sweep's number.
    pub fn report(
        &mut self,
        model: &Model,
        records: &Records,
        others: Vec<Problem>,
        settled: bool,
        sweep: Option<Sweep>,
    ) -> u64 {
        let before = self.snapshot.report.clone();
        let number = before.last_sweep.as_ref().map_or(0, |last| last.number) + u64::from(sweep.is_some());
        let differences = self.differences();
        let basis = Some((Revisions { managers: 0, ..model.revisions }, others.clone(), differences.clone()));
        if self.reported == basis && before.settled == settled && sweep.is_none() {
            return number;
        }
        self.reported = basis;
        let mut problems = ProblemList { open: before.problems.clone(), accepted: before.accepted.clone() };
        let mut found =
            health::problems(model, records.policy(), differences.as_deref().map_or(&[], Vec::as_slice));
        let inherited = before.problems.iter().chain(&before.accepted);
        found.extend(inherited.filter(|it| differences.is_none() && it.kind.is_about_cabling()).cloned());
        let news =
            problems.update(found.into_iter().chain(others).chain(self.findings.problems.iter().cloned()));
        if differences.is_some() {
            self.accept_as_before(&mut problems);
        }

        let sweep = sweep.map(|sweep| Sweep { number, ..sweep });
        self.snapshot.report = Arc::new(Report {
            counts: counts(&model.fabric, records.lids()),
            routing: model.routed.summary.clone(),
            problems: problems.open,
            accepted: problems.accepted,
            ailments: model.ailments.clone(),
            last_sweep: sweep.clone().or_else(|| before.last_sweep.clone()),
            settled,
        });
        self.hub.publish(self.snapshot.clone());
        self.hub.announce(news);
        if let Some(Sweep { cause, duration, smps, writes, .. }) = sweep {
            let message = format!("sweep ({cause}) in {duration:.1?}; SMPs: {smps}, writes: {writes}");
            self.hub.events.record(EventKind::Sweep { cause, duration, smps, writes }, message);
        }
        number
    }

    fn differences(&mut self) -> Differences {
        let Recollection { cabling, accepted } = self.hub.seen.borrow().clone()?;
        let (report, is_missing) =
            (&self.snapshot.report, |problem: &&Problem| problem.kind == ProblemKind::MissingHost);
        let known = LazyCell::new(|| {
            let listed =
                report.problems.iter().chain(&report.accepted).filter(is_missing).filter_map(|it| it.port);
            BTreeSet::from_iter(listed.chain(accepted.iter().filter_map(|(_, port)| port.clone().ok())))
        });
        Some(self.inventory.review(
            &self.snapshot.subnet,
            &cabling,
            |port| known.contains(&port),
            Instant::now(),
        ))
    }

    /// What was accepted under an earlier master is so once, when it shows again.
    fn accept_as_before(&self, problems: &mut ProblemList) {
        self.hub.seen.send_if_modified(|seen| {
            if let Some(Recollection { accepted, .. }) =
                seen.as_mut().filter(|seen| !seen.accepted.is_empty())
            {
                let subjects = BTreeSet::from_iter(std::mem::take(accepted));
                problems.accept_if(|problem| subjects.contains(&problem.subject()));
            }
            false
        });
    }

    /// Accepts the problems that may be meant, this worker's own among them, and returns them.
    pub fn accept_problems(&mut self) -> Vec<Problem> {
        let report = Arc::make_mut(&mut self.snapshot.report);
        let mut list = ProblemList { open: report.problems.clone(), accepted: report.accepted.clone() };
        let taken = list.accept();
        (report.problems, report.accepted) = (list.open, list.accepted);
        self.hub.publish(self.snapshot.clone());
        [self.hub.accept_problems(), taken].concat()
    }
}

fn counts(fabric: &Fabric, lids: &LidMap) -> Counts {
    let of_type = |node_type| fabric.nodes().filter(|(_, node)| node.info.node_type() == node_type).count();
    let is_active = |port| fabric.port(port).state() == Some(PortState::ACTIVE);
    let hosts = fabric.addressed_ports().filter(|(id, _)| !fabric.node(id.node).is_switch());
    let unusable = hosts.filter(|&(id, port)| {
        let switch = port.peer.and_then(|peer| fabric.node(peer.node).switch.as_ref());
        let is_routed =
            port.lids().is_some_and(|lids| switch.is_none_or(|it| it.linear.port(lids.base).is_some()));
        !is_active(id) || !is_routed
    });
    let present = fabric.addressed_ports().filter_map(|(_, port)| lids.get(&port.guid?.into()));
    Counts {
        switches: of_type(NodeType::SWITCH),
        adapters: of_type(NodeType::ADAPTER),
        routers: of_type(NodeType::ROUTER),
        links: fabric.links().count(),
        active_links: fabric.links().filter(|&(one, other)| is_active(one) && is_active(other)).count(),
        unusable_host_ports: unusable.count(),
        absent_ports: lids
            .keys()
            .filter(|owner| owner.virtual_port == 0)
            .count()
            .saturating_sub(present.count()),
    }
}
