//! Faults that make the store disagree with the hosts: a restore, or a spell under another SM on our own port.

use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use rand::seq::IndexedRandom;
use tokio::time::sleep;
use tracing::info;
use weft_manager::Config;
use weft_store::{Stored, backup};

use crate::harness::Cluster;
use crate::ledger::stored;
use crate::schedule::{Random, spell};
use crate::users;
use crate::world::World;

pub async fn strike(world: &World, mut random: Random) {
    let random = &mut random;
    for _ in 0..*[0, 0, 1, 1, 2].choose(random).unwrap() {
        sleep(spell(random)).await;
        let (snapshot, state) = (world.store.snapshot(), stored(&world.store));
        if state.policy.is_none() {
            continue;
        }
        sleep(spell(random)).await;
        users::start_host(world, random);
        sleep(spell(random)).await;

        let (_alone, kind) = (world.routine.write().await, random.random_range(0..4));
        if kind > 0 {
            stop_workers(world, random).await;
        }
        match kind {
            0 | 1 => {
                info!("FAULT the store goes back to a snapshot");
                world.ledger.lock().overwritten = (kind == 0).then(|| stored(&world.store));
                world.note_forgotten_terms();
                world.store.rewind(&snapshot);
                world.note_restore(&state);
            }
            2 => {
                info!("FAULT a backup is restored");
                restore(world, &state).await;
                world.note_restore(&state);
            }
            _ => run_foreign_master(world, random).await,
        }
        for seat in &world.seats {
            world.fill(seat).await;
        }
    }
}

async fn stop_workers(world: &World, random: &mut Random) {
    let is_clean = random.random();
    info!("FAULT all workers {}", if is_clean { "are asked to stop" } else { "crash" });
    for seat in &world.seats {
        if let Some((manager, _)) = seat.awake().filter(|_| is_clean) {
            manager.shutdown().await;
        }
        world.vacate(seat).await;
    }
}

/// It is refused until the workers' leases have run out, and while the store is unwell.
async fn restore(world: &World, state: &Stored) {
    for _ in 0..300 {
        match backup::restore(Arc::new(world.store.client()), state, true).await {
            Ok(_) => return,
            Err(_) => sleep(Duration::from_secs(1)).await,
        }
    }
    panic!("a backup cannot be restored");
}

/// It is given our LIDs and our policy, so that nothing on the fabric shows that it was there.
async fn run_foreign_master(world: &World, random: &mut Random) {
    for agent in world.seats.iter().filter_map(|seat| seat.agent.as_ref()?.agent.lock().take()) {
        agent.stop();
    }
    let (seat, state) = (world.seats.choose(random).unwrap(), stored(&world.store));
    info!("FAULT another SM starts on the port of {}", seat.name());
    let foreign = Cluster::on(world.sim.clone());
    let config =
        Config { policy: state.policy.unwrap(), lids: state.lids, ..crate::harness::config("foreign") };
    world.ledger.lock().is_foreign = true;
    foreign.start_on(config, seat.port).await;
    sleep(spell(random)).await;
    users::start_host(world, random);
    sleep(spell(random)).await;
    foreign.crash("foreign").await;
    info!("FAULT the other SM is gone");
    // Its last Sets are still on their way.
    sleep(Duration::from_millis(100)).await;
    world.ledger.lock().is_foreign = false;
}
