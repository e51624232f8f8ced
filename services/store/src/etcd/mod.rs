//! The store that several workers share.

mod config;
mod endpoints;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use etcd_client::{
    Compare, CompareOp, DeleteOptions, GetOptions, PutOptions, Txn, TxnOp, WatchOptions, WatchStream,
};
use futures::StreamExt;
use futures::stream::BoxStream;

pub use self::config::EtcdConfig;
use self::endpoints::Endpoints;
use crate::{Change, Condition, Entry, Lease, LeaseId, Listing, Result, Store, StoreError};

/// etcd allows 128 operations along any path through nested transactions, so groups of 64 fit `Change::MOST`.
const GROUP: usize = 64;
const PAGE: i64 = 16_384;
/// A watch on a frozen or isolated member is silent, so its reader is also woken this often.
const WATCH_INTERVAL: Duration = Duration::from_millis(500);

const CLOSING_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct EtcdStore {
    endpoints: Arc<Endpoints>,
    root: String,
}

impl EtcdStore {
    /// Checks the settings and their files. It does not wait for etcd, which may come up later.
    pub fn open(config: EtcdConfig) -> Result<Self> {
        config.check()?;
        Ok(Self { root: format!("/weft/{}/", config.subnet), endpoints: Arc::new(Endpoints::new(config)) })
    }

    fn path(&self, key: &str) -> String {
        format!("{}{key}", self.root)
    }

    fn comparisons(&self, condition: &Condition) -> Vec<Compare> {
        let equal = CompareOp::Equal;
        match condition {
            Condition::Absent(key) => vec![Compare::create_revision(self.path(key), equal, 0)],
            Condition::Equals(key, value) => vec![Compare::value(self.path(key), equal, value.clone())],
            Condition::Held { key, created, lease } => vec![
                Compare::create_revision(self.path(key), equal, created.cast_signed()),
                Compare::lease(self.path(key), equal, lease.0),
            ],
        }
    }

    fn operation(&self, change: &Change) -> TxnOp {
        match change {
            Change::Put { key, value, lease } => {
                TxnOp::put(self.path(key), value.clone(), lease.map(|id| PutOptions::new().with_lease(id.0)))
            }
            Change::Delete(key) => TxnOp::delete(self.path(key), None),
            Change::DeletePrefix(key) => {
                TxnOp::delete(self.path(key), Some(DeleteOptions::new().with_prefix()))
            }
        }
    }

    /// Watches from the present and never from a revision, so compaction cannot make it miss anything.
    async fn open_watch(&self, prefix: &str) -> Option<(usize, WatchStream)> {
        let stream = self.endpoints.call(|mut client| async move {
            let mut stream = client.watch(self.path(prefix), Some(WatchOptions::new().with_prefix())).await?;
            stream.message().await?;
            Ok(stream)
        });
        stream.await.ok().map(|stream| (self.endpoints.preferred(), stream))
    }

    /// Waits for a reason to read again, and returns the stream if it is still of use.
    async fn follow(&self, member: usize, mut stream: WatchStream) -> Option<(usize, WatchStream)> {
        match tokio::time::timeout(WATCH_INTERVAL, stream.message()).await {
            Ok(Ok(Some(response))) if !response.canceled() => {}
            Err(_silent) => {}
            Ok(_broken) => {
                tokio::time::sleep(WATCH_INTERVAL / 5).await;
                return None;
            }
        }
        (member == self.endpoints.preferred()).then_some((member, stream))
    }
}

#[async_trait]
impl Store for EtcdStore {
    async fn list(&self, prefix: &str) -> Result<Listing> {
        let mut from = self.path(prefix).into_bytes();
        // No text has this byte, so every key under the prefix is below it.
        let end = [&from[..], &[0xFF]].concat();
        let mut listing = Listing::default();
        loop {
            let revision = listing.revision.cast_signed();
            let options = GetOptions::new().with_range(end.clone()).with_limit(PAGE).with_revision(revision);
            let page = self.endpoints.call(|client| {
                let (from, options) = (from.clone(), options.clone());
                async move {
                    client.kv_client().max_decoding_message_size(usize::MAX).get(from, Some(options)).await
                }
            });
            let page = page.await?;
            if revision == 0 {
                listing.revision = page.header().map_or(0, |header| header.revision().cast_unsigned());
            }
            listing.entries.extend(page.kvs().iter().map(|pair| Entry {
                key: String::from_utf8_lossy(pair.key().get(self.root.len()..).unwrap_or_default()).into(),
                value: pair.value().to_vec(),
                created: pair.create_revision().cast_unsigned(),
                lease: (pair.lease() != 0).then_some(LeaseId(pair.lease())),
            }));
            match page.kvs().last() {
                Some(last) if page.more() => from = [last.key(), &[0]].concat(),
                _ => return Ok(listing),
            }
        }
    }

    async fn transact(&self, conditions: &[Condition], changes: &[Change]) -> Result<bool> {
        Change::check_limits(changes)?;
        let operations =
            |changes: &[Change]| Vec::from_iter(changes.iter().map(|change| self.operation(change)));
        // etcd holds only the outer transaction to its quota, so the last change stays in that one.
        let (nested, outer) = changes.split_at(if changes.len() <= GROUP { 0 } else { changes.len() - 1 });
        let groups = nested.chunks(GROUP).map(|group| TxnOp::txn(Txn::new().and_then(operations(group))));
        let operations: Vec<_> = groups.chain(operations(outer)).collect();
        let comparisons: Vec<_> =
            conditions.iter().flat_map(|condition| self.comparisons(condition)).collect();
        let transaction = &Txn::new().when(comparisons).and_then(operations);
        let response = self.endpoints.call(|mut client| async move { client.txn(transaction.clone()).await });
        Ok(response.await?.succeeded())
    }

    fn watch(&self, prefix: &str) -> BoxStream<'static, ()> {
        futures::stream::unfold((self.clone(), prefix.to_owned(), None), |(store, prefix, open)| async move {
            let mut open = match open {
                Some((member, stream)) => store.follow(member, stream).await,
                None => None,
            };
            if open.is_none() {
                open = store.open_watch(&prefix).await;
            }
            Some(((), (store, prefix, open)))
        })
        .boxed()
    }

    async fn grant(&self, ttl: Duration) -> Result<Lease> {
        let seconds = ttl.as_secs_f64().ceil() as i64;
        let lease =
            self.endpoints.call(|mut client| async move { client.lease_grant(seconds, None).await }).await?;
        Ok(Lease { id: LeaseId(lease.id()), ttl: Duration::from_secs(lease.ttl().cast_unsigned()) })
    }

    /// Opening a stream renews the lease once and waits for the answer. A new one each time goes to whichever
    /// member works, and no late answer can be taken for a fresh one.
    async fn keep_alive(&self, lease: LeaseId) -> Result<bool> {
        let renewal = self.endpoints.call(|mut client| async move {
            match client.lease_keep_alive(lease.0).await {
                Err(etcd_client::Error::LeaseKeepAliveError(_)) => Ok(false),
                // etcd counts a stream that is merely dropped as a failed call, which fires its stock alerts.
                opened => opened.map(|(keeper, mut answers)| {
                    drop(keeper);
                    tokio::spawn(tokio::time::timeout(CLOSING_TIME, async move { answers.message().await }));
                    true
                }),
            }
        });
        renewal.await
    }

    async fn revoke(&self, lease: LeaseId) -> Result<()> {
        match self.endpoints.call(|mut client| async move { client.lease_revoke(lease.0).await }).await {
            Ok(_) | Err(StoreError::LeaseEnded) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
