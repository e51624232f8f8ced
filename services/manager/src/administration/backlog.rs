//! The registry's changes that the store has yet to take, and the answers that wait for them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;
use weft_mad::sa::{MemberRecord, SaHeader};
use weft_mad::{AttributeId, Header, Layout, Lid, Status};
use weft_sa::{Change, RecordKey, Registry, Request};
use weft_store::{StoreError, Writer};

const RETRY: Duration = Duration::from_millis(200);
/// A host that gets no answer asks again, so no more than these are kept.
const ANSWERS: usize = 4096;

#[derive(Default)]
pub struct Backlog {
    changes: BTreeMap<RecordKey, Change>,
    pub mlids: BTreeSet<Lid>,
    /// Whether the ports' alias GUIDs are to be written once the changes are stored.
    pub has_aliases: bool,
    pub answers: Vec<(Request, Vec<u8>)>,
    /// Set while the store fails.
    pub retry: Option<Instant>,
}

impl Backlog {
    pub fn add(&mut self, changes: Vec<Change>, mlids: BTreeSet<Lid>, answers: Vec<(Request, Vec<u8>)>) {
        self.has_aliases |= changes.iter().any(|change| matches!(change.key(), RecordKey::Alias(..)));
        self.changes.extend(changes.into_iter().map(|change| (change.key(), change)));
        self.mlids.extend(mlids);
        self.answers.extend(answers);
        self.answers.drain(..self.answers.len().saturating_sub(ANSWERS));
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    /// Takes the answers to joins and leaves that are as true of `stored` as of `current`. So a host that reboots, or
    /// is told to register again, gets its groups back while the store fails.
    pub fn take_stored_answers(&mut self, stored: &Registry, current: &Registry) -> Vec<(Request, Vec<u8>)> {
        let is_stored = |(_, reply): &mut (Request, Vec<u8>)| {
            let is_grant =
                |it: Header| (it.attribute(), it.status()) == (AttributeId::MEMBER_RECORD, Status::SUCCESS);
            Header::decode(reply).is_ok_and(is_grant)
                && SaHeader::records::<MemberRecord>(reply).first().is_some_and(|record| {
                    let (mgid, port) = (record.mgid(), record.port_gid().guid());
                    (stored.group(mgid), stored.member(mgid, port))
                        == (current.group(mgid), current.member(mgid, port))
                })
        };
        self.answers.extract_if(.., is_stored).collect()
    }

    /// Tries once, unless the last failure is too recent. It fails only if the term is over.
    pub async fn store(&mut self, writer: &Writer) -> Result<(), StoreError> {
        if self.retry.is_some_and(|retry| Instant::now() < retry) {
            return Ok(());
        }
        match writer.put_registry(&Vec::from_iter(self.changes.values().cloned())).await {
            Ok(()) => (self.changes, self.retry) = Default::default(),
            Err(StoreError::Deposed) => return Err(StoreError::Deposed),
            Err(error) => {
                if self.retry.replace(Instant::now() + RETRY).is_none() {
                    tracing::warn!("new joins, services and subscriptions wait for the store: {error}");
                }
            }
        }
        Ok(())
    }
}
