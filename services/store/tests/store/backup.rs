//! Backups, and what a restore refuses.

use std::sync::Arc;

use weft_mad::{MKey, PKey};
use weft_store::{Change, MemoryStore, Store, backup, load};

use crate::{LONG, assert_refused, lead, samples};

#[test]
fn a_backup_that_is_wrong_is_refused_with_the_cause() {
    let edited = |from, to| samples::BACKUP.replacen(from, to, 1);
    for (text, words) in [
        (String::new(), "ends too early"),
        (samples::BACKUP[..samples::BACKUP.len() / 2].into(), "ends too early"),
        ("0x0002c90300000001 0x0001 0x0001".into(), "no backup"),
        (r#"{"weft_backup":1,"lids":[],"registry":[]}"#.into(), "the backup is incomplete"),
        (edited(r#""weft_backup": 1"#, r#""weft_backup": 3, "more": 1"#), "upgrade weft"),
        (edited(r#""base": 12"#, r#""base": 10"#), "belongs to another port"),
        (edited(r#""base": 12"#, r#""base": 49152"#), "no range"),
        (edited(r#""virtual_port": 3"#, r#""virtual_port": 0"#), "second"),
        (edited(r#""priority": 9"#, r#""priority": 16"#), "policy is invalid"),
        (edited(r#""m_key": 77001"#, r#""m_key": "77001""#), "policy.keys.m_key"),
        (edited(r#""m_key": 77001"#, r#""mkey": 77001"#), "no field policy.keys.mkey;"),
        (edited(r#""mlid": 49152"#, r#""mlid": 5"#), "a multicast LID"),
        (samples::BACKUP.repeat(2), "no backup"),
    ] {
        let error = backup::parse(&text).unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("77001"), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_restore_needs_the_workers_stopped_and_leave_to_replace() {
    let (store, state) = (Arc::new(MemoryStore::new()) as Arc<dyn Store>, samples::state());
    let term = lead(&store).await;
    term.writer.put_lids(&samples::lids(20)).await.unwrap();
    term.writer.put_registry(&samples::joins(20)).await.unwrap();
    term.writer.put_policy(None, &samples::policy(3, 1)).await.unwrap();
    term.writer.put_given(&Default::default()).await.unwrap();
    let before = load(&*store).await.unwrap();

    assert_refused(backup::restore(store.clone(), &state, true).await, "a master");
    store.revoke(term.master.lease).await.unwrap();
    let standby = store.grant(LONG).await.unwrap().id;
    term.mastership.put_member(standby, "sm-2", Vec::new()).await.unwrap();
    assert_refused(backup::restore(store.clone(), &state, true).await, "sm-2");
    store.revoke(standby).await.unwrap();
    assert_refused(backup::restore(store.clone(), &state, false).await, "--replace");
    assert_eq!(load(&*store).await.unwrap(), before);

    backup::restore(store.clone(), &state, true).await.unwrap();
    assert_eq!(load(&*store).await.unwrap(), state);
    lead(&store).await.writer.put_adopt_live_lids(false).await.unwrap();
    assert!(!load(&*store).await.unwrap().adopt_live_lids);
}

#[tokio::test(start_paused = true)]
async fn a_restore_says_what_it_changes_and_keeps_the_m_key_that_the_ports_hold() {
    let (store, state) = (Arc::new(MemoryStore::new()) as Arc<dyn Store>, samples::state());
    let mut later = state.clone();
    let policy = later.policy.as_mut().unwrap();
    policy.keys.m_key = MKey(77002);
    policy.api_partitions = [(PKey(0x21), policy.api_partitions[&PKey(0x20)].clone())].into();
    later.lids.extend([samples::lid(9, 90)].map(|(owner, range)| (owner, range.unwrap())));
    let former = async || load(&*store).await.unwrap().policy.unwrap().keys.former_m_keys;

    assert_eq!(backup::restore(store.clone(), &later, false).await, Ok(Vec::new()));
    let foreseen = backup::differences(&*store, &state).await.unwrap();
    assert_eq!(
        foreseen,
        [
            "m-key: changed",
            "API partition 0x0020: added",
            "API partition 0x0021: removed",
            "partition 0x0020 gains 0x0002c90300000001",
            "partition 0x0021 loses 0x0002c90300000001",
            "stored LIDs: 1 changed or removed"
        ]
    );
    assert_eq!(backup::restore(store.clone(), &state, true).await, Ok(foreseen));
    assert_eq!(former().await, [MKey(77002), MKey(77000)]);

    store.transact(&[], &[Change::put("state/policy/a/node-names/0x1", "{")]).await.unwrap();
    assert!(backup::restore(store.clone(), &later, true).await.unwrap()[0].contains("damaged"));
    assert_eq!(former().await, [MKey(77001), MKey(77000)]);
    assert_eq!(store.list("state/policy/a/").await.unwrap().entries.len(), 0);
}
