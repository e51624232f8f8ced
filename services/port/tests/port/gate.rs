use std::time::Duration;

use proptest::prelude::*;
use tokio::time::{Instant, sleep};
use weft_mad::{AttributeId, Lid, Method, Smp};
use weft_port::{Agent, Clock, Epoch, Failure, GateError, Packet, PortEvent, Renewal};

use crate::wire::{ANSWER, Fate, LEASE, Wire, lead, read, worker, write};

#[tokio::test(start_paused = true)]
async fn a_closed_gate_stops_sets_and_nothing_else() {
    let wire = Wire::new(|_, _| ANSWER);
    let worker = worker(&wire.agent(), 4);
    assert_eq!(worker.request(write(1)).await, Err(Failure::Fenced));
    assert_eq!(worker.request(write(1).by_lid(Lid(7))).await, Err(Failure::Fenced));
    for method in [Method::SET, Method::GET_RESPONSE, Method::TRAP_REPRESS, Method::TRAP] {
        worker.respond(Packet::smp(Lid(7), &Smp::lid_routed(method, AttributeId::SM_INFO, 0)));
    }
    worker.request(read(1)).await.unwrap();
    let methods: Vec<_> = wire.state.lock().sent.iter().map(|smp| smp.header().method()).collect();
    assert_eq!(methods, [Method::GET_RESPONSE, Method::TRAP_REPRESS, Method::TRAP, Method::GET]);
}

#[tokio::test(start_paused = true)]
async fn the_deadline_counts_from_the_stamp_and_the_same_epoch_reopens() {
    let worker = worker(&Wire::new(|_, _| ANSWER).agent(), 4);
    let nonce = worker.port().stamp().await.unwrap();
    sleep(LEASE - Duration::from_millis(100)).await;
    assert_eq!(worker.port().open_gate(Epoch(5), nonce, LEASE).await, Ok(Renewal { lapsed: false }));
    worker.request(write(1)).await.unwrap();

    sleep(Duration::from_millis(100)).await;
    assert_eq!(worker.request(write(1)).await, Err(Failure::Fenced));
    assert_eq!(worker.port().open_gate(Epoch(5), nonce, LEASE).await, Err(GateError::Expired));
    assert_eq!(lead(&worker, 5).await, Ok(Renewal { lapsed: true }));
    worker.request(write(1)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_retry_passes_the_gate_again() {
    let wire = Wire::new(|_, _| Fate::Lose);
    let worker = worker(&wire.agent(), 4);
    lead(&worker, 1).await.unwrap();
    sleep(LEASE - Duration::from_millis(300)).await;
    assert_eq!(worker.request(write(1)).await, Err(Failure::Fenced));
    assert_eq!(wire.state.lock().sent.iter().filter(|smp| smp.header().method() == Method::SET).count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_keep_alive_that_was_under_way_cannot_undo_a_resignation() {
    let worker = worker(&Wire::new(|_, _| ANSWER).agent(), 4);
    lead(&worker, 1).await.unwrap();
    let nonce = worker.port().stamp().await.unwrap();
    worker.port().close_gate().await.unwrap();
    assert_eq!(worker.port().open_gate(Epoch(1), nonce, LEASE).await, Err(GateError::Expired));
    assert_eq!(worker.request(write(1)).await, Err(Failure::Fenced));
}

#[tokio::test(start_paused = true)]
async fn another_epoch_is_refused_only_while_a_deadline_runs_even_if_it_is_lower() {
    let agent = Wire::new(|_, _| ANSWER).agent();
    let (old, new) = (worker(&agent, 4), worker(&agent, 4));
    lead(&old, 900).await.unwrap();
    assert_eq!(lead(&new, 2).await, Err(GateError::Held(Epoch(900))));
    sleep(LEASE).await;
    assert_eq!(lead(&new, 900).await, Err(GateError::Fenced(Epoch(900))));
    let foreign_nonce = old.port().stamp().await.unwrap();
    assert_eq!(new.port().open_gate(Epoch(2), foreign_nonce, LEASE).await, Err(GateError::Expired));
    lead(&new, 2).await.unwrap();
    assert_eq!(lead(&old, 901).await, Err(GateError::Held(Epoch(2))));
    sleep(LEASE).await;
    assert_eq!(
        lead(&old, 900).await,
        Err(GateError::Fenced(Epoch(900))),
        "a term that lost the gate is over"
    );
    assert_eq!(old.request(write(1)).await, Err(Failure::Fenced));
}

#[tokio::test(start_paused = true)]
async fn a_closed_session_is_fenced_for_good_and_its_successor_need_not_wait() {
    let agent = Wire::new(|_, _| ANSWER).agent();
    let (old, new) = (worker(&agent, 4), worker(&agent, 4));
    let mut events = new.events();
    lead(&old, 1).await.unwrap();
    assert_eq!(new.port().is_fenced(Epoch(1)).await, Ok(false));
    drop(old);
    assert_eq!(events.try_recv(), Ok(PortEvent::Fenced(Epoch(1))));
    assert_eq!(new.port().is_fenced(Epoch(1)).await, Ok(true));
    assert_eq!(lead(&worker(&agent, 4), 1).await, Err(GateError::Fenced(Epoch(1))));
    lead(&new, 2).await.unwrap();
    new.request(write(1)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_stalled_mad_loop_gives_no_nonce() {
    let wire = Wire::new(|_, _| ANSWER);
    let worker = worker(&wire.agent(), 4);
    wire.state.lock().stalled = true;
    assert!(worker.port().stamp().await.unwrap_err().to_string().contains("stalled"));
    wire.state.lock().stalled = false;
    lead(&worker, 1).await.unwrap();
}

/// On the real clock, since the paused one cannot move inside a send.
#[tokio::test]
async fn a_freeze_between_the_gate_and_the_send_is_told_to_every_session() {
    const SHORT: Duration = Duration::from_millis(50);
    let wire = Wire::new(|_, _| {
        std::thread::sleep(SHORT);
        ANSWER
    });
    let agent = Agent::start(wire, Clock::boot_time()).unwrap();
    let (master, standby) = (worker(&agent, 4), worker(&agent, 4));
    let mut events = standby.events();
    // A busy machine may miss so short a deadline.
    loop {
        let _ = master.port().open_gate(Epoch(3), master.port().stamp().await.unwrap(), SHORT).await;
        if master.request(write(1)).await.is_ok() {
            break;
        }
    }
    assert_eq!(events.try_recv(), Ok(PortEvent::Leaked(Epoch(3))));
}

#[tokio::test(start_paused = true)]
async fn a_term_that_was_slow_to_open_the_gate_cannot_use_a_renewal_from_before_its_successor() {
    let agent = Wire::new(|_, _| ANSWER).agent();
    let (old, new) = (worker(&agent, 4), worker(&agent, 4));
    let nonce = old.port().stamp().await.unwrap();
    lead(&new, 2).await.unwrap();
    new.port().close_gate().await.unwrap();
    assert_eq!(old.port().open_gate(Epoch(1), nonce, LEASE).await, Err(GateError::Expired));
}

proptest! {
    #[test]
    fn whatever_workers_do_the_one_that_may_write_is_the_last_whose_gate_opened_and_has_not_run_out(
        steps in prop::collection::vec((0..3usize, 0..4u8, 0..2_000u64), 0..40),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let agent = Wire::new(|_, _| ANSWER).agent();
            let mut workers: Vec<_> = (0..3).map(|epoch| (worker(&agent, 4), epoch)).collect();
            let mut writer: Option<(usize, Instant)> = None;
            let (mut last, mut displaced) = (None, Vec::new());
            for (step, (index, action, milliseconds)) in steps.into_iter().enumerate() {
                writer.take_if(|(_, deadline)| Instant::now() >= *deadline);
                match action {
                    0 => {
                        let free = writer.is_none_or(|(holder, _)| holder == index) && !displaced.contains(&workers[index].1);
                        assert_eq!(lead(&workers[index].0, workers[index].1).await.is_ok(), free);
                        if free {
                            displaced.extend(last.replace(workers[index].1).filter(|&epoch| epoch != workers[index].1));
                        }
                        writer = if free { Some((index, Instant::now() + LEASE)) } else { writer };
                    }
                    1 => workers[index].0.port().close_gate().await.unwrap(),
                    2 => workers[index] = (worker(&agent, 4), 3 + step as u64),
                    _ => sleep(Duration::from_millis(milliseconds)).await,
                }
                writer.take_if(|(holder, _)| *holder == index && matches!(action, 1 | 2));
                for (index, (worker, _)) in workers.iter().enumerate() {
                    let may = writer.is_some_and(|(holder, deadline)| holder == index && Instant::now() < deadline);
                    assert_eq!(worker.request(write(1)).await.is_ok(), may);
                }
            }
        });
    }
}
