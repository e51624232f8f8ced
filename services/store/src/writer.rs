//! A master's writes: guarded by its epoch, and applied in the order in which they were made.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::Mutex;
use weft_fabric::policy::Given;
use weft_fabric::{LaneMap, LidOwner, LidRange, Policy};
use weft_port::Epoch;

use crate::records::policy::{Layout, Slot};
use crate::records::{decode, encode, lanes, lids, policy};
use crate::{Change, Condition, Master, Result, Seen, Store, StoreError, keys};

/// Room for the sequence key, and for the changes that finish a batch.
const BATCH: usize = Change::MOST - 8;
const BATCH_BYTES: usize = Change::MOST_BYTES - 1024;

/// A call with nothing to store does not reach the store. After `Unreachable`, any call may be repeated.
#[derive(Clone)]
pub struct Writer(Arc<Term>);

struct Term {
    store: Arc<dyn Store>,
    master: Master,
    /// Each commit expects this number and raises it, so that one which lingered in a frozen etcd member cannot
    /// undo a later one.
    sequence: AtomicU64,
    committing: Mutex<()>,
    policy: Mutex<PolicyState>,
}

enum PolicyState {
    Unread,
    Stored(Layout),
    /// A write failed or was cancelled, and may still take effect.
    InDoubt,
}

impl Writer {
    pub(crate) fn new(store: Arc<dyn Store>, master: Master) -> Self {
        Self(Arc::new(Term {
            store,
            master,
            sequence: AtomicU64::new(0),
            committing: Mutex::new(()),
            policy: Mutex::new(PolicyState::Unread),
        }))
    }

    pub fn epoch(&self) -> Epoch {
        self.0.master.epoch
    }

    /// Whether the store still has all that this term has committed. A snapshot can bring back the term's key and
    /// lease without that, and at any revision; the term is then ended.
    pub async fn is_intact(&self) -> Result<bool> {
        let Term { store, master, sequence, .. } = &*self.0;
        let committed = sequence.load(Ordering::Relaxed);
        if self.stored_sequence().await?.is_some_and(|stored| stored >= committed) {
            return Ok(true);
        }
        let end = [Change::put(keys::ADOPT_LIVE_LIDS, "true"), Change::Delete(keys::MASTER.into())];
        if store.transact(&[master.still_holds()], &end).await? {
            tracing::warn!("the store has lost this master's last writes; live LIDs will be kept");
        }
        Ok(false)
    }

    /// `None` releases an owner's LIDs; where an owner is named twice, the last holds. Many changes take several
    /// transactions, and an interruption leaves no LID with two owners.
    pub async fn put_lids(&self, changes: &[(LidOwner, Option<LidRange>)]) -> Result<()> {
        let mut changes = lids::changes(changes);
        if batches(&changes).count() > 1 {
            // An owner in a later batch may still hold the LID that one in an earlier batch takes.
            let held = self.0.store.list(keys::LIDS).await?;
            self.commit_in_batches(&lids::make_room(&held.entries, &mut changes)).await?;
        }
        self.commit_in_batches(&changes).await
    }

    /// Atomic at any size. `old` is the policy that was loaded or last stored; only what differs is written.
    /// If anything does, the same transaction sets [`Stored::is_policy_unwritten`](crate::Stored::is_policy_unwritten).
    pub async fn put_policy(&self, old: Option<&Policy>, new: &Policy) -> Result<()> {
        let mut state = self.0.policy.lock().await;
        let known = std::mem::replace(&mut *state, PolicyState::InDoubt);
        if matches!(known, PolicyState::InDoubt) {
            self.commit(&[]).await?;
        }
        let (old, mut layout) = match (known, old) {
            (PolicyState::Stored(layout), Some(old)) => (Some(old.clone()), layout),
            _ => self.stored_policy().await?,
        };
        let mut changes = layout.changes(old.as_ref(), new);
        let is_large = batches(&changes).count() > 1;
        if is_large && old.is_some() {
            layout = Layout::empty(layout.slot.other());
            self.commit(&[layout.slot.clear()]).await?;
            changes = layout.changes(None, new);
        }
        if is_large {
            self.commit_in_batches(&std::mem::take(&mut changes)).await?;
        }
        if is_large || old.is_none() {
            changes.extend([layout.slot.select(), layout.slot.other().clear()]);
        }
        if !changes.is_empty() {
            changes.extend([keys::put_schema(), Change::put(keys::UNWRITTEN, "true")]);
            self.commit(&changes).await?;
        }
        *state = PolicyState::Stored(layout);
        Ok(())
    }

    /// Where there is none that can be read, the layout is that of a slot which is empty and not selected.
    async fn stored_policy(&self) -> Result<(Option<Policy>, Layout)> {
        let entries = self.0.store.list(keys::POLICY).await?.entries;
        if let Ok(Some((policy, layout))) = policy::read(&entries) {
            return Ok((Some(policy), layout));
        }
        let slot = policy::read_slot(&entries).ok().flatten().map_or(Slot::A, Slot::other);
        if !entries.is_empty() {
            self.commit(&[slot.clear()]).await?;
        }
        Ok((None, Layout::empty(slot)))
    }

    /// `old` is the map that is stored, if that is certain. A map that only gains rows costs only those.
    pub async fn put_lanes(&self, old: Option<&LaneMap>, new: &LaneMap) -> Result<()> {
        for changes in lanes::changes(old, new) {
            self.commit_in_batches(&changes).await?;
        }
        Ok(())
    }

    /// Records that the fabric shows the policy that was last stored.
    pub async fn put_policy_written(&self) -> Result<()> {
        self.commit(&[Change::Delete(keys::UNWRITTEN.into())]).await
    }

    /// Call it after the policy that `given` led to is stored, so that a crash between the two loses nothing.
    pub async fn put_given(&self, given: &Given) -> Result<()> {
        self.commit(&[Change::put(keys::GIVEN, encode(given))]).await
    }

    /// Where a record is named twice, the last change holds. Many changes take several transactions.
    pub async fn put_registry(&self, changes: &[weft_sa::Change]) -> Result<()> {
        let last: BTreeMap<_, _> = changes.iter().map(|change| (change.key(), change)).collect();
        let changes = last.into_iter().map(|(key, change)| {
            let key = format!("{}{key}", keys::REGISTRY);
            match change {
                weft_sa::Change::Put(record) => Change::put(key, encode(record)),
                weft_sa::Change::Remove(_) => Change::Delete(key),
            }
        });
        self.commit_in_batches(&changes.collect::<Vec<_>>()).await
    }

    /// Sets or clears [`Stored::adopt_live_lids`](crate::Stored::adopt_live_lids).
    pub async fn put_adopt_live_lids(&self, adopt: bool) -> Result<()> {
        self.commit(&[Change::put_or_delete(keys::ADOPT_LIVE_LIDS.into(), adopt.then(|| "true".into()))])
            .await
    }

    pub async fn load_seen(&self) -> Result<Seen> {
        crate::load_seen(&*self.0.store).await
    }

    /// `old` is what was loaded or last stored. Many changes take several transactions.
    pub async fn put_seen(&self, old: &Seen, new: &Seen) -> Result<()> {
        self.commit_in_batches(&old.changes(new)).await
    }

    /// Leaves a record for later masters, which outlasts the lease and is no part of a backup.
    pub async fn put_term(&self, value: Vec<u8>) -> Result<()> {
        self.commit(&[Change::put(keys::TERM, value)]).await
    }

    pub(crate) async fn commit_in_batches(&self, changes: &[Change]) -> Result<()> {
        for batch in batches(changes) {
            self.commit(batch).await?;
        }
        Ok(())
    }

    #[tracing::instrument(name = "store.write", skip_all, fields(changes = changes.len()))]
    pub(crate) async fn commit(&self, changes: &[Change]) -> Result<()> {
        let Term { store, master, sequence, committing, .. } = &*self.0;
        let _turn = committing.lock().await;
        loop {
            let number = sequence.load(Ordering::Relaxed);
            let expected = Condition::Equals(keys::SEQUENCE.into(), number.to_string().into());
            let mut changes = changes.to_vec();
            changes.push(Change::put_leased(keys::SEQUENCE, (number + 1).to_string(), master.lease));
            match store.transact(&[master.still_holds(), expected], &changes).await {
                Ok(true) => {
                    sequence.store(number + 1, Ordering::Relaxed);
                    return Ok(());
                }
                Err(StoreError::LeaseEnded) => return Err(StoreError::Deposed),
                Err(error) => return Err(error),
                Ok(false) => sequence.store(self.catch_up(number).await?, Ordering::Relaxed),
            }
        }
    }

    /// After a refusal: the number to go on from, if the cause was only a commit whose answer was lost.
    async fn catch_up(&self, expected: u64) -> Result<u64> {
        if !self.is_intact().await? {
            return Err(StoreError::Deposed);
        }
        let stored = self.stored_sequence().await?;
        let (master, _) = Master::read(&*self.0.store).await?;
        stored
            .filter(|&stored| stored > expected && master.as_ref() == Some(&self.0.master))
            .ok_or(StoreError::Deposed)
    }

    async fn stored_sequence(&self) -> Result<Option<u64>> {
        let listing = self.0.store.list(keys::SEQUENCE).await?;
        listing.get(keys::SEQUENCE).map(|entry| decode(&entry.key, &entry.value)).transpose()
    }
}

fn batches(mut changes: &[Change]) -> impl Iterator<Item = &[Change]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fitting = changes.iter().take(BATCH).take_while(|change| {
            bytes += change.size();
            bytes <= BATCH_BYTES
        });
        changes.split_off(..fitting.count().max(1))
    })
}
