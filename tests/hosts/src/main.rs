//! Real Linux hosts on a simulated fabric, under Weft and under OpenSM. `tests/hosts/run` runs this in a guest that
//! has the virtual adapter.

mod adapter;
mod disturbance;
mod figures;
mod host;
mod manager;
mod ping;
mod protocol;
mod rdma_cm;
mod rig;
mod sabotage;
mod scenarios;
mod trace;
mod traffic;

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;

use crate::disturbance::Cost;
use crate::rig::Rig;
use crate::scenarios::Scenario;

#[derive(Parser)]
#[command(
    about = "Run scenarios on real Linux hosts, and print what the hosts noticed as a table in Markdown"
)]
struct Arguments {
    /// Only the scenarios whose names contain one of these
    names: Vec<String>,
    /// Only the few that suit every commit
    #[arg(long)]
    quick: bool,
    /// Only those whose figures docs/performance.md gives
    #[arg(long)]
    figures: bool,
    /// How often to run each
    #[arg(long, default_value = "1")]
    rounds: NonZeroUsize,
    /// Print port events, the hosts' SA traffic and the managers' logs
    #[arg(long)]
    trace: bool,
    /// Print the scenarios' names, and run none
    #[arg(long)]
    list: bool,
}

impl Arguments {
    fn selects(&self, scenario: &Scenario) -> bool {
        (self.names.is_empty() || self.names.iter().any(|part| scenario.name.contains(part)))
            && (scenario.is_quick || !self.quick)
            && (scenario.is_measured || !self.figures)
    }
}

fn main() -> anyhow::Result<ExitCode> {
    let arguments = Arguments::parse();
    let chosen = Vec::from_iter(scenarios::all().into_iter().filter(|scenario| arguments.selects(scenario)));
    anyhow::ensure!(!chosen.is_empty(), "no scenario has such a name; see --list");
    if arguments.list {
        chosen.iter().for_each(|scenario| println!("{}", scenario.name));
        return Ok(ExitCode::SUCCESS);
    }
    if arguments.trace {
        tracing_subscriber::fmt().with_ansi(false).with_target(false).init();
    }

    let runtime = tokio::runtime::Runtime::new()?;
    let _simulators_run_here = runtime.enter();
    let (mut costs, mut passed, mut failed) = (Vec::new(), 0, 0);
    for scenario in chosen.iter().flat_map(|scenario| std::iter::repeat_n(scenario, arguments.rounds.get())) {
        match catch_unwind(AssertUnwindSafe(|| play(scenario))) {
            Ok(own) => {
                costs.extend(own.into_iter().filter(|_| scenario.is_measured));
                passed += 1;
            }
            Err(_) => {
                println!("{} ... FAILED", scenario.name);
                failed += 1;
            }
        }
    }
    if !costs.is_empty() {
        println!("{}", figures::table(&costs));
    }
    println!("{passed} passed, {failed} failed");
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// It fails by a panic, since that makes the managers print the ends of their logs.
fn play(scenario: &Scenario) -> Vec<Cost> {
    let mut rig = Rig::new(scenario.sabotage);
    let start = Instant::now();
    match ((scenario.play)(&mut rig, scenario.manager), scenario.sabotage) {
        (Ok(()), None) => {}
        (Ok(()), Some(_)) => panic!("the scenario passed in spite of the sabotage"),
        (Err(error), Some(sabotage)) if error.to_string().contains(sabotage.symptom()) => {
            println!("As it must, this fails with {error:#}")
        }
        (Err(error), _) => panic!("{error:#}"),
    }
    for (host, manager) in &rig.managers {
        tracing::info!("the manager on {host} has logged:\n{}", manager.process().log());
    }
    println!("{} ... ok, after {:.1?} in the guest", scenario.name, start.elapsed());
    rig.costs
}
