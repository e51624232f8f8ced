//! Other subnet managers. A second cluster, with a store of its own, plays the foreign one.

use std::time::Duration;

use tokio::time::sleep;
use weft_fabric::Policy;
use weft_mad::{AttributeId, MKey, Method, Priority, SmControl, SmInfo, SmKey, SmState, Smp, SmpData};
use weft_manager::report::ProblemKind;
use weft_manager::{Concern, Config, Role};

use crate::harness::{Cluster, LEASE, config};

fn ranked(name: &str, priority: u8) -> Config {
    Config { policy: Policy { priority: Priority(priority), ..Policy::default() }, ..config(name) }
}

/// The master "old" on host-0, and then "new" of another cluster on host-16.
async fn meet(old: Config, new: Config) -> (Cluster, Cluster) {
    let first = Cluster::new();
    first.start(old, "host-0").await;
    first.settle().await;
    first.sim.take_counts();
    let second = Cluster::on(first.sim.clone());
    second.start(new, "host-16").await;
    sleep(10 * LEASE).await;
    (first, second)
}

async fn ask(cluster: &Cluster, host: &str, request: Smp) -> Option<SmInfo> {
    let lid = cluster.lids()[&cluster.guid(host)].base;
    Some(cluster.sim.host(cluster.sim.port("host-9")).smp(lid, &request).await.ok()?.data().read())
}

fn get() -> Smp {
    Smp::lid_routed(Method::GET, AttributeId::SM_INFO, 0)
}

fn set(control: SmControl) -> Smp {
    let master = SmInfo::default().with_state(SmState::MASTER).with_key(SmKey(1));
    Smp::lid_routed(Method::SET, AttributeId::SM_INFO, control.0).with_data(SmpData::of(&master))
}

#[tokio::test(start_paused = true)]
async fn only_the_lease_holder_takes_part_in_the_election() {
    let cluster = Cluster::pair().await;
    assert_eq!(ask(&cluster, "host-0", get()).await.unwrap().state(), SmState::MASTER);
    assert_eq!(
        ask(&cluster, "host-16", set(SmControl::HANDOVER)).await.unwrap().state(),
        SmState::NOT_ACTIVE
    );
    cluster.store.set_running(false);
    cluster.freeze("b");
    sleep(LEASE).await;
    assert_eq!(ask(&cluster, "host-0", get()).await.unwrap().state(), SmState::NOT_ACTIVE);
}

#[tokio::test(start_paused = true)]
async fn sminfo_is_guarded_by_the_m_key() {
    for (protection, shown) in [(0, Some(SmKey(1))), (1, Some(SmKey::NONE)), (2, None)] {
        let (cluster, mut config) = (Cluster::new(), config("a"));
        (config.policy.keys.m_key, config.policy.keys.m_key_protection) = (MKey(77), protection);
        cluster.start(config, "host-0").await;
        cluster.settle().await;
        let key = async |request| ask(&cluster, "host-0", request).await.map(|answer| answer.key());
        assert_eq!((key(get()).await, key(get().with_m_key(MKey(77))).await), (shown, Some(SmKey(1))));
        assert!(key(set(SmControl::DISCOVER)).await.is_none());
        assert!(key(set(SmControl::DISCOVER).with_m_key(MKey(77))).await.is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn a_lower_newcomer_writes_nothing_until_the_master_is_gone() {
    let (first, second) = meet(ranked("old", 9), ranked("new", 1)).await;
    assert_eq!((second.role("new"), first.sim.counts().sets), (Role::Deferring, 0));
    assert_eq!(second.status("new").foreign_master.unwrap().guid(), first.guid("host-0"));
    let [waiting, leading] = [(&first, "old"), (&second, "new")]
        .map(|(it, name)| it.problems_of(name, ProblemKind::OtherManager).concat());
    assert!(waiting.contains("\"host-16\"") && waiting.contains("waits with priority 1"), "{waiting}");
    assert!(leading.contains("\"host-0\"") && leading.contains("is master"), "{leading}");

    let lids = first.lids();
    first.crash("old").await;
    assert!(second.until_serving("new").await < LEASE);
    second.settle().await;
    assert_eq!((second.lids(), second.sim.counts().sets_of(AttributeId::LINEAR_FORWARDING_TABLE)), (lids, 0));
}

#[tokio::test(start_paused = true)]
async fn a_higher_newcomer_is_handed_the_fabric_and_gives_it_back_by_leaving() {
    let (first, second) = meet(ranked("old", 1), ranked("new", 9)).await;
    assert_eq!((first.role("old"), second.settle().await.as_str()), (Role::Deferring, "new"));
    let lids = first.lids();
    second.manager("new").shutdown().await;
    first.settle().await;
    assert_eq!(first.lids(), lids);
    assert!(first.resolves("host-5").await);
}

#[tokio::test(start_paused = true)]
async fn a_silent_foreign_master_is_given_time() {
    let (first, second) = meet(ranked("old", 9), ranked("new", 1)).await;
    first.freeze("old");
    let waited = second.until_serving("new").await;
    assert!((39..45).contains(&waited.as_secs()), "{waited:?}");
}

#[tokio::test(start_paused = true)]
async fn a_master_with_another_sm_key_is_named_and_not_fought() {
    let mut newcomer = ranked("new", 15);
    newcomer.policy.keys.sm_key = SmKey(2);
    let (first, second) = meet(ranked("old", 1), newcomer).await;
    assert_eq!(
        (first.role("old"), second.role("new"), first.sim.counts().sets),
        (Role::Master, Role::Deferring, 0)
    );
    assert!(second.status("new").concerns[&Concern::OtherManager].contains("another SM_Key"));
}

#[tokio::test(start_paused = true)]
async fn a_disabled_standby_stays_out_until_it_is_called_back() {
    let (first, second) = meet(ranked("old", 9), ranked("new", 1)).await;
    assert_eq!(ask(&first, "host-16", set(SmControl::DISABLE)).await.unwrap().state(), SmState::NOT_ACTIVE);
    first.crash("old").await;
    sleep(Duration::from_secs(60)).await;
    assert_eq!((second.role("new"), second.sim.counts().sets), (Role::Deferring, 0));
    ask(&second, "host-16", set(SmControl::STANDBY)).await.unwrap();
    second.until_serving("new").await;
}

#[tokio::test(start_paused = true)]
async fn when_a_split_heals_only_clashing_ports_are_renumbered() {
    let first = Cluster::new();
    let sim = first.sim.clone();
    first.set_uplinks("leaf-0", false);
    let second = Cluster::on(sim.clone());
    first.start(ranked("small", 1), "host-0").await;
    second.start(ranked("large", 9), "host-16").await;
    sleep(3 * LEASE).await;
    let lids_from = |host| -> std::collections::BTreeMap<_, _> {
        sim.fabric_from(sim.port(host))
            .end_ports()
            .filter_map(|(_, port)| port.guid.zip(port.lids()))
            .collect()
    };
    let (small, large) = (lids_from("host-0"), lids_from("host-16"));
    let clashes = small.values().filter(|&range| large.values().any(|other| other == range)).count();
    assert!(clashes > 0);

    sim.take_counts();
    first.set_uplinks("leaf-0", true);
    first.until("a handover", |first| first.role("small") == Role::Deferring).await;
    second.settle().await;
    let healed = second.lids();
    assert_eq!(small.iter().chain(&large).filter(|&(guid, range)| healed[guid] != *range).count(), clashes);
    assert!(sim.counts().reregistrations.contains_key(&sim.port("host-1")));
}
