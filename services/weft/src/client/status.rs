//! `status`, `members` and `failover`.

use std::time::Duration;

use anyhow::Context;
use tokio::time::Instant;
use weft_api::v1::failover_request::Successor;
use weft_api::v1::{self, Role};

use super::output::{self, Meter, count, fields, list, table, when, word};
use super::{connect, is_refusal};
use crate::Global;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A worker that was started just before the command listens by then.
const START_TIME: Duration = Duration::from_secs(5);
/// A frozen worker still accepts connections.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show a worker's role and the state of the fabric
    #[command(
        after_help = "Examples:\n  weft status\n  weft status --wait --timeout 10m\n  weft --server http://mgmt2:7471 status --json"
    )]
    Status {
        /// First wait until the worker is up, and a master has nothing left to write
        #[arg(long)]
        wait: bool,
        /// How long to wait
        #[arg(long, default_value = "5m", value_name = "DURATION", requires = "wait")]
        timeout: humantime::Duration,
    },
    /// List the workers, their roles and ports, and how far each standby lags
    Members,
    /// Hand mastership to a standby, and return when it serves
    #[command(
        after_help = "Examples:\n  weft failover --to weft-b\n  weft failover --away-from mgmt1    Before rebooting that machine"
    )]
    Failover {
        /// The worker that is to take over [default: the standby that lags least]
        #[arg(long, value_name = "NAME", conflicts_with = "away_from")]
        to: Option<String>,
        /// Take any standby that does not depend on this machine
        #[arg(long, value_name = "NODE")]
        away_from: Option<String>,
        /// End a takeover's wait for proof: the last master and its standbys are off for good
        #[arg(long, conflicts_with_all = ["to", "away_from"])]
        force: bool,
    },
}

impl Command {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        match self {
            Self::Status { wait: false, .. } => global.show(&fetch(global).await?, describe),
            Self::Status { timeout, .. } => global.show(&settled(global, timeout).await?, describe),
            Self::Members => {
                let listed = connect(global).await?.workers().list_workers(v1::ListWorkersRequest {}).await?;
                global.show(&listed.into_inner().workers, |workers| {
                    table(
                        ["Name", "Role", "Lag", "Node", "Device", "Port", "Address"],
                        workers.iter().map(row),
                    )
                })
            }
            Self::Failover { to, away_from, force } => {
                let successor = to.map(Successor::To).or(away_from.map(Successor::AwayFrom));
                let successor = successor.or(force.then_some(Successor::Force(true)));
                let done =
                    connect(global).await?.workers().failover(v1::FailoverRequest { successor }).await?;
                global.show(done.get_ref(), |done| match &done.master {
                    Some(master) if master.name != done.former_master => {
                        format!("{} took over from {}", master.name, done.former_master)
                    }
                    _ => format!("{} stays the master", done.former_master),
                })
            }
        }
    }
}

async fn fetch(global: &Global) -> anyhow::Result<v1::WorkerStatus> {
    let mut workers = connect(global).await?.workers();
    let answer = tokio::time::timeout(ANSWER_TIMEOUT, workers.get_status(v1::GetStatusRequest {})).await;
    let answer =
        answer.ok().with_context(|| format!("{} does not answer; check that worker", global.server))?;
    Ok(answer?.into_inner().status.unwrap_or_default())
}

async fn settled(global: &Global, patience: humantime::Duration) -> anyhow::Result<v1::WorkerStatus> {
    let (start, meter, mut has_warned) = (Instant::now(), Meter::new(), false);
    loop {
        let obstacle = match fetch(global).await {
            Ok(status)
                if status.settled
                    && (status.serving || (status.role() == Role::Standby && status.leader.is_some())) =>
            {
                return Ok(status);
            }
            Ok(status) => {
                meter.show(status.progress.as_ref());
                let state = status.concerns.first().cloned().unwrap_or_else(|| {
                    let problem = status.problems.first().map(|problem| format!("; {}", problem.message));
                    state(&status) + &problem.unwrap_or_default()
                });
                anyhow::anyhow!("{} is {}: {state}", status.name, word(status.role()))
            }
            Err(error) if is_refusal(&error) => return Err(error),
            Err(error) => {
                if start.elapsed() >= START_TIME && !std::mem::replace(&mut has_warned, true) {
                    meter.note(&format!("still waiting: {}", crate::one_line(&error)));
                }
                error
            }
        };
        if start.elapsed() >= *patience {
            return Err(obstacle.context(format!("the fabric did not settle in {patience}")));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

fn describe(status: &v1::WorkerStatus) -> String {
    let counts = status.fabric.unwrap_or_default();
    let leader = status
        .leader
        .as_ref()
        .map(|leader| format!("{} at {}, epoch {}", leader.name, leader.address, leader.epoch));
    let foreign = status.foreign_master.as_ref().map(|other| {
        format!("\"{}\" ({}), priority {}", other.node_display_name, other.port_guid, other.priority)
    });
    let sweep = status.last_sweep.as_ref().map(|sweep| format!("{}: {}", sweep.cause, output::sweep(sweep)));
    let nodes = [(counts.switches, "switch"), (counts.adapters, "adapter"), (counts.routers, "router")];
    let lines = [
        ("Worker", format!("{} (Weft {})", status.name, status.version)),
        ("Role", word(status.role())),
        ("Port", status.port_guid.clone()),
        ("Lease", leader.unwrap_or_else(|| "held by nobody".to_owned())),
        ("Foreign master", foreign.unwrap_or_default()),
        ("State", state(status)),
        ("Subnet prefix", status.subnet_prefix.clone()),
        (
            "Nodes",
            list(nodes.iter().filter(|(number, _)| *number > 0).map(|&(number, noun)| count(number, noun))),
        ),
        ("Links", when(counts.links > 0, &format!("{} of {} active", counts.active_links, counts.links))),
        ("Unusable host ports", output::unless_zero(counts.unusable_host_ports)),
        ("Absent ports", output::unless_zero(counts.absent_ports)),
        ("Routing", status.routing.as_ref().map(routing).unwrap_or_default()),
        ("Roots", status.routing.as_ref().map(|routing| roots(&routing.roots)).unwrap_or_default()),
        ("Last sweep", sweep.unwrap_or_default()),
    ];
    let unlisted = (status.problem_count as usize).saturating_sub(status.problems.len());
    let concerns =
        status.concerns.iter().filter(|concern| status.problems.iter().all(|it| it.message != **concern));
    let notes = (concerns.map(|concern| ("Concern", concern.clone())))
        .chain(status.policy_differences.iter().map(|difference| ("Not applied", difference.clone())))
        .chain(status.problems.iter().map(|problem| ("Problem", problem.message.clone())))
        .chain([("Problems", when(unlisted > 0, &format!("{unlisted} more; see `weft health`")))]);
    fields(lines.into_iter().chain(notes))
}

fn state(status: &v1::WorkerStatus) -> String {
    match &status.progress {
        _ if status.paused => "paused; `weft resume` allows writes again".to_owned(),
        None if status.leader.is_none() => "no worker leads; what follows may be out of date".to_owned(),
        Some(progress) => format!("{}, {} of {} SMPs", progress.phase, progress.done, progress.total),
        None => if status.settled { "settled" } else { "not settled" }.to_owned(),
    }
}

fn routing(routing: &v1::Routing) -> String {
    let engine = when(!routing.engine.is_empty(), &format!("{}: ", routing.engine));
    format!("{engine}{}{}", routing.reason, when(routing.credit_loop, "; the tables have a credit loop"))
}

fn roots(guids: &[String]) -> String {
    match guids.split_at_checked(3) {
        Some((named, rest @ [_, ..])) => format!("{} and {} more", list(named), rest.len()),
        _ => list(guids),
    }
}

fn row(worker: &v1::Worker) -> [String; 7] {
    let (role, lag) = match worker.role() {
        Role::Unspecified => ("unreachable".to_owned(), String::new()),
        Role::Standby => (word(Role::Standby), worker.lag.map_or("cold".to_owned(), |lag| lag.to_string())),
        role => (word(role), String::new()),
    };
    let v1::Worker { name, node, device, port_guid, address, .. } = worker.clone();
    [name, role, lag, node, device, port_guid, address]
}
