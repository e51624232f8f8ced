//! For stories about the master and its fabric: starting one worker, and the checks that such a story ends with.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::sleep;
use weft_fabric::policy::Partitions;
use weft_fabric::{Fabric, LidRange, Policy, PortId, PortKey, topology};
use weft_mad::PortGuid;
use weft_manager::report::{Problem, ProblemKind};
use weft_manager::{ChangeOptions, Config, OperationError, Outcome, Subject};
use weft_sim::{Counts, Options, Refusal, Simulator};

use super::{Cluster, config};

/// The name of a lone worker.
pub const WORKER: &str = "worker";
/// Longer than the period of the light sweep.
pub const ROUND: Duration = Duration::from_secs(11);
/// Enough for a trap to be handled, and too short for a light sweep to help.
pub const MOMENT: Duration = Duration::from_millis(150);

impl Cluster {
    /// One worker, with the fabric brought up and checked.
    pub async fn up(spec: &str) -> Self {
        Self::up_on(topology::load(spec).unwrap(), Policy::default()).await
    }

    pub async fn up_on(fabric: Fabric, policy: Policy) -> Self {
        let cluster = Self::alone(Simulator::start(fabric, Options::default()), policy).await;
        cluster.rest().await;
        cluster.check();
        cluster
    }

    /// One worker that has just started, on the port that the topology names.
    pub async fn alone(sim: Simulator, policy: Policy) -> Self {
        let mut cluster = Self::on(sim);
        cluster.latency = Duration::ZERO;
        cluster.start_on(Config { policy, ..config(WORKER) }, cluster.sim.local()).await;
        cluster
    }

    /// Crashes the lone worker, starts it again, and waits for rest.
    pub async fn restart(&self) {
        self.crash(WORKER).await;
        sleep(MOMENT).await;
        self.start_on(config(WORKER), self.sim.local()).await;
        self.rest().await;
    }

    /// Waits for a whole round without a write.
    pub async fn rest(&self) {
        for _ in 0..100 {
            let sets = self.sim.counts().sets;
            sleep(ROUND).await;
            if self.master().status().serving && self.sim.counts().sets == sets {
                return;
            }
        }
        panic!("the manager never rests: {:#?}", self.master().snapshot().report);
    }

    /// Does something just after a light sweep, and returns the SMPs of the moment that follows.
    pub async fn reaction(&self, act: impl FnOnce(&Simulator)) -> Counts {
        let gets = self.sim.counts().gets_of(weft_mad::AttributeId::SWITCH_INFO);
        while self.sim.counts().gets_of(weft_mad::AttributeId::SWITCH_INFO) == gets {
            sleep(Duration::from_millis(100)).await;
        }
        sleep(Duration::from_secs(1)).await;
        self.sim.take_counts();
        act(&self.sim);
        sleep(MOMENT).await;
        self.sim.take_counts()
    }

    /// The fabric is up, the model is the truth, and no port was sent what real ones refuse.
    #[track_caller]
    pub fn check(&self) {
        let (snapshot, truth) =
            (self.master().snapshot(), self.sim.fabric_from(self.port_of(&self.master().status())));
        self.verify(&truth);
        let model = snapshot.subnet.fabric();
        assert_eq!(cables(model), cables(&truth));
        assert_eq!(lids(model), lids(&truth));
        let names = |fabric: &Fabric| {
            Vec::from_iter(fabric.nodes().map(|(_, node)| (node.guid(), node.description.to_string())))
        };
        assert_eq!(names(model), names(&truth));
        for ((_, known), (_, real)) in model.switches().zip(truth.switches()) {
            let [known, real] = [known, real].map(|node| &node.switch.as_ref().unwrap().linear);
            assert!(lids(model).values().all(|range| known.port(range.base) == real.port(range.base)));
        }
        let races = [Refusal::SAME_STATE, Refusal::WRONG_STATE, Refusal::PEER_NOT_ARMED];
        assert_eq!(
            Vec::from_iter(self.sim.refusals().into_iter().filter(|it| !races.contains(&it.reason))),
            []
        );
        assert_eq!(self.sim.counts().live_lane_changes, 0);
        assert!(snapshot.report.settled, "{:#?}", snapshot.report);
    }

    pub fn problems(&self, kind: ProblemKind) -> Vec<Problem> {
        self.master()
            .snapshot()
            .report
            .problems
            .iter()
            .filter(|problem| problem.kind == kind)
            .cloned()
            .collect()
    }

    /// The kinds of the master's open problems.
    pub fn problem_kinds(&self) -> Vec<ProblemKind> {
        self.master().problems().open.iter().map(|problem| problem.kind).collect()
    }

    /// In the order of their indexes.
    pub fn pkeys(&self, host: &str) -> Vec<u16> {
        self.sim.fabric().port(self.sim.port(host)).held_pkeys().map(|key| key.0).collect()
    }

    /// Drains the link at `port` or, for port 0, its switch.
    pub async fn drain(&self, port: PortId, is_drained: bool) -> Outcome {
        let key = self.key(port);
        let change = ChangeOptions { subject: Subject::Link(key), ..waiting() };
        self.edit(change, move |policy| policy.ports.entry(key).or_default().drained = is_drained)
            .await
            .unwrap()
    }

    pub fn key(&self, port: PortId) -> PortKey {
        self.sim.layout().key(port)
    }

    /// Whether a switch sends any host's LID out by `port`.
    pub fn is_routed_through(&self, port: PortId) -> bool {
        let fabric = self.sim.fabric();
        let table = &fabric.node(port.node).switch.as_ref().unwrap().linear;
        let hosts = fabric.end_ports().filter(|(id, _)| !fabric.node(id.node).is_switch());
        hosts.filter_map(|(_, host)| host.lids()).any(|range| table.port(range.base) == Some(port.number))
    }

    pub fn tables(&self) -> Vec<Vec<u8>> {
        let fabric = self.sim.fabric();
        fabric.switches().map(|(_, node)| node.switch.as_ref().unwrap().linear.entries().to_vec()).collect()
    }

    pub async fn edit(
        &self,
        change: ChangeOptions,
        edit: impl FnOnce(&mut Policy) + Send + 'static,
    ) -> Result<Outcome, OperationError> {
        let edit = |policy: &mut Policy, _: &_| {
            edit(policy);
            Ok(())
        };
        self.master().change_policy(change, edit).await
    }
}

pub fn waiting() -> ChangeOptions {
    ChangeOptions {
        caller: "tester".into(),
        summary: "a change".into(),
        wait: true,
        ..ChangeOptions::default()
    }
}

pub fn cables(fabric: &Fabric) -> BTreeSet<(PortKey, PortKey)> {
    fabric.links().map(|(one, other)| (fabric.key(one), fabric.key(other))).collect()
}

pub fn lids(fabric: &Fabric) -> BTreeMap<PortGuid, LidRange> {
    fabric.end_ports().filter_map(|(_, port)| port.guid.zip(port.lids())).collect()
}

pub fn forced() -> ChangeOptions {
    ChangeOptions { force: true, ..waiting() }
}

/// The partitions of a file with this text.
pub fn partitions(text: &str) -> Partitions {
    weft_fabric::opensm::partitions::parse(text).unwrap().into()
}
