//! The write gate. It opens only for a term that the store has recorded, and only as far as the lease reaches.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use weft_port::{GateError, Nonce};
use weft_store::{Lease, Master, StoreError, Writer};

use super::records::{self, Term, TermRecord};
use super::{CheckedStore, DEPOSED, Leaks, Link, MasterWatch, RELEASE_LIMIT, RETRY, Reason};

pub struct GateKeeper {
    link: Arc<Link>,
    store: Arc<CheckedStore>,
    masters: Arc<MasterWatch>,
    /// What `close` has to end, and the record that it will leave.
    recorded: Mutex<Option<(TermRecord, Writer)>>,
}

impl GateKeeper {
    pub fn new(link: Arc<Link>, store: Arc<CheckedStore>, masters: Arc<MasterWatch>) -> Self {
        Self { link, store, masters, recorded: Mutex::default() }
    }

    /// Tells later masters whom to outwait. All earlier terms must be over.
    pub(super) async fn record(&self, term: &Term, writer: &Writer) -> Result<(), Reason> {
        let record = TermRecord { term: term.clone(), resigned: false, successor: None };
        self.store.retry_store(|| writer.put_term(records::encode(&record))).await?;
        *self.recorded.lock() = Some((TermRecord { resigned: true, ..record }, writer.clone()));
        Ok(())
    }

    /// The other workers will let this one campaign first.
    pub fn name_successor(&self, name: String) {
        if let Some((record, _)) = &mut *self.recorded.lock() {
            record.successor = Some(name);
        }
    }

    /// Renews the lease every `interval`, and moves `deadline` on with the gate.
    pub async fn keep_open(
        &self,
        lease: Lease,
        interval: Duration,
        master: &Master,
        writer: &Writer,
        deadline: &watch::Sender<Option<Instant>>,
    ) -> Reason {
        // The rest of the lease is the margin for clocks that run apart, and for Sets on their way.
        let open_for = lease.ttl - lease.ttl / 6;
        let (mut masters, port) = (self.masters.subscribe(), self.link.transactor().port());
        loop {
            let (sent, mut pause) = (Instant::now(), RETRY / 4);
            if let Some((nonce, is_master)) = self.renew(lease, master, writer).await {
                let has_lapsed = deadline.borrow().is_some_and(|deadline| deadline <= Instant::now());
                if !is_master {
                    return DEPOSED.to_owned();
                } else if has_lapsed && self.may_have_been_replaced() {
                    return "another subnet manager may have taken over while it was fenced".to_owned();
                }
                match timeout(lease.ttl, port.open_gate(master.epoch, nonce, open_for)).await {
                    Ok(Ok(_)) => {
                        self.link.election().extend_term(sent + open_for);
                        deadline.send_replace(Some(sent + open_for));
                        pause = interval.saturating_sub(sent.elapsed());
                    }
                    Ok(Err(error @ GateError::Fenced(_))) => return error.to_string(),
                    _ => {}
                }
            }
            let _ = timeout(pause, masters.changed()).await;
        }
    }

    /// The key is read too: it can be deleted under a live lease, and an etcd member that is cut off goes on
    /// acknowledging keep-alives for a while.
    async fn renew(&self, lease: Lease, master: &Master, writer: &Writer) -> Option<(Nonce, bool)> {
        let nonce = timeout(lease.ttl, self.link.transactor().port().stamp()).await.ok()?.ok()?;
        let asked = futures::future::try_join3(
            self.store.raw().keep_alive(lease.id),
            self.store.mastership().master(),
            writer.is_intact(),
        );
        let late = || Err(StoreError::Unreachable("the lease was not renewed".to_owned()));
        let answers = timeout(lease.ttl, asked).await.unwrap_or_else(|_| late());
        let (is_alive, holder, is_intact) = self.store.checked(answers).ok()?;
        Some((nonce, is_alive && is_intact && holder.as_ref() == Some(master)))
    }

    /// A fenced worker answers NotActive, which another SM takes as its turn.
    fn may_have_been_replaced(&self) -> bool {
        let standing = self.link.election().standing();
        let is_named = self.link.info().is_some_and(|own| own.master_sm_lid() == own.lid());
        standing.leads == Some(true) && (standing.has_rivals || !is_named)
    }

    /// Closes the gate, and only then says so in the store. If either fails, a successor waits the lease out.
    pub async fn close(&self, leaks: &Leaks) {
        let Some((record, writer)) = self.recorded.lock().take() else { return };
        let port = self.link.transactor().port();
        let is_closed = matches!(timeout(RELEASE_LIMIT, port.close_gate()).await, Ok(Ok(())));
        // A port that is not shared has its gate in this process, and fails to close it only once it is gone.
        if is_closed || !port.is_shared() {
            self.masters.history().fence(&record.term);
            let _ = timeout(RELEASE_LIMIT, writer.put_term(records::encode(&record))).await;
        } else {
            leaks.note_unclosed(self.link.identity().guid);
        }
    }
}
