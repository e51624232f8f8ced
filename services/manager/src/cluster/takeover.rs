//! Between winning the master key and opening the gate: outwaiting predecessors, and loading or seeding the state.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use weft_fabric::{LidMap, LidOwner, LidRange, Policy};
use weft_store::{Master, Stored, Writer};

use super::belonging::Verdict;
use super::records::Term;
use super::{
    Belonging, Campaign, CheckedStore, Config, GateKeeper, Link, MasterWatch, Policies, RETRY, Reason,
    Replica, Roster, Sentry, StatusBoard,
};
use crate::hub::Hub;
use crate::values::Concern;

/// How long a worker keeps the master key while its loads get no answer. Another may fare better.
const LOAD_PATIENCE: Duration = Duration::from_secs(10);

/// What one takeover uses. It has no state of its own.
pub struct Takeover<'a> {
    pub config: &'a Config,
    pub hub: &'a Hub,
    pub board: &'a StatusBoard,
    pub store: &'a CheckedStore,
    pub policies: &'a Policies,
    pub masters: &'a MasterWatch,
    pub replica: &'a Replica,
    pub link: &'a Link,
    pub belonging: &'a Belonging,
    pub sentry: &'a Sentry,
    pub campaign: &'a Campaign,
    pub gate: &'a GateKeeper,
    pub roster: &'a Roster,
    /// Whether this process has yet to lead.
    pub is_first: bool,
}

/// What a term starts from.
pub struct Prepared {
    /// With a policy.
    pub stored: Stored,
    /// Whether that policy was only just made from this worker's own.
    pub is_new_subnet: bool,
    /// Whether every join that a host counts on is proved to be in `stored`.
    pub has_held_port: bool,
}

impl Takeover<'_> {
    /// Returns once no earlier master can write, with the state that they left.
    pub async fn prepare(&self, term: &Term, master: &Master, writer: &Writer) -> Result<Prepared, Reason> {
        let Self { config, store, .. } = *self;
        let succeed = async {
            let bytes = store.retry_store(|| store.mastership().term()).await?;
            let last = self.outwait((term, master, writer), bytes.as_deref()).await?;
            self.board.set_concern(Concern::Predecessor, None);
            self.gate.record(term, writer).await.map(|()| last)
        };
        // The old master's writes are guarded by its key, so the state is final already.
        let (last, mut stored) = futures::try_join!(succeed, self.load())?;
        let remembered = self.policies.remembered();
        let is_new_subnet = stored.policy.is_none() && remembered.is_none();
        let policy = self.policy_for(&stored, remembered.as_deref());
        self.link.adopt_policy(Arc::new(policy.clone()));
        let belongs = self.belonging.check(&stored.lids).await == Verdict::Same;
        if !belongs && !config.accept_other_fabric {
            return Err("it does not find the stored fabric".to_owned());
        }

        let is_seeding = stored.policy.is_none() || stored.lids.is_empty();
        let snapshot = self.hub.snapshot();
        // A store that went back in time has forgotten ports, and those that are off cannot be asked.
        let imports = match snapshot.lids.is_empty() {
            true if is_seeding => importable(&config.lids, &stored.lids),
            false if is_seeding || stored.adopt_live_lids => importable(&snapshot.lids, &stored.lids),
            _ => Vec::new(),
        };
        if !belongs || !imports.is_empty() {
            store.retry_store(|| writer.put_adopt_live_lids(true)).await?;
            store.retry_store(|| writer.put_lids(&imports)).await?;
            stored.lids.extend(imports.iter().filter_map(|&(owner, range)| Some((owner, range?))));
            stored.adopt_live_lids = true;
        }
        if stored.adopt_live_lids {
            // Hosts hold memberships that the store does not, just as if another SM had had them.
            self.link.election().note_foreign_master();
        }
        if stored.policy.as_ref() != Some(&policy) {
            store.retry_store(|| writer.put_policy(stored.policy.as_ref(), &policy)).await?;
            (stored.policy, stored.is_policy_unwritten) = (Some(policy), true);
        }
        if self.is_first && !is_seeding && !config.lids.is_empty() {
            tracing::info!("guid2lid is not read again: the store already holds this fabric's LIDs");
        }
        let is_whole = !is_seeding && !stored.adopt_live_lids && self.replica.saw_joins(&stored.registry);
        let has_held_port = is_whole && last.is_some_and(|last| self.has_witnessed(&last));
        Ok(Prepared { stored, is_new_subnet, has_held_port })
    }

    /// Whether this worker saw `last`, the term that the store names, at work on this very port.
    ///
    /// Only one process holds issm, so that term ran here or behind this worker's agent, and no other SM has had the
    /// port since. A worker that came later cannot know that.
    fn has_witnessed(&self, last: &Term) -> bool {
        last.claim.port == self.link.identity().guid
            && self.replica.saw_settled(last.epoch, self.link.opened())
    }

    /// A worker that sat on the master key without the state would keep out one that can load it.
    async fn load(&self) -> Result<Stored, Reason> {
        let start = Instant::now();
        loop {
            match self.store.load().await {
                Ok(stored) => return Ok(stored),
                Err(_) if self.board.has(Concern::State) => break,
                Err(error) if start.elapsed() > LOAD_PATIENCE => {
                    self.board
                        .set_concern(Concern::State, Some(format!("the state cannot be loaded: {error}")));
                    break;
                }
                Err(_) => sleep(RETRY).await,
            }
        }
        Err(Belonging::UNLOADABLE.to_owned())
    }

    /// `remembered` is the cluster's policy as this worker last saw it.
    fn policy_for(&self, stored: &Stored, remembered: Option<&Policy>) -> Policy {
        let own = Policy::clone(&self.policies.own());
        // A wiped store must not cost tenants their partitions.
        let Some(mut policy) = stored.policy.clone() else {
            let random = getrandom::u64().expect("Linux has a random source");
            return remembered.cloned().unwrap_or(own).seeded(random);
        };
        if let Some(remembered) = remembered.filter(|_| stored.adopt_live_lids) {
            // The ports hold the M_Key from before the restore.
            policy.follow(remembered);
        }
        policy
    }
}

/// The entries of a seed that clash with nothing stored.
fn importable(given: &LidMap, stored: &LidMap) -> Vec<(LidOwner, Option<LidRange>)> {
    let taken: BTreeSet<_> = stored.values().flat_map(|range| range.lids()).collect();
    given
        .iter()
        .filter(|(owner, range)| !stored.contains_key(owner) && range.lids().all(|lid| !taken.contains(&lid)))
        .map(|(&owner, &range)| (owner, Some(range)))
        .collect()
}
