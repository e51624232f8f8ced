//! Between winning the master key and opening the gate: outwaiting predecessors, and loading or seeding the state.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::join_all;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use weft_fabric::{LidMap, LidOwner, LidRange, Policy};
use weft_store::{StoreError, Stored, Writer};

use super::RETRY;
use super::belonging::Belonging;
use super::records::{self, Reign, TermRecord};
use super::session::Session;
use super::succession::Predecessor;
use super::term::{DEPOSED, Reason};

impl Session {
    /// Returns once no earlier master can write, with the state that they left.
    pub async fn prepare(&self, reign: &Reign, writer: &Writer) -> Result<(Policy, Stored), Reason> {
        let core = &self.core;
        let record = async {
            let record = self.persist(|| core.mastership.term()).await?;
            self.outwait(reign, record.as_deref()).await;
            let record =
                records::encode(&TermRecord { reign: reign.clone(), resigned: false, successor: None });
            self.persist(|| writer.put_term(record.clone())).await?;
            self.held.lock().term = Some((reign.clone(), writer.clone()));
            Ok(())
        };
        // The old master's writes are guarded by its key, so the state is final already.
        let ((), mut stored) =
            futures::try_join!(record, self.persist(|| weft_store::load(&*core.parts.store)))?;
        let remembered = core.policies.lock().stored.clone();
        let policy = self.policy_for(&stored, remembered.as_deref());
        self.adopt_policy(Arc::new(policy.clone()));
        let belongs = self.belonging(&stored.lids).await == Belonging::Same;
        if !belongs && !core.config.accept_other_fabric {
            return Err("it does not find the stored fabric".to_owned());
        }

        let is_seeding = stored.policy.is_none() || stored.lids.is_empty();
        let snapshot = core.hub.snapshot();
        // A store that went back in time has forgotten ports, and those that are off cannot be asked.
        let imports = match snapshot.lids.is_empty() {
            true if is_seeding => importable(&core.config.lids, &stored.lids),
            false if is_seeding || stored.adopt_live_lids => importable(&snapshot.lids, &stored.lids),
            _ => Vec::new(),
        };
        if !belongs || !imports.is_empty() {
            self.persist(|| writer.put_adopt_live_lids(true)).await?;
            self.persist(|| writer.put_lids(&imports)).await?;
            stored.lids.extend(imports.iter().filter_map(|&(owner, range)| Some((owner, range?))));
            stored.adopt_live_lids = true;
        }
        if stored.adopt_live_lids {
            // Hosts hold memberships that the store does not, just as if another SM had had them.
            self.election.note_foreign_master();
        }
        if stored.policy.as_ref() != Some(&policy) {
            self.persist(|| writer.put_policy(stored.policy.as_ref(), &policy)).await?;
        }
        if core.is_starting.swap(false, Ordering::Relaxed) && !is_seeding && !core.config.lids.is_empty() {
            tracing::info!("guid2lid is not read again: the store already holds this fabric's LIDs");
        }
        Ok((policy, stored))
    }

    /// Repeats a call until the store answers it.
    async fn persist<T, F>(&self, call: impl Fn() -> F) -> Result<T, Reason>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        loop {
            match self.core.checked(call().await) {
                Ok(value) => return Ok(value),
                Err(StoreError::Deposed | StoreError::LeaseEnded) => return Err(DEPOSED.to_owned()),
                Err(_) => sleep(RETRY).await,
            }
        }
    }

    async fn outwait(&self, own: &Reign, bytes: Option<&[u8]>) {
        let (core, now) = (&self.core, Instant::now());
        let record = bytes.and_then(records::decode::<TermRecord>);
        self.election.add_colleagues(record.as_ref().map(|record| record.reign.claim.port));
        let (predecessors, is_heir) = {
            let mut history = core.history.lock();
            let is_heir =
                now.checked_sub(own.lease()).is_some_and(|since| history.had_master_since(own, since));
            (history.predecessors(own, record.as_ref(), now), is_heir)
        };
        self.election.begin_term(is_heir);
        if core.parts.store.is_exclusive() {
            return;
        }
        // One gate stands before each port, and opens for one epoch at a time.
        let elsewhere = predecessors.iter().filter(|other| other.reign.claim.port != self.port.guid);
        join_all(elsewhere.map(|other| self.outwait_one(other))).await;
        if bytes.is_some() && record.is_none() {
            sleep_until(now + own.lease()).await;
        }
    }

    async fn outwait_one(&self, Predecessor { reign, ended }: &Predecessor) {
        self.election.add_colleagues([reign.claim.port]);
        // A worker whose port has stalled sends no keep-alives, so its deadline counts from its last answer.
        let due = || {
            self.sentry.last_heard(reign.claim.port).map_or(*ended, |heard| heard.min(*ended)) + reign.lease()
        };
        let mut proof = std::pin::pin!(self.prove_dead(reign));
        while Instant::now() < due() && timeout_at(due(), &mut proof).await.is_err() {}
    }

    /// `remembered` is the cluster's policy as this worker last saw it.
    fn policy_for(&self, stored: &Stored, remembered: Option<&Policy>) -> Policy {
        let own = self.core.policies.lock().own.clone();
        // A wiped store must not cost tenants their partitions.
        let Some(mut policy) = stored.policy.clone() else {
            let random = getrandom::u64().expect("Linux has a random source");
            return remembered.cloned().unwrap_or(own).seeded(random);
        };
        if let Some(remembered) = remembered.filter(|_| stored.adopt_live_lids) {
            // The ports hold the M_Key from before the restore.
            policy.follow(remembered);
        }
        if self.core.parts.store.is_exclusive() && self.core.is_starting.load(Ordering::Relaxed) {
            let configured = policy.configured_like(&own);
            match configured.validate() {
                Ok(()) => return configured,
                Err(error) => {
                    tracing::error!("the stored policy stays, since the given one does not fit it: {error}")
                }
            }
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
