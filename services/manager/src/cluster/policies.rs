//! The worker's own policy, from its files and flags, beside the cluster's.

use std::sync::Arc;

use parking_lot::Mutex;
use weft_fabric::Policy;
use weft_port::Transactor;

use super::StatusBoard;

pub struct Policies {
    board: Arc<StatusBoard>,
    known: Mutex<Known>,
}

struct Known {
    own: Arc<Policy>,
    stored: Option<Arc<Policy>>,
}

impl Policies {
    pub fn new(own: Policy, board: Arc<StatusBoard>) -> Self {
        Self { board, known: Mutex::new(Known { own: Arc::new(own), stored: None }) }
    }

    pub fn own(&self) -> Arc<Policy> {
        self.known.lock().own.clone()
    }

    /// The cluster's, as this worker last saw it.
    pub fn remembered(&self) -> Option<Arc<Policy>> {
        self.known.lock().stored.clone()
    }

    pub fn best_known(&self) -> Arc<Policy> {
        self.remembered().unwrap_or_else(|| self.own())
    }

    pub fn set_own(&self, policy: Policy) {
        self.compare(|known| known.own = Arc::new(policy));
    }

    /// Takes `policy` as the cluster's.
    pub fn adopt(&self, transactor: &Transactor, policy: Arc<Policy>) {
        let before = self.remembered();
        if before.as_ref().is_some_and(|before| Arc::ptr_eq(before, &policy)) {
            return;
        }
        let has_new_keys = before.is_none_or(|before| before.keys != policy.keys);
        self.compare(|known| known.stored = Some(policy));
        if has_new_keys {
            self.give_keys(transactor);
        }
    }

    pub fn give_keys(&self, transactor: &Transactor) {
        let keys = &self.best_known().keys;
        transactor.set_m_keys(keys.rule(), &keys.other_rules(Some(&self.own().keys)));
    }

    fn compare(&self, change: impl FnOnce(&mut Known)) {
        let mut known = self.known.lock();
        change(&mut known);
        let Known { own, stored } = &*known;
        let differences = stored.as_ref().map(|stored| stored.differences(&stored.configured_like(own)));
        self.board.update(|status| status.policy_differences = differences.unwrap_or_default());
    }
}
