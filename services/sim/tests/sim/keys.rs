//! M_Keys: what each protection level allows, the lease, and what a transactor makes of them.

use std::time::Duration;

use tokio::time::sleep;
use weft_fabric::PortId;
use weft_fabric::topology::Builder;
use weft_mad::*;
use weft_port::{Epoch, Failure, Limits, PortSource, Request, Transactor};
use weft_sim::{Fault, Reaction, Simulator};

use crate::{Bench, route, routed, two_switches};

#[tokio::test(start_paused = true)]
async fn an_m_key_guards_a_port_until_its_lease_runs_out() {
    let mut bench = Bench::new(routed(two_switches()));
    let (host, secret) = (&[1, 2], MKey(42));
    for (protection, shown) in [(0, Some(secret)), (1, Some(MKey::NONE)), (2, None)] {
        bench.key = secret;
        let guard = |port: PortInfo| {
            port.with_m_key(secret).with_m_key_protection(protection).with_m_key_lease_period(60)
        };
        let guarded = bench.edit(host, 1, guard).await.unwrap().unwrap();
        bench.key = MKey(7);
        assert_eq!(bench.send::<PortInfo>(host, 1, None).await.map(|port| port.unwrap().m_key()), shown);
        assert_eq!(bench.send(host, 1, Some(guarded.unchanged())).await, None);
    }
    assert_eq!(bench.sim.counts().m_key_violations, 4);
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert_eq!(bench.get::<PortInfo>(host, 1).await.m_key(), secret);
}

#[tokio::test(start_paused = true)]
async fn the_right_key_stops_the_lease_and_a_lease_of_0_never_runs_out() {
    let mut bench = Bench::new(routed(two_switches()));
    let (leased, forever) = (&[1, 2], &[1, 3, 2]);
    bench.sim.lock(bench.sim.port("host-1"), MKey(42), 2, 60);
    bench.sim.lock(bench.sim.port("host-2"), MKey(42), 2, 0);
    for key in [7, 42, 7, 7] {
        bench.key = MKey(key);
        for host in [&leased[..], forever] {
            assert_eq!(bench.send::<PortInfo>(host, 1, None).await.is_some(), key == 42);
        }
        sleep(Duration::from_secs(40)).await;
    }
    assert!(bench.send::<PortInfo>(leased, 1, None).await.is_some());
    assert!(bench.send::<PortInfo>(forever, 1, None).await.is_none());
}

const OURS: MKey = MKey(9);

async fn writer(sim: &Simulator) -> Transactor {
    let port = sim.source(sim.local()).open().await.unwrap();
    port.open_gate(Epoch(1), port.stamp().await.unwrap(), Duration::from_secs(600)).await.unwrap();
    let transactor = Transactor::new(port, Limits::default());
    transactor.set_m_keys(weft_mad::KeyRule::Shared(OURS), &[]);
    transactor
}

/// Reads each port, writes its P_Keys, gives it our key, and writes its P_Keys again, as a sweep would.
async fn take_over(sim: &Simulator, writer: &Transactor, ports: &[(&[u8], PortId)]) -> Result<(), Failure> {
    let guid = |port: PortId| Some(sim.layout().node(port.node).guid());
    let write_pkeys = async || {
        for &(hops, port) in ports {
            writer
                .request(Request::set(route(hops), guid(port), 0, &PKeyBlock::new(&[PKey(0xFFFF)])))
                .await?;
        }
        Ok(())
    };
    let mut infos = Vec::new();
    for &(hops, port) in ports {
        let get = Request::get::<PortInfo>(route(hops), guid(port), port.number.0.into());
        infos.push(writer.request(get).await?.read::<PortInfo>());
    }
    write_pkeys().await?;
    for (&(hops, port), info) in ports.iter().zip(infos) {
        let rekeyed = info.unchanged().with_m_key(OURS);
        writer.request(Request::set(route(hops), guid(port), port.number.0.into(), &rekeyed)).await?;
    }
    write_pkeys().await
}

#[tokio::test(start_paused = true)]
async fn a_transactor_learns_the_key_that_each_port_shows_at_protection_0_and_never_guesses() {
    let mut builder = Builder::new();
    let switch = builder.switch("switch", 4);
    builder.hosts(switch, 1);
    let twin = builder.adapter("two ports", 2);
    let [one, other] = [(); 2].map(|()| builder.cable(switch, twin).1);
    let sim = Bench::new(routed(builder.finish())).sim;
    let ports = [(&[1][..], sim.port("switch")), (&[1, 2], one), (&[1, 3], other)];
    for ((_, port), key) in ports.into_iter().zip([41, 42, 42]) {
        sim.lock(port, MKey(key), 0, 0);
    }
    assert_eq!(take_over(&sim, &writer(&sim).await, &ports).await, Ok(()));
    assert_eq!(ports.map(|(_, port)| sim.port_info(port).m_key()), [OURS; 3]);
    assert_eq!(sim.counts().m_key_violations, 0);
}

#[tokio::test(start_paused = true)]
async fn a_learnt_key_outlasts_a_lost_packet_and_a_hidden_key_is_not_learnt() {
    let sim = Bench::new(routed(two_switches())).sim;
    let (writer, open, hidden) = (writer(&sim).await, sim.port("host-1"), sim.port("host-2"));
    sim.lock(open, MKey(42), 0, 0);
    sim.lock(hidden, MKey(42), 1, 0);
    sim.inject(Fault::sets(open.node, AttributeId::PKEY_TABLE, Reaction::Drop).times(1));
    assert_eq!(take_over(&sim, &writer, &[(&[1, 2], open)]).await, Ok(()));
    assert_eq!(take_over(&sim, &writer, &[(&[1, 3, 2], hidden)]).await, Err(Failure::Silent));
    assert_eq!([open, hidden].map(|port| sim.port_info(port).m_key()), [OURS, MKey(42)]);
}
