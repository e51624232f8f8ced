//! The size of the window, and what happens to an answer that is late.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use weft_mad::{Method, NodeGuid, NodeInfo, PortInfo, PortState};
use weft_port::{Limits, Request, Transactor};

use crate::wire::{ANSWER, Fate, LATENCY, Wire, lead, node_of, read, route, worker, write};

const TIMEOUT: Duration = Duration::from_millis(200);

/// Reads `rounds` times from each of 200 nodes, and returns the most that were in flight.
async fn job(wire: &Wire, worker: &Transactor, rounds: usize) -> usize {
    wire.state.lock().most_in_flight = 0;
    let mut batch = worker.batch();
    (0..rounds).for_each(|_| (0..200).for_each(|node| batch.submit(read(node), ())));
    while let Some(((), result)) = batch.next().await {
        result.unwrap();
    }
    wire.state.lock().most_in_flight
}

fn methods(wire: &Wire) -> Vec<Method> {
    wire.state.lock().sent.iter().map(|smp| smp.header().method()).collect()
}

#[tokio::test(start_paused = true)]
async fn the_window_grows_to_its_ceiling_and_starts_small_again_after_a_rest() {
    for ceiling in [1, 3, 40, Limits::default().outstanding] {
        let wire = Wire::new(|_, _| ANSWER);
        let worker = worker(&wire.agent(), ceiling);
        assert_eq!(job(&wire, &worker, 10).await, ceiling);
        sleep(Duration::from_secs(1)).await;
        let mut batch = worker.batch();
        (0..200).for_each(|node| batch.submit(read(node), ()));
        assert_eq!(wire.sent(), 2_000 + ceiling.min(4));
    }
}

#[tokio::test(start_paused = true)]
async fn the_window_stops_growing_where_more_would_only_queue() {
    let wire = Wire::new(|_, _| Fate::Queue);
    let most = job(&wire, &worker(&wire.agent(), 256), 10).await;
    assert!((8..=24).contains(&most), "{most}");
    assert_eq!(wire.sent(), 2_000);
}

#[tokio::test(start_paused = true)]
async fn the_window_shrinks_on_loss_and_grows_again() {
    let is_lossy = Arc::new(AtomicBool::new(true));
    let switch = is_lossy.clone();
    let wire =
        Wire::new(move |_, index| if switch.load(Relaxed) && index % 20 == 19 { Fate::Lose } else { ANSWER });
    let worker = worker(&wire.agent(), 64);
    job(&wire, &worker, 5).await;
    is_lossy.store(false, Relaxed);
    let (mut batch, before) = (worker.batch(), wire.sent());
    (0..200).for_each(|node| batch.submit(read(node), ()));
    assert!(wire.sent() - before <= 16, "{}", wire.sent() - before);
    drop(batch);
    assert!(job(&wire, &worker, 20).await >= 64);
}

#[tokio::test(start_paused = true)]
async fn silent_nodes_do_not_hold_the_window() {
    for is_known in [true, false] {
        let wire = Wire::new(|smp, _| if node_of(smp) < 12 { Fate::Lose } else { ANSWER });
        let (mut batch, start) = (worker(&wire.agent(), 256).batch(), Instant::now());
        for node in 0..20 {
            batch.submit(
                Request::get::<NodeInfo>(route(node), is_known.then_some(NodeGuid(node.into())), 0),
                (),
            );
        }
        for _ in 12..20 {
            assert!(batch.next().await.unwrap().1.is_ok());
        }
        assert!(start.elapsed() < TIMEOUT, "{:?}", start.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn a_fabric_that_stalls_is_not_sent_window_after_window() {
    let wire = Wire::new(|_, index| if index < 1_000 { ANSWER } else { Fate::Lose });
    let worker = worker(&wire.agent(), 1024);
    job(&wire, &worker, 5).await;
    let mut batch = worker.batch();
    (0..2).for_each(|_| (0..=255).for_each(|node| batch.submit(read(node), ())));
    let at_once = wire.sent();
    sleep(Duration::from_millis(45)).await;
    assert!(wire.sent() - at_once <= 4 * 4, "{}", wire.sent() - at_once);
}

#[tokio::test(start_paused = true)]
async fn a_set_is_repeated_early_once_a_later_get_has_been_answered() {
    // The second story loses the first chaser too, and the third the repeat.
    let (set, get) = (Method::SET, Method::GET);
    for (lost, expected) in [
        ([0, 0], &[set, get, set][..]),
        ([0, 1], &[set, get, get, set]),
        ([0, 2], &[set, get, set, get, set]),
    ] {
        let wire = Wire::new(move |_, index| if lost.contains(&index) { Fate::Lose } else { ANSWER });
        let (worker, start) = (worker(&wire.agent(), 32), Instant::now());
        lead(&worker, 1).await.unwrap();
        worker.request(write(1)).await.unwrap();
        assert_eq!(methods(&wire), expected);
        assert!(start.elapsed() < TIMEOUT / 3, "{:?}", start.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_node_gets_each_set_once_and_is_soon_chased_no_more() {
    let wire = Wire::new(|_, _| Fate::Late(LATENCY * 150));
    let worker = worker(&wire.agent(), 32);
    lead(&worker, 1).await.unwrap();
    for _ in 0..3 {
        worker.request(write(1)).await.unwrap();
    }
    assert_eq!(methods(&wire), [Method::SET, Method::GET, Method::SET, Method::SET]);
}

#[tokio::test(start_paused = true)]
async fn a_set_that_takes_a_link_down_waits_for_its_whole_timeout() {
    let wire = Wire::new(|_, index| if index == 0 { Fate::Lose } else { ANSWER });
    let (worker, start) = (worker(&wire.agent(), 32), Instant::now());
    lead(&worker, 1).await.unwrap();
    let reset =
        Request::set(route(1), Some(NodeGuid(1)), 0, &PortInfo::default().with_state(PortState::DOWN));
    let (reset, other) = tokio::join!(worker.request(reset), worker.request(read(1)));
    assert!(reset.is_ok() && other.is_ok() && start.elapsed() >= TIMEOUT);
}
