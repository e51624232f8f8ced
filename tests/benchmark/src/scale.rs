//! Cold starts on Weft's simulator, up to a tree that nearly fills the LID space. The simulator runs in the worker,
//! so its time and its copy of every table count too.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use weft_fabric::topology;
use weft_tests::Worker;
use weft_tests::table::Table;

use crate::usage::{ensure_running, peak_bytes, peak_megabytes, processor_time};

/// How much more an entry may cost in the largest tree than in the smallest, for the noise of a measurement.
const TOLERANCE: f64 = 1.2;
/// The time is right to one part in this many. Asking for the status more often would slow the worker.
const PRECISION: u32 = 30;
const LIMIT: Duration = Duration::from_secs(1800);

#[derive(clap::Args)]
pub struct Arguments {
    /// The sizes of the trees
    #[arg(value_name = "HOSTS", default_values = ["5000", "10000", "20000", "40000"])]
    sizes: Vec<usize>,
}

/// For one LID in one switch's table.
#[derive(Clone, Copy)]
struct Cost {
    nanoseconds: f64,
    bytes: f64,
}

impl Arguments {
    pub fn run(mut self) -> anyhow::Result<()> {
        let mut table = Table::new(
            "A cold start on the simulator",
            [
                "Fabric",
                "Switches",
                "LIDs",
                "Seconds",
                "CPU seconds",
                "Peak MB",
                "ns an entry",
                "Bytes an entry",
            ],
        );
        self.sizes.sort_unstable();
        let costs = self.sizes.iter().map(|hosts| bring_up(&format!("tree3-{hosts}"), &mut table));
        let costs: Vec<Cost> = costs.collect::<anyhow::Result<_>>()?;
        print!("{table}");
        let (smallest, largest) = costs.first().zip(costs.last()).context("no size was given")?;
        ensure!(largest.nanoseconds <= TOLERANCE * smallest.nanoseconds, "time outgrows switches times LIDs");
        ensure!(largest.bytes <= TOLERANCE * smallest.bytes, "memory outgrows switches times LIDs");
        Ok(())
    }
}

fn bring_up(spec: &str, table: &mut Table<8>) -> anyhow::Result<Cost> {
    let fabric = topology::load(spec)?;
    let (switches, lids, links) =
        (fabric.switches().count(), fabric.end_ports().count(), fabric.links().count());
    let start = Instant::now();
    let worker = Worker::start(&["--simulate", spec]);
    let status = loop {
        let status = worker.status();
        if status["settled"] == true {
            break status;
        }
        ensure_running(&worker.process)?;
        ensure!(start.elapsed() < LIMIT, "{spec} did not come up in {LIMIT:?}");
        std::thread::sleep(start.elapsed() / PRECISION);
    };
    let (seconds, entries) = (start.elapsed().as_secs_f64(), (switches * lids) as f64);
    ensure!(
        status["fabric"]["active_links"] == links,
        "not all {links} links of {spec} are active: {status}"
    );
    let cost =
        Cost { nanoseconds: 1e9 * seconds / entries, bytes: peak_bytes(&worker.process)? as f64 / entries };
    table.push([
        spec.to_owned(),
        switches.to_string(),
        lids.to_string(),
        format!("{seconds:.1}"),
        format!("{:.1}", processor_time(&worker.process)?.as_secs_f64()),
        peak_megabytes(&worker.process)?,
        format!("{:.0}", cost.nanoseconds),
        format!("{:.1}", cost.bytes),
    ]);
    Ok(cost)
}
