//! An operator and hosts, who go on working through the faults and note what they were promised.

use std::time::Duration;

use rand::RngExt;
use rand::seq::IndexedRandom;
use tokio::time::sleep;
use tracing::info;
use weft_fabric::Policy;
use weft_fabric::policy::{Member, Membership, Selector};
use weft_mad::sa::{JoinState, MemberRecord, Query, SaHeader};
use weft_mad::{Gid, Header, Layout, Method, Mtu, PKey, PortGuid, Status, SubnetPrefix};
use weft_manager::report::ProblemKind;
use weft_manager::{ChangeOptions, Manager, OperationError, Outcome, Successor};
use weft_store::Stored;

use crate::harness::BROADCAST;
use crate::ledger::{NOTHING_LOST, TENANTS, stored};
use crate::schedule::{Random, spell};
use crate::world::{Seat, World};

/// How soon a caller notices that its worker is gone.
pub const CALLER_POLL: Duration = Duration::from_millis(20);
pub const GROUPS: u8 = 2;
/// Few, so that changes meet.
const BUSY_HOSTS: usize = 5;

pub fn mgid(group: u8) -> Gid {
    Gid(0xFF12_0001 << 96 | u128::from(group))
}

/// What `policy` gives `port` of `tenant`.
pub fn granted(policy: Option<&Policy>, port: PortGuid, tenant: PKey) -> Option<PKey> {
    let members = &policy?.api_partitions.get(&tenant)?.members;
    let member = members.iter().find(|member| member.selector == Selector::Port(port))?;
    Some(if member.membership == Membership::Full { tenant.full() } else { tenant })
}

/// The answer, unless the worker's process ends first.
async fn call<T>(
    seat: &Seat,
    answer: impl Future<Output = Result<T, OperationError>>,
) -> Result<T, OperationError> {
    let gone = async {
        while seat.running.lock().is_some() {
            sleep(CALLER_POLL).await;
        }
    };
    tokio::select! {
        biased;
        () = gone => Err(OperationError::NotMaster),
        answer = tokio::time::timeout(Duration::from_secs(300), answer) => answer.expect("a call ends"),
    }
}

pub async fn operate(world: &World, mut random: Random) {
    let (random, layout) = (&mut random, world.sim.layout());
    for _ in 0..random.random_range(0..16) {
        sleep(spell(random)).await;
        let _routine = world.routine.read().await;
        let Some((seat, manager)) = world.masters().choose(random).cloned() else { continue };
        let change = ChangeOptions { wait: random.random(), ..ChangeOptions::default() };
        let link = layout.key(layout.links().collect::<Vec<_>>().choose(random).unwrap().0);
        let (kind, is_on) = (random.random_range(0..12), random.random::<bool>());
        let done = |outcome: Outcome| format!("applied: {}", outcome.applied);
        let answer = match kind {
            0 => {
                info!("OPERATOR asks for a failover");
                call(seat, manager.failover(Successor::Any)).await.map(|handover| handover.to.name)
            }
            1 => {
                info!("OPERATOR asks for new routes");
                call(seat, manager.reroute(change)).await.map(done)
            }
            2 => {
                info!("OPERATOR asks for a sweep");
                call(seat, manager.sweep(String::new(), is_on)).await.map(|sweep| sweep.cause)
            }
            6 if holds_ports(&manager) => consent(world, seat, &manager).await.map(done),
            3..=5 => {
                info!(
                    "OPERATOR sets {} of {link} to {is_on}",
                    if kind == 3 { "the lower MTU" } else { "the drain" }
                );
                let edit = manager.change_policy(change, move |policy, _| {
                    let settings = policy.ports.entry(link).or_default();
                    match kind {
                        3 => settings.mtu = is_on.then_some(Mtu::BYTES_2048),
                        _ => settings.drained = is_on,
                    }
                    Ok(())
                });
                call(seat, edit).await.map(done)
            }
            _ => change_tenant(world, seat, &manager, change, random).await.map(done),
        };
        info!("OPERATOR hears {answer:?}");
    }
}

pub fn holds_ports(manager: &Manager) -> bool {
    manager.problems().open.iter().any(|problem| problem.kind == ProblemKind::HeldPorts)
}

/// What an operator does after a restore, having read what it would change.
pub async fn consent(world: &World, seat: &Seat, manager: &Manager) -> Result<Outcome, OperationError> {
    info!("OPERATOR forces the held ports");
    world.hosts.iter().for_each(|&host| world.ledger.lock().release(host));
    call(seat, manager.resume(ChangeOptions { force: true, ..ChangeOptions::default() })).await
}

async fn change_tenant(
    world: &World,
    seat: &Seat,
    manager: &Manager,
    change: ChangeOptions,
    random: &mut Random,
) -> Result<Outcome, OperationError> {
    let host = *world.hosts[..BUSY_HOSTS].choose(random).unwrap();
    let (guid, tenant) = (world.sim.layout().port(host).guid.unwrap(), *TENANTS.choose(random).unwrap());
    let key = *[None, Some(tenant), Some(tenant.full())].choose(random).unwrap();
    info!("OPERATOR gives {guid} {key:?} of {tenant}");
    {
        let mut ledger = world.ledger.lock();
        let grant = ledger.grants.entry((guid, tenant)).or_default();
        grant.stored.insert(key);
        grant.written.insert(key);
    }
    let edit = manager.change_policy(change, move |policy, _| {
        let partition = &mut policy.api_partitions.get(&tenant).cloned().unwrap_or_default();
        partition.name = format!("tenant-{}", tenant.0);
        partition.members.retain(|member| member.selector != Selector::Port(guid));
        partition.members.extend(key.map(|key| Member {
            selector: Selector::Port(guid),
            membership: if key.is_full() { Membership::Full } else { Membership::Limited },
            index0: false,
        }));
        policy.api_partitions.insert(tenant, std::mem::take(partition));
        Ok(())
    });
    let outcome = call(seat, edit).await?;
    let found = granted(stored(&world.store).policy.as_ref(), guid, tenant);
    let mut ledger = world.ledger.lock();
    let had_it = |state: &Stored| granted(state.policy.as_ref(), guid, tenant) == key;
    if found != key && !outcome.changed && ledger.overwritten.as_ref().is_some_and(had_it) {
        return Ok(outcome);
    }
    assert!(found == key, "{NOTHING_LOST}: {guid} was given {key:?}, and the store has {found:?}");
    let grant = ledger.grants.entry((guid, tenant)).or_default();
    grant.stored = [key].into();
    if outcome.applied {
        grant.written = [key].into();
    }
    Ok(outcome)
}

pub async fn start_hosts(world: &World, mut random: Random) {
    for _ in 0..BUSY_HOSTS {
        sleep(spell(&mut random)).await;
        start_host(world, &mut random);
    }
}

/// Starts IPoIB on a host, unless it runs there already.
pub fn start_host(world: &World, random: &mut Random) {
    let host = *world.hosts.choose(random).unwrap();
    info!("HOST {} runs IPoIB", world.sim.layout().describe(host));
    world.members.lock().entry(host).or_insert_with(|| world.sim.member(host, BROADCAST, PKey::DEFAULT));
}

pub async fn join_groups(world: &World, mut random: Random) {
    let random = &mut random;
    for _ in 0..random.random_range(0..24) {
        sleep(spell(random) / 2).await;
        let _routine = world.routine.read().await;
        let (port, group) =
            (*world.hosts[..BUSY_HOSTS].choose(random).unwrap(), random.random_range(0..GROUPS));
        let (guid, joins) = (world.sim.layout().port(port).guid.unwrap(), random.random_bool(0.75));
        world.note_absences();
        let absences = || world.ledger.lock().absences.get(&port).copied();
        let (before, was_doubtful) = (absences(), world.doubtful_hosts().contains(&port));
        world.ledger.lock().joins.remove(&(port, group));

        let answer = world.sim.host(port).ask(membership_request(guid, group, joins)).await;
        let status = answer.map(|answer| Header::decode(&answer).unwrap().status());
        info!("HOST {guid} {} group {group}: {status:?}", if joins { "joins" } else { "leaves" });
        if status.is_err() {
            // It may yet be carried out, by a master that is frozen now.
            world.ledger.lock().unanswered.insert((port, group));
        }
        let is_certain = !world.ledger.lock().unanswered.contains(&(port, group));
        if status == Ok(Status::SUCCESS) && is_certain && !was_doubtful && absences() == before {
            let shows_it = |state: &Stored| state.registry.member(mgid(group), guid).is_some() == joins;
            if !shows_it(&stored(&world.store)) {
                let was_lost_by_restore = world.ledger.lock().overwritten.as_ref().is_some_and(shows_it);
                assert!(
                    was_lost_by_restore,
                    "{NOTHING_LOST}: the store lacks the change of {guid} in group {group}"
                );
                continue;
            }
            world.ledger.lock().joins.insert((port, group), joins);
        }
    }
}

/// As rdma_cm sends them.
fn membership_request(port: PortGuid, group: u8, joins: bool) -> Vec<u8> {
    let record = MemberRecord::default()
        .with_mgid(mgid(group))
        .with_port_gid(Gid::new(SubnetPrefix::LINK_LOCAL, port))
        .with_pkey(PKey::DEFAULT.full())
        .with_q_key(0x0123_4567)
        .with_join_state(JoinState::FULL);
    let leaving =
        Query::new(record, &[MemberRecord::MGID, MemberRecord::PORT_GID, MemberRecord::JOIN_STATE]).mask;
    let (method, mask) = if joins { (Method::SET, 0x130C7) } else { (Method::DELETE, leaving) };
    SaHeader::new::<MemberRecord>(method, mask).single(&record)
}
