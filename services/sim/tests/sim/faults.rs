//! The controls, and the traps that they raise.

use std::time::Duration;

use weft_mad::*;
use weft_port::{Adapter, Delivery, Packet, PortEvent};

use crate::{Bench, Listener, routed, two_switches};

async fn managed() -> (Bench, Listener) {
    let bench = Bench::new(routed(two_switches()));
    let manager = Listener::new(&bench.sim, bench.sim.local()).await;
    (bench, manager)
}

#[tokio::test(start_paused = true)]
async fn a_pulled_cable_is_reported_by_the_switch_that_still_reaches_the_sm() {
    let (bench, mut manager) = managed().await;
    let cable = bench.sim.cable("far", "near");
    bench.sim.pull(cable);
    assert_eq!(Vec::from_iter(manager.traps().await.iter().map(Notice::switch_lid)), [bench.lid("near")]);
    assert_eq!(bench.get::<PortInfo>(&[1], 3).await.state(), PortState::DOWN);

    let info: SwitchInfo = bench.get(&[1], 0).await;
    for (written, after) in [(false, true), (true, false)] {
        let answer = bench.send(&[1], 0, Some(info.with_port_state_change(written))).await;
        assert_eq!(answer.unwrap().unwrap().port_state_change(), after);
    }
    bench.sim.restore(cable);
    assert_eq!(manager.traps().await.len(), 2);
    assert_eq!(bench.get::<PortInfo>(&[1], 3).await.state(), PortState::INIT);
}

#[tokio::test(start_paused = true)]
async fn a_moved_cable_leaves_its_old_port_down() {
    let (bench, _manager) = managed().await;
    bench.sim.connect(bench.sim.port("host-1"), bench.sim.node("far").port(PortNumber(4)));
    assert_eq!(bench.get::<NodeDescription>(&[1, 3, 4], 0).await.to_string(), "host-1");
    assert_eq!(bench.get::<PortInfo>(&[1], 2).await.state(), PortState::DOWN);
}

#[tokio::test(start_paused = true)]
async fn a_node_forgets_everything_with_its_power_and_its_sm_loses_the_port() {
    let (bench, mut manager) = managed().await;
    bench.sim.reboot(bench.sim.node("far"));
    assert_eq!(bench.lid("far"), Lid::NONE);
    assert_eq!(bench.get::<LinearBlock>(&[1, 3], 0).await, LinearBlock::UNROUTED);
    assert_ne!(bench.lid("host-2"), Lid::NONE);
    manager.traps().await;
    bench.sim.power_off(bench.sim.local().node);
    assert!(matches!(manager.next().await, Some(Delivery::Event(PortEvent::Lost(_)))));
    assert!(bench.sim.adapter(bench.sim.local()).hold_issm().is_err());
}

#[tokio::test(start_paused = true)]
async fn a_new_name_or_a_new_sm_raises_trap_144_unless_the_trap_is_lost() {
    let (bench, mut manager) = managed().await;
    bench.sim.rename(bench.sim.node("host-2"), "renamed");
    let _other = Listener::new(&bench.sim, bench.sim.port("host-1")).await;
    let traps = manager.traps().await;
    let facts = traps.iter().map(|trap| {
        (trap.subject_lid(), trap.local_changes().0, trap.capabilities().contains(Capabilities::IS_SM))
    });
    assert_eq!(
        Vec::from_iter(facts.rev()),
        [(bench.lid("renamed"), 1, false), (bench.lid("host-1"), 0, true)]
    );

    bench.sim.configure(|options| options.trap_loss = 1.0);
    bench.sim.rename(bench.sim.node("renamed"), "again");
    assert_eq!(manager.traps().await, []);
}

#[tokio::test(start_paused = true)]
async fn a_trap_can_repeat_until_it_is_repressed() {
    let (bench, mut manager) = managed().await;
    bench.sim.configure(|options| options.trap_repeat = Some(Duration::from_millis(100)));
    bench.sim.raise(bench.sim.port("far"), Notice::default().with_trap_number(TrapNumber::LINK_INTEGRITY));
    let first = manager.packet().await.unwrap();
    assert_eq!(manager.packet().await.unwrap(), first);
    let trap = Smp(first.bytes.try_into().unwrap());
    let repress = Packet::smp(first.address.lid, &trap.reply(Status::SUCCESS, trap.data()));
    manager.adapter.send(repress, Duration::ZERO).unwrap();
    assert_eq!(manager.traps().await, []);
}

#[tokio::test(start_paused = true)]
async fn nodes_can_be_silent_or_share_a_guid() {
    let bench = Bench::new(two_switches());
    bench.sim.set_silent(bench.sim.node("far"), true);
    assert_eq!(bench.send::<NodeInfo>(&[1, 3], 0, None).await, None);
    bench.sim.duplicate_guids(bench.sim.node("host-2"), Some(bench.sim.node("host-1")));
    assert_eq!(bench.get::<NodeInfo>(&[1, 3, 2], 0).await, bench.get::<NodeInfo>(&[1, 2], 0).await);
}
