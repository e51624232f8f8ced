//! Which workers the cluster has lost. Every worker keeps count, so that a new master knows it too.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::records::Card;
use crate::values::report::{Problem, ProblemKind};

/// A worker is off the list for a moment whenever it takes a new lease.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Attendance {
    present: BTreeMap<String, Card>,
    /// Oldest first.
    gone: Vec<Absence>,
}

struct Absence {
    name: String,
    node: String,
    since: Instant,
}

impl Attendance {
    /// Takes the other members as they are now.
    pub(super) fn note(&mut self, others: BTreeMap<String, Card>, now: Instant) {
        let before = std::mem::replace(&mut self.present, others);
        for (name, card) in before.iter().filter(|(name, _)| !self.present.contains_key(*name)) {
            // One that was stopped on purpose is missed only if that leaves the master alone.
            if !card.is_leaving || self.present.is_empty() {
                self.gone.push(Absence { name: name.clone(), node: card.node.clone(), since: now });
            }
        }
        let mut newcomers = 0;
        for name in self.present.keys().filter(|name| !before.contains_key(*name)) {
            let absences = self.gone.len();
            self.gone.retain(|absence| absence.name != *name);
            newcomers += usize::from(self.gone.len() == absences);
        }
        // A pod comes back under another name.
        self.gone.drain(..newcomers.min(self.gone.len()));
    }

    /// Whether a standby would be left without this worker.
    pub fn has_spare(&self) -> bool {
        self.present.len() > 1
    }

    /// What a master has to say about the others.
    pub(super) fn problems(&self, now: Instant) -> Vec<Problem> {
        let gone = self.gone.iter().filter(|absence| now >= absence.since + GRACE);
        let gone = gone.map(|Absence { name, node, .. }| {
            let message = format!(
                "the worker {name} on {node} is gone, and cannot take over; start it again, or run \
                 `weft health --accept`"
            );
            Problem::general(ProblemKind::StandbyGone, message)
        });
        let troubled = self.present.iter().flat_map(|(name, card)| {
            let concerns = card.concerns.iter();
            concerns
                .map(move |text| Problem::general(ProblemKind::Worker, format!("the standby {name}: {text}")))
        });
        gone.chain(troubled).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each list is the other members at one moment. One in capitals says that it is leaving.
    fn missed(lists: &[&str]) -> String {
        let (mut attendance, now) = (Attendance::default(), Instant::now());
        for list in lists {
            let card = |name: char| Card { is_leaving: name.is_uppercase(), ..Card::default() };
            attendance
                .note(list.chars().map(|name| (name.to_lowercase().to_string(), card(name))).collect(), now);
        }
        assert_eq!(attendance.problems(now), []);
        assert_eq!(attendance.problems(now + GRACE).len(), attendance.gone.len());
        attendance.gone.into_iter().map(|absence| absence.name).collect()
    }

    #[test]
    fn a_worker_is_missed_until_it_or_another_takes_its_place() {
        assert_eq!(missed(&["ab", "b", ""]), "ab");
        assert_eq!(missed(&["ab", "b", "", "b"]), "a");
        assert_eq!(missed(&["ab", "b", "", "c"]), "b");
        assert_eq!(missed(&["ab", "b", "", "ac"]), "");
    }

    #[test]
    fn one_that_is_stopped_is_missed_only_as_the_last_standby() {
        assert_eq!(missed(&["a", "ab", "Ab", "b"]), "");
        assert_eq!(missed(&["a", "A", ""]), "a");
    }
}
