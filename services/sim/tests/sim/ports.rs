//! What a node's agent accepts.

use std::time::Duration;

use weft_fabric::topology::{Builder, Hardware};
use weft_mad::*;
use weft_sim::Refusal;

use crate::{Bench, routed, two_switches};

const INVALID: Status = Status::INVALID_FIELD;
const EXTENDED: u32 = PortInfo::EXTENDED_SPEEDS_MODIFIER;

#[tokio::test(start_paused = true)]
async fn each_set_that_real_ports_refuse_is_refused_and_listed() {
    let bench = Bench::new(routed(two_switches()));
    let (host, base_switch): (&[u8], &[u8]) = (&[1, 2], &[1, 3]);
    type Change = fn(PortInfo) -> PortInfo;
    let cases: [(&[u8], u32, Change, &str); 17] = [
        (host, 1, |port| port.with_state(PortState::INIT), "PortState is"),
        (host, 1, |port| port.with_state(PortState::ACTIVE), Refusal::SAME_STATE),
        (host, 1, |port| port.with_state(PortState::ARMED), Refusal::WRONG_STATE),
        (host, 1, |port| port.with_physical_state(PhysicalState::LINK_UP), "PortPhysicalState"),
        (
            host,
            1,
            |port| port.with_state(PortState::ARMED).with_physical_state(PhysicalState::POLLING),
            "only with",
        ),
        (host, 1, |port| port.with_link_down_default_state(PhysicalState::DISABLED), "LinkDownDefault"),
        (host, 1, |port| port.with_lid(Lid::NONE), "unicast LID"),
        (host, 1, |port| port.with_master_sm_lid(Lid::FIRST_MULTICAST), "MasterSMLID"),
        (host, 1, |port| port.with_neighbor_mtu(Mtu(0)), "NeighborMTU"),
        (host, 1, |port| port.with_neighbor_mtu(Mtu(6)), "NeighborMTU"),
        (host, 1, |port| port.with_operational_vls(VirtualLanes::FIFTEEN), "VLCap"),
        (host, 1, |port| port.with_link_width_enabled(Width::X12), "not supported"),
        (host, 1, |port| port.with_link_speed_enabled(8), "not supported"),
        (host, EXTENDED | 1, |port| port.with_link_speed_ext_enabled(8), "not supported"),
        (base_switch, 0, |port| port.with_lmc(Lmc(1)), "LMC 0"),
        (base_switch, 0, |port| port.with_state(PortState::DOWN), "no states"),
        (base_switch, 0, |port| port.with_lid(Lid::NONE), "unicast LID"),
    ];
    for (hops, modifier, change, reason) in cases {
        assert_eq!(bench.edit(hops, modifier, change).await, Some(Err(INVALID)), "{reason}");
        assert!(bench.sim.refusals().pop().unwrap().reason.contains(reason), "{reason}");
    }
    assert_eq!(bench.sim.verify(), Ok(()));
    assert!(bench.edit(host, 1, |port| port).await.unwrap().is_ok());
    assert_eq!(bench.sim.refusals().len(), cases.len());
    assert_eq!(bench.sim.counts().sets_of(AttributeId::PORT_INFO), cases.len() as u64 + 1);
}

#[tokio::test(start_paused = true)]
async fn a_refused_set_is_applied_in_part() {
    let bench = Bench::new(routed(two_switches()));
    let result = bench.edit(&[1, 2], 1, |port| port.with_lid(Lid(77)).with_neighbor_mtu(Mtu(0))).await;
    assert_eq!((result, bench.lid("host-1")), (Some(Err(INVALID)), Lid(77)));
}

#[tokio::test(start_paused = true)]
async fn both_ends_are_armed_before_either_is_active() {
    let bench = Bench::new(two_switches());
    let set = async |hops: &[u8], number, state| {
        bench.edit(hops, number, |port| port.with_state(state)).await.unwrap().map(|port| port.state())
    };
    assert_eq!(set(&[1], 3, PortState::ACTIVE).await, Err(INVALID));
    assert_eq!(set(&[1], 3, PortState::ARMED).await, Ok(PortState::ARMED));
    assert_eq!(set(&[1], 3, PortState::ACTIVE).await, Err(INVALID));
    assert_eq!(set(&[1, 3], 1, PortState::ARMED).await, Ok(PortState::ARMED));
    assert_eq!(set(&[1], 3, PortState::ACTIVE).await, Ok(PortState::ACTIVE));
}

#[tokio::test(start_paused = true)]
async fn an_adapters_port_is_set_only_through_its_own_link_and_bit_31_needs_its_capability() {
    let mut builder = Builder::new();
    let (one, other) = (builder.adapter("one", 1), builder.adapter("other", 2));
    let (near, _) = builder.cable(one, other);
    builder.hardware(near, Hardware { speed: Speed::Qdr, ..Hardware::default() });
    let bench = Bench::new(builder.finish());
    let addressed = |port: PortInfo| port.with_lid(Lid(5)).with_master_sm_lid(Lid(1));
    assert_eq!(bench.edit(&[1], 2, addressed).await, Some(Err(INVALID)));
    assert!(bench.edit(&[1], 1, addressed).await.unwrap().is_ok());
    assert_eq!(bench.send::<PortInfo>(&[], EXTENDED | 1, None).await, Some(Err(INVALID)));
    assert_eq!(bench.get::<PortInfo>(&[1], 1).await.link_speed_ext_supported(), 0);
    assert_eq!(bench.get::<PortInfo>(&[1], EXTENDED | 1).await.link_speed_ext_supported(), 7);
}

#[tokio::test(start_paused = true)]
async fn enabled_widths_and_speeds_take_effect_after_polling_and_not_after_down_alone() {
    let bench = Bench::new(routed(two_switches()));
    let port = bench.sim.cable("near", "far");
    let narrow = |port: PortInfo| port.with_link_width_enabled(Width::X1).with_link_speed_ext_enabled(1);
    bench.edit(&[1], EXTENDED | 3, narrow).await.unwrap().unwrap();
    assert_eq!(bench.sim.fabric().rate(port).unwrap().megabits(), 200_000);
    let reset = bench.edit(&[1], 3, |port| port.with_state(PortState::DOWN)).await;
    assert_eq!(reset.unwrap().unwrap().state(), PortState::DOWN);
    tokio::time::sleep(Duration::from_millis(20)).await;
    assert_eq!(bench.sim.fabric().rate(port).unwrap().megabits(), 200_000);
    assert_eq!(bench.get::<PortInfo>(&[1, 3], 1).await.state(), PortState::INIT);
    bench.edit(&[1], 3, |port| port.with_physical_state(PhysicalState::POLLING)).await.unwrap().unwrap();
    tokio::time::sleep(Duration::from_millis(20)).await;
    assert_eq!(bench.sim.fabric().rate(port).unwrap().megabits(), 14_000);
    assert_eq!(bench.get::<PortInfo>(&[1, 3], 1).await.state(), PortState::INIT);
}

#[tokio::test(start_paused = true)]
async fn a_disabled_port_stays_down_and_sends_no_answer_through_itself() {
    let bench = Bench::new(routed(two_switches()));
    assert_eq!(bench.edit(&[1, 3], 1, |port| port.with_physical_state(PhysicalState::DISABLED)).await, None);
    assert_eq!(bench.sim.fabric().node_count(), 3);
    bench.sim.reboot(bench.sim.node("far"));
    assert_eq!(bench.sim.fabric().node_count(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_port_in_init_hides_its_extended_speed_from_a_get_without_bit_31() {
    let bench = Bench::new(two_switches());
    for (modifier, speed) in [(1, Speed::Qdr), (EXTENDED | 1, Speed::Hdr)] {
        let port: PortInfo = bench.get(&[1, 2], modifier).await;
        assert_eq!((port.state(), port.active_speed(&port)), (PortState::INIT, Some(speed)));
    }
}

#[tokio::test(start_paused = true)]
async fn tables_keep_what_fits_and_refuse_what_does_not() {
    let bench = Bench::new(two_switches());
    let keys = PKeyBlock::new(&[PKey(0x8001); 32]);
    assert_eq!(bench.send(&[1], 0, Some(keys)).await, Some(Ok(PKeyBlock::new(&[PKey(0x8001); 8]))));
    assert_eq!(bench.send(&[1], PKeyBlock::modifier(PortNumber(2), 0), Some(keys)).await, Some(Ok(keys)));
    assert_eq!(bench.send(&[1], PKeyBlock::modifier(PortNumber(2), 1), Some(keys)).await, Some(Err(INVALID)));
    assert_eq!(bench.send(&[1], PKeyBlock::modifier(PortNumber(5), 0), Some(keys)).await, Some(Err(INVALID)));

    let block = LinearBlock([3; 64]);
    assert_eq!(bench.send(&[1], 2, Some(block)).await, Some(Ok(block)));
    assert_eq!(bench.get::<LinearBlock>(&[1], 1).await, LinearBlock::UNROUTED);
    assert_eq!(bench.send(&[1], 768, Some(block)).await, Some(Err(INVALID)));
    assert_eq!(bench.send(&[], 0, Some(block)).await, Some(Err(Status::UNSUPPORTED_ATTRIBUTE)));
    assert_eq!(
        bench.send::<MulticastBlock>(&[1], MulticastBlock::modifier(0, 1), None).await,
        Some(Err(INVALID))
    );
    assert_eq!(bench.send::<VlArbitrationBlock>(&[1], 2 << 16 | 1, None).await, Some(Err(INVALID)));
    let info: SwitchInfo = bench.get(&[1], 0).await;
    assert_eq!(bench.send(&[1], 0, Some(info.with_linear_fdb_top(Lid(0xC000)))).await, Some(Err(INVALID)));

    let (lanes, output) = (SlToVlTable::new([1; 16]), bench.sim.cable("near", "far"));
    bench
        .send(&[1], SlToVlTable::modifier(PortNumber(1), output.number), Some(lanes))
        .await
        .unwrap()
        .unwrap();
    assert_eq!(bench.sim.fabric().port(output).sl_to_vl, None);
    bench.send(&[1], SlToVlTable::ALL_INPUTS | 3, Some(lanes)).await.unwrap().unwrap();
    assert_eq!(bench.sim.fabric().port(output).sl_to_vl, Some(lanes));
}

#[tokio::test(start_paused = true)]
async fn down_alone_leaves_a_link_that_is_in_init_there() {
    let bench = Bench::new(two_switches());
    let first_lid =
        |port: PortInfo| port.with_lid(Lid(2)).with_master_sm_lid(Lid(1)).with_state(PortState::DOWN);
    let answer = bench.edit(&[1, 2], 1, first_lid).await.unwrap().unwrap();
    assert_eq!((answer.state(), answer.lid()), (PortState::INIT, Lid(2)));
    assert_eq!(bench.get::<NodeDescription>(&[1, 2], 0).await.to_string(), "host-1");
}
