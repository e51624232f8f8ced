//! Unusual hardware, and agents that mishandle chosen SMPs.

use std::sync::Arc;

use weft_fabric::topology::Builder;
use weft_fabric::{Policy, Subnet};
use weft_mad::*;
use weft_sim::{Fault, Reaction, check};

use crate::{Bench, routed, two_switches};

#[tokio::test(start_paused = true)]
async fn a_chosen_set_is_refused_ignored_dropped_or_left_unanswered_until_it_is_mended() {
    let (old, new, refusal) = (LinearBlock::UNROUTED, LinearBlock([3; 64]), Status::INVALID_FIELD);
    for (reaction, answer, held) in [
        (Reaction::Refuse(refusal), Some(Err(refusal)), old),
        (Reaction::Ignore, Some(Ok(old)), old),
        (Reaction::Drop, None, old),
        (Reaction::LoseAnswer, None, new),
    ] {
        let bench = Bench::new(two_switches());
        let fault = Fault::sets(bench.sim.node("near"), LinearBlock::ID, reaction);
        let fault = bench.sim.inject(fault.modifier(1));
        assert_eq!(bench.send(&[1], 1, Some(new)).await, answer, "{reaction:?}");
        assert_eq!(bench.get::<LinearBlock>(&[1], 1).await, held, "{reaction:?}");
        assert_eq!(bench.send(&[1], 0, Some(new)).await, Some(Ok(new)), "another block");
        assert_eq!(bench.send(&[1, 3], 1, Some(new)).await, Some(Ok(new)), "another switch");
        bench.sim.mend(fault);
        assert_eq!(bench.send(&[1], 1, Some(new)).await, Some(Ok(new)));
        assert_eq!((bench.sim.hits(fault), bench.sim.refusals()), (1, Vec::new()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_fault_can_choose_gets_a_payload_or_a_number_of_times() {
    let bench = Bench::new(two_switches());
    let near = bench.sim.node("near");
    bench.sim.inject(Fault::gets(near, PortInfo::ID, Reaction::Drop).modifier(3).times(2));
    for is_answered in [false, false, true] {
        let answer = bench.send::<PortInfo>(&[1], PortInfo::EXTENDED_SPEEDS_MODIFIER | 3, None).await;
        assert_eq!(answer.is_some(), is_answered);
    }
    let arms = |_, data: SmpData| data.read::<PortInfo>().state() == PortState::ARMED;
    bench.sim.inject(Fault::sets(near, PortInfo::ID, Reaction::Drop).when(arms));
    assert!(bench.edit(&[1], 3, |port| port).await.is_some());
    assert!(bench.edit(&[1], 3, |port| port.with_state(PortState::ARMED)).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn the_planes_of_an_adapter_show_one_guid_and_must_hold_one_lid() {
    let mut builder = Builder::new();
    let switch = builder.switch("switch", 4);
    let manager = builder.hosts(switch, 1)[0];
    let adapter = builder.adapter("planes", 2);
    let [first, second] = [(); 2].map(|()| builder.cable(switch, adapter).1);
    let bench = Bench::new(routed(builder.finish()));
    bench.sim.join_planes(adapter);
    let [one, other]: [NodeInfo; 2] = [bench.get(&[1, 2], 0).await, bench.get(&[1, 3], 0).await];
    assert_eq!(other, one.with_local_port(second.number));
    assert!(bench.sim.verify().unwrap_err().0.contains("another plane"));

    let lid = bench.sim.port_info(first).lid();
    bench.edit(&[1, 3], 2, |port| port.with_lid(lid)).await.unwrap().unwrap();
    assert_eq!(bench.sim.verify(), Ok(()));
    let subnet = || Subnet::new(bench.sim.fabric(), Arc::new(Policy::default()), Vec::new());
    assert_eq!([subnet().port_by_lid(lid), subnet().port_by_guid(one.port_guid())], [Some(first); 2]);
    assert_eq!(subnet().trace(manager, lid, |_, _| {}), Ok(()));

    bench.sim.pull(first);
    assert_eq!([subnet().port_by_lid(lid), subnet().port_by_guid(one.port_guid())], [Some(second); 2]);
    assert!(bench.sim.verify().unwrap_err().0.contains("dropped"));
}

#[tokio::test(start_paused = true)]
async fn a_switch_with_an_impossible_top_forwards_nothing_and_refuses_to_have_it_echoed() {
    let bench = Bench::new(routed(two_switches()));
    let (far, top) = (bench.sim.node("far"), Lid(0xFFFF));
    bench.sim.show_linear_top(far, top);
    assert!(bench.sim.verify().unwrap_err().0.contains("dropped"));
    bench.sim.reboot(far);
    let info: SwitchInfo = bench.get(&[1, 3], 0).await;
    assert_eq!(info.linear_fdb_top(), top);
    assert_eq!(bench.send(&[1, 3], 0, Some(info)).await, Some(Err(Status::INVALID_FIELD)));
    assert!(bench.send(&[1, 3], 0, Some(info.with_possible_top())).await.unwrap().is_ok());
}

#[tokio::test(start_paused = true)]
async fn under_adaptive_routing_a_block_that_is_read_is_not_in_use_until_it_is_written() {
    let bench = Bench::new(routed(two_switches()));
    let far = bench.sim.node("far");
    let shown: LinearBlock = bench.get(&[1, 3], 0).await;
    bench.sim.turn_on_adaptive_routing(far);
    assert!(bench.get::<NodeInfo>(&[1, 3], 0).await.may_route_adaptively());
    assert!(!bench.get::<NodeInfo>(&[1], 0).await.may_route_adaptively());
    assert!(bench.sim.verify().unwrap_err().0.contains("adaptively"));

    let in_use = LinearBlock([1; 64]);
    bench.sim.tamper(|fabric| fabric.node_mut(far).switch.as_mut().unwrap().linear.set_block(0, &in_use));
    assert_eq!(bench.get::<LinearBlock>(&[1, 3], 0).await, shown);
    assert!(check::routes(&bench.sim.fabric()).is_err());
    bench.send(&[1, 3], 0, Some(shown)).await.unwrap().unwrap();
    assert_eq!(bench.sim.verify(), Ok(()));
}
