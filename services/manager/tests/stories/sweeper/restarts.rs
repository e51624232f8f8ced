//! A start with changed files, with a store that has gone back, or after another SM.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use weft_fabric::policy::Selector;
use weft_fabric::{Policy, topology};
use weft_mad::{AttributeId, Lid, Lmc, PKey, Priority, SubnetPrefix};
use weft_manager::report::ProblemKind;
use weft_manager::{ChangeOptions, Config, Parts, Role, Subject};
use weft_port::{Clock, ExclusivePort};
use weft_store::FileStore;

use crate::harness::{Cluster, MOMENT, WORKER, config, forced, lids, partitions, waiting};

/// Starts the lone worker again with `policy` as its files and flags, on the embedded store in `directory`.
async fn start_embedded(cluster: &Cluster, directory: &Path, policy: Policy) {
    cluster.crash(WORKER).await;
    sleep(MOMENT).await;
    let (sim, store) = (cluster.sim.clone(), Arc::new(FileStore::open(directory).unwrap()));
    let port = Arc::new(ExclusivePort::new(Clock::tokio(), move || Ok(sim.adapter(sim.local()))));
    let config = Config { policy, ..config(WORKER) };
    cluster.launch(config, cluster.store.client(), vec![port], |parts| Parts { store, ..parts }).await;
    cluster.rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_restart_with_a_higher_lmc_renumbers_nobody_and_says_why() {
    let (cluster, directory) = (Cluster::new(), tempfile::tempdir().unwrap());
    start_embedded(&cluster, directory.path(), Policy::default()).await;
    let before = lids(&cluster.sim.fabric());
    start_embedded(&cluster, directory.path(), Policy { lmc: Lmc(2), ..Policy::default() }).await;
    assert_eq!(lids(&cluster.sim.fabric()), before);
    let problems = cluster.problems(ProblemKind::Configuration);
    assert!(problems.len() == 1 && problems[0].message.contains("another LID"), "{problems:?}");

    assert!(cluster.edit(forced(), |policy| policy.lmc = Lmc(2)).await.unwrap().applied);
    assert_eq!(cluster.problem_kinds(), []);
    cluster.check();
}

#[tokio::test(start_paused = true)]
async fn a_restart_keeps_what_was_applied_unless_its_own_files_have_changed() {
    let (cluster, directory) = (Cluster::new(), tempfile::tempdir().unwrap());
    let timeout = || cluster.sim.port_info(cluster.sim.port("host-9")).subnet_timeout();
    start_embedded(&cluster, directory.path(), Policy::default()).await;
    cluster.edit(waiting(), |policy| policy.link.subnet_timeout = 15).await.unwrap();
    start_embedded(&cluster, directory.path(), Policy::default()).await;
    assert_eq!(timeout(), 15);

    let mut files = Policy::default();
    files.link.subnet_timeout = 12;
    start_embedded(&cluster, directory.path(), files).await;
    assert_eq!(timeout(), 12);
}

#[tokio::test(start_paused = true)]
async fn after_a_restore_running_hosts_stay_as_they_are_until_an_operator_consents() {
    let cluster = Cluster::up("tree-32").await;
    let (guid, host) = (cluster.guid("host-9"), cluster.sim.port("host-9"));
    let set = async |tenant: &str, lid: u16, prefix: u64| {
        let tenant = partitions(&format!("{tenant}: {guid}=full;"));
        let edit = move |policy: &mut Policy| {
            (policy.api_partitions, policy.subnet_prefix) = (tenant, SubnetPrefix(prefix << 48));
            policy.pinned_lids.insert(guid, Lid(lid));
        };
        assert!(cluster.edit(forced(), edit).await.unwrap().applied);
        cluster.rest().await;
    };
    set("red=0x10", 500, 0xFE80).await;
    let snapshot = cluster.store.snapshot();
    set("blue=0x20", 600, 0xFEC0).await;
    let state = || {
        (cluster.pkeys("host-9"), cluster.sim.port_info(host).lid(), cluster.sim.port_info(host).gid_prefix())
    };
    let running = state();

    cluster.crash(WORKER).await;
    cluster.store.rewind(&snapshot);
    for _ in 0..2 {
        cluster.restart().await;
        assert_eq!(state(), running);
        let held = cluster.problems(ProblemKind::HeldPorts);
        assert!(held.len() == 1 && held[0].message.contains("\"host-9\""), "{held:?}");
    }
    let master = cluster.master();
    assert!(!master.resume(waiting()).await.unwrap().applied);
    let preview = master.resume(ChangeOptions { dry_run: true, ..waiting() }).await.unwrap().plan;
    assert!(preview.lids_changed == 1 && preview.pkey_blocks > 0, "{preview:?}");
    assert_eq!(state(), running);

    assert!(master.resume(forced()).await.unwrap().applied);
    assert!(cluster.pkeys("host-9").contains(&0x8010) && !cluster.pkeys("host-9").contains(&0x8020));
    assert_eq!(cluster.sim.port_info(host).lid(), Lid(500));
    assert_eq!(cluster.problems(ProblemKind::HeldPorts), []);
    cluster.check();
}

#[tokio::test(start_paused = true)]
async fn a_takeover_moves_no_pkey_index_and_tells_every_host_to_register_again() {
    let with = |text: &str| Policy { file_partitions: Some(partitions(text)), ..Policy::default() };
    let (red, blue, all) =
        ("red=0x10: ALL_CAS=full;", "blue=0x20: ALL_CAS=full;", "Default=0x7fff: ALL=full;");
    let former = Cluster::up_on(topology::load("tree-32").unwrap(), with(&format!("{all}{blue}"))).await;
    let both = with(&format!("{all}{red}{blue}"));
    let files = both.file_partitions.clone();
    former.edit(waiting(), |policy| policy.file_partitions = files).await.unwrap();
    assert_eq!(former.pkeys("host-9"), [0xFFFF, 0x8020, 0x8010]);
    former.crash(WORKER).await;
    former.sim.take_counts();

    let cluster = Cluster::alone(former.sim.clone(), both).await;
    cluster.rest().await;
    assert_eq!(cluster.pkeys("host-9"), [0xFFFF, 0x8020, 0x8010]);
    assert_eq!(cluster.sim.counts().reregistrations.len(), 32);
}

#[tokio::test(start_paused = true)]
async fn a_takeover_keeps_the_prefix_and_the_tenants_of_another_sm_as_its_plan_has_said() {
    let prefix = SubnetPrefix(0xFEC0 << 48 | 2);
    let files = partitions("Default=0x7fff: ALL=limited, SELF=full; red=0x10: ALL_CAS=full;");
    let policy = Policy {
        subnet_prefix: prefix,
        priority: Priority(5),
        file_partitions: Some(files),
        ..Policy::default()
    };
    let former = Cluster::up_on(topology::load("tree-32").unwrap(), policy).await;
    let (cluster, keys) = (Cluster::on(former.sim.clone()), former.pkeys("host-9"));
    let open = Policy { file_partitions: Some(partitions("Default=0x7fff: ALL=full;")), ..Policy::default() };
    cluster.start(Config { policy: open, ..config("new") }, "host-16").await;
    cluster.until("a deferring worker", |cluster| cluster.role("new") == Role::Deferring).await;
    let plan = cluster.master().plan().await.unwrap();
    assert!(plan.problems.iter().any(|problem| problem.kind == ProblemKind::HeldPorts), "{plan:?}");
    assert!(plan.steps.iter().all(|step| !step.description.contains("prefix")), "{plan:?}");

    former.crash(WORKER).await;
    cluster.sim.take_counts();
    cluster.settle().await;
    assert_eq!(cluster.sim.counts().sets_of(AttributeId::PKEY_TABLE), plan.pkey_blocks as u64);
    assert_eq!(cluster.sim.port_info(cluster.sim.port("host-9")).gid_prefix(), prefix);
    assert_eq!(cluster.pkeys("host-9"), keys);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_that_caught_a_change_half_way_is_doubted_like_any_other() {
    let cluster = Cluster::up("tree-32").await;
    let give = |tenant: &str| {
        let tenant = partitions(&format!("{tenant}: {}=full;", cluster.guid("host-9")));
        move |policy: &mut Policy| policy.api_partitions = tenant
    };
    cluster.sim.configure(|options| options.answer_time = Duration::from_millis(5));
    cluster.edit(ChangeOptions { wait: false, ..waiting() }, give("red=0x10")).await.unwrap();
    let snapshot = cluster.store.snapshot();
    assert!(weft_store::load(&cluster.store).await.unwrap().is_policy_unwritten);
    assert!(cluster.edit(waiting(), give("blue=0x20")).await.unwrap().applied);
    let keys = cluster.pkeys("host-9");

    cluster.crash(WORKER).await;
    cluster.store.rewind(&snapshot);
    cluster.restart().await;
    assert_eq!((cluster.pkeys("host-9"), cluster.problems(ProblemKind::HeldPorts).len()), (keys, 1));
}

#[tokio::test(start_paused = true)]
async fn a_held_port_loses_a_key_that_is_taken_from_it_and_gains_none() {
    let cluster = Cluster::up("tree-32").await;
    let (guid, guard) =
        (cluster.guid("host-9"), cluster.sim.layout().port(cluster.sim.port("host-9")).peer.unwrap());
    let set = async |subject: u16, keys: &[u16]| {
        let text: String = keys.iter().map(|key| format!("p{key}={key}: {guid}=full;")).collect();
        let subject = Subject::Partition { key: PKey(subject), members: vec![Selector::Port(guid)] };
        let edit = move |policy: &mut Policy| policy.api_partitions = partitions(&text);
        cluster.edit(ChangeOptions { subject, ..waiting() }, edit).await.unwrap().applied
    };
    assert!(set(1, &[1, 2]).await);
    cluster.rest().await;
    let snapshot = cluster.store.snapshot();
    assert!(set(3, &[1, 2, 3]).await);
    cluster.crash(WORKER).await;
    cluster.store.rewind(&snapshot);
    cluster.restart().await;

    assert!(set(1, &[2]).await);
    assert!(!set(4, &[2, 4]).await && !set(1, &[1, 2, 4]).await);
    assert_eq!(cluster.pkeys("host-9"), [0xFFFF, 0x8002, 0x8003]);
    assert_eq!(
        Vec::from_iter(cluster.sim.fabric().port(guard).held_pkeys().map(|key| key.0)),
        cluster.pkeys("host-9")
    );
}
