//! What must come to hold once the faults have stopped.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use weft_fabric::{Fabric, PortId};
use weft_mad::sa::{PathRecord, Query, SaHeader};
use weft_mad::{Method, PKey};
use weft_manager::report::ProblemKind;
use weft_manager::{Manager, Timing};
use weft_sim::{Refusal, check};

use crate::harness::BROADCAST;
use crate::ledger::{CONVERGENCE, HOSTS_TOLD, NOTHING_LOST, TENANTS, stored, tenant_keys};
use crate::users::{self, GROUPS, granted, mgid};
use crate::world::World;

/// A few light sweeps, and too soon for the periodic full one to hide what they miss.
const LIMIT: Duration = Duration::from_secs(60);

type Verdict = Result<(), Box<dyn std::error::Error>>;

pub async fn require(world: &World) {
    let manager = wait(world).await;
    check_promises(world);

    // A link that was kept out of routes for flapping comes back by itself, which takes writes.
    let is_flapping =
        || manager.snapshot().report.problems.iter().any(|problem| problem.kind == ProblemKind::FlappingLink);
    let start = Instant::now();
    while is_flapping() {
        assert!(start.elapsed() < 60 * LIMIT, "{CONVERGENCE}: a quiet link still counts as flapping");
        sleep(Duration::from_secs(5)).await;
    }
    let (manager, writes) = (wait(world).await, world.sim.writes());
    manager.sweep(String::new(), true).await.expect("a master that sweeps");
    let written: Vec<_> = writes
        .try_iter()
        .map(|write| (world.sim.layout().describe(write.port), write.attribute, write.modifier))
        .collect();
    assert!(written.is_empty(), "{CONVERGENCE}: a full sweep of the calm fabric wrote {written:?}");

    let earned = [Refusal::SAME_STATE, Refusal::WRONG_STATE, Refusal::PEER_NOT_ARMED];
    let refusal = world.sim.refusals().into_iter().find(|refusal| !earned.contains(&refusal.reason));
    assert!(refusal.is_none(), "a real port would refuse this: {refusal:?}");
}

async fn wait(world: &World) -> Manager {
    let start = Instant::now();
    // Until then, a fault whose trap was lost looks like calm.
    sleep(Timing::default().light_sweep + Duration::from_secs(1)).await;
    loop {
        world.assert_safe();
        for (seat, manager) in world.masters().into_iter().filter(|(_, manager)| users::holds_ports(manager))
        {
            let _ = users::consent(world, seat, &manager).await;
        }
        match converged(world).await {
            Ok(manager) => return manager,
            Err(lack) => assert!(start.elapsed() < LIMIT, "{CONVERGENCE}: after {LIMIT:?}, {lack}"),
        }
        sleep(Duration::from_secs(2)).await;
    }
}

async fn converged(world: &World) -> Result<Manager, Box<dyn std::error::Error>> {
    let [(seat, manager)] = &world.masters()[..] else {
        return Err("there is not exactly one master".into());
    };
    let (fabric, snapshot) = (world.sim.fabric_from(seat.port), manager.snapshot());
    check::all(&fabric)?;
    check_view(snapshot.subnet.fabric(), &fabric, &world.sim.layout())?;
    check_partitions(world, &fabric)?;
    check_hosts_were_told(world, &fabric)?;
    check_groups(world, &fabric)?;
    if !snapshot.report.settled || !manager.status().serving {
        return Err(format!("the master is not settled: {:?}", snapshot.report.problems).into());
    }
    let [from, to] = [0, 1].map(|index| world.hosts[world.hosts.len() - 1 - index]);
    let [source, destination] = [from, to].map(|port| world.sim.port_info(port).lid());
    let path = PathRecord::default().with_slid(source).with_dlid(destination);
    let mask = Query::new(path, &[PathRecord::SLID, PathRecord::DLID]).mask;
    let answer = world.sim.host(from).ask(SaHeader::new::<PathRecord>(Method::GET, mask).single(&path)).await;
    let found =
        SaHeader::records::<PathRecord>(&answer.map_err(|failure| format!("the SA gives {failure}"))?);
    if found.first().map(|path| path.dgid().guid()) != fabric.port(to).guid {
        return Err("the SA knows no path".into());
    }
    Ok(manager.clone())
}

/// All is cabled again, and the master's model says so.
fn check_view(model: &Fabric, truth: &Fabric, layout: &Fabric) -> Verdict {
    let cables = |fabric: &Fabric| -> BTreeSet<_> {
        fabric.links().map(|(one, other)| (fabric.key(one), fabric.key(other))).collect()
    };
    for (whose, fabric) in [("the fabric", truth), ("the master's model", model)] {
        if let Some((one, other)) = cables(fabric).symmetric_difference(&cables(layout)).next() {
            return Err(format!("{whose} is wrong about the cable from {one} to {other}").into());
        }
    }
    Ok(())
}

fn check_partitions(world: &World, fabric: &Fabric) -> Verdict {
    let policy = stored(&world.store).policy;
    // A restored policy from before the first partition leaves every table as it is.
    if policy.as_ref().is_some_and(|policy| !policy.manages_partitions()) {
        return Ok(());
    }
    for &host in &world.hosts {
        let guid = fabric.port(host).guid.unwrap();
        let expected: BTreeSet<PKey> =
            TENANTS.iter().filter_map(|&tenant| granted(policy.as_ref(), guid, tenant)).collect();
        for port in [host, fabric.port(host).peer.unwrap()] {
            let held = tenant_keys(fabric, port);
            if held != expected {
                return Err(format!("{} holds {held:?}, not {expected:?}", fabric.describe(port)).into());
            }
        }
    }
    Ok(())
}

/// Linux never renews a join unasked, so a host that the SA has forgotten stays dark until it is told.
fn check_hosts_were_told(world: &World, fabric: &Fabric) -> Verdict {
    let registry = stored(&world.store).registry;
    for (&host, member) in world.members.lock().iter() {
        if registry.member(BROADCAST, fabric.port(host).guid.unwrap()).is_none() {
            let promise = if member.joins() > 0 { HOSTS_TOLD } else { "a join is granted" };
            return Err(format!("{promise}: {} is not in the broadcast group", fabric.describe(host)).into());
        }
    }
    Ok(())
}

/// The switches deliver to exactly the stored members, whichever of them sends.
fn check_groups(world: &World, fabric: &Fabric) -> Verdict {
    let registry = stored(&world.store).registry;
    for group in (0..GROUPS).filter_map(|group| registry.group(mgid(group))) {
        let is_member =
            |host: &PortId| registry.member(group.mgid, fabric.port(*host).guid.unwrap()).is_some();
        let members: BTreeSet<PortId> = world.hosts.iter().copied().filter(is_member).collect();
        for &sender in &members {
            let receivers = check::multicast_receivers(fabric, sender, group.mlid)?;
            if let Some(&port) = receivers.symmetric_difference(&members).find(|&&port| port != sender) {
                return Err(
                    format!("the tree of {} is wrong about {}", group.mgid, fabric.describe(port)).into()
                );
            }
        }
    }
    Ok(())
}

/// The fabric matches the store by now, so it is enough that the store matches what users were told.
fn check_promises(world: &World) {
    let (state, ledger, layout) = (stored(&world.store), world.ledger.lock(), world.sim.layout());
    for (&(port, tenant), grant) in &ledger.grants {
        let found = granted(state.policy.as_ref(), port, tenant);
        assert!(
            grant.stored.contains(&found),
            "{NOTHING_LOST}: {port} has {found:?}, not one of {:?}",
            grant.stored
        );
    }
    for (&(port, group), &is_in) in &ledger.joins {
        let found = state.registry.member(mgid(group), layout.port(port).guid.unwrap()).is_some();
        assert!(found == is_in, "{NOTHING_LOST}: {} in group {group}: {found}", layout.describe(port));
    }
}
