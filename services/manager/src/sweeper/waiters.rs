//! The commands that wait for the fabric to show them.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;
use weft_fabric::Policy;

use crate::model::Model;
use crate::plan::Findings;
use crate::plan::verdict::{self, Expectation, Verdict};
use crate::values::report::Sweep;
use crate::values::{Outcome, Reply, Subject};
use crate::wire::Wire;

/// How long a change waits for its links to train, or for a fabric that keeps changing.
const PATIENCE: Duration = Duration::from_secs(30);

/// The wire's counts at one moment.
#[derive(Clone, Copy)]
pub struct Tally {
    start: Instant,
    counts: [u64; 3],
}

impl Tally {
    pub fn start(wire: &Wire) -> Self {
        Self { start: Instant::now(), counts: [wire.transactor.sent(), wire.writes, wire.linear_blocks] }
    }

    /// What has been done since. The publisher gives it its number.
    pub fn end(&self, wire: &Wire, cause: &str) -> Sweep {
        let now = Self::start(wire);
        let [smps, writes, linear_blocks] =
            std::array::from_fn(|index| now.counts[index] - self.counts[index]);
        let (cause, duration) = (cause.to_owned(), now.start - self.start);
        Sweep { number: 0, cause, ended: SystemTime::now(), duration, smps, writes, linear_blocks }
    }
}

pub struct Waiter {
    reply: Reply,
    outcome: Outcome,
    /// `None` for a sweep, which waits until all is read.
    expectation: Option<Expectation>,
    /// After the last whole pass.
    verdict: Option<Verdict>,
    tally: Tally,
}

impl Waiter {
    pub fn new(reply: Reply, outcome: Outcome, expectation: Option<Expectation>, wire: &Wire) -> Self {
        Self { reply, outcome, expectation, verdict: None, tally: Tally::start(wire) }
    }

    pub fn is_sweep(&self) -> bool {
        self.expectation.is_none()
    }

    pub fn concerns_nothing(&self) -> bool {
        self.expectation.as_ref().is_none_or(|expected| expected.subject == Subject::Nothing)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.expectation.as_ref().map(|_| self.tally.start + PATIENCE)
    }

    pub fn is_decided(&self) -> bool {
        self.verdict.as_ref().is_some_and(|verdict| verdict.reasons.is_empty() || !verdict.may_change)
    }

    pub fn judge(&mut self, model: &Model, policy: &Policy, findings: &Findings) {
        if let Some(expected) = self.expectation.as_ref().filter(|_| !self.is_decided()) {
            self.verdict = Some(verdict::judge(model, policy, findings, expected));
        }
    }

    /// `obstacle` is what has kept the sweeper from writing, should the change not be applied.
    pub fn answer(self, obstacle: Option<&str>, sweep: Option<Sweep>) -> Answer {
        let concerns_nothing = self.concerns_nothing();
        let unmet = match (self.verdict, obstacle) {
            _ if concerns_nothing => Vec::new(),
            (Some(verdict), _) if verdict.reasons.is_empty() => Vec::new(),
            (Some(verdict), obstacle) => {
                obstacle.map(String::from).into_iter().chain(verdict.reasons).collect()
            }
            (None, obstacle) => {
                vec![obstacle.unwrap_or("no pass could be finished; see `weft health`").into()]
            }
        };
        Answer {
            reply: self.reply,
            outcome: Outcome { applied: unmet.is_empty(), unmet, sweep, ..self.outcome },
        }
    }

    /// What was done since it was taken, if it called for anything.
    pub fn sweep(&self, wire: &Wire) -> Option<Sweep> {
        let sweep = self.tally.end(wire, "operator");
        (self.outcome.changed || sweep.writes > 0).then_some(sweep)
    }
}

pub struct Answer {
    reply: Reply,
    outcome: Outcome,
}

impl Answer {
    pub fn send(mut self, number: u64) {
        self.outcome.sweep.iter_mut().for_each(|sweep| sweep.number = number);
        // The caller may have stopped waiting.
        let _ = self.reply.send(Ok(self.outcome));
    }
}

/// They are sent once the report shows what they say.
#[derive(Default)]
pub struct Answers(pub Vec<Answer>);

impl Answers {
    pub fn longest_sweep(&self) -> Option<Sweep> {
        self.0
            .iter()
            .filter_map(|answer| answer.outcome.sweep.as_ref())
            .max_by_key(|sweep| sweep.smps)
            .cloned()
    }

    pub fn send(self, number: u64) {
        self.0.into_iter().for_each(|answer| answer.send(number));
    }
}
