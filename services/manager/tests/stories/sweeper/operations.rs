//! What operators change.

use std::time::Duration;

use weft_fabric::policy::PortSettings;
use weft_fabric::{Policy, PortId};
use weft_mad::{Lid, Lmc, Mtu, PhysicalState, PortState, Speed, SubnetPrefix, VirtualLanes, Width};
use weft_manager::report::ProblemKind;
use weft_manager::{ChangeOptions, OperationError, Outcome};

use crate::harness::{Cluster, forced, lids, waiting};

async fn configure(
    cluster: &Cluster,
    change: ChangeOptions,
    port: PortId,
    edit: impl FnOnce(&mut PortSettings) + Send + 'static,
) -> Result<Outcome, OperationError> {
    let key = cluster.key(port);
    cluster.edit(change, move |policy| edit(policy.ports.entry(key).or_default())).await
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_shows_the_plan_and_changes_nothing() {
    let cluster = Cluster::up("tree-32").await;
    let (cable, revision) = (cluster.sim.cable("leaf-3", "spine-1"), cluster.store.revision());
    cluster.sim.take_counts();
    let dry_run = ChangeOptions { dry_run: true, ..waiting() };
    let plan = configure(&cluster, dry_run, cable, |settings| settings.drained = true).await.unwrap().plan;
    cluster.rest().await;
    assert_eq!((cluster.sim.counts().sets, cluster.store.revision()), (0, revision));

    let sweep = configure(&cluster, waiting(), cable, |settings| settings.drained = true)
        .await
        .unwrap()
        .sweep
        .unwrap();
    assert!(plan.linear_blocks > 0);
    assert_eq!(sweep.linear_blocks, plan.linear_blocks as u64);
}

#[tokio::test(start_paused = true)]
async fn a_drained_switch_carries_no_traffic_of_others_until_it_is_undrained() {
    let cluster = Cluster::up("tree-32").await;
    let (balanced, spine) = (cluster.tables(), cluster.sim.port("spine-1"));
    assert!(configure(&cluster, waiting(), spine, |settings| settings.drained = true).await.unwrap().applied);
    cluster.check();
    let counts = cluster.reaction(|sim| sim.power_off(spine.node)).await;
    assert_eq!(counts.sets_of(weft_mad::AttributeId::LINEAR_FORWARDING_TABLE), 0);
    cluster.check();
    cluster.sim.power_on(spine.node);
    cluster.rest().await;
    assert!(
        configure(&cluster, waiting(), spine, |settings| settings.drained = false).await.unwrap().applied
    );
    assert!(cluster.tables() == balanced);
}

#[tokio::test(start_paused = true)]
async fn lanes_and_mtu_change_through_down_and_outlast_a_reboot() {
    let cluster = Cluster::up("tree-32").await;
    let host = cluster.sim.port("host-9");
    let ends = [host, cluster.sim.layout().port(host).peer.unwrap()];
    let limit = |it: &mut PortSettings| {
        (it.mtu, it.operational_vls) = (Some(Mtu::BYTES_1024), Some(VirtualLanes::TWO))
    };
    let outcome = configure(&cluster, waiting(), host, limit).await.unwrap();
    assert_eq!((outcome.applied, outcome.plan.links_reset, cluster.sim.counts().link_resets), (true, 1, 1));
    for _ in 0..2 {
        for info in ends.map(|end| cluster.sim.port_info(end)) {
            let expected = (PortState::ACTIVE, Mtu::BYTES_1024, VirtualLanes::TWO);
            assert_eq!((info.state(), info.neighbor_mtu(), info.operational_vls()), expected);
        }
        cluster.check();
        cluster.sim.reboot(host.node);
        cluster.rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn by_option_the_mtu_changes_on_the_live_link() {
    let cluster = Cluster::up("tree-32").await;
    let cable = cluster.sim.cable("leaf-3", "spine-1");
    cluster.edit(waiting(), |policy| policy.link.change_mtu_live = true).await.unwrap();
    assert!(
        configure(&cluster, waiting(), cable, |it| it.mtu = Some(Mtu::BYTES_1024)).await.unwrap().applied
    );
    assert_eq!(
        (cluster.sim.port_info(cable).neighbor_mtu(), cluster.sim.counts().link_resets),
        (Mtu::BYTES_1024, 0)
    );
    cluster.check();
}

#[tokio::test(start_paused = true)]
async fn a_change_of_every_link_takes_each_down_once() {
    let cluster = Cluster::up("tree-32").await;
    cluster.edit(forced(), |policy| policy.link.max_operational_vls = VirtualLanes::ONE).await.unwrap();
    cluster.rest().await;
    cluster.check();
    let fabric = cluster.sim.fabric();
    assert!(
        fabric
            .links()
            .all(|(port, _)| fabric.port(port).info.unwrap().operational_vls() == VirtualLanes::ONE)
    );
    assert_eq!(cluster.sim.counts().link_resets, fabric.links().count() as u64);
}

#[tokio::test(start_paused = true)]
async fn widths_and_speeds_are_limited_and_freed() {
    let cluster = Cluster::up("tree-32").await;
    let cable = cluster.sim.cable("leaf-3", "spine-1");
    let link =
        || (cluster.sim.port_info(cable).link_width_active(), cluster.sim.fabric().speed(cable).unwrap());
    let full = link();
    let limit = |it: &mut PortSettings| {
        (it.widths, it.speeds) = (Some(Width::X1), Some([Speed::Sdr, Speed::Qdr].into()))
    };
    assert!(configure(&cluster, waiting(), cable, limit).await.unwrap().applied);
    assert_eq!(link(), (Width::X1, Speed::Qdr));
    assert_eq!(cluster.problems(ProblemKind::DegradedLink), []);
    assert!(configure(&cluster, waiting(), cable, |it| *it = PortSettings::default()).await.unwrap().applied);
    assert_eq!(link(), full);
    cluster.check();
}

#[tokio::test(start_paused = true)]
async fn a_live_link_that_differs_from_policy_is_reported_and_left_up() {
    let cluster = Cluster::up("tree-32").await;
    let cable = cluster.sim.cable("leaf-3", "spine-1");
    cluster.sim.tamper(|fabric| {
        for end in [cable, fabric.port(cable).peer.unwrap()] {
            fabric.port_mut(end).info.as_mut().unwrap().set_operational_vls(VirtualLanes::ONE);
        }
    });
    cluster.restart().await;
    assert_eq!((cluster.problems(ProblemKind::LinkDiffers).len(), cluster.sim.counts().link_resets), (1, 0));
    assert!(cluster.master().reset_port(waiting(), cluster.key(cable)).await.unwrap().applied);
    assert_eq!(cluster.problems(ProblemKind::LinkDiffers), []);
    cluster.check();
}

#[tokio::test(start_paused = true)]
async fn a_change_that_cuts_off_hosts_names_them_and_needs_force() {
    let cluster = Cluster::up("tree-32").await;
    let disable = |settings: &mut PortSettings| settings.enabled = Some(false);
    let refusal = |result: Result<Outcome, OperationError>| result.unwrap_err().to_string();
    let host = cluster.sim.port("host-9");
    assert!(refusal(configure(&cluster, waiting(), host, disable).await).contains("cut off \"host-9\""));
    assert!(
        refusal(configure(&cluster, waiting(), cluster.sim.local(), disable).await)
            .contains("the subnet manager at")
    );
    assert!(
        refusal(configure(&cluster, waiting(), cluster.sim.port("leaf-2"), |it| it.drained = true).await)
            .contains("host-11")
    );
    assert!(
        refusal(configure(&cluster, waiting(), host, |it| it.widths = Some(Width::X12)).await)
            .contains("host-9")
    );
    assert_eq!(cluster.master().snapshot().subnet.policy.ports.len(), 0);

    let facing = cluster.sim.layout().port(host).peer.unwrap();
    assert!(configure(&cluster, forced(), host, disable).await.unwrap().applied);
    assert_eq!(cluster.sim.port_info(facing).physical_state(), PhysicalState::DISABLED);
    cluster.sim.reboot(facing.node);
    cluster.rest().await;
    assert_eq!(cluster.sim.port_info(facing).physical_state(), PhysicalState::DISABLED);

    configure(&cluster, waiting(), facing, |settings| settings.enabled = Some(true)).await.unwrap();
    cluster.rest().await;
    assert_eq!(cluster.sim.port_info(host).state(), PortState::ACTIVE);
    cluster.check();
}

#[tokio::test(start_paused = true)]
async fn routes_leave_a_link_before_it_is_disabled() {
    for (from, to) in [("leaf-0", "spine-0"), ("spine-0", "leaf-0")] {
        let cluster = Cluster::up("tree-32").await;
        let cable = cluster.sim.cable(from, to);
        cluster.sim.observe(|fabric, _| weft_sim::check::routes(fabric).unwrap());
        assert!(
            configure(&cluster, waiting(), cable, |settings| settings.enabled = Some(false))
                .await
                .unwrap()
                .applied
        );
        assert_eq!(cluster.sim.port_info(cable).physical_state(), PhysicalState::DISABLED);
        cluster.check();
    }
}

#[tokio::test(start_paused = true)]
async fn a_pin_takes_a_lid_from_its_holder_with_no_moment_of_sharing() {
    let cluster = Cluster::up("tree-32").await;
    let [taker, holder] = ["host-9", "host-20"].map(|name| cluster.sim.port(name));
    let (guid, lid) = (cluster.sim.layout().port(taker).guid.unwrap(), cluster.sim.port_info(holder).lid());
    cluster.sim.observe(move |fabric, _| assert_ne!(fabric.port(taker).lids(), fabric.port(holder).lids()));
    assert!(
        cluster.edit(forced(), move |policy| policy.pinned_lids.extend([(guid, lid)])).await.unwrap().applied
    );
    assert_eq!(cluster.sim.port_info(taker).lid(), lid);
    cluster.check();
}

#[tokio::test(start_paused = true)]
async fn only_an_absent_ports_lid_is_released() {
    let cluster = Cluster::up("tree-32").await;
    let host = cluster.sim.port("host-9");
    let guid = cluster.sim.layout().port(host).guid.unwrap();
    assert!(matches!(cluster.master().release_lid(waiting(), guid).await, Err(OperationError::Refused(_))));
    cluster.reaction(|sim| sim.power_off(host.node)).await;
    assert!(cluster.master().release_lid(waiting(), guid).await.unwrap().changed);
    assert!(!weft_store::load(&cluster.store).await.unwrap().lids.contains_key(&guid.into()));
}

#[tokio::test(start_paused = true)]
async fn a_new_prefix_reaches_every_host_with_client_reregister() {
    let cluster = Cluster::up("tree-32").await;
    let (before, prefix) = (lids(&cluster.sim.fabric()), SubnetPrefix(0xFEC0 << 48));
    cluster.sim.take_counts();
    assert!(cluster.edit(waiting(), move |policy| policy.subnet_prefix = prefix).await.unwrap().applied);
    let (fabric, told) = (cluster.sim.fabric(), cluster.sim.counts().reregistrations);
    for (id, port) in fabric.end_ports().filter(|(id, _)| !fabric.node(id.node).is_switch()) {
        assert_eq!((port.info.unwrap().gid_prefix(), told.get(&id)), (prefix, Some(&1)));
    }
    assert_eq!(lids(&fabric), before);
}

#[tokio::test(start_paused = true)]
async fn while_paused_nothing_is_written_and_resuming_catches_up() {
    let cluster = Cluster::up("tree-32").await;
    cluster.edit(waiting(), |policy: &mut Policy| policy.paused = true).await.unwrap();
    cluster.sim.take_counts();
    cluster.sim.reboot(cluster.sim.node("leaf-3"));
    cluster.sim.pull(cluster.sim.cable("leaf-5", "spine-1"));
    let guid = cluster.sim.layout().port(cluster.sim.port("host-9")).guid.unwrap();
    assert!(
        !cluster
            .edit(forced(), move |policy| policy.pinned_lids.extend([(guid, Lid(300))]))
            .await
            .unwrap()
            .applied
    );
    cluster.rest().await;
    assert_eq!(cluster.sim.counts().sets, 0);
    assert!(cluster.edit(waiting(), |policy| policy.paused = false).await.unwrap().applied);
    cluster.check();
    assert_eq!(cluster.sim.port_info(cluster.sim.port("host-9")).lid(), Lid(300));
}

#[tokio::test(start_paused = true)]
async fn rerouting_counts_its_blocks_and_then_has_nothing_to_do() {
    let cluster = Cluster::up("tree3-54").await;
    let layout = cluster.sim.layout();
    let trunks = layout
        .links()
        .filter(|&(one, other)| [one, other].iter().all(|end| layout.node(end.node).is_switch()));
    trunks.step_by(17).for_each(|(port, _)| assert!(cluster.sim.pull(port).is_some()));
    cluster.rest().await;
    let outcome = cluster.master().reroute(waiting()).await.unwrap();
    assert!(outcome.applied && outcome.plan.linear_blocks > 0);
    assert_eq!(outcome.sweep.unwrap().linear_blocks, outcome.plan.linear_blocks as u64);
    assert_eq!(
        cluster
            .master()
            .reroute(ChangeOptions { dry_run: true, ..waiting() })
            .await
            .unwrap()
            .plan
            .linear_blocks,
        0
    );
    cluster.check();
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_a_port_cannot_meet_is_refused() {
    let cluster = Cluster::up("tree-32").await;
    let cable = cluster.sim.cable("leaf-3", "spine-1");
    let refusal = configure(&cluster, waiting(), cable, |it| it.widths = Some(Width::X12)).await.unwrap_err();
    assert!(refusal.to_string().contains("supports only 1x, 2x, 4x"), "{refusal}");
    assert_eq!(cluster.sim.counts().link_resets, 0);
}

#[tokio::test(start_paused = true)]
async fn an_lmc_that_renumbers_running_ports_needs_force() {
    let cluster = Cluster::up("tree-32").await;
    let before = lids(&cluster.sim.fabric());
    let refusal = cluster.edit(waiting(), |policy| policy.lmc = Lmc(1)).await.unwrap_err();
    assert!(refusal.to_string().contains("another LID"), "{refusal}");
    assert_eq!(lids(&cluster.sim.fabric()), before);
    cluster.edit(forced(), |policy| policy.lmc = Lmc(1)).await.unwrap();
    cluster.check();
    assert_eq!(cluster.sim.port_info(cluster.sim.port("host-9")).lmc(), Lmc(1));
}

#[tokio::test(start_paused = true)]
async fn a_link_that_operators_take_down_again_and_again_is_not_flapping() {
    let cluster = Cluster::up("tree-32").await;
    for lanes in [VirtualLanes::ONE, VirtualLanes::TWO].repeat(3) {
        configure(&cluster, waiting(), cluster.sim.local(), move |it| it.operational_vls = Some(lanes))
            .await
            .unwrap();
        assert_eq!(cluster.problems(ProblemKind::FlappingLink), []);
    }
    assert_eq!(cluster.sim.counts().link_resets, 6);
    cluster.check();
}

#[tokio::test(start_paused = true)]
async fn a_change_that_is_stored_and_not_yet_written_leaves_the_fabric_unsettled() {
    let cluster = Cluster::up("tree-32").await;
    let (cable, at_once) =
        (cluster.sim.cable("leaf-3", "spine-1"), ChangeOptions { wait: false, ..waiting() });
    cluster.sim.configure(|options| options.answer_time = Duration::from_millis(2));
    configure(&cluster, at_once, cable, |settings| settings.drained = true).await.unwrap();
    assert!(cluster.is_routed_through(cable) && !cluster.master().snapshot().report.settled);
    cluster.rest().await;
    cluster.check();
}
