//! Whole clusters in virtual time, under faults that a seed picks, watched by checkers that trust no worker.
//!
//! `WEFT_FAULT_SEEDS=0..10000` runs more seeds than the quick set. `WEFT_FAULT_SEED=17` replays one, with its log.

#[path = "../harness/mod.rs"]
mod harness;

mod convergence;
mod ledger;
mod runner;
mod schedule;
mod seams;
mod upheavals;
mod users;
mod world;

use self::runner::{Run, seeds};

/// A fault put into the workers on purpose, which a checker must catch.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Sabotage {
    None,
    /// The write gate stays open long after the lease has run out.
    GateStaysOpen,
    /// A master takes every promise as given, without asking.
    PromisesAreForged,
    /// The store acknowledges what it is given under this prefix, and keeps none of it.
    StoreForgets(&'static str),
    /// Every P_Key table gets a tenant's key in its last slot.
    KeysLeak,
    /// Every forwarding block loses an entry.
    RoutesDrop,
    /// No Set asks for ClientReregister.
    NobodyIsTold,
}

#[test]
fn every_promise_holds_under_faults() {
    let runs = runner::run_all(Sabotage::None, seeds());
    let failures: Vec<String> = runs.iter().filter(|run| !run.passed).map(Run::to_string).collect();
    assert!(
        failures.is_empty(),
        "{} of {} seeds failed:\n{}",
        failures.len(),
        runs.len(),
        failures.join("\n")
    );
}

#[test]
fn a_seed_replays_exactly() {
    let runs = runner::run_all(Sabotage::None, [1, 1, 2]);
    assert_eq!(runs[0].verdict, runs[1].verdict);
    assert_ne!(runs[0].verdict, runs[2].verdict);
}

#[track_caller]
fn assert_caught(sabotage: Sabotage, promise: &str) {
    let is_caught =
        |seed| runner::run_all(sabotage, [seed, seed + 1]).iter().any(|run| run.verdict.contains(promise));
    assert!((0..200).step_by(2).any(is_caught), "no seed breaks {promise:?}");
}

#[test]
fn a_broken_write_gate_is_caught() {
    assert_caught(Sabotage::GateStaysOpen, harness::ONE_WRITER);
}

#[test]
fn a_master_that_forges_its_promises_is_caught() {
    assert_caught(Sabotage::PromisesAreForged, harness::ONE_WRITER);
}

#[test]
fn a_lid_that_is_written_before_it_is_stored_is_caught() {
    assert_caught(Sabotage::StoreForgets("state/lids/"), ledger::LIDS_STORED);
}

#[test]
fn a_join_that_is_acknowledged_and_lost_is_caught() {
    assert_caught(Sabotage::StoreForgets("state/registry/"), ledger::NOTHING_LOST);
}

#[test]
fn a_host_that_is_not_told_to_register_again_is_caught() {
    assert_caught(Sabotage::NobodyIsTold, ledger::HOSTS_TOLD);
}

#[test]
fn a_partition_wider_than_its_policy_is_caught() {
    assert_caught(Sabotage::KeysLeak, ledger::NEVER_WIDER);
}

#[test]
fn a_fabric_that_never_comes_up_is_caught() {
    assert_caught(Sabotage::RoutesDrop, ledger::CONVERGENCE);
}
