//! The write gate. It opens only for a term that the store has recorded, and only as far as its `Permit` reaches.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use weft_port::GateError;
use weft_store::{Master, StoreError, Writer};

use super::permit::{Grant, Permit};
use super::records::{self, Term, TermRecord};
use super::{Backing, CheckedStore, DEPOSED, Leaks, Link, MasterWatch, RELEASE_LIMIT, RETRY, Reason};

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
        let record = TermRecord::of(term.clone());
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

    /// Moves the gate on as far as the store and the backers allow, and `deadline` with it.
    pub async fn keep_open(
        &self,
        backing: &Backing<'_>,
        interval: Duration,
        deadline: &watch::Sender<Option<Instant>>,
    ) -> Reason {
        let Backing { term, master, writer, .. } = *backing;
        let permit = watch::Sender::new(Permit::new(term.lease()));
        let renew = async {
            let mut masters = self.masters.subscribe();
            loop {
                let pause = match self.renew(term, master, writer).await {
                    Ok(Some(grant)) => {
                        permit.send_modify(|permit| permit.note_renewal(grant));
                        interval.saturating_sub(grant.asked.elapsed())
                    }
                    Ok(None) => RETRY / 4,
                    Err(reason) => return reason,
                };
                let _ = timeout(pause, masters.changed()).await;
            }
        };
        let enlist = async {
            // An agent shuts out only a term that has held its gate, and backers could keep any other alive.
            let _ = deadline.subscribe().wait_for(Option::is_some).await;
            backing.keep(&**self.link.transactor().port(), &permit).await
        };
        tokio::select! {
            biased;
            reason = renew => reason,
            reason = enlist => reason,
            reason = self.follow(term, &permit, deadline) => reason,
        }
    }

    async fn follow(
        &self,
        term: &Term,
        permit: &watch::Sender<Permit>,
        deadline: &watch::Sender<Option<Instant>>,
    ) -> Reason {
        let mut news = permit.subscribe();
        news.mark_changed();
        loop {
            let _ = news.changed().await;
            let mut grant = None;
            permit.send_if_modified(|permit| {
                grant = permit.open();
                false
            });
            let (now, reached) = (Instant::now(), *deadline.borrow());
            let Some(grant) = grant.filter(|grant| Some(grant.until) > reached.max(Some(now))) else {
                continue;
            };
            if reached.is_some_and(|reached| reached <= now) && self.may_have_been_replaced() {
                return "another subnet manager may have taken over while it was fenced".to_owned();
            }
            match self.open(term, grant).await {
                Ok(true) => {
                    self.link.election().extend_term(grant.until);
                    deadline.send_replace(Some(grant.until));
                }
                Ok(false) => {
                    sleep(RETRY / 4).await;
                    news.mark_changed();
                }
                Err(reason) => return reason,
            }
        }
    }

    /// Takes an agent's gate from whichever term had it, which can then never open it again.
    pub(super) async fn displace(&self, term: &Term, master: &Master, writer: &Writer) -> Result<(), Reason> {
        loop {
            if let Some(grant) = self.renew(term, master, writer).await?
                && self.open(term, grant).await?
                && self.link.transactor().port().close_gate().await.is_ok()
            {
                return Ok(());
            }
            sleep(RETRY / 8).await;
        }
    }

    /// `false`: try again.
    async fn open(&self, term: &Term, Grant { nonce, asked, until, .. }: Grant) -> Result<bool, Reason> {
        match timeout(term.lease(), self.link.transactor().port().open_gate(term.epoch, nonce, until - asked))
            .await
        {
            Ok(Err(error @ GateError::Fenced(_))) => Err(error.to_string()),
            answer => Ok(matches!(answer, Ok(Ok(_)))),
        }
    }

    /// The key is read too: it can be deleted under a live lease, and an etcd member that is cut off goes on
    /// acknowledging keep-alives for a while. `None`: no answer came.
    async fn renew(&self, term: &Term, master: &Master, writer: &Writer) -> Result<Option<Grant>, Reason> {
        let (asked, lease) = (Instant::now(), term.lease());
        let Ok(Ok(nonce)) = timeout(lease, self.link.transactor().port().stamp()).await else {
            return Ok(None);
        };
        let grant = Grant::new(nonce, asked, lease).stamped(Instant::now());
        let questions = futures::future::try_join3(
            self.store.raw().keep_alive(master.lease),
            self.store.mastership().master(),
            writer.is_intact(),
        );
        let late = || Err(StoreError::Unreachable("the lease was not renewed".to_owned()));
        match self.store.checked(timeout(lease, questions).await.unwrap_or_else(|_| late())) {
            Ok((true, Some(holder), true)) if holder == *master => Ok(Some(grant)),
            Ok(_) => Err(DEPOSED.to_owned()),
            Err(_) => Ok(None),
        }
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
