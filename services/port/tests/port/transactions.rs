use std::time::Duration;

use proptest::prelude::*;
use tokio::time::{Instant, sleep};
use weft_mad::KeyRule::Shared;
use weft_mad::{
    Address, AttributeId, Class, Header, Lid, MKey, Method, NodeGuid, NodeInfo, PortInfo, Smp, Status,
};
use weft_port::{Batch, Failure, Packet, Request};

use crate::wire::{ANSWER, Fate, LATENCY, Wire, lead, node_of, read, route, worker, write};

async fn failures<Tag>(batch: &mut Batch<Tag>) -> Vec<(Tag, Failure)> {
    let mut failures = Vec::new();
    while let Some((tag, result)) = batch.next().await {
        failures.extend(result.err().map(|failure| (tag, failure)));
    }
    failures
}

#[tokio::test(start_paused = true)]
async fn the_window_stays_full_although_requests_come_node_by_node() {
    let wire = Wire::new(|_, _| ANSWER);
    let worker = worker(&wire.agent(), 32);
    let (mut batch, start) = (worker.batch(), Instant::now());
    (0..64).for_each(|node| (0..100).for_each(|_| batch.submit(read(node), ())));
    assert_eq!(batch.pending(), 6_400);
    assert_eq!(failures(&mut batch).await, []);
    assert!(start.elapsed() <= LATENCY * 250, "{:?}", start.elapsed());
    assert_eq!(worker.sent(), 6_400);
    let state = wire.state.lock();
    assert_eq!((state.most_in_flight, state.most_at_one_node), (32, 2));
}

#[tokio::test(start_paused = true)]
async fn a_small_batch_does_not_wait_behind_a_large_one_for_the_same_node() {
    let worker = worker(&Wire::new(|_, _| ANSWER).agent(), 4);
    let (mut large, start) = (worker.batch(), Instant::now());
    (0..9_000).for_each(|index| large.submit(read((index % 3) as u8), ()));
    worker.request(read(1)).await.unwrap();
    assert!(start.elapsed() <= LATENCY * 4, "{:?}", start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_dead_switch_holds_up_no_other_node_and_its_queue_fails_with_its_first_request() {
    let wire = Wire::new(|smp, _| if node_of(smp) == 0 { Fate::Lose } else { ANSWER });
    let worker = worker(&wire.agent(), 4);
    let (mut batch, start) = (worker.batch(), Instant::now());
    (0..2).for_each(|node| (0..500).for_each(|_| batch.submit(read(node), node)));
    batch.submit(Request::get::<NodeInfo>(route(2), Some(NodeGuid(0)), 0), 2);
    for _ in 0..500 {
        assert!(matches!(batch.next().await, Some((1, Ok(_)))));
    }
    assert!(start.elapsed() <= LATENCY * 260);
    // The request that takes another route to that node is still tried.
    assert_eq!(failures(&mut batch).await, [(0, Failure::Silent); 500]);
    assert!(start.elapsed() < Duration::from_secs(1));
}

#[tokio::test(start_paused = true)]
async fn a_node_that_ignores_one_attribute_is_still_asked_for_the_others() {
    let wire =
        Wire::new(
            |smp, _| if smp.header().attribute() == AttributeId::PORT_INFO { Fate::Lose } else { ANSWER },
        );
    let mut batch = worker(&wire.agent(), 4).batch();
    batch.submit(Request::get::<PortInfo>(route(1), Some(NodeGuid(1)), 0), "ignored");
    (0..2_000).for_each(|_| batch.submit(read(1), "answered"));
    assert_eq!(failures(&mut batch).await, [("ignored", Failure::Silent)]);
}

#[tokio::test(start_paused = true)]
async fn loss_silent_send_failures_and_busy_are_retried_but_a_refusal_is_not() {
    let fates =
        [Fate::Lose, Fate::Vanish, Fate::Answer(Status::BUSY), ANSWER, Fate::Answer(Status::INVALID_FIELD)];
    let wire = Wire::new(move |_, index| fates.get(index).copied().unwrap_or(Fate::Lose));
    let worker = worker(&wire.agent(), 4);
    worker.request(read(1)).await.unwrap();
    assert_eq!(worker.request(read(1)).await, Err(Failure::Refused(Status::INVALID_FIELD)));

    let (quick, start) = (Duration::from_millis(30), Instant::now());
    assert_eq!(worker.request(read(1).with_retries(1).with_timeout(quick)).await, Err(Failure::Silent));
    assert_eq!((wire.sent(), start.elapsed()), (7, 2 * quick));
}

#[tokio::test(start_paused = true)]
async fn dropping_a_batch_cancels_what_is_unsent_and_frees_its_nodes() {
    let wire = Wire::new(|_, index| if index < 2 { Fate::Lose } else { ANSWER });
    let worker = worker(&wire.agent(), 4);
    let mut batch = worker.batch();
    (0..100).for_each(|_| batch.submit(read(1), ()));
    drop(batch);
    worker.request(read(1)).await.unwrap();
    sleep(Duration::from_secs(5)).await;
    assert_eq!((wire.sent(), worker.sent()), (3, 3));
}

#[tokio::test(start_paused = true)]
async fn a_former_m_key_is_found_remembered_and_dropped_once_the_port_has_the_new_one() {
    let (current, former) = (MKey(3), [MKey(2), MKey(1)]);
    let wire = Wire::new(move |smp, index| {
        let accepted = if index < 5 { former[1] } else { current };
        if smp.m_key() == accepted { ANSWER } else { Fate::Lose }
    });
    let worker = worker(&wire.agent(), 4);
    lead(&worker, 1).await.unwrap();
    worker.set_m_keys(Shared(current), &former.map(Shared));
    let rekey = Request::set(route(1), Some(NodeGuid(1)), 0, &PortInfo::default().with_m_key(current));
    for request in [read(1), read(1), rekey, read(1)] {
        worker.request(request).await.unwrap();
    }
    let tried: Vec<_> = wire.state.lock().sent.iter().map(|smp| smp.m_key().0).collect();
    assert_eq!(tried, [3, 2, 1, 1, 1, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_fabric_that_still_has_a_former_key_costs_one_timeout_and_not_one_for_each_node() {
    // As a worker that changed the key itself knows it, and as its successor finds it.
    for (earlier, timeouts) in [(MKey(1), 0), (MKey::NONE, 1)] {
        let wire = Wire::new(|smp, _| if smp.m_key() == MKey(1) { ANSWER } else { Fate::Lose });
        let worker = worker(&wire.agent(), 4);
        lead(&worker, 1).await.unwrap();
        worker.set_m_keys(Shared(earlier), &[]);
        worker.set_m_keys(Shared(MKey(2)), &[Shared(MKey(1))]);
        for node in 0..100 {
            worker.request(write(node)).await.unwrap();
        }
        assert_eq!(wire.sent(), 100 + timeouts);
    }
}

#[tokio::test(start_paused = true)]
async fn a_report_is_repeated_under_one_transaction_id_until_it_is_acknowledged() {
    let wire = Wire::new(|_, index| if index == 2 { ANSWER } else { Fate::Lose });
    let worker = worker(&wire.agent(), 4);
    let header = Header::new(Class::ADMINISTRATION, Method::REPORT, AttributeId::NOTICE, 0);
    let report = Packet {
        address: Address::general_services(Lid(4)),
        bytes: Smp::default().with_header(header).0.to_vec(),
    };
    assert_eq!(worker.report(report.clone()).await, Ok(()));
    assert_eq!(worker.report(report).await, Err(Failure::Silent));
    let transactions: Vec<_> = wire.state.lock().sent.iter().map(|mad| mad.header().transaction()).collect();
    assert_eq!(transactions.chunk_by(|one, next| one == next).map(<[_]>::len).collect::<Vec<_>>(), [3, 4]);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn under_loss_each_request_ends_once_with_its_own_answer_and_within_both_limits(
        requests in prop::collection::vec((0..3usize, 0..5u8), 0..150),
        lost in prop::collection::vec(prop::bool::weighted(0.4), 1..60),
        outstanding in 1..9usize,
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let wire = Wire::new(move |_, index| if lost[index % lost.len()] { Fate::Lose } else { ANSWER });
            let worker = worker(&wire.agent(), outstanding);
            let mut batches = [(); 3].map(|()| worker.batch());
            for (tag, &(batch, node)) in (0u64..).zip(&requests) {
                batches[batch].submit(read(node).with_payload(&NodeInfo::default().with_node_guid(NodeGuid(tag))), tag);
            }
            let [first, second, dropped] = batches;
            drop(dropped);
            for (index, mut batch) in [first, second].into_iter().enumerate() {
                let mut ended = Vec::new();
                while let Some((tag, result)) = tokio::time::timeout(Duration::from_secs(600), batch.next()).await.unwrap() {
                    let echoed = result.map(|data| data.read::<NodeInfo>().node_guid().0);
                    assert!(echoed == Ok(tag) || echoed == Err(Failure::Silent));
                    ended.push(tag);
                }
                ended.sort_unstable();
                let submitted = (0u64..).zip(&requests).filter(|(_, (batch, _))| *batch == index);
                assert_eq!(ended, submitted.map(|(tag, _)| tag).collect::<Vec<_>>());
            }
            let state = wire.state.lock();
            assert!(state.most_in_flight <= outstanding && state.most_at_one_node <= 2);
        });
    }
}
