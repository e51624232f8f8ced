//! What real devices do, and ibsim does not.

use std::time::Duration;

use tokio::time::sleep;
use weft_fabric::Policy;
use weft_fabric::topology::{self, Builder};
use weft_mad::{AttributeId, Header, Layout, Lid, LinearBlock, MKey, PortState, Speed};
use weft_manager::report::ProblemKind;
use weft_sim::{Options, Simulator};

use crate::harness::{Cluster, ROUND, WORKER};

fn tree() -> Simulator {
    Simulator::start(topology::load("tree-32").unwrap(), Options::default())
}

#[tokio::test(start_paused = true)]
async fn the_planes_of_one_adapter_are_no_duplicates() {
    let mut builder = Builder::new();
    let switch = builder.switch("switch", 8);
    let hosts = builder.hosts(switch, 1);
    builder.local(hosts[0]);
    let adapter = builder.adapter("planes", 2);
    let (first, _) = builder.cable(adapter, switch);
    builder.cable(adapter, switch);
    let sim = Simulator::start(builder.finish(), Options::default());
    sim.join_planes(adapter);
    let cluster = Cluster::alone(sim, Policy::default()).await;
    cluster.rest().await;
    assert_eq!(cluster.problem_kinds(), []);
    assert_eq!(cluster.sim.port_info(first).state(), PortState::ACTIVE);
    assert_eq!(cluster.master().snapshot().report.counts.active_links, 3);
}

#[tokio::test(start_paused = true)]
async fn an_impossible_linear_top_is_taken_as_none() {
    let sim = tree();
    sim.show_linear_top(sim.node("leaf-3"), Lid(0xFFFF));
    let cluster = Cluster::alone(sim, Policy::default()).await;
    cluster.rest().await;
    cluster.check();
    assert_eq!(cluster.sim.counts().gets_of(AttributeId::LINEAR_FORWARDING_TABLE), 0);
}

#[tokio::test(start_paused = true)]
async fn each_light_sweep_probes_every_silent_link() {
    let sim = tree();
    let hosts = Vec::from_iter((4..32).map(|number| sim.node(&format!("host-{number}"))));
    hosts.iter().for_each(|&host| sim.set_silent(host, true));
    let cluster = Cluster::alone(sim, Policy::default()).await;
    sleep(Duration::from_secs(300)).await;
    hosts.iter().for_each(|&host| cluster.sim.set_silent(host, false));
    sleep(ROUND).await;
    cluster.check();
}

#[tokio::test(start_paused = true)]
async fn after_another_sm_only_a_switch_that_may_route_adaptively_gets_every_block() {
    let former = Cluster::up("tree-32").await;
    former.crash(WORKER).await;
    let (sim, leaf) = (former.sim.clone(), former.sim.node("leaf-3"));
    sim.turn_on_adaptive_routing(leaf);
    sim.tamper(|fabric| {
        fabric.node_mut(leaf).switch.as_mut().unwrap().linear.set_block(0, &LinearBlock::UNROUTED)
    });
    let writes = sim.writes();
    let cluster = Cluster::alone(sim, Policy::default()).await;
    cluster.rest().await;
    cluster.check();
    let blocks = writes.try_iter().filter(|write| write.attribute == AttributeId::LINEAR_FORWARDING_TABLE);
    assert_eq!(Vec::from_iter(blocks.map(|write| write.port.node)), [leaf]);
}

#[tokio::test(start_paused = true)]
async fn an_unknown_m_key_is_learned_from_a_port_that_shows_it() {
    let sim = tree();
    let host = sim.port("host-9");
    sim.lock(host, MKey(0x1234), 0, 0);
    let cluster = Cluster::alone(sim, Policy::default()).await;
    cluster.rest().await;
    cluster.check();
    assert_eq!(cluster.sim.port_info(host).m_key(), MKey::NONE);
}

#[tokio::test(start_paused = true)]
async fn a_switch_that_says_it_routes_adaptively_is_named_until_it_reboots() {
    let sim = tree();
    let leaf = sim.node("leaf-3");
    sim.turn_on_adaptive_routing(leaf);
    let cluster = Cluster::alone(sim, Policy::default()).await;
    cluster.rest().await;
    cluster.check();
    let problems = cluster.problems(ProblemKind::AdaptiveRouting);
    assert!(problems[0].message.starts_with("adaptive routing is on in \"leaf-3\""), "{problems:?}");
    assert_eq!(cluster.sim.counts().gets_of(AttributeId::GENERAL_INFO), 1);

    cluster.sim.reboot(leaf);
    cluster.rest().await;
    assert_eq!(cluster.problems(ProblemKind::AdaptiveRouting), []);
}

#[tokio::test(start_paused = true)]
async fn fdr10_is_asked_for_only_where_it_could_be_and_silence_is_no_problem() {
    let host = |number, device, speed| {
        format!(
            "devid={device}\ncaguid=0x{number}00\nCa 1 \"h{number}\"\n[1] \"s\"[{number}] # 4x{speed}\n\n"
        )
    };
    let hosts = [(1, "0x1003", "FDR10"), (2, "0x1003", "QDR"), (3, "0x673c", "QDR"), (4, "0x1003", "FDR")];
    let cables =
        hosts.map(|(number, _, speed)| format!("[{number}] \"h{number}\"[1] # 4x{speed}\n")).concat();
    let hosts = hosts.map(|(number, device, speed)| host(number, device, speed)).concat();
    let text = format!("{hosts}devid=0xc738\nswitchguid=0x900\nSwitch 8 \"s\"\n{cables}");
    for (is_silent, shown) in [(false, Speed::Fdr10), (true, Speed::Qdr)] {
        let sim = Simulator::start(topology::parse(&text).unwrap(), Options::default());
        sim.filter(move |_, packet| {
            let header = Header::decode(&packet.bytes).unwrap();
            is_silent && header.attribute().0 >= 0xFF00
        });
        let cluster = Cluster::alone(sim, Policy::default()).await;
        cluster.rest().await;
        cluster.check();
        let subnet = cluster.master().snapshot().subnet.clone();
        let speed = |host| {
            let port = subnet.fabric().find_port(cluster.key(cluster.sim.port(host))).unwrap();
            subnet.fabric().speed(port).unwrap()
        };
        assert_eq!(["h1", "h2", "h3", "h4"].map(speed), [shown, Speed::Qdr, Speed::Qdr, Speed::Fdr]);
        assert_eq!(cluster.problem_kinds(), []);
        assert_eq!(
            cluster.sim.counts().gets_of(AttributeId::EXTENDED_PORT_INFO),
            if is_silent { 0 } else { 4 }
        );
    }
}
