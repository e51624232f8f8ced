//! What operators change.

use std::time::Duration;

use weft_fabric::policy::PortSettings;
use weft_fabric::{Policy, PortId};
use weft_mad::{Lid, Lmc, Mtu, PhysicalState, PortState, Speed, SubnetPrefix, VirtualLanes, Width};
use weft_manager::report::ProblemKind;
use weft_manager::{ChangeOptions, OperationError, Outcome};

use crate::rig::{Rig, lids, waiting};

async fn configure(
    rig: &Rig,
    change: ChangeOptions,
    port: PortId,
    edit: impl FnOnce(&mut PortSettings) + Send + 'static,
) -> Result<Outcome, OperationError> {
    let key = rig.key(port);
    rig.edit(change, move |policy| edit(policy.ports.entry(key).or_default())).await
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_shows_the_plan_and_changes_nothing() {
    let rig = Rig::up("tree-32").await;
    let (cable, revision) = (rig.sim.cable("leaf-3", "spine-1"), rig.store.revision());
    rig.sim.take_counts();
    let dry_run = ChangeOptions { dry_run: true, ..waiting() };
    let plan = configure(&rig, dry_run, cable, |settings| settings.drained = true).await.unwrap().plan;
    rig.rest().await;
    assert_eq!((rig.sim.counts().sets, rig.store.revision()), (0, revision));

    let sweep =
        configure(&rig, waiting(), cable, |settings| settings.drained = true).await.unwrap().sweep.unwrap();
    assert!(plan.linear_blocks > 0);
    assert_eq!(sweep.linear_blocks, plan.linear_blocks as u64);
}

#[tokio::test(start_paused = true)]
async fn a_drained_switch_carries_no_traffic_of_others_until_it_is_undrained() {
    let rig = Rig::up("tree-32").await;
    let (balanced, spine) = (rig.tables(), rig.sim.port("spine-1"));
    assert!(configure(&rig, waiting(), spine, |settings| settings.drained = true).await.unwrap().applied);
    rig.check();
    let counts = rig.reaction(|sim| sim.power_off(spine.node)).await;
    assert_eq!(counts.sets_of(weft_mad::AttributeId::LINEAR_FORWARDING_TABLE), 0);
    rig.check();
    rig.sim.power_on(spine.node);
    rig.rest().await;
    assert!(configure(&rig, waiting(), spine, |settings| settings.drained = false).await.unwrap().applied);
    assert!(rig.tables() == balanced);
}

#[tokio::test(start_paused = true)]
async fn lanes_and_mtu_change_through_down_and_outlast_a_reboot() {
    let rig = Rig::up("tree-32").await;
    let host = rig.sim.port("host-9");
    let ends = [host, rig.sim.layout().port(host).peer.unwrap()];
    let limit = |it: &mut PortSettings| {
        (it.mtu, it.operational_vls) = (Some(Mtu::BYTES_1024), Some(VirtualLanes::TWO))
    };
    let outcome = configure(&rig, waiting(), host, limit).await.unwrap();
    assert_eq!((outcome.applied, outcome.plan.links_reset, rig.sim.counts().link_resets), (true, 1, 1));
    for _ in 0..2 {
        for info in ends.map(|end| rig.sim.port_info(end)) {
            let expected = (PortState::ACTIVE, Mtu::BYTES_1024, VirtualLanes::TWO);
            assert_eq!((info.state(), info.neighbor_mtu(), info.operational_vls()), expected);
        }
        rig.check();
        rig.sim.reboot(host.node);
        rig.rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn by_option_the_mtu_changes_on_the_live_link() {
    let rig = Rig::up("tree-32").await;
    let cable = rig.sim.cable("leaf-3", "spine-1");
    rig.edit(waiting(), |policy| policy.link.change_mtu_live = true).await.unwrap();
    assert!(configure(&rig, waiting(), cable, |it| it.mtu = Some(Mtu::BYTES_1024)).await.unwrap().applied);
    assert_eq!((rig.sim.port_info(cable).neighbor_mtu(), rig.sim.counts().link_resets), (Mtu::BYTES_1024, 0));
    rig.check();
}

#[tokio::test(start_paused = true)]
async fn a_change_of_every_link_takes_each_down_once() {
    let rig = Rig::up("tree-32").await;
    rig.edit(waiting(), |policy| policy.link.max_operational_vls = VirtualLanes::ONE).await.ok();
    rig.rest().await;
    rig.check();
    let fabric = rig.sim.fabric();
    assert!(
        fabric
            .links()
            .all(|(port, _)| fabric.port(port).info.unwrap().operational_vls() == VirtualLanes::ONE)
    );
    assert_eq!(rig.sim.counts().link_resets, fabric.links().count() as u64);
}

#[tokio::test(start_paused = true)]
async fn widths_and_speeds_are_limited_and_freed() {
    let rig = Rig::up("tree-32").await;
    let cable = rig.sim.cable("leaf-3", "spine-1");
    let link = || (rig.sim.port_info(cable).link_width_active(), rig.sim.fabric().speed(cable).unwrap());
    let full = link();
    let limit = |it: &mut PortSettings| {
        (it.widths, it.speeds) = (Some(Width::X1), Some([Speed::Sdr, Speed::Qdr].into()))
    };
    assert!(configure(&rig, waiting(), cable, limit).await.unwrap().applied);
    assert_eq!(link(), (Width::X1, Speed::Qdr));
    assert_eq!(rig.problems(ProblemKind::DegradedLink), []);
    assert!(configure(&rig, waiting(), cable, |it| *it = PortSettings::default()).await.unwrap().applied);
    assert_eq!(link(), full);
    rig.check();
}

#[tokio::test(start_paused = true)]
async fn a_live_link_that_differs_from_policy_is_reported_and_left_up() {
    let rig = Rig::up("tree-32").await;
    let cable = rig.sim.cable("leaf-3", "spine-1");
    rig.sim.tamper(|fabric| {
        for end in [cable, fabric.port(cable).peer.unwrap()] {
            fabric.port_mut(end).info.as_mut().unwrap().set_operational_vls(VirtualLanes::ONE);
        }
    });
    let rig = rig.restart().await;
    assert_eq!((rig.problems(ProblemKind::LinkDiffers).len(), rig.sim.counts().link_resets), (1, 0));
    assert!(rig.manager.reset_port(waiting(), rig.key(cable)).await.unwrap().applied);
    assert_eq!(rig.problems(ProblemKind::LinkDiffers), []);
    rig.check();
}

#[tokio::test(start_paused = true)]
async fn a_change_that_cuts_off_hosts_names_them_and_needs_force() {
    let rig = Rig::up("tree-32").await;
    let disable = |settings: &mut PortSettings| settings.enabled = Some(false);
    let refusal = |result: Result<Outcome, OperationError>| result.unwrap_err().to_string();
    let host = rig.sim.port("host-9");
    assert!(refusal(configure(&rig, waiting(), host, disable).await).contains("cut off \"host-9\""));
    assert!(
        refusal(configure(&rig, waiting(), rig.sim.local(), disable).await).contains("the subnet manager at")
    );
    assert!(
        refusal(configure(&rig, waiting(), rig.sim.port("leaf-2"), |it| it.drained = true).await)
            .contains("host-11")
    );
    assert!(
        refusal(configure(&rig, waiting(), host, |it| it.widths = Some(Width::X12)).await).contains("host-9")
    );
    assert_eq!(rig.manager.snapshot().subnet.policy.ports.len(), 0);

    let facing = rig.sim.layout().port(host).peer.unwrap();
    assert!(
        configure(&rig, ChangeOptions { force: true, ..waiting() }, host, disable).await.unwrap().applied
    );
    assert_eq!(rig.sim.port_info(facing).physical_state(), PhysicalState::DISABLED);
    rig.sim.reboot(facing.node);
    rig.rest().await;
    assert_eq!(rig.sim.port_info(facing).physical_state(), PhysicalState::DISABLED);

    configure(&rig, waiting(), facing, |settings| settings.enabled = Some(true)).await.unwrap();
    rig.rest().await;
    assert_eq!(rig.sim.port_info(host).state(), PortState::ACTIVE);
    rig.check();
}

#[tokio::test(start_paused = true)]
async fn routes_leave_a_link_before_it_is_disabled() {
    for (from, to) in [("leaf-0", "spine-0"), ("spine-0", "leaf-0")] {
        let rig = Rig::up("tree-32").await;
        let cable = rig.sim.cable(from, to);
        rig.sim.observe(|fabric, _| weft_sim::check::routes(fabric).unwrap());
        assert!(
            configure(&rig, waiting(), cable, |settings| settings.enabled = Some(false))
                .await
                .unwrap()
                .applied
        );
        assert_eq!(rig.sim.port_info(cable).physical_state(), PhysicalState::DISABLED);
        rig.check();
    }
}

#[tokio::test(start_paused = true)]
async fn a_pin_takes_a_lid_from_its_holder_with_no_moment_of_sharing() {
    let rig = Rig::up("tree-32").await;
    let [taker, holder] = ["host-9", "host-20"].map(|name| rig.sim.port(name));
    let (guid, lid) = (rig.sim.layout().port(taker).guid.unwrap(), rig.sim.port_info(holder).lid());
    rig.sim.observe(move |fabric, _| assert_ne!(fabric.port(taker).lids(), fabric.port(holder).lids()));
    assert!(
        rig.edit(waiting(), move |policy| policy.pinned_lids.extend([(guid, lid)])).await.unwrap().applied
    );
    assert_eq!(rig.sim.port_info(taker).lid(), lid);
    rig.check();
}

#[tokio::test(start_paused = true)]
async fn only_an_absent_ports_lid_is_released() {
    let rig = Rig::up("tree-32").await;
    let host = rig.sim.port("host-9");
    let guid = rig.sim.layout().port(host).guid.unwrap();
    assert!(matches!(rig.manager.release_lid(waiting(), guid).await, Err(OperationError::Refused(_))));
    rig.reaction(|sim| sim.power_off(host.node)).await;
    assert!(rig.manager.release_lid(waiting(), guid).await.unwrap().changed);
    assert!(!weft_store::load(&rig.store).await.unwrap().lids.contains_key(&guid.into()));
}

#[tokio::test(start_paused = true)]
async fn a_new_prefix_reaches_every_host_with_client_reregister() {
    let rig = Rig::up("tree-32").await;
    let (before, prefix) = (lids(&rig.sim.fabric()), SubnetPrefix(0xFEC0 << 48));
    rig.sim.take_counts();
    assert!(rig.edit(waiting(), move |policy| policy.subnet_prefix = prefix).await.unwrap().applied);
    let (fabric, told) = (rig.sim.fabric(), rig.sim.counts().reregistrations);
    for (id, port) in fabric.end_ports().filter(|(id, _)| !fabric.node(id.node).is_switch()) {
        assert_eq!((port.info.unwrap().gid_prefix(), told.get(&id)), (prefix, Some(&1)));
    }
    assert_eq!(lids(&fabric), before);
}

#[tokio::test(start_paused = true)]
async fn while_paused_nothing_is_written_and_resuming_catches_up() {
    let rig = Rig::up("tree-32").await;
    rig.edit(waiting(), |policy: &mut Policy| policy.paused = true).await.unwrap();
    rig.sim.take_counts();
    rig.sim.reboot(rig.sim.node("leaf-3"));
    rig.sim.pull(rig.sim.cable("leaf-5", "spine-1"));
    let guid = rig.sim.layout().port(rig.sim.port("host-9")).guid.unwrap();
    assert!(
        !rig.edit(waiting(), move |policy| policy.pinned_lids.extend([(guid, Lid(300))]))
            .await
            .unwrap()
            .applied
    );
    rig.rest().await;
    assert_eq!(rig.sim.counts().sets, 0);
    assert!(rig.edit(waiting(), |policy| policy.paused = false).await.unwrap().applied);
    rig.check();
    assert_eq!(rig.sim.port_info(rig.sim.port("host-9")).lid(), Lid(300));
}

#[tokio::test(start_paused = true)]
async fn rerouting_counts_its_blocks_and_then_has_nothing_to_do() {
    let rig = Rig::up("tree3-54").await;
    let layout = rig.sim.layout();
    let trunks = layout
        .links()
        .filter(|&(one, other)| [one, other].iter().all(|end| layout.node(end.node).is_switch()));
    trunks.step_by(17).for_each(|(port, _)| assert!(rig.sim.pull(port).is_some()));
    rig.rest().await;
    let outcome = rig.manager.reroute(waiting()).await.unwrap();
    assert!(outcome.applied && outcome.plan.linear_blocks > 0);
    assert_eq!(outcome.sweep.unwrap().linear_blocks, outcome.plan.linear_blocks as u64);
    assert_eq!(
        rig.manager.reroute(ChangeOptions { dry_run: true, ..waiting() }).await.unwrap().plan.linear_blocks,
        0
    );
    rig.check();
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_a_port_cannot_meet_is_refused() {
    let rig = Rig::up("tree-32").await;
    let cable = rig.sim.cable("leaf-3", "spine-1");
    let refusal = configure(&rig, waiting(), cable, |it| it.widths = Some(Width::X12)).await.unwrap_err();
    assert!(refusal.to_string().contains("supports only 1x, 2x, 4x"), "{refusal}");
    assert_eq!(rig.sim.counts().link_resets, 0);
}

#[tokio::test(start_paused = true)]
async fn an_lmc_that_renumbers_running_ports_needs_force() {
    let rig = Rig::up("tree-32").await;
    let before = lids(&rig.sim.fabric());
    let refusal = rig.edit(waiting(), |policy| policy.lmc = Lmc(1)).await.unwrap_err();
    assert!(refusal.to_string().contains("another LID"), "{refusal}");
    assert_eq!(lids(&rig.sim.fabric()), before);
    rig.edit(ChangeOptions { force: true, ..waiting() }, |policy| policy.lmc = Lmc(1)).await.unwrap();
    rig.check();
    assert_eq!(rig.sim.port_info(rig.sim.port("host-9")).lmc(), Lmc(1));
}

#[tokio::test(start_paused = true)]
async fn a_link_that_operators_take_down_again_and_again_is_not_flapping() {
    let rig = Rig::up("tree-32").await;
    for lanes in [VirtualLanes::ONE, VirtualLanes::TWO].repeat(3) {
        configure(&rig, waiting(), rig.sim.local(), move |it| it.operational_vls = Some(lanes))
            .await
            .unwrap();
        assert_eq!(rig.problems(ProblemKind::FlappingLink), []);
    }
    assert_eq!(rig.sim.counts().link_resets, 6);
    rig.check();
}

#[tokio::test(start_paused = true)]
async fn a_change_that_is_stored_and_not_yet_written_leaves_the_fabric_unsettled() {
    let rig = Rig::up("tree-32").await;
    let (cable, at_once) = (rig.sim.cable("leaf-3", "spine-1"), ChangeOptions { wait: false, ..waiting() });
    rig.sim.configure(|options| options.answer_time = Duration::from_millis(2));
    configure(&rig, at_once, cable, |settings| settings.drained = true).await.unwrap();
    assert!(rig.is_routed_through(cable) && !rig.manager.snapshot().report.settled);
    rig.rest().await;
    rig.check();
}
