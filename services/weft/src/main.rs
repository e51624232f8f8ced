//! The `weft` command: the subnet manager, its node agent, and the client of both.

mod agent;
mod backup;
mod client;
mod config;
mod controller;
mod global;
mod heap;
mod route;
mod serve;
mod supervisor;
mod telemetry;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

pub use self::global::Global;

const EXAMPLES: &str = "\
Examples:
  weft serve --state-dir /var/lib/weft           Manage the fabric behind this node's adapter
  weft serve --simulate tree-648 --state-dir s   Manage a simulated fabric
  weft status                                    Ask the worker on this node how it is
  weft help COMMAND                              Show a command's flags and examples";

/// An InfiniBand subnet manager
#[derive(Parser)]
#[command(name = "weft", version, max_term_width = 110, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Serve(serve::Command),
    #[command(flatten)]
    Agent(agent::Command),
    #[command(flatten)]
    Client(client::Command),
    #[command(flatten)]
    Backup(backup::Command),
    #[command(flatten)]
    Route(route::Command),
    /// Keep Kubernetes' Partition resources in force, and label its Nodes with their place in the fabric
    Controller(Box<controller::Arguments>),
    /// Write a manual page for each command into a directory
    #[command(hide = true)]
    ManPages { directory: std::path::PathBuf },
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  weft completions bash > /etc/bash_completion.d/weft")]
    Completions { shell: clap_complete::Shell },
}

impl Command {
    async fn run(self, global: &Global) -> anyhow::Result<()> {
        match self {
            Self::Serve(command) => command.run(global).await,
            Self::Agent(command) => command.run(global).await,
            Self::Client(command) => command.run(global).await,
            Self::Backup(command) => command.run(global).await,
            Self::Route(command) => command.run(global).await,
            Self::Controller(arguments) => arguments.run(global).await,
            Self::ManPages { directory } => Ok(clap_mangen::generate_to(Arguments::command(), directory)?),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "weft", &mut script);
                global.print(String::from_utf8(script)?.trim_end())
            }
        }
    }
}

fn main() -> ExitCode {
    heap::limit_arenas();
    let outcome = config::parse().and_then(|Arguments { command, global }| {
        let runtime = tokio::runtime::Runtime::new()?;
        let _flush_if_this_panics = telemetry::FlushOnPanic;
        let outcome = runtime.block_on(command.run(&global));
        // A routing run that nobody awaits any more must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    let failure = outcome.err().filter(|error| !is_closed_pipe(error));
    telemetry::finish(failure.as_ref().map(|error| format!("weft: {}", one_line(error))));
    if failure.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

/// As in `weft nodes | head`.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

/// The error and its causes, without those that an outer message already quotes.
fn one_line(error: &anyhow::Error) -> String {
    let mut parts: Vec<String> = Vec::new();
    for cause in error.chain() {
        let part = cause
            .downcast_ref::<tonic::Status>()
            .map_or_else(|| cause.to_string(), |status| status.message().to_owned());
        if !parts.iter().any(|earlier| earlier.contains(&part)) {
            parts.push(part);
        }
    }
    weft_mad::printable(&parts.join(": "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_line_has_no_clashing_flags() {
        Arguments::command().debug_assert();
    }

    #[test]
    fn an_error_is_one_line_that_gives_each_cause_once() {
        let error = anyhow::Error::from(tonic::Status::not_found("no\nnode")).context("cannot show it");
        assert_eq!(one_line(&error.context("cannot show it; sorry")), "cannot show it; sorry: no node");
    }
}
