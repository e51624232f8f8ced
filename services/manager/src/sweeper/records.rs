//! The policy and the LID map, and keeping the store equal to them. Only new LIDs and lanes are stored in the middle of a
//! pass. All else is stored beside the sweeps, so a store that fails or stalls stops changes, and never a repair.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use weft_fabric::lids::Allocation;
use weft_fabric::policy::Given;
use weft_fabric::{LaneMap, LidMap, LidOwner, LidRange, Policy};
use weft_store::{StoreError, Stored, Writer};

use crate::hub::Inbox;
use crate::plan::lids;
use crate::values::report::{Problem, ProblemKind};

const RETRY: Duration = Duration::from_millis(400);
/// How long a repair waits for a few new LIDs to be stored. Many take longer in a store that is well.
const PATIENCE: Duration = Duration::from_millis(200);
const FEW_LIDS: usize = 256;

pub struct Records {
    writer: Writer,
    policy: Arc<Policy>,
    lids: Arc<LidMap>,
    /// A write that failed may have been stored all the same, so these are written again as they are here.
    is_policy_in_doubt: bool,
    lids_in_doubt: BTreeSet<LidOwner>,
    /// Empty where routes need no lanes.
    lanes: Arc<LaneMap>,
    /// `None` after a write that failed.
    stored_lanes: Option<Arc<LaneMap>>,
    stored: Marks,
    wanted: Marks,
    /// The last write's, with the time for the next.
    failure: Option<(StoreError, Instant)>,
    running: Option<(Job, AbortOnDropHandle<Result<(), StoreError>>)>,
}

/// What a later master must know about the stored state.
#[derive(Clone, PartialEq)]
struct Marks {
    /// The ports may not have been given the policy yet.
    is_unwritten: bool,
    /// The ports may hold what is newer than the store.
    is_restored: bool,
    given: Option<Given>,
}

#[derive(Clone)]
enum Job {
    Policy(Arc<Policy>),
    Lids(Vec<(LidOwner, Option<LidRange>)>),
    Lanes(Arc<LaneMap>),
    Restored(bool),
    Given(Given),
    Written,
}

impl Records {
    pub fn new(writer: Writer, stored: Stored) -> Self {
        let Stored { policy, lids, adopt_live_lids, is_policy_unwritten, given, lanes, .. } = stored;
        let lanes = Arc::new(lanes);
        let marks = Marks { is_unwritten: is_policy_unwritten, is_restored: adopt_live_lids, given };
        Self {
            writer,
            policy: Arc::new(policy.unwrap_or_default()),
            lids: Arc::new(lids),
            is_policy_in_doubt: false,
            lids_in_doubt: BTreeSet::new(),
            stored_lanes: Some(lanes.clone()),
            lanes,
            stored: marks.clone(),
            wanted: marks,
            failure: None,
            running: None,
        }
    }

    pub fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }

    pub fn lids(&self) -> &Arc<LidMap> {
        &self.lids
    }

    pub fn is_policy_in_doubt(&self) -> bool {
        self.is_policy_in_doubt
    }

    /// Whether a port may be waiting for its LID to be stored.
    pub fn lacks_lids(&self) -> bool {
        !self.lids_in_doubt.is_empty()
    }

    pub fn is_deposed(&self) -> bool {
        matches!(self.failure, Some((StoreError::Deposed, _)))
    }

    pub fn is_storing(&self) -> bool {
        self.running.is_some()
    }

    pub fn problem(&self) -> Option<Problem> {
        let (error, _) = self.failure.as_ref().filter(|_| !self.is_deposed())?;
        let message = format!("no change is taken, and no new port gets a LID: {error}");
        Some(Problem::general(ProblemKind::StoreUnavailable, message))
    }

    /// A pass has given the ports the policy.
    pub fn note_written(&mut self) {
        self.wanted.is_unwritten = false;
    }

    pub fn note_restored(&mut self, is_restored: bool) {
        self.wanted.is_restored = is_restored;
    }

    pub fn note_given(&mut self, given: Given) {
        self.wanted.given = Some(given);
    }

    /// Stores the changes of `allocation`, and says whether they are now part of the map.
    pub async fn store_lids(&mut self, allocation: &Allocation, inbox: &Inbox) -> bool {
        self.lids_in_doubt.extend(allocation.changes.iter().map(|&(owner, _)| owner));
        // Until `tidy` finds that the store works again, no pass waits for it.
        if self.failure.is_some() {
            return false;
        }
        let decided = lids::decided(&self.lids, allocation);
        let entries = self.entries_in_doubt(&decided);
        let repair_waits = async {
            while {
                sleep(PATIENCE).await;
                !inbox.is_urgent()
            } {}
        };
        let result = tokio::select! {
            biased;
            result = self.writer.put_lids(&entries) => result,
            () = repair_waits, if entries.len() <= FEW_LIDS => Err(StoreError::Unreachable("a repair could not wait".into())),
        };
        if self.note(result).is_ok() {
            self.lids = decided;
            self.lids_in_doubt.clear();
        }
        self.failure.is_none()
    }

    pub fn lanes(&self) -> Option<Arc<LaneMap>> {
        Some(self.lanes.clone()).filter(|lanes| !lanes.rows().is_empty())
    }

    /// Whether `lanes` goes on from the stored map, as when the last master could not reach the store.
    pub fn lacks_rows_of(&self, lanes: &LaneMap) -> bool {
        lanes.rows().starts_with(self.lanes.rows())
    }

    pub fn note_lanes(&mut self, lanes: &Option<Arc<LaneMap>>) {
        self.lanes = lanes.clone().unwrap_or_default();
    }

    /// Stores the map before hosts are told of it. A store that fails stops no repair, so `tidy` then does it later.
    pub async fn store_lanes(&mut self, lanes: &Option<Arc<LaneMap>>) {
        self.note_lanes(lanes);
        if self.lacks_lanes() && self.failure.is_none() && !matches!(self.running, Some((Job::Lanes(_), _))) {
            let result = self.writer.put_lanes(self.stored_lanes.take().as_deref(), &self.lanes).await;
            self.stored_lanes = self.note(result).ok().map(|()| self.lanes.clone());
        }
    }

    fn lacks_lanes(&self) -> bool {
        self.stored_lanes
            .as_ref()
            .is_none_or(|stored| !Arc::ptr_eq(stored, &self.lanes) && *stored != self.lanes)
    }

    /// Begins to store a new policy, which counts once `stored` has said so.
    pub fn store_policy(&mut self, policy: Arc<Policy>) {
        self.begin(Job::Policy(policy));
    }

    /// Begins to store that an owner has no LIDs.
    pub fn release_lids(&mut self, owner: LidOwner) {
        self.begin(Job::Lids(vec![(owner, None)]));
    }

    /// Begins the next write that the store still lacks, if there is one.
    pub fn tidy(&mut self, now: Instant) {
        if self.next_attempt().is_some_and(|attempt| now < attempt) {
            return;
        }
        match self.debt() {
            Some(job) => self.begin(job),
            None => self.failure = None,
        }
    }

    pub fn next_attempt(&self) -> Option<Instant> {
        self.failure.as_ref().filter(|_| self.running.is_none()).map(|&(_, attempt)| attempt)
    }

    fn debt(&self) -> Option<Job> {
        let Self { stored, wanted, .. } = self;
        // A change that was reported as failed must not turn up under the next master.
        if self.is_policy_in_doubt {
            Some(Job::Policy(self.policy.clone()))
        } else if self.lacks_lids() {
            Some(Job::Lids(self.entries_in_doubt(&self.lids)))
        } else if self.lacks_lanes() {
            Some(Job::Lanes(self.lanes.clone()))
        } else if stored.is_restored != wanted.is_restored {
            Some(Job::Restored(wanted.is_restored))
        } else if stored.given != wanted.given {
            wanted.given.clone().map(Job::Given)
        } else {
            (stored.is_unwritten && !wanted.is_unwritten).then_some(Job::Written)
        }
    }

    fn entries_in_doubt(&self, map: &LidMap) -> Vec<(LidOwner, Option<LidRange>)> {
        self.lids_in_doubt.iter().map(|owner| (*owner, map.get(owner).copied())).collect()
    }

    fn begin(&mut self, job: Job) {
        let (writer, old, work) = (self.writer.clone(), self.policy.clone(), job.clone());
        let task = tokio::spawn(async move {
            match work {
                Job::Policy(new) => writer.put_policy(Some(&old), &new).await,
                Job::Lids(changes) => writer.put_lids(&changes).await,
                Job::Lanes(lanes) => writer.put_lanes(None, &lanes).await,
                Job::Restored(is_restored) => writer.put_adopt_live_lids(is_restored).await,
                Job::Given(given) => writer.put_given(&given).await,
                Job::Written => writer.put_policy_written().await,
            }
        });
        self.running = Some((job, AbortOnDropHandle::new(task)));
    }

    /// Waits for the write that was begun. It is safe to cancel.
    pub async fn stored(&mut self) -> Result<News, StoreError> {
        let Some((_, task)) = &mut self.running else { return std::future::pending().await };
        let result = task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        let (job, _) = self.running.take().expect("it was just awaited");
        match &job {
            Job::Policy(_) => (self.is_policy_in_doubt, self.stored.is_unwritten) = (result.is_err(), true),
            Job::Lids(changes) => self.lids_in_doubt.extend(changes.iter().map(|&(owner, _)| owner)),
            Job::Lanes(lanes) => self.stored_lanes = result.is_ok().then(|| lanes.clone()),
            _ => {}
        }
        self.note(result)?;
        match job {
            Job::Policy(policy) if Arc::ptr_eq(&policy, &self.policy) => {}
            Job::Policy(policy) => {
                (self.policy, self.wanted.is_unwritten) = (policy, true);
                return Ok(News::Policy);
            }
            Job::Lids(changes) => {
                changes.iter().for_each(|(owner, _)| _ = self.lids_in_doubt.remove(owner));
                self.lids = lids::decided(&self.lids, &Allocation { changes, errors: Vec::new() });
                return Ok(News::Lids);
            }
            Job::Restored(is_restored) => self.stored.is_restored = is_restored,
            Job::Given(given) => self.stored.given = Some(given),
            Job::Written => self.stored.is_unwritten = false,
            Job::Lanes(_) => {}
        }
        Ok(News::Nothing)
    }

    fn note(&mut self, result: Result<(), StoreError>) -> Result<(), StoreError> {
        if !self.is_deposed() {
            self.failure = result.clone().err().map(|error| (error, Instant::now() + RETRY));
        }
        result
    }
}

/// What a finished write means for the fabric.
#[derive(Clone, Copy, PartialEq)]
pub enum News {
    Nothing,
    Policy,
    /// Ports that waited for the store can be given LIDs, or an absent one has lost its own.
    Lids,
}
