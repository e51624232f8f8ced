//! The store, with its health shown in the status. It can fail in three ways, and each ends in its own way.
//!
//! | Concern | Meaning | Ends with |
//! |---|---|---|
//! | `Store` | It does not answer | any answer |
//! | `StoreFull` | It answers reads and keep-alives, and refuses writes | a write that it would take |
//! | `State` | This worker cannot load what it holds | a whole load |

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use weft_store::{Mastership, Store, StoreError, Stored};

use super::{DEPOSED, RETRY, Reason, StatusBoard};
use crate::values::Concern;

const PROBE_INTERVAL: Duration = Duration::from_secs(2);
/// Damage should show before a takeover meets it, but a load reads every record.
const LOAD_INTERVAL: Duration = Duration::from_secs(300);
/// While the state cannot be loaded.
const RELOAD_INTERVAL: Duration = Duration::from_secs(4);

pub struct CheckedStore {
    store: Arc<dyn Store>,
    mastership: Mastership,
    board: Arc<StatusBoard>,
}

impl CheckedStore {
    pub fn new(store: Arc<dyn Store>, board: Arc<StatusBoard>) -> Self {
        Self { mastership: Mastership::new(store.clone()), store, board }
    }

    pub fn raw(&self) -> &Arc<dyn Store> {
        &self.store
    }

    pub fn mastership(&self) -> &Mastership {
        &self.mastership
    }

    pub fn is_exclusive(&self) -> bool {
        self.store.is_exclusive()
    }

    /// Notes the result of a call that a full store still serves.
    pub fn checked<T>(&self, result: Result<T, StoreError>) -> Result<T, StoreError> {
        match &result {
            Ok(_) | Err(StoreError::Deposed | StoreError::LeaseEnded) => {
                self.board.set_concern(Concern::Store, None)
            }
            Err(
                error @ (StoreError::Damaged { .. } | StoreError::NewerSchema { .. } | StoreError::Restoring),
            ) => {
                self.board.set_concern(Concern::Store, None);
                self.board.set_concern(Concern::State, Some(error.to_string()));
            }
            // One outage shows as a refused connection here and a timeout there, and is one problem.
            Err(StoreError::Unreachable(_)) if self.board.has(Concern::Store) => {}
            Err(error) => self.board.set_concern(Concern::Store, Some(error.to_string())),
        }
        result
    }

    /// Notes the result of a call that needs room in the store.
    pub fn checked_write<T>(&self, result: Result<T, StoreError>) -> Result<T, StoreError> {
        match &result {
            // A store that refuses reads for the same cause is not full.
            Err(StoreError::Refused(cause))
                if self.board.status().concerns.get(&Concern::Store) != Some(cause) =>
            {
                self.board.set_concern(Concern::Store, None);
                let message = format!("the store takes no writes, so changes and takeovers wait: {cause}");
                self.board.set_concern(Concern::StoreFull, Some(message));
                return result;
            }
            Ok(_) => self.board.set_concern(Concern::StoreFull, None),
            Err(_) => {}
        }
        self.checked(result)
    }

    pub async fn load(&self) -> Result<Stored, StoreError> {
        let stored = self.checked(weft_store::load(&*self.store).await)?;
        self.board.set_concern(Concern::State, None);
        Ok(stored)
    }

    /// Whether another worker could win the master key now.
    pub async fn check_room(&self) -> Result<(), StoreError> {
        self.checked_write(self.mastership.check_room().await)
    }

    /// Repeats a master's call until the store takes it, or says that the term is over.
    pub async fn retry_store<T, F>(&self, call: impl Fn() -> F) -> Result<T, Reason>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        loop {
            match self.checked_write(call().await) {
                Ok(value) => return Ok(value),
                Err(StoreError::Deposed | StoreError::LeaseEnded) => return Err(DEPOSED.to_owned()),
                Err(_) => sleep(RETRY).await,
            }
        }
    }

    /// A cluster at rest writes and loads nothing, and would not notice by itself that it no longer can.
    pub async fn watch(&self) -> Infallible {
        let mut loaded = Instant::now();
        loop {
            sleep(PROBE_INTERVAL).await;
            let is_due = if self.board.has(Concern::State) {
                loaded.elapsed() >= RELOAD_INTERVAL
            } else {
                !self.is_exclusive() && loaded.elapsed() >= LOAD_INTERVAL
            };
            if is_due {
                let _ = self.load().await;
                loaded = Instant::now();
            }
            if !self.is_exclusive() {
                let _ = self.check_room().await;
            }
        }
    }
}
