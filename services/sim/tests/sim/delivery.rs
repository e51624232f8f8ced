//! How packets travel.

use std::time::Duration;

use proptest::prelude::*;
use tokio::time::Instant;
use weft_mad::*;
use weft_port::{Adapter, Delivery, Failure, Limits, Packet, PortError, PortSource, Request, Transactor};
use weft_sim::{Options, Simulator};

use crate::{Bench, Listener, route, routed, two_switches};

fn sa_get() -> Vec<u8> {
    let mut bytes =
        Header::new(Class::ADMINISTRATION, Method::GET, AttributeId::CLASS_PORT_INFO, 0).0.to_vec();
    bytes.resize(MAD_SIZE, 0);
    bytes
}

#[tokio::test(start_paused = true)]
async fn a_directed_route_starts_at_the_opened_port_and_passes_only_switches() {
    let bench = Bench::new(two_switches());
    assert_eq!(bench.get::<NodeDescription>(&[1, 3, 2], 0).await.to_string(), "host-2");
    assert_eq!(bench.get::<NodeInfo>(&[1, 3, 1], 0).await.local_port(), PortNumber(3));
    for hops in [&[2][..], &[1, 2, 1], &[1, 4], &[1, 9]] {
        assert_eq!(bench.send::<NodeInfo>(hops, 0, None).await, None, "{hops:?}");
    }
    assert_eq!((bench.sim.refusals().len(), bench.sim.counts().undeliverable), (1, 3));
}

#[tokio::test(start_paused = true)]
async fn a_lid_is_reached_only_by_the_tables_and_below_their_top() {
    let bench = Bench::new(routed(two_switches()));
    let get = Smp::lid_routed(Method::GET, AttributeId::NODE_DESCRIPTION, 0);
    for name in ["host-0", "host-2", "near", "far"] {
        let answer = bench.tool.smp(bench.lid(name), &get).await.unwrap();
        assert_eq!(answer.data().read::<NodeDescription>().to_string(), name);
    }
    let info: SwitchInfo = bench.get(&[1, 3], 0).await;
    bench.send(&[1, 3], 0, Some(info.with_linear_fdb_top(Lid::NONE))).await.unwrap().unwrap();
    assert_eq!(bench.tool.smp(bench.lid("host-2"), &get).await, Err(Failure::Silent));
}

#[tokio::test(start_paused = true)]
async fn sm_info_goes_to_the_holder_of_issm_and_to_the_kernel_without_one() {
    let bench = Bench::new(two_switches());
    let port = bench.sim.port("host-2");
    let mut manager = Listener::new(&bench.sim, port).await;
    assert!(matches!(bench.sim.adapter(port).hold_issm(), Err(PortError::IssmHeld { .. })));
    assert!(bench.sim.port_info(port).capabilities().contains(Capabilities::IS_SM));
    let info = SmInfo::default().with_priority(Priority(9));
    let answer = async {
        let request = Smp(manager.packet().await.unwrap().bytes.try_into().unwrap());
        let answer = Packet::smp(Lid::PERMISSIVE, &request.reply(Status::SUCCESS, SmpData::of(&info)));
        manager.adapter.send(answer, Duration::ZERO).unwrap();
    };
    assert_eq!(tokio::join!(bench.get::<SmInfo>(&[1, 3, 2], 0), answer).0, info);

    manager.adapter.freeze();
    assert_eq!(bench.send::<SmInfo>(&[1, 3, 2], 0, None).await, None);
    assert!(manager.packet().await.is_none());
    manager.adapter.thaw();
    assert!(manager.packet().await.is_some());

    drop(manager);
    assert_eq!(bench.send::<SmInfo>(&[1, 3, 2], 0, None).await, Some(Err(Status::UNSUPPORTED_ATTRIBUTE)));
    assert!(!bench.sim.port_info(port).capabilities().contains(Capabilities::IS_SM));
    bench.sim.set_capability(port, Capabilities::SM_DISABLED, true);
    assert!(matches!(bench.sim.adapter(port).hold_issm(), Err(PortError::SmDisabled { .. })));
}

#[tokio::test(start_paused = true)]
async fn an_sa_request_needs_a_shared_partition_and_active_links() {
    let bench = Bench::new(routed(two_switches()));
    let (sim, host) = (&bench.sim, bench.sim.host(bench.sim.port("host-2")));
    let mut manager = Listener::new(sim, sim.local()).await;
    let set_keys = async |hops: &[u8], modifier, keys: &[PKey]| {
        bench.send(hops, modifier, Some(PKeyBlock::new(keys))).await.unwrap().unwrap();
    };
    set_keys(&[], 0, &[PKey(0x8001), PKey(0xFFFF)]).await;
    set_keys(&[1, 3, 2], 0, &[PKey::DEFAULT]).await;
    assert_eq!(host.ask(sa_get()).await, Err(Failure::Silent));
    let from = manager.packet().await.unwrap().address;
    assert_eq!((from.lid, from.pkey_index), (bench.lid("host-2"), 1));

    let mut refusal = async || {
        assert_eq!(host.ask(sa_get()).await, Err(Failure::Silent));
        manager.traps().await.iter().map(Notice::trap_number).collect::<Vec<_>>()
    };
    set_keys(&[], 0, &[PKey::DEFAULT]).await;
    assert_eq!(refusal().await, [TrapNumber::BAD_PKEY]);
    set_keys(&[1, 3], PKeyBlock::modifier(PortNumber(2), 0), &[PKey(0x8001)]).await;
    bench.edit(&[1, 3], 2, |port| port.with_partition_enforcement_inbound(true)).await.unwrap().unwrap();
    assert_eq!(refusal().await, [TrapNumber::BAD_PKEY_AT_SWITCH]);
    let port = sim.port("host-2");
    sim.tamper(|fabric| fabric.port_mut(port).info.as_mut().unwrap().set_state(PortState::ARMED));
    assert_eq!(refusal().await, []);
}

#[tokio::test(start_paused = true)]
async fn hops_take_time_and_a_burst_overflows_the_vl15_buffer() {
    let options = Options { hop_latency: Duration::from_millis(10), vl15_buffer: 2, ..Options::default() };
    let sim = Simulator::start(two_switches(), options);
    let mut listener = Listener::new(&sim, sim.local()).await;
    let (smp, start) =
        (Smp::directed(&route(&[1, 3]), Method::GET, AttributeId::NODE_INFO, 0), Instant::now());
    for transaction in 1..=3 {
        let packet =
            Packet::smp(Lid::PERMISSIVE, &smp.with_header(smp.header().with_transaction(transaction)));
        listener.adapter.send(packet, Duration::from_millis(200)).unwrap();
    }
    assert!(listener.packet().await.is_some() && listener.packet().await.is_some());
    assert!((39..=41).contains(&start.elapsed().as_millis()));
    assert!(matches!(
        listener.next().await,
        Some(Delivery::Failed { transaction: 3, failure: Failure::Silent })
    ));
    assert!((200..=202).contains(&start.elapsed().as_millis()));
    assert_eq!(sim.counts().vl15_overflows, 1);
}

#[tokio::test(start_paused = true)]
async fn the_seed_decides_which_packets_are_lost() {
    let answered = async |seed| {
        let sim = Simulator::start(two_switches(), Options { seed, loss: 0.2, ..Options::default() });
        let port = sim.source(sim.local()).open().await.unwrap();
        let mut batch = Transactor::new(port, Limits { retries: 0, ..Limits::default() }).batch();
        (0..300).for_each(|tag| batch.submit(Request::get::<NodeInfo>(route(&[1]), None, 0), tag));
        let mut answered = Vec::new();
        while let Some((tag, result)) = batch.next().await {
            answered.extend(result.ok().map(|_| tag));
        }
        answered
    };
    let first = answered(1).await;
    assert!((160..225).contains(&first.len()), "{}", first.len());
    assert_eq!(first, answered(1).await);
    assert_ne!(first, answered(2).await);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn no_smp_panics_the_simulator(
        smps in prop::collection::vec((0x10..0x1Cu16, any::<u32>(), 0..32u32, any::<[u8; 64]>(), prop::collection::vec(0..5u8, 0..4)), 40),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let bench = Bench::new(routed(two_switches()));
            for (attribute, modifier, shift, mut data, hops) in smps {
                data[..8].fill(0);
                let hops = route(&[&[1], &hops[..]].concat());
                let smp = Smp::directed(&hops, Method::SET, AttributeId(attribute), modifier >> shift >> (shift / 2));
                let _ = bench.tool.smp(Lid::PERMISSIVE, &smp.with_data(SmpData(data))).await;
            }
            let _ = bench.sim.verify();
            assert_eq!(bench.get::<NodeDescription>(&[], 0).await.to_string(), "host-0");
        });
    }
}
