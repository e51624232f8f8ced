//! Runs each seed in a process of its own.
//!
//! Tokio wakes the receivers of a `watch` in an order that it draws from the system's randomness and from a count
//! of the runtimes made so far. A run repeats only if both are fixed: hence the process, and `getrandom` below.

use std::fmt;
use std::ops::Range;
use std::process::{Command, exit};
use std::time::Duration;

use rayon::prelude::*;
use tokio::time::Instant;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::FormatTime;

use crate::{Sabotage, schedule};

const QUICK_SET: Range<u64> = 0..40;
const ONE_SEED: &str = "WEFT_FAULT_SEED";
const VERDICT: &str = "verdict: ";
/// In real time. A run that takes this long is spinning without letting virtual time pass.
const LIMIT: Duration = Duration::from_secs(300);

/// Stands in for the C library's, which the standard library seeds its hash maps from, and tokio in turn.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut u8, length: usize, _flags: u32) -> isize {
    // SAFETY: the caller passes `length` writable bytes, as getrandom(2) demands.
    unsafe { buffer.write_bytes(0x5A, length) };
    length as isize
}

pub struct Run {
    seed: u64,
    pub passed: bool,
    /// The promise that was broken, or else a digest of every packet.
    pub verdict: String,
}

impl fmt::Display for Run {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{ONE_SEED}={}: {}", self.seed, self.verdict)
    }
}

pub fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("WEFT_FAULT_SEEDS") else { return QUICK_SET };
    let range = text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    range.filter(|range| !range.is_empty()).expect("WEFT_FAULT_SEEDS is a range, such as 0..1000")
}

/// Starts the calling test again for each seed. In such a process, this runs the seed and exits.
pub fn run_all(sabotage: Sabotage, seeds: impl IntoIterator<Item = u64>) -> Vec<Run> {
    if let Ok(seed) = std::env::var(ONE_SEED) {
        run_here(seed.parse().expect("a seed is a number"), sabotage);
    }
    let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let run = |seed: u64| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        let output =
            command.args([&test, "--exact", "--nocapture"]).env(ONE_SEED, seed.to_string()).output().unwrap();
        let log = String::from_utf8_lossy(&output.stdout);
        let verdict = log.split_once(VERDICT).map(|(_, verdict)| verdict.trim().to_owned());
        let passed = output.status.success() && verdict.is_some();
        Run { seed, passed, verdict: verdict.unwrap_or_else(|| format!("ended with {}", output.status)) }
    };
    Vec::from_iter(seeds).into_par_iter().map(run).collect()
}

fn run_here(seed: u64, sabotage: Sabotage) -> ! {
    // Tokio would keep a worker's panic to its task, and the worker would recover.
    std::panic::set_hook(Box::new(|panic| {
        println!("{VERDICT}{}", panic.to_string().replace('\n', " "));
        exit(1);
    }));
    std::thread::spawn(|| {
        std::thread::sleep(LIMIT);
        panic!("the run spins");
    });
    let run = std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.unwrap().block_on(async {
            tracing_subscriber::fmt()
                .with_timer(VirtualTime(Instant::now()))
                .with_ansi(false)
                .with_target(false)
                .init();
            println!(
                "{VERDICT}all held, and the packets hash to {:016x}",
                schedule::play(seed, sabotage).await
            );
            exit(0)
        })
    });
    run.join().unwrap()
}

struct VirtualTime(Instant);

impl FormatTime for VirtualTime {
    fn format_time(&self, writer: &mut Writer<'_>) -> fmt::Result {
        write!(writer, "{:9.3}", self.0.elapsed().as_secs_f64())
    }
}
