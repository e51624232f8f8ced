use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use proptest::prelude::*;
use tokio::time::sleep;
use weft_mad::{Address, AttributeId, Lid, Method, NodeGuid, NodeInfo, Smp};
use weft_port::{
    Clock, Delivery, ExclusivePort, Failure, Handler, Limits, Packet, PortError, PortEvent, PortSource,
    Request, Transactor,
};

use crate::wire::{ANSWER, Fate, LEASE, Wire, lead, read, route, worker};

#[tokio::test(start_paused = true)]
async fn sessions_that_use_the_same_transaction_ids_each_get_their_own_answers() {
    let agent = Wire::new(|_, _| ANSWER).agent();
    let first = worker(&agent, 4);
    // More sessions than there are marks for.
    for guid in 1..600 {
        let ask = |guid| {
            let payload = NodeInfo::default().with_node_guid(NodeGuid(guid));
            Request::get::<NodeInfo>(route(1), None, 0).with_payload(&payload)
        };
        let other = worker(&agent, 4);
        let answers = tokio::join!(first.request(ask(0)), other.request(ask(guid)));
        let guids = [answers.0, answers.1].map(|answer| answer.unwrap().read::<NodeInfo>().node_guid().0);
        assert_eq!(guids, [0, guid]);
    }
}

#[tokio::test(start_paused = true)]
async fn requests_go_to_the_last_master_or_else_to_the_oldest_session() {
    let wire = Wire::new(|_, _| ANSWER);
    let agent = wire.agent();
    let workers = [(); 3].map(|()| worker(&agent, 4));
    let taker = Arc::new(AtomicUsize::new(usize::MAX));
    for (index, worker) in workers.iter().enumerate() {
        let taker = taker.clone();
        worker.on_request(Arc::new(move |_| taker.store(index, Ordering::Relaxed)));
    }
    let who_takes_a_trap = || {
        wire.deliver(Delivery::Packet(Packet::smp(
            Lid(9),
            &Smp::lid_routed(Method::TRAP, AttributeId::NOTICE, 0),
        )));
        taker.swap(usize::MAX, Ordering::Relaxed)
    };
    assert_eq!(who_takes_a_trap(), 0);
    lead(&workers[2], 1).await.unwrap();
    assert_eq!(who_takes_a_trap(), 2);
    sleep(2 * LEASE).await;
    assert_eq!(who_takes_a_trap(), 2);
    workers[0].port().close();
    workers[2].port().close();
    assert_eq!(who_takes_a_trap(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_first_requests_wait_for_a_handler() {
    let wire = Wire::new(|_, _| ANSWER);
    let worker = worker(&wire.agent(), 4);
    let question = Smp::lid_routed(Method::GET, AttributeId::SM_INFO, 0);
    (1..=1000).for_each(|lid| wire.deliver(Delivery::Packet(Packet::smp(Lid(lid), &question))));

    let (sender, askers) = std::sync::mpsc::channel();
    worker.on_request(Arc::new(move |packet| sender.send(packet.address.lid).unwrap()));
    assert_eq!(Vec::from_iter(askers.try_iter()), Vec::from_iter((1..=64).map(Lid)));
}

#[tokio::test(start_paused = true)]
async fn a_shared_agent_keeps_issm_when_its_workers_leave() {
    let wire = Wire::new(|_, _| ANSWER);
    let agent = wire.agent();
    drop(worker(&agent, 4));
    assert!(wire.state.lock().issm);
    agent.stop();
    assert!(!wire.state.lock().issm);
    assert!(agent.session().is_err());
}

#[tokio::test(start_paused = true)]
async fn an_exclusive_port_holds_issm_for_as_long_as_its_session() {
    let wire = Wire::new(|_, _| ANSWER);
    let adapter = wire.clone();
    let source = ExclusivePort::new(Clock::tokio(), move || Ok(adapter.clone()));
    let old = Transactor::new(source.open().await.unwrap(), Limits::default());
    assert!(matches!(source.open().await, Err(PortError::IssmHeld { .. })));
    old.request(read(1)).await.unwrap();
    old.port().close();
    assert!(!wire.state.lock().issm);

    let new = Transactor::new(source.open().await.unwrap(), Limits::default());
    assert_eq!(old.request(read(1)).await, Err(Failure::PortLost));
    drop(old);
    assert!(wire.state.lock().issm);
    new.request(read(1)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_failed_adapter_fails_everything_at_once_and_frees_the_handler() {
    let wire = Wire::new(|_, _| Fate::Vanish);
    let worker = worker(&wire.agent(), 4);
    let echo = worker.clone();
    let handler: Handler = Arc::new(move |packet| echo.respond(packet));
    worker.on_request(handler.clone());
    let mut batch = worker.batch();
    (0..100).for_each(|node| batch.submit(read(node % 3), ()));

    let cause = PortError::Lost("unplugged".to_owned());
    wire.deliver(Delivery::Event(PortEvent::Lost(cause.clone())));
    for _ in 0..100 {
        assert_eq!(batch.next().await, Some(((), Err(Failure::PortLost))));
    }
    assert_eq!(worker.lost().await, cause);
    assert_eq!((wire.sent(), Arc::strong_count(&handler)), (4, 1));
    assert!(!wire.state.lock().issm);
}

proptest! {
    #[test]
    fn garbage_with_the_right_transaction_id_is_no_answer(mut bytes in prop::collection::vec(any::<u8>(), 0..300)) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let wire = Wire::new(|_, _| Fate::Lose);
            let mut batch = worker(&wire.agent(), 4).batch();
            batch.submit(read(1), ());
            let request = wire.state.lock().sent[0].header().with_method(Method::GET_RESPONSE);
            bytes.iter_mut().zip(&request.0[..16]).for_each(|(byte, real)| *byte = *real);
            bytes.iter_mut().skip(16).take(1).for_each(|attribute| *attribute |= 1);
            wire.deliver(Delivery::Packet(Packet { address: Address::default(), bytes }));
            assert_eq!(batch.next().await, Some(((), Err(Failure::Silent))));
        });
    }
}
