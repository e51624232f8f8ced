//! Every run of a small cluster, searched for two writers. The workers decide by the real `Permit` and `History`.
//!
//! Any step may come at any time, or never. That covers frozen workers, and every partition between the workers, the
//! store and the fabric. Answers arrive late, the store's writes land without an answer, and the master key vanishes
//! for no reason. A master's clock is as slow as is allowed, and everyone else's as fast.

mod world;

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

use self::world::{Step, World};

/// The size of a search. The first worker is the master at the start, and the others have just been started.
#[derive(Clone, Copy)]
struct Bounds {
    workers: usize,
    /// How many of the last workers know nothing of backers.
    older: usize,
    terms: u64,
    /// Restarts, new leases, evictions, late answers and writes that time out, of all workers together.
    mishaps: u8,
}

const PAIR: Bounds = Bounds { workers: 2, older: 0, terms: 2, mishaps: 2 };
const TRIO: Bounds = Bounds { workers: 3, older: 0, terms: 2, mishaps: 0 };
const UPGRADE: Bounds = Bounds { workers: 3, older: 1, terms: 2, mishaps: 0 };

/// A mistake that the workers make on purpose.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    ClockTooSlow,
    CountsFromTheAnswer,
    EnlistsOnAShortPromise,
    DropsABackerBeforeTheStoreHas,
    EvictsWithoutRevoking,
    EvictsWithoutReadingItsKey,
    PromisesAfterWinning,
    ForgetsItsPromiseAndKeepsItsLease,
    StrangerOnlyWaits,
    OlderWorkerSeesTheRealLease,
}

/// Breadth first, so that a run with two writers is a shortest one. `visit` sees each state.
fn search(bounds: Bounds, flaw: Flaw, mut visit: impl FnMut(&World)) -> Result<usize, Vec<Step>> {
    let (hasher, start) = (RandomState::new(), World::new(bounds, flaw));
    // With the fewest mishaps that have led to each.
    let mut seen = HashMap::from([(hasher.hash_one(&start), 0)]);
    let mut trail: Vec<(usize, Step)> = Vec::new();
    let mut queue = VecDeque::from([(usize::MAX, start)]);
    while let Some((place, world)) = queue.pop_front() {
        visit(&world);
        if world.has_two_writers() {
            let back = std::iter::successors(trail.get(place), |(before, _)| trail.get(*before));
            return Err(back.map(|&(_, step)| step).collect::<Vec<_>>().into_iter().rev().collect());
        }
        for step in world.steps() {
            let Some(next) = world.after(step) else { continue };
            let fewest = seen.entry(hasher.hash_one(&next)).or_insert(u8::MAX);
            if next.mishaps < *fewest {
                *fewest = next.mishaps;
                queue.push_back((trail.len(), next));
                trail.push((place, step));
            }
        }
    }
    Ok(seen.len())
}

/// A protocol that never wrote would be safe too, so the search must also meet what this one is for.
#[track_caller]
fn assert_safe(bounds: Bounds) {
    let (mut writes_without_the_store, mut succeeds_early, mut uses_every_term) = (false, false, false);
    let states = search(bounds, Flaw::None, |world| {
        writes_without_the_store |= world.writes_without_its_lease();
        succeeds_early |= world.succeeds_within_a_promise();
        uses_every_term |= world.recorded_epoch() == bounds.terms;
    });
    println!("{} states", states.unwrap_or_else(|run| panic!("two writers after {run:?}")));
    assert_eq!([writes_without_the_store, succeeds_early, uses_every_term], [true; 3]);
}

#[test]
fn two_workers_that_restart_and_lose_answers_have_one_writer() {
    assert_safe(PAIR);
}

#[test]
fn three_workers_have_one_writer() {
    assert_safe(TRIO);
}

#[test]
fn workers_of_two_releases_have_one_writer() {
    assert_safe(UPGRADE);
}

#[test]
#[ignore = "takes minutes; `make test-faults` runs it"]
fn longer_runs_have_one_writer() {
    assert_safe(Bounds { terms: 3, mishaps: 1, ..PAIR });
    assert_safe(Bounds { mishaps: 1, ..TRIO });
    assert_safe(Bounds { terms: 3, ..UPGRADE });
}

#[test]
fn each_planted_flaw_is_found() {
    for (bounds, flaw) in [
        (PAIR, Flaw::ClockTooSlow),
        (PAIR, Flaw::CountsFromTheAnswer),
        (PAIR, Flaw::EnlistsOnAShortPromise),
        (PAIR, Flaw::DropsABackerBeforeTheStoreHas),
        (PAIR, Flaw::EvictsWithoutRevoking),
        (PAIR, Flaw::EvictsWithoutReadingItsKey),
        (PAIR, Flaw::PromisesAfterWinning),
        (PAIR, Flaw::ForgetsItsPromiseAndKeepsItsLease),
        (TRIO, Flaw::StrangerOnlyWaits),
        (UPGRADE, Flaw::OlderWorkerSeesTheRealLease),
    ] {
        let run = search(bounds, flaw, |_| {}).expect_err(&format!("{flaw:?} goes unnoticed"));
        println!("{flaw:?}: {run:?}");
    }
}
