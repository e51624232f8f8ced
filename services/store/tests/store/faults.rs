//! Faults at exact moments, on the memory store in virtual time.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use tokio::time::{sleep, timeout};
use weft_store::{Mastership, MemoryStore, Store, StoreError, backup, load, load_policy};

use crate::{lead, samples};

const ROUND_TRIP: Duration = Duration::from_millis(10);

fn slow_store() -> (MemoryStore, Arc<dyn Store>) {
    let memory = MemoryStore::new();
    memory.set_latency(ROUND_TRIP);
    (memory.clone(), Arc::new(memory))
}

/// Whether the work ended before it was cancelled, after its last call took effect and before the answer came.
async fn ends_within<T>(calls: u32, work: impl Future<Output = T>) -> bool {
    timeout(ROUND_TRIP * calls + ROUND_TRIP * 3 / 4, work).await.is_ok()
}

#[tokio::test(start_paused = true)]
async fn a_large_policy_change_is_whole_or_absent_wherever_it_is_interrupted() {
    let (old, new, next) = (samples::policy(10, 1), samples::policy(4_500, 2), samples::policy(2_500, 0));
    for calls in 0.. {
        let (_, store) = slow_store();
        let writer = lead(&store).await.writer;
        writer.put_policy(None, &old).await.unwrap();
        let ended = ends_within(calls, writer.put_policy(Some(&old), &new)).await;
        let stored = load_policy(&*store).await.unwrap().unwrap();
        assert!(stored == new || (stored == old && !ended), "after {calls} calls");

        writer.put_policy(Some(if ended { &new } else { &old }), &next).await.unwrap();
        assert!(load_policy(&*store).await.unwrap().unwrap() == next, "after {calls} calls");
        if ended {
            assert!(calls > 3);
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_renumbering_leaves_no_lid_with_two_owners() {
    let reversed: Vec<_> = (1..=4_500).map(|port| samples::lid(port.into(), 4_501 - port)).collect();
    for calls in 0.. {
        let (_, store) = slow_store();
        let writer = lead(&store).await.writer;
        writer.put_lids(&samples::lids(4_500)).await.unwrap();
        let ended = ends_within(calls, writer.put_lids(&reversed)).await;
        let lids = load(&*store).await.unwrap().lids;
        assert_eq!(lids.values().collect::<BTreeSet<_>>().len(), lids.len(), "after {calls} calls");
        if ended {
            assert!(lids.into_iter().map(|(owner, range)| (owner, Some(range))).eq(reversed));
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_restore_is_never_loaded_and_can_be_run_again() {
    let (state, mut refusals) = (samples::state(), 0);
    for calls in 0.. {
        let (_, store) = slow_store();
        if ends_within(calls, backup::restore(store.clone(), &state, false)).await {
            break;
        }
        sleep(Duration::from_secs(11)).await;
        match load(&*store).await {
            Ok(stored) => assert!(stored == state || stored == Default::default()),
            Err(error) => {
                assert_eq!(error, StoreError::Restoring);
                backup::restore(store.clone(), &state, false).await.unwrap();
                assert_eq!(load(&*store).await.unwrap(), state);
                refusals += 1;
            }
        }
    }
    assert!(refusals > 0);
}

#[tokio::test(start_paused = true)]
async fn a_policy_whose_answer_was_lost_leaves_nothing_in_the_next() {
    let (memory, store) = slow_store();
    let writer = lead(&store).await.writer;
    let (old, lost, next) = (samples::policy(1, 1), samples::policy(3, 1), samples::policy(2, 1));
    writer.put_policy(None, &old).await.unwrap();
    memory.set_loses_answers(true);
    assert!(matches!(writer.put_policy(Some(&old), &lost).await, Err(StoreError::Unreachable(_))));
    memory.set_loses_answers(false);
    assert_eq!(load_policy(&*store).await.unwrap(), Some(lost));

    writer.put_policy(Some(&old), &next).await.unwrap();
    assert_eq!(load_policy(&*store).await.unwrap(), Some(next));
}

#[tokio::test(start_paused = true)]
async fn a_wiped_store_that_repeats_an_epoch_does_not_revive_its_first_holder() {
    let (memory, store) = slow_store();
    let first = lead(&store).await;
    memory.wipe();
    let second = lead(&store).await;
    assert_eq!(first.master.epoch, second.master.epoch);
    assert_eq!(first.writer.put_lids(&samples::lids(1)).await, Err(StoreError::Deposed));
    assert_eq!(second.writer.put_lids(&samples::lids(1)).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn a_lease_lasts_through_renewals_and_an_outage_but_not_through_a_partition() {
    let (memory, ttl) = (MemoryStore::new(), Duration::from_secs(3));
    let client = memory.client();
    let lease = client.grant(ttl).await.unwrap().id;
    let master = Mastership::new(Arc::new(client.clone())).campaign(lease, Vec::new()).await.unwrap();
    let mut watch = Mastership::new(Arc::new(memory.clone())).watch();
    assert_eq!(watch.next().await, Some(Some(master)));
    for _ in 0..5 {
        sleep(ttl / 2).await;
        assert_eq!(client.keep_alive(lease).await, Ok(true));
    }
    memory.set_running(false);
    assert!(timeout(ttl * 3, watch.next()).await.is_err());
    memory.set_running(true);
    assert!(timeout(ttl / 2, watch.next()).await.is_err());

    client.set_reachable(false);
    assert!(matches!(client.keep_alive(lease).await, Err(StoreError::Unreachable(_))));
    assert_eq!(watch.next().await, Some(None));
}
