//! A new master's wait for the terms before its own.

use std::time::Duration;

use futures::future::try_join_all;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use weft_store::{Master, Writer};

use super::belonging::Verdict;
use super::permit::promise_length;
use super::records::{self, Backer, Seat, Term, TermRecord};
use super::succession::Predecessor;
use super::{RETRY, Reason, Takeover};
use crate::values::Concern;

/// Between two searches of the fabric for a predecessor that only proof can end.
const RESURVEY: Duration = Duration::from_secs(5);

impl Takeover<'_> {
    /// Returns once no earlier master can write. `bytes` is the store's record of the last term, which is returned.
    pub(super) async fn outwait(
        &self,
        (own, master, writer): (&Term, &Master, &Writer),
        bytes: Option<&[u8]>,
    ) -> Result<Option<Term>, Reason> {
        let (election, now) = (self.link.election(), Instant::now());
        let record = bytes.and_then(records::decode::<TermRecord>);
        election.add_colleagues(record.as_ref().map(|record| record.term.claim.port));
        let (predecessors, is_heir) = {
            let mut history = self.masters.history();
            let is_heir =
                now.checked_sub(own.lease()).is_some_and(|since| history.had_master_since(own, since));
            (history.predecessors(own, record.as_ref(), now), is_heir)
        };
        election.begin_term(is_heir);
        if !self.store.is_exclusive() {
            let (here, elsewhere): (Vec<_>, Vec<_>) =
                predecessors.iter().partition(|other| other.term.claim.port == own.claim.port);
            try_join_all(elsewhere.into_iter().map(|other| self.outwait_one(other, record.as_ref()))).await?;
            if bytes.is_some() && record.is_none() {
                sleep_until(now + own.lease()).await;
            }
            // One gate stands before each port. If it is not shared, this worker has held it alone since it opened it.
            if !here.is_empty() && self.link.transactor().port().is_shared() {
                self.gate.displace(own, master, writer).await?;
            }
        }
        Ok(record.map(|record| record.term))
    }

    async fn outwait_one(&self, other: &Predecessor, record: Option<&TermRecord>) -> Result<(), Reason> {
        let record = record.filter(|record| record.term == other.term);
        let backers = &Vec::from_iter(record.into_iter().flat_map(|record| &record.backers));
        self.link.election().add_colleagues([other.term.claim.port]);
        let wait = async {
            // A store that went back may name backers that the master has dropped since.
            let rewound = self.store.mastership().rewound().map(|rewound| rewound + other.term.lease());
            sleep_until(rewound.map_or(other.until, |rewound| rewound.max(other.until))).await;
            if other.needs_proof {
                self.seek_proof(&other.term, backers).await;
            } else if record.is_none() || rewound.is_some() {
                self.wait_while_active(&other.term).await;
            }
        };
        tokio::select! {
            biased;
            () = self.sentry.prove_dead(&other.term) => Ok(()),
            () = wait => Ok(()),
            reason = self.make_way(&other.term, backers), if other.needs_proof => Err(reason),
        }
    }

    /// Returns if a member could take over where this worker cannot.
    async fn make_way(&self, term: &Term, backers: &[&Backer]) -> Reason {
        loop {
            let better = self.roster.find(|name, card| {
                let seat = Seat { name, node: &card.node, address: &card.address };
                card.port == term.claim.port
                    || seat == term.claim.seat()
                    || backers.iter().any(|backer| backer.seat() == seat)
            });
            if let Some(name) = better {
                self.campaign.hold_back();
                return format!("{name} is better placed to succeed {}", term.claim.name);
            }
            sleep(RETRY).await;
        }
    }

    /// The master and its backers may be at work out of this worker's sight, for as long as they like.
    async fn seek_proof(&self, term: &Term, backers: &[&Backer]) {
        let master = &term.claim.name;
        let names = Vec::from_iter(backers.iter().map(|backer| backer.name.as_str())).join(" or ");
        let message = format!(
            "the last master, {master}, may still be writing with the backing of its standbys, and its port does not \
             show otherwise. Start {master} or {names}. If they are off for good, run `weft failover --force`"
        );
        let mut forced = std::pin::pin!(self.masters.forced(term));
        while !self.sentry.finds_dead(term).await && !self.has_left_fabric().await {
            self.board.set_concern(Concern::Predecessor, Some(message.clone()));
            if timeout(RESURVEY, &mut forced).await.is_ok() {
                return tracing::warn!("an operator has said that {master} is off for good");
            }
        }
    }

    /// For a term whose backers the store may have forgotten. The fabric is then the only witness.
    async fn wait_while_active(&self, term: &Term) {
        let message = format!(
            "the store has been wiped or restored, and {} still answers as the master. Let it reach the store, or \
             stop it. If another subnet manager has its port, run `weft failover --force`",
            term.claim.name
        );
        let is_recent = |active: Instant| active.elapsed() < promise_length(term.lease());
        let mut forced = std::pin::pin!(self.masters.forced(term));
        while self.sentry.last_active(term.claim.port).is_some_and(is_recent) {
            self.board.set_concern(Concern::Predecessor, Some(message.clone()));
            if timeout(RETRY, &mut forced).await.is_ok() {
                return;
            }
        }
    }

    /// Whether this worker is on other hardware than the last master, as its operator has said.
    async fn has_left_fabric(&self) -> bool {
        self.config.accept_other_fabric
            && match self.store.load().await {
                Ok(stored) => self.belonging.check(&stored.lids).await != Verdict::Same,
                Err(_) => false,
            }
    }
}
