//! The versions of what is stored. The `version-` files beside this one are what releases wrote: never edit them.

use std::process::Command;
use std::sync::Arc;

use serde_json::Value;
use weft_fabric::Policy;
use weft_fabric::policy::{Given, Member, Membership, Selector};
use weft_mad::{PKey, PortGuid, Rate};
use weft_store::{Change, FileStore, Mastership, MemoryStore, Store, StoreError, Stored, backup, load};

use crate::{LONG, lead, samples};

fn version_1() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("version-1.txt").lines().map(|line| line.split_once(' ').unwrap())
}

fn version_2() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("version-2.txt").lines().map(|line| line.split_once(' ').unwrap())
}

fn port(guid: u64) -> Member {
    Member::new(Selector::Port(PortGuid(guid)), Membership::Limited)
}

/// Restores the state of version 1, and then uses all that version 2 added.
async fn fill_like_version_2(store: &Arc<dyn Store>) {
    backup::restore(store.clone(), &samples::state(), false).await.unwrap();
    let term = lead(store).await;
    let mut first = Policy { max_rate: Some(Rate(18)), ..samples::state().policy.unwrap() };
    first.api_partitions.edit(PKey(0x21), |partition| partition.members = (1..=5).map(port).collect());
    let file = first.file_partitions.as_mut().unwrap();
    file.edit(PKey(0x10), |partition| partition.groups[0].has_own_service_level = true);
    let mut second = first.clone();
    let switches = Member { index0: true, ..Member::new(Selector::Switches, Membership::Both) };
    second.api_partitions.edit(PKey(0x21), |partition| {
        partition.amend([
            (switches.selector, Some(switches)),
            (port(2).selector, None),
            (port(6).selector, Some(port(6))),
        ]);
    });
    term.writer.put_policy(None, &first).await.unwrap();
    term.writer.put_policy(Some(&first), &second).await.unwrap();
    term.writer.put_given(&Given::of(&second)).await.unwrap();
    store.revoke(term.master.lease).await.unwrap();
}

fn unpack(version: u32, directory: &tempfile::TempDir) -> Arc<dyn Store> {
    let packed = format!("{}/tests/store/version-{version}.redb.gz", env!("CARGO_MANIFEST_DIR"));
    let file = Command::new("gzip").args(["--decompress", "--stdout", &packed]).output().unwrap();
    std::fs::write(directory.path().join(FileStore::NAME), file.stdout).unwrap();
    Arc::new(FileStore::open(directory.path()).unwrap())
}

async fn schema(store: &dyn Store) -> String {
    String::from_utf8(store.list("schema").await.unwrap().entries.remove(0).value).unwrap()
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
        &serde_json::from_str(&samples::BACKUP.replace(r#""weft_backup": 1"#, r#""weft_backup": 2"#))
            .unwrap(),
    );
}

/// A new release of redb may change its own format.
#[tokio::test]
async fn a_store_of_version_1_keeps_that_number_until_its_policy_changes() {
    let directory = tempfile::tempdir().unwrap();
    for store in [unpack(1, &directory), Arc::new(store_with(version_1()).await)] {
        assert_eq!(load(&*store).await.unwrap(), samples::state());
        let (writer, old) = (lead(&store).await.writer, samples::state().policy.unwrap());
        writer.put_lids(&[samples::lid(9, 90)]).await.unwrap();
        writer.put_policy(Some(&old), &old).await.unwrap();
        assert_eq!(schema(&*store).await, "1");

        let mut new = old.clone();
        new.api_partitions.edit(PKey(0x20), |partition| partition.members.insert(0, port(1)));
        writer.put_policy(Some(&old), &new).await.unwrap();
        assert_eq!((schema(&*store).await, load(&*store).await.unwrap().policy), ("2".to_owned(), Some(new)));
    }
}

#[tokio::test]
async fn version_2_is_what_is_written_and_reads_alike_from_each_of_its_forms() {
    let store: Arc<dyn Store> = Arc::new(MemoryStore::new());
    fill_like_version_2(&store).await;
    let entries = store.list("").await.unwrap().entries;
    assert_eq!(entries.len(), version_2().count());
    for (entry, (key, value)) in entries.iter().zip(version_2()) {
        assert_eq!(entry.key, key);
        assert_extends(&serde_json::from_slice(&entry.value).unwrap(), &serde_json::from_str(value).unwrap());
    }

    let (stored, directory) = (load(&*store).await.unwrap(), tempfile::tempdir().unwrap());
    assert_eq!(load(&store_with(version_2()).await).await.unwrap(), stored);
    assert_eq!(load(&*unpack(2, &directory)).await.unwrap(), stored);
    let (file, written) = (include_str!("version-2.json"), backup::format(&stored));
    assert_extends(&serde_json::from_slice(&written).unwrap(), &serde_json::from_str(file).unwrap());
    assert_eq!(backup::parse(file).unwrap(), Stored { is_policy_unwritten: false, given: None, ..stored });
}

#[tokio::test]
async fn a_member_costs_one_small_record_and_leaves_none_behind() {
    let store: Arc<dyn Store> = Arc::new(MemoryStore::new());
    let (writer, without) = (lead(&store).await.writer, samples::policy(3, 5_000));
    let mut with = without.clone();
    with.api_partitions.edit(PKey(2), |partition| partition.members.push(port(5_001)));
    let records = async || store.list("state/policy/").await.unwrap().entries;
    writer.put_policy(None, &without).await.unwrap();
    let before = records().await;

    writer.put_policy(Some(&without), &with).await.unwrap();
    let mut written = records().await;
    written.retain(|entry| !before.contains(entry));
    assert!(matches!(&written[..], [one] if one.key.len() + one.value.len() < 100));
    writer.put_policy(Some(&with), &without).await.unwrap();
    assert!(records().await == before);
}

#[tokio::test]
async fn a_newer_schema_is_neither_read_nor_led() {
    let store = store_with([("schema", "3")]).await;
    let (lease, revision) = (store.grant(LONG).await.unwrap().id, store.revision());
    let newer = StoreError::NewerSchema { found: 3 };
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
        ("state/policy/a/api-partitions/0x0020/everyone", "null"),
        ("state/policy/a/api-partitions/0x0020/all", "{}"),
        ("state/registry/member/1", "{"),
    ] {
        let store = store_with(version_1().filter(|(key, _)| *key != damage.0).chain([damage])).await;
        let error = load(&store).await.unwrap_err().to_string();
        assert!(error.contains(damage.0) && !error.contains("77001"), "{error}");
    }
}
