//! Version 1 of what is stored. The `version-1` files beside this one are what that release wrote: never edit them.

use std::process::Command;
use std::sync::Arc;

use serde_json::Value;
use weft_store::{Change, FileStore, Mastership, MemoryStore, Store, StoreError, backup, load};

use crate::{LONG, lead, samples};

fn version_1() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("version-1.txt").lines().map(|line| line.split_once(' ').unwrap())
}

async fn store_with(records: impl IntoIterator<Item = (&str, &str)>) -> MemoryStore {
    let store = MemoryStore::new();
    let changes: Vec<_> = records.into_iter().map(|(key, value)| Change::put(key, value)).collect();
    store.transact(&[], &changes).await.unwrap();
    store
}

/// A later version may add fields, and do nothing else.
#[track_caller]
fn assert_extends(written: &Value, pinned: &Value) {
    match (written, pinned) {
        (Value::Object(written), Value::Object(pinned)) => {
            pinned.iter().for_each(|(name, pinned)| assert_extends(&written[name], pinned));
        }
        (Value::Array(written), Value::Array(pinned)) if written.len() == pinned.len() => {
            written.iter().zip(pinned).for_each(|(written, pinned)| assert_extends(written, pinned));
        }
        _ => assert_eq!(written, pinned),
    }
}

#[tokio::test]
async fn a_store_and_a_backup_of_version_1_read_alike() {
    let stored = load(&store_with(version_1()).await).await.unwrap();
    assert_eq!(stored, samples::state());
    assert_extends(
        &serde_json::from_slice(&backup::format(&stored)).unwrap(),
        &serde_json::from_str(samples::BACKUP).unwrap(),
    );
}

/// A new release of redb may change its own format.
#[tokio::test]
async fn an_embedded_store_of_version_1_opens_and_takes_writes() {
    let directory = tempfile::tempdir().unwrap();
    let packed = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/store/version-1.redb.gz");
    let file = Command::new("gzip").args(["--decompress", "--stdout", packed]).output().unwrap();
    std::fs::write(directory.path().join(FileStore::NAME), file.stdout).unwrap();
    let store: Arc<dyn Store> = Arc::new(FileStore::open(directory.path()).unwrap());
    assert_eq!(load(&*store).await.unwrap(), samples::state());
    lead(&store).await.writer.put_lids(&[samples::lid(9, 90)]).await.unwrap();
}

#[tokio::test]
async fn version_1_is_what_is_written() {
    let store = MemoryStore::new();
    backup::restore(Arc::new(store.clone()), &samples::state(), false).await.unwrap();
    let entries = store.list("").await.unwrap().entries;
    assert_eq!(entries.len(), version_1().count());
    for (entry, (key, value)) in entries.iter().zip(version_1()) {
        assert_eq!(entry.key, key);
        assert_extends(&serde_json::from_slice(&entry.value).unwrap(), &serde_json::from_str(value).unwrap());
    }
}

#[tokio::test]
async fn a_newer_schema_is_neither_read_nor_led() {
    let store = store_with([("schema", "2")]).await;
    let (lease, revision) = (store.grant(LONG).await.unwrap().id, store.revision());
    let newer = StoreError::NewerSchema { found: 2 };
    assert_eq!(load(&store).await, Err(newer.clone()));
    assert_eq!(Mastership::new(Arc::new(store.clone())).campaign(lease, Vec::new()).await, Err(newer));
    assert_eq!(store.revision(), revision);
}

#[tokio::test]
async fn a_damaged_record_is_named_and_its_value_is_not() {
    for damage in [
        ("state/lids/0x0002c90300000001/0", r#"{"base":0,"lmc":0}"#),
        ("state/lids/node-1", r#"{"base":1,"lmc":0}"#),
        ("state/policy/a/settings", r#"{"keys":{"m_key":"77001"}}"#),
        ("state/policy/a/unknown/1", "1"),
        ("state/registry/member/1", "{"),
    ] {
        let store = store_with(version_1().filter(|(key, _)| *key != damage.0).chain([damage])).await;
        let error = load(&store).await.unwrap_err().to_string();
        assert!(error.contains(damage.0) && !error.contains("77001"), "{error}");
    }
}
