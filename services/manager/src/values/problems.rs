//! What is wrong, and what an operator has agreed to live with.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use weft_fabric::{Fabric, PortId, PortKey};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Problem {
    pub kind: ProblemKind,
    pub port: Option<PortKey>,
    /// Where a cable that has gone should lead from `port`. The fabric no longer shows that.
    pub lost_peer: Option<PortKey>,
    /// The subject, the cause and, where there is one, the remedy.
    pub message: String,
}

impl Problem {
    /// A problem of the subnet, or of a worker, as a whole.
    pub fn general(kind: ProblemKind, message: impl Into<String>) -> Self {
        Self { kind, port: None, lost_peer: None, message: message.into() }
    }

    pub fn at(fabric: &Fabric, port: PortId, kind: ProblemKind, message: String) -> Self {
        Self { kind, port: Some(fabric.key(port)), lost_peer: None, message }
    }

    /// A node may be renamed while its problem lasts.
    pub(crate) fn subject(&self) -> ProblemSubject {
        (self.kind, self.port.ok_or_else(|| self.message.clone()))
    }
}

/// What tells a problem from others. It is stored as JSON.
pub(crate) type ProblemSubject = (ProblemKind, Result<PortKey, String>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ProblemKind {
    LocalPortDown,
    StoreUnavailable,
    DuplicateGuid,
    /// A link is up, and what is behind it does not answer.
    SilentNode,
    /// A port has no LID.
    NoLid,
    /// No engine made tables that verify, so the old ones stay.
    RoutingFailed,
    /// An engine failed, and the next one ran.
    RoutingFallback,
    Partitions,
    RefusedWrite,
    /// A live link's MTU or lanes differ from policy, and only taking it down would change them.
    LinkDiffers,
    /// A link that keeps going down, or reporting errors. Routes avoid it for a while.
    FlappingLink,
    /// A link that trained below the width or speed that both ends allow.
    DegradedLink,
    /// A switch that was on the fabric is out of reach.
    LostSwitch,
    /// A cable between two switches has gone.
    LostLink,
    /// An adapter that is expected, or the cable of one of its ports, is not there.
    MissingHost,
    /// A cable or a node is not where the plan has it.
    Miscabled,
    /// A cable or a node is not in the plan.
    Unplanned,
    /// A cable whose errors pass the threshold.
    FailingLink,
    /// A port that keeps dropping packets, though its cable is sound.
    CongestedLink,
    UnreadCounters,
    /// A switch that keeps rebooting.
    FlappingSwitch,
    /// A link or a switch that an operator has drained or disabled.
    Drained,
    Paused,
    /// Running ports that a restored policy would change. They wait for an operator's consent.
    HeldPorts,
    /// A key that every host knows, on a subnet with tenants.
    WeakKey,
    /// A worker's files or flags were refused at its start, or name what is not on the fabric.
    Configuration,
    StandbyGone,
    OtherManager,
    /// Something else keeps a worker from its job.
    Worker,
    /// Switches that say that they route adaptively, which Weft neither set up nor can verify.
    AdaptiveRouting,
    /// A way for outsiders to reach tenants.
    Isolation,
    /// Virtual ports are in use, which Weft preserves and does not manage.
    VirtualPorts,
}

impl ProblemKind {
    /// Whether it may be meant. The other kinds show until they end.
    fn can_be_accepted(self) -> bool {
        use ProblemKind::*;
        self.is_about_cabling()
            || matches!(
                self,
                Drained
                    | StandbyGone
                    | OtherManager
                    | WeakKey
                    | UnreadCounters
                    | AdaptiveRouting
                    | Isolation
                    | VirtualPorts
            )
    }

    /// Whether comparing the fabric with what is expected may find it.
    pub(crate) fn is_about_cabling(self) -> bool {
        use ProblemKind::*;
        matches!(self, LostSwitch | LostLink | MissingHost | Miscabled | Unplanned | DegradedLink)
    }
}

/// The problems of one source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProblemList {
    /// Sorted.
    pub open: Vec<Problem>,
    /// Sorted. One that ends and comes back is open again.
    pub accepted: Vec<Problem>,
}

impl ProblemList {
    /// Takes what is wrong now. Returns each problem that came, with `false`, or went, with `true`.
    pub fn update(&mut self, now: impl IntoIterator<Item = Problem>) -> Vec<(Problem, bool)> {
        let now = BTreeSet::from_iter(now);
        let before: BTreeSet<&Problem> = self.open.iter().chain(&self.accepted).collect();
        let came = now.iter().filter(|problem| !before.contains(problem)).map(|it| (it.clone(), false));
        let went = before.iter().filter(|problem| !now.contains(problem)).map(|&it| (it.clone(), true));
        let news = came.chain(went).collect();
        let subjects: BTreeSet<_> = self.accepted.iter().map(Problem::subject).collect();
        (self.accepted, self.open) = now.into_iter().partition(|it| subjects.contains(&it.subject()));
        news
    }

    /// Returns the problems that it has accepted.
    pub fn accept(&mut self) -> Vec<Problem> {
        self.accept_if(|problem| problem.kind.can_be_accepted())
    }

    pub(crate) fn accept_if(&mut self, is_accepted: impl Fn(&Problem) -> bool) -> Vec<Problem> {
        let taken: Vec<_> = self.open.extract_if(.., |problem| is_accepted(problem)).collect();
        self.accepted.extend(taken.iter().cloned());
        self.accepted.sort();
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_accepted_problem_stays_out_of_sight_until_it_has_ended_once() {
        let [store, standby] = [ProblemKind::StoreUnavailable, ProblemKind::StandbyGone]
            .map(|kind| Problem::general(kind, "it is gone"));
        let mut list = ProblemList::default();
        assert_eq!(list.update([store.clone(), standby.clone()]).len(), 2);
        assert_eq!(list.accept(), std::slice::from_ref(&standby));
        assert_eq!(list.update([store.clone(), standby.clone()]), []);
        assert_eq!(list.open, std::slice::from_ref(&store));

        assert_eq!(list.update([store.clone()]), [(standby.clone(), true)]);
        list.update([store.clone(), standby.clone()]);
        assert_eq!(list.open, [store, standby]);
    }
}
