//! What all three stores promise.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use weft_fabric::policy::{Given, Member, Membership, Selector};
use weft_mad::{Lid, PKey, PortGuid};
use weft_store::{Change, FileStore, Mastership, MemoryStore, Store, StoreError, Stored, load, load_policy};
use weft_tests::etcd::Etcd;

use crate::{LONG, assert_refused, config, connect, lead, patiently, samples, soon};

macro_rules! on_every_store {
    ($($promise:ident),* $(,)?) => {$(
        mod $promise {
            use super::*;

            #[tokio::test(start_paused = true)]
            async fn in_memory() {
                $promise(Arc::new(MemoryStore::new())).await;
            }

            #[tokio::test]
            async fn in_a_file() {
                let directory = tempfile::tempdir().unwrap();
                $promise(Arc::new(FileStore::open(directory.path()).unwrap())).await;
            }

            #[tokio::test]
            async fn in_etcd() {
                let etcd = Etcd::start(1);
                $promise(connect(config(&etcd.urls()))).await;
            }
        }
    )*};
}

on_every_store!(
    one_worker_leads_and_a_deposed_one_cannot_write,
    a_lease_that_is_not_renewed_takes_its_keys_with_it,
    only_what_differs_is_written,
    any_run_of_changes_reads_back_under_any_writer,
    a_policy_is_unwritten_until_the_master_says_otherwise,
    the_largest_subnet_is_stored_and_loaded,
    a_transaction_past_the_limits_is_refused,
);

async fn one_worker_leads_and_a_deposed_one_cannot_write(store: Arc<dyn Store>) {
    let standby = Mastership::new(store.clone());
    let mut watch = standby.watch();
    assert_eq!(watch.next().await, Some(None));
    let first = lead(&store).await;
    assert_eq!(soon(watch.next()).await, Some(Some(first.master.clone())));
    let lease = store.grant(LONG).await.unwrap().id;
    assert_eq!(standby.campaign(lease, b"b".into()).await.unwrap(), first.master);
    first.writer.put_lids(&[samples::lid(1, 1)]).await.unwrap();
    first.writer.put_term(b"to b".into()).await.unwrap();

    first.mastership.resign(&first.master).await.unwrap();
    assert_eq!(soon(watch.next()).await, Some(None));
    assert_eq!(first.writer.put_lids(&[samples::lid(1, 2)]).await, Err(StoreError::Deposed));
    let second = standby.campaign(lease, b"b".into()).await.unwrap();
    assert!(second.lease == lease && second.epoch.0 > first.master.epoch.0);
    assert_eq!(standby.term().await.unwrap(), Some(b"to b".into()));

    first.mastership.resign(&first.master).await.unwrap();
    store.revoke(first.master.lease).await.unwrap();
    assert_eq!(standby.campaign(lease, b"b".into()).await.unwrap(), second);
    assert_eq!(first.writer.put_lids(&[samples::lid(1, 3)]).await, Err(StoreError::Deposed));
    standby.writer(&second).put_lids(&[samples::lid(2, 2)]).await.unwrap();
    let lids: Vec<_> = load(&*store).await.unwrap().lids.into_values().map(|range| range.base).collect();
    assert_eq!(lids, [Lid(1), Lid(2)]);
}

async fn a_lease_that_is_not_renewed_takes_its_keys_with_it(store: Arc<dyn Store>) {
    let (term, short) = (lead(&store).await, store.grant(Duration::from_secs(2)).await.unwrap().id);
    let (mastership, long) = (term.mastership, term.master.lease);
    mastership.put_member(short, "b", b"second".into()).await.unwrap();
    mastership.put_member(long, "a", b"first".into()).await.unwrap();
    let mut hints = store.watch("members/");
    while mastership.members().await.unwrap().len() > 1 {
        soon(hints.next()).await;
    }
    assert_eq!(mastership.members().await.unwrap()[0].value, b"first");
    assert_eq!((store.keep_alive(long).await, store.keep_alive(short).await), (Ok(true), Ok(false)));
    assert_eq!(mastership.put_member(short, "b", Vec::new()).await, Err(StoreError::LeaseEnded));

    store.revoke(short).await.unwrap();
    store.revoke(long).await.unwrap();
    assert_eq!((mastership.master().await, mastership.members().await), (Ok(None), Ok(Vec::new())));
    assert_eq!(term.writer.put_term(Vec::new()).await, Err(StoreError::Deposed));
}

async fn only_what_differs_is_written(store: Arc<dyn Store>) {
    assert_eq!(load(&*store).await.unwrap(), Stored::default());
    let term = lead(&store).await;
    let old = samples::policy(3, 2);
    term.writer.put_policy(None, &old).await.unwrap();
    let before = store.list("").await.unwrap();

    term.writer.put_policy(Some(&old), &old).await.unwrap();
    term.mastership.writer(&term.master).put_policy(Some(&old), &old).await.unwrap();
    term.writer.put_lids(&[]).await.unwrap();
    term.writer.put_registry(&[]).await.unwrap();
    store.keep_alive(term.master.lease).await.unwrap();
    assert_eq!(store.list("").await.unwrap().revision, before.revision);

    let mut new = old.clone();
    new.api_partitions.remove(&PKey(2));
    new.pinned_lids.insert(PortGuid(7), Lid(7));
    new.file_partitions = Some([].into());
    term.writer.put_policy(Some(&old), &new).await.unwrap();
    assert_eq!(load_policy(&*store).await.unwrap(), Some(new));
}

async fn any_run_of_changes_reads_back_under_any_writer(store: Arc<dyn Store>) {
    let (term, mut random) = (lead(&store).await, StdRng::seed_from_u64(2));
    let (mut writer, mut old) = (term.writer, samples::policy(2, 6));
    for step in 0..60 {
        let mut new = old.clone();
        let layer =
            if step % 3 == 0 { new.file_partitions.get_or_insert_default() } else { &mut new.api_partitions };
        let key = PKey(random.random_range(1..3));
        let selector =
            [Selector::Adapters, Selector::Port(PortGuid(random.random_range(1..9)))][step % 5 / 2 % 2];
        let member = Member { selector, membership: Membership::Full, index0: random.random() };
        match random.random_range(0..12) {
            0 => drop(layer.remove(&key)),
            1 => layer.edit(key, |partition| partition.ipoib ^= true),
            // Its record has two parts.
            2 => layer.insert(key, samples::policy(1, 4_000).api_partitions[&PKey(1)].clone()),
            3..=6 => layer.edit(key, |partition| partition.amend([(selector, None)])),
            _ => layer.edit(key, |partition| partition.amend([(selector, Some(member))])),
        }
        if step % 7 == 0 {
            writer = term.mastership.writer(&term.master);
        }
        patiently(async || writer.put_policy(Some(&old), &new).await).await.unwrap();
        assert!(load_policy(&*store).await.unwrap().as_ref() == Some(&new), "step {step}");
        old = new;
    }
}

async fn a_policy_is_unwritten_until_the_master_says_otherwise(store: Arc<dyn Store>) {
    let writer = lead(&store).await.writer;
    let is_unwritten = async || load(&*store).await.unwrap().is_policy_unwritten;
    for policy in [samples::policy(1, 1), samples::policy(2, 1), samples::policy(2_500, 0)] {
        patiently(async || writer.put_policy(None, &policy).await).await.unwrap();
        assert!(is_unwritten().await);
        writer.put_policy_written().await.unwrap();
        writer.put_policy(None, &policy).await.unwrap();
        assert!(!is_unwritten().await);
    }
    let given = Given::of(&samples::state().policy.unwrap());
    writer.put_given(&given).await.unwrap();
    assert_eq!(load(&*store).await.unwrap().given, Some(given));
}

async fn the_largest_subnet_is_stored_and_loaded(store: Arc<dyn Store>) {
    let writer = lead(&store).await.writer;
    // The one partition is twice as large as a request to etcd may be.
    let (lids, joins, policy) = (samples::lids(48_000), samples::joins(10_000), samples::policy(1, 48_000));
    patiently(async || writer.put_lids(&lids).await).await.unwrap();
    patiently(async || writer.put_registry(&joins).await).await.unwrap();
    patiently(async || writer.put_policy(None, &policy).await).await.unwrap();
    writer.put_lids(&[(PortGuid(5).into(), None)]).await.unwrap();
    writer.put_registry(&[weft_sa::Change::Remove(joins[0].key())]).await.unwrap();

    let stored = patiently(async || load(&*store).await).await.unwrap();
    let kept = lids.into_iter().filter(|(owner, _)| owner.port != PortGuid(5));
    assert!(stored.lids.into_iter().map(|(owner, range)| (owner, Some(range))).eq(kept));
    assert_eq!(stored.registry.members().len(), 9_999);
    assert!(stored.policy == Some(policy));
}

async fn a_transaction_past_the_limits_is_refused(store: Arc<dyn Store>) {
    let puts = |count, size| {
        (0..count).map(|key| Change::put(format!("{key:04}"), vec![0; size])).collect::<Vec<_>>()
    };
    assert_refused(store.transact(&[], &puts(Change::MOST + 1, 1)).await, "do not fit");
    assert_refused(store.transact(&[], &puts(1, Change::MOST_BYTES)).await, "do not fit");
    assert_eq!(store.list("").await.unwrap().entries.len(), 0);
    let fullest = puts(Change::MOST, Change::MOST_BYTES / Change::MOST - 4);
    assert_eq!(patiently(async || store.transact(&[], &fullest).await).await, Ok(true));
    assert_eq!(store.list("").await.unwrap().entries.len(), Change::MOST);
}
