//! One run: faults that overlap, users at work beside them, and then calm.

use std::collections::BTreeSet;
use std::hash::Hasher;
use std::time::Duration;

use futures::future::join_all;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tokio::time::sleep;
use tracing::info;
use weft_fabric::{NodeId, PortId};
use weft_store::Mastership;

use crate::world::{Seat, World};
use crate::{Sabotage, convergence, upheavals, users};

pub type Random = rand::rngs::Xoshiro256PlusPlus;

/// Faults of each kind come one after another, and the kinds overlap.
const FAULTS_OF_A_KIND: std::ops::RangeInclusive<u32> = 0..=5;

/// Returns a digest of every packet. A checker that fails panics.
pub async fn play(seed: u64, sabotage: Sabotage) -> u64 {
    let random = &mut Random::seed_from_u64(seed);
    let world = &World::new(random, sabotage);
    for seat in &world.seats {
        world.fill(seat).await;
    }
    let mut fork = || Random::seed_from_u64(random.random());
    tokio::join!(
        join_all([fork(), fork()].map(|random| repeat(world, random, fabric_fault))),
        repeat(world, fork(), worker_fault),
        repeat(world, fork(), store_fault),
        repeat(world, fork(), wire_fault),
        repeat(world, fork(), network_fault),
        users::operate(world, fork()),
        users::join_groups(world, fork()),
        users::start_hosts(world, fork()),
        upheavals::strike(world, fork()),
    );
    info!("FAULTS END");
    world.assert_safe();
    convergence::require(world).await;
    world.assert_safe();
    world.ledger.lock().packets.finish()
}

/// From a moment to many leases long.
pub fn spell(random: &mut Random) -> Duration {
    let longest = *[5, 100, 2_000, 6_000, 15_000].choose(random).unwrap();
    Duration::from_millis(random.random_range(0..=longest))
}

async fn repeat(world: &World, mut random: Random, fault: impl AsyncFn(&World, &mut Random)) {
    for _ in 0..random.random_range(FAULTS_OF_A_KIND) {
        sleep(spell(&mut random)).await;
        fault(world, &mut random).await;
    }
}

async fn fabric_fault(world: &World, random: &mut Random) {
    let (sim, layout) = (&world.sim, world.sim.layout());
    let switches: Vec<NodeId> = layout.switches().map(|(id, _)| id).collect();
    let node = if random.random() {
        *switches.choose(random).unwrap()
    } else {
        world.hosts.choose(random).unwrap().node
    };
    let name = layout.node(node).description;
    let lasts = sleep(spell(random));
    let cables: Vec<PortId> = match random.random_range(0..10) {
        0..=2 => vec![layout.links().collect::<Vec<_>>().choose(random).unwrap().0],
        3..=4 => {
            let side: Vec<NodeId> = switches.iter().copied().filter(|_| random.random()).collect();
            let crosses = |(one, other): &(PortId, PortId)| {
                [one, other].iter().all(|end| switches.contains(&end.node))
                    && side.contains(&one.node) != side.contains(&other.node)
            };
            layout.links().filter(crosses).map(|(one, _)| one).collect()
        }
        5..=7 => {
            info!("FAULT {name} loses power");
            sim.power_off(node);
            world.note_absences();
            if random.random_bool(0.7) {
                lasts.await;
            }
            info!("FAULT {name} has power");
            return sim.power_on(node);
        }
        8 => {
            info!("FAULT {name} falls silent");
            sim.set_silent(node, true);
            world.silent.lock().insert(node);
            world.note_absences();
            lasts.await;
            info!("FAULT {name} answers");
            world.silent.lock().remove(&node);
            return sim.set_silent(node, false);
        }
        _ => return sim.rename(node, &format!("{name}'")),
    };
    for &cable in &cables {
        info!("FAULT pulled: {}", layout.describe(cable));
        sim.pull(cable);
    }
    world.note_absences();
    lasts.await;
    for &cable in &cables {
        info!("FAULT restored: {}", layout.describe(cable));
        sim.restore(cable);
    }
}

/// More often the master than another.
fn victim<'a>(world: &'a World, random: &mut Random) -> &'a Seat {
    let (any, wants_master) = (world.seats.choose(random).unwrap(), random.random_bool(0.7));
    world.masters().first().filter(|_| wants_master).map_or(any, |(seat, _)| seat)
}

async fn worker_fault(world: &World, random: &mut Random) {
    let _routine = world.routine.read().await;
    let seat = victim(world, random);
    let Some((manager, brake)) = seat.awake() else { return };
    let (name, kind) = (seat.name(), random.random_range(0..8));
    if kind == 0 {
        info!("FAULT {name} is asked to stop");
        manager.shutdown().await;
    } else if let (1, Some(agent)) = (kind, &seat.agent) {
        info!("FAULT the agent of {name} crashes");
        let agent = agent.agent.lock().take();
        world.seats.iter().filter(|it| it.port == seat.port).for_each(|it| world.note_lost_gate(it.name()));
        return agent.iter().for_each(|agent| agent.stop());
    } else {
        brake.stop_after(random.random_range(0..40), random.random(), Duration::from_secs(5)).await;
    }
    drop(manager);
    if kind < 5 {
        info!("FAULT {name} is gone");
        world.vacate(seat).await;
        sleep(spell(random)).await;
        if random.random_bool(0.3) {
            seat.node.lock().push('+');
        }
        info!("FAULT {name} starts on {}", seat.node.lock());
        world.fill(seat).await;
    } else {
        info!("FAULT {name} freezes");
        sleep(spell(random) + spell(random)).await;
        info!("FAULT {name} thaws");
        brake.resume();
    }
}

async fn store_fault(world: &World, random: &mut Random) {
    let (store, seat) = (&world.store, victim(world, random));
    let (name, lasts) = (seat.name(), sleep(spell(random)));
    match random.random_range(0..6) {
        0 => {
            info!("FAULT the store stops");
            store.set_running(false);
            lasts.await;
            store.set_running(true);
        }
        1 => {
            info!("FAULT {name} is cut off from the store");
            seat.store.set_reachable(false);
            lasts.await;
            seat.store.set_reachable(true);
        }
        2 => {
            info!("FAULT the store's answers to {name} are lost");
            seat.store.set_loses_answers(true);
            lasts.await;
            seat.store.set_loses_answers(false);
        }
        3 => {
            info!("FAULT the store drops the master's lease");
            let master = Mastership::new(std::sync::Arc::new(store.clone())).master().await.unwrap();
            return master.iter().for_each(|master| store.drop_lease(master.lease));
        }
        4 => {
            info!("FAULT the store is full");
            store.set_full(true);
            lasts.await;
            store.set_full(false);
        }
        _ => {
            info!("FAULT the master key is deleted");
            return store.delete_master_key();
        }
    }
    info!("FAULT the store is well");
}

/// Some workers lose sight of the others, and perhaps of the store, which is then on the others' side.
async fn network_fault(world: &World, random: &mut Random) {
    let (first, loses_store) = (victim(world, random).name(), random.random::<bool>());
    let apart: Vec<_> =
        world.seats.iter().filter(|seat| seat.name() == first || random.random_bool(0.4)).collect();
    let names: BTreeSet<_> = apart.iter().map(|seat| seat.name().to_owned()).collect();
    info!("FAULT {names:?} are apart from the other workers, and from the store: {loses_store}");
    let cut = || apart.iter().filter(|_| loses_store);
    world.network.apart.send_replace(names);
    cut().for_each(|seat| seat.store.set_reachable(false));
    sleep(spell(random)).await;
    world.network.apart.send_replace(BTreeSet::new());
    cut().for_each(|seat| seat.store.set_reachable(true));
    info!("FAULT the network is whole");
}

async fn wire_fault(world: &World, random: &mut Random) {
    let (loss, trap_loss) = *[(0.02, 0.0), (0.2, 0.0), (0.0, 1.0), (0.0, 0.5)].choose(random).unwrap();
    info!("FAULT {loss} of all packets and {trap_loss} of traps are lost");
    world.sim.configure(|options| (options.loss, options.trap_loss) = (loss, trap_loss));
    sleep(spell(random)).await;
    world.sim.configure(|options| (options.loss, options.trap_loss) = (0.0, 0.0));
    info!("FAULT nothing is lost any more");
}
