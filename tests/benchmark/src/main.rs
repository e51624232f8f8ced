//! Measures the `weft` binary beside this one, or `$WEFT`, and prints tables in Markdown.

mod compare;
mod failover;
mod probe;
mod routes;
mod scale;
mod settings;
mod usage;
mod wire;

use clap::Parser;

#[derive(Parser)]
#[command(about = "Measure Weft, and print tables in Markdown")]
enum Command {
    /// Run Weft and OpenSM in turn on ibsim: a cold start, a pulled cable and a host's reboot
    Compare(compare::Arguments),
    /// Run Weft's multi-lane and OpenSM's dfsssp in turn on ibsim, from a cold start
    Lanes(routes::Lanes),
    /// Pull ten cables of a large torus on ibsim, and set Weft's repairs beside its cold start
    Repairs(routes::Repairs),
    /// Run a pair of each on ibsim, and time the SA's silence when the master crashes or hands over
    Failover(failover::Arguments),
    /// Bring up ever larger trees on Weft's simulator, and fail if the cost outgrows switches times LIDs
    Scale(scale::Arguments),
    #[command(hide = true)]
    Probe(probe::Arguments),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Compare(arguments) => name_machine().and_then(|()| arguments.run()),
        Command::Lanes(arguments) => name_machine().and_then(|()| arguments.run()),
        Command::Repairs(arguments) => name_machine().and_then(|()| arguments.run()),
        Command::Failover(arguments) => name_machine().and_then(|()| arguments.run()),
        Command::Scale(arguments) => name_machine().and_then(|()| arguments.run()),
        Command::Probe(arguments) => arguments.run(),
    }
}

fn name_machine() -> anyhow::Result<()> {
    let processors = std::fs::read_to_string("/proc/cpuinfo")?;
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let cores = std::thread::available_parallelism()?;
    println!("Measured on {cores} cores of {}.", model.map_or(std::env::consts::ARCH, |(_, name)| name));
    Ok(())
}
