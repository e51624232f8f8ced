//! What a master watches beside its sweeps: the ports' counters, and which cables it has seen.

mod memory;
mod reader;
mod verdicts;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::{StreamExt, stream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use weft_fabric::{PortId, PortKey, Subnet};
use weft_mad::{CounterCapabilities, CounterValues};
use weft_port::Transactor;

pub(crate) use self::memory::remember;
use self::reader::{Agent, Reader};
use self::verdicts::Verdicts;
use crate::hub::Hub;
use crate::values::counters::Round;
use crate::values::report::{Problem, ProblemKind};
use crate::values::{Monitoring, name_some};

/// Each is asked one thing at a time.
const AGENTS_AT_ONCE: usize = 16;
/// The rounds that an agent may miss before that is a problem.
const TOLERATED_MISSES: u32 = 2;
/// How long the totals of a port without a link are kept.
const ABSENCE: Duration = Duration::from_secs(24 * 3600);

struct Monitor {
    hub: Arc<Hub>,
    reader: Reader,
    verdicts: Verdicts,
    /// By end port.
    agents: BTreeMap<PortKey, Known>,
    absent_since: BTreeMap<PortKey, Instant>,
}

#[derive(Clone, Copy, Default)]
struct Known {
    capabilities: Option<CounterCapabilities>,
    misses: u32,
}

/// Takes back its problem when the term ends.
impl Drop for Monitor {
    fn drop(&mut self) {
        self.hub.post("counters", None);
    }
}

/// Reads every port once in each interval. It clears a counter only while `serving`.
pub(crate) async fn read_counters(
    hub: Arc<Hub>,
    transactor: Transactor,
    settings: Monitoring,
    serving: watch::Receiver<bool>,
) -> Infallible {
    let Some(interval) = settings.interval else {
        hub.inbox.note_ailments(Vec::new());
        return std::future::pending().await;
    };
    let mut monitor = Monitor {
        reader: Reader::new(hub.clone(), transactor, serving),
        verdicts: Verdicts::new(hub.snapshot().report.ailments.clone(), settings.error_rate, Instant::now()),
        agents: BTreeMap::new(),
        absent_since: BTreeMap::new(),
        hub: hub.clone(),
    };
    // What an earlier term has read was timed by another clock.
    monitor.interrupt(|_| true);
    let _ = hub.published().changed().await;
    hub.until_settled(interval).await;
    loop {
        let start = Instant::now();
        monitor.round(interval).await;
        sleep_until(start + interval).await;
    }
}

impl Monitor {
    async fn round(&mut self, interval: Duration) {
        let (start, subnet) = (Instant::now(), self.hub.snapshot().subnet.clone());
        let agents = Agent::all(&subnet);
        let ports = agents.iter().map(|agent| agent.ports.len()).sum();
        let mut round = Round {
            ended: SystemTime::now(),
            duration: Duration::ZERO,
            ports_read: 0,
            ports_unread: 0,
            rises: self.hub.counters.borrow().round.map_or_else(CounterValues::default, |last| last.rises),
        };
        self.reader.begin_round(&subnet, ports, interval);
        let (reader, former) = (&self.reader, std::mem::take(&mut self.agents));
        let mut visits = stream::iter(agents)
            .map(|agent| {
                let mut known = former.get(&agent.key).copied().unwrap_or_default();
                async move {
                    let visit = reader.visit(&agent, &mut known.capabilities).await;
                    (agent.key, known, visit)
                }
            })
            .buffer_unordered(AGENTS_AT_ONCE);
        while let Some((key, known, visit)) = visits.next().await {
            let misses = if visit.ports_read == 0 { known.misses.saturating_add(1) } else { 0 };
            self.agents.insert(key, Known { misses, ..known });
            (round.ports_read, round.rises) =
                (round.ports_read + visit.ports_read, round.rises.plus(&visit.rises));
            visit.suspects.into_iter().for_each(|port| self.verdicts.suspect(port));
        }
        drop(visits);

        let subnet = self.hub.snapshot().subnet.clone();
        self.follow_absences(&subnet);
        let counters = self.hub.counters.borrow().clone();
        let ailments = self.verdicts.judge(subnet.fabric(), &counters, Instant::now());
        if ailments != self.hub.snapshot().report.ailments {
            self.hub.inbox.note_ailments(ailments);
        }
        self.hub.post("counters", self.unread(&subnet));
        (round.ended, round.duration, round.ports_unread) =
            (SystemTime::now(), start.elapsed(), ports - round.ports_read);
        self.hub.counters.send_modify(|counters| counters.end_round(round));
    }

    /// Drops the samples of some ports, and returns those ports.
    fn interrupt(&self, concerns: impl Fn(PortKey) -> bool) -> Vec<PortKey> {
        let before = self.hub.counters.borrow().clone();
        let ports = Vec::from_iter(before.ports().filter(|&port| concerns(port)));
        for &port in &ports {
            self.hub.set_counts(port, before.get(port).map(|counts| counts.interrupted()).as_ref());
        }
        ports
    }

    fn follow_absences(&mut self, subnet: &Subnet) {
        let (fabric, now) = (subnet.fabric(), Instant::now());
        let absent =
            self.interrupt(|key| fabric.find_port(key).is_none_or(|port| fabric.port(port).peer.is_none()));
        let since = |port| (port, self.absent_since.get(&port).copied().unwrap_or(now));
        self.absent_since = absent.into_iter().map(since).collect();
        for (&port, _) in self.absent_since.iter().filter(|(_, since)| now - **since > ABSENCE) {
            self.hub.set_counts(port, None);
        }
    }

    /// A node that answers nothing at all is already a problem.
    fn unread(&self, subnet: &Subnet) -> Option<Problem> {
        let (fabric, snapshot) = (subnet.fabric(), self.hub.snapshot());
        let problems = snapshot.report.problems.iter().chain(&snapshot.report.accepted);
        let silent =
            Vec::from_iter(problems.filter(|it| it.kind == ProblemKind::SilentNode).filter_map(|it| it.port));
        let is_explained =
            |port: &PortId| fabric.port(*port).peer.is_some_and(|peer| silent.contains(&fabric.key(peer)));
        let missed = self.agents.iter().filter(|(_, known)| known.misses > TOLERATED_MISSES);
        let ports = Vec::from_iter(
            missed.filter_map(|(&key, _)| fabric.find_port(key)).filter(|it| !is_explained(it)),
        );
        let names = Vec::from_iter(ports.iter().map(|&port| fabric.describe(port)));
        let message = format!(
            "no counters can be read from {}, so a bad cable there may go unseen; check their firmware, and that \
             `weft agent` is as new as this worker",
            name_some(&names)
        );
        Some(Problem::at(fabric, *ports.first()?, ProblemKind::UnreadCounters, message))
    }
}
