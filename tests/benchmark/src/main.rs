//! Measures the `weft` binary beside this one, or `$WEFT`, and prints tables in Markdown.

mod compare;
mod scale;
mod table;
mod usage;
mod wire;

use clap::Parser;

#[derive(Parser)]
#[command(about = "Measure Weft, and print tables in Markdown")]
enum Command {
    /// Run Weft and OpenSM in turn on ibsim: a cold start, a pulled cable and a host's reboot
    Compare(compare::Arguments),
    /// Bring up ever larger trees on Weft's simulator, and fail if the cost outgrows switches times LIDs
    Scale(scale::Arguments),
}

fn main() -> anyhow::Result<()> {
    let command = Command::parse();
    let processors = std::fs::read_to_string("/proc/cpuinfo")?;
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let cores = std::thread::available_parallelism()?;
    println!("Measured on {cores} cores of {}.", model.map_or(std::env::consts::ARCH, |(_, name)| name));
    match command {
        Command::Compare(arguments) => arguments.run(),
        Command::Scale(arguments) => arguments.run(),
    }
}
