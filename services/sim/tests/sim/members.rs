//! When a host joins its groups.

use std::time::Duration;

use tokio::time::sleep;
use weft_mad::sa::{MemberRecord, Query, SaHeader};
use weft_mad::*;
use weft_port::{Adapter, Packet};

use crate::{Bench, Listener, routed, two_switches};

/// Answers the joins of the next minute, and counts them.
async fn answer_joins(manager: &mut Listener, statuses: &[Status]) -> usize {
    let mut count = 0;
    for _ in 0..120 {
        let Some(Packet { address, bytes }) = manager.packet().await else { continue };
        let query = Query::<MemberRecord>::decode(&bytes).unwrap();
        assert_eq!(query.mask, 0x10083);
        let bytes = SaHeader::decode(&bytes).unwrap().reply(statuses[count]).single(&query.record);
        manager.adapter.send(Packet { address, bytes }, Duration::ZERO).unwrap();
        count += 1;
    }
    count
}

#[tokio::test(start_paused = true)]
async fn a_member_joins_until_it_is_granted_and_then_only_when_it_is_told_to() {
    let bench = Bench::new(routed(two_switches()));
    let mut manager = Listener::new(&bench.sim, bench.sim.local()).await;
    let member = bench.sim.member(bench.sim.port("host-1"), Gid(0xFF12 << 112), PKey::DEFAULT);
    assert_eq!(answer_joins(&mut manager, &[Status::BUSY, Status::SUCCESS]).await, 2);

    drop(manager);
    sleep(Duration::from_secs(1)).await;
    let mut successor = Listener::new(&bench.sim, bench.sim.local()).await;
    bench.edit(&[1, 2], 1, |port| port).await.unwrap().unwrap();
    assert_eq!((answer_joins(&mut successor, &[]).await, member.joins()), (0, 1));

    bench.edit(&[1, 2], 1, |port| port.with_client_reregister(true)).await.unwrap().unwrap();
    assert_eq!((answer_joins(&mut successor, &[Status::SUCCESS]).await, member.joins()), (1, 2));
}
