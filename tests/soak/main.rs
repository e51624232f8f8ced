//! Runs a cluster on ibsim and etcd through faults, failovers and hosts' queries, and fails if anything keeps
//! growing. Its argument is the length in minutes.

mod cluster;
mod growth;
mod host;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use self::cluster::Cluster;
use self::growth::Series;

const MINUTES: u64 = 15;

fn main() -> ExitCode {
    let minutes = match std::env::args().nth(1).as_deref() {
        Some(host::ARGUMENT) => host::run(),
        Some(minutes) => minutes.parse().expect("a number of minutes"),
        None => MINUTES,
    };
    let mut cluster = Cluster::start();
    let (start, mut series, mut rounds) = (Instant::now(), Series::default(), 0);
    while start.elapsed() < Duration::from_secs(60 * minutes) {
        cluster.round(rounds);
        rounds += 1;
        series.record(cluster.measure());
        println!("{:4} s, round {rounds}: {}", start.elapsed().as_secs(), series.latest());
    }
    let is_flat = series.judge();
    println!("{rounds} rounds; {}", cluster.finish());
    if is_flat { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
