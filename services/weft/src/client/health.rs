//! `weft health`.

use anyhow::ensure;
use weft_api::{Client, v1};

use super::output::{count, reference, table, word};
use crate::Global;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  weft health
  weft health --check      For monitoring
  weft health --accept     After taking a switch out for good")]
pub struct Arguments {
    /// Exit with 1 while there is a problem
    #[arg(long)]
    check: bool,
    /// First accept the problems that may be meant, such as a lost switch or a drain, so that they no longer count
    #[arg(long)]
    accept: bool,
}

impl Arguments {
    pub async fn run(self, global: &Global, client: &Client) -> anyhow::Result<()> {
        if self.accept {
            client.subnet().accept_problems(v1::AcceptProblemsRequest {}).await?;
        }
        let health = client.subnet().get_health(v1::GetHealthRequest {}).await?.into_inner();
        global.show(&health, describe)?;
        let problems = health.problems.len() as u32;
        ensure!(!self.check || problems == 0, "the subnet has {}", count(problems, "problem"));
        Ok(())
    }
}

fn describe(health: &v1::GetHealthResponse) -> String {
    let problem = |problem: &v1::Problem| [word(problem.kind()), problem.message.clone()];
    let trap = |trap: &v1::TrapCount| {
        [
            trap.number.to_string(),
            trap.meaning.clone(),
            trap.count.to_string(),
            trap.lid.to_string(),
            reference(&trap.port),
        ]
    };
    let mut parts = vec![match (&health.problems[..], health.accepted.is_empty()) {
        ([], true) => "No problems".to_owned(),
        ([], false) => "No problems but those that were accepted".to_owned(),
        (problems, _) => table(["Kind", "Problem"], problems.iter().map(problem)),
    }];
    if !health.accepted.is_empty() {
        parts.push(table(["Kind", "Accepted"], health.accepted.iter().map(problem)));
    }
    if !health.traps.is_empty() {
        parts.push(table(["Trap", "Meaning", "Count", "LID", "Port"], health.traps.iter().map(trap)));
    }
    parts.join("\n\n")
}
