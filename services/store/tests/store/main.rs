//! The stores' tests. Those on etcd start a real one.

mod backup;
mod contract;
mod etcd;
mod faults;
mod file;
mod samples;
mod schema;

use std::sync::Arc;
use std::time::Duration;

use weft_store::{EtcdConfig, EtcdStore, Master, Mastership, Result, Store, StoreError, Writer};

const LONG: Duration = Duration::from_secs(600);

struct Term {
    mastership: Mastership,
    master: Master,
    writer: Writer,
}

async fn lead(store: &Arc<dyn Store>) -> Term {
    let mastership = Mastership::new(store.clone());
    let lease = patiently(async || store.grant(LONG).await).await.unwrap().id;
    let master = patiently(async || mastership.campaign(lease, b"a".into()).await).await.unwrap();
    assert_eq!(master.lease, lease);
    Term { writer: mastership.writer(&master), mastership, master }
}

/// On a busy machine even a sound etcd can miss a deadline.
async fn patiently<T>(call: impl AsyncFn() -> Result<T>) -> Result<T> {
    for _ in 0..10 {
        match call().await {
            Err(StoreError::Unreachable(_)) => {}
            answer => return answer,
        }
    }
    call().await
}

async fn soon<T>(event: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), event).await.expect("it happens")
}

fn config(urls: &str) -> EtcdConfig {
    EtcdConfig::new(urls.split(',').map(String::from).collect())
}

fn connect(config: EtcdConfig) -> Arc<dyn Store> {
    Arc::new(EtcdStore::open(config).unwrap())
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, words: &str) {
    match outcome.err() {
        Some(StoreError::Refused(cause)) => assert!(cause.contains(words), "{cause}"),
        other => panic!("expected a refusal with {words:?}, not {other:?}"),
    }
}
