//! A bounded log of what happened, here and at the other workers. Readers keep their own place in it, so a slow one
//! slows nobody.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::watch;
use weft_mad::printable;

use crate::values::events::{Event, EventKind, EventPage, Marks, Retention};

#[derive(Default)]
pub struct EventLog {
    id: Arc<str>,
    retention: Retention,
    kept: watch::Sender<Kept>,
}

#[derive(Default)]
struct Kept {
    /// By sequence number.
    events: BTreeMap<u64, Arc<Event>>,
    /// Each kind has room of its own, so that a storm of traps does not push out who changed what.
    by_kind: BTreeMap<&'static str, BTreeSet<(SystemTime, u64)>>,
    marks: Marks,
    latest: u64,
}

impl EventLog {
    const PAGE: usize = 256;
    /// Half a fabric may go at once, and its events must not push all others out of the log.
    const AT_ONCE: usize = 500;
    const LONGEST_MESSAGE: usize = 2000;

    pub(crate) fn new(worker: &str, retention: Retention) -> Self {
        let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { id: format!("{worker}-{:x}", started.as_micros()).into(), retention, kept: Default::default() }
    }

    /// Tells this run of this worker from any other. It is the origin of the events that are recorded here.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Logs the message too.
    pub fn record(&self, kind: EventKind, message: impl AsRef<str>) {
        let mut message = printable(message.as_ref());
        match &kind {
            EventKind::Problem { resolved: false, .. } => tracing::warn!("{message}"),
            EventKind::Change { caller, .. } => tracing::info!(caller = printable(caller), "{message}"),
            _ => tracing::info!("{message}"),
        }
        if message.len() > Self::LONGEST_MESSAGE {
            message = format!("{}...", &message[..message.floor_char_boundary(Self::LONGEST_MESSAGE)]);
        }
        self.kept.send_modify(|kept| {
            let (origin, number) = (self.id.clone(), kept.marks.get(&self.id).map_or(1, |last| last + 1));
            kept.add(
                Event { sequence: 0, time: SystemTime::now(), origin, number, kind, message },
                self.retention,
            );
        });
    }

    /// Records the first of many events, and then how many of them are left out and which `command` shows their result.
    pub(crate) fn record_all(
        &self,
        events: impl ExactSizeIterator<Item = (EventKind, String)>,
        what: &str,
        command: &str,
    ) {
        let total = events.len();
        events.take(Self::AT_ONCE).for_each(|(kind, message)| self.record(kind, message));
        if let omitted @ 1.. = total.saturating_sub(Self::AT_ONCE) {
            let message =
                format!("{omitted} of {total} {what} are not listed; `{command}` shows how things stand");
            self.record(EventKind::Omitted, message);
        }
    }

    /// Takes in those events of another log that this one has not had. Each origin's must come in order.
    pub(crate) fn merge(&self, events: impl IntoIterator<Item = Event>) {
        self.kept.send_if_modified(|kept| {
            let before = kept.latest;
            for event in events {
                if event.is_after(&kept.marks) {
                    kept.add(event, self.retention);
                }
            }
            kept.latest > before
        });
    }

    /// Drops what has grown too old, and says whether there was any.
    pub(crate) fn expire(&self, now: SystemTime) -> bool {
        self.kept.send_if_modified(|kept| kept.trim(self.retention, now))
    }

    pub(crate) fn marks(&self) -> Marks {
        self.kept.borrow().marks.clone()
    }

    /// The newest sequence number, or 0.
    pub fn latest(&self) -> u64 {
        self.kept.borrow().latest
    }

    /// In order of sequence number.
    pub fn all(&self) -> Vec<Arc<Event>> {
        self.kept.borrow().events.values().cloned().collect()
    }

    pub(crate) fn count(&self) -> usize {
        self.kept.borrow().events.len()
    }

    /// Some of the events after `sequence`; none if there are none yet.
    pub fn after(&self, sequence: u64) -> EventPage {
        let kept = self.kept.borrow();
        let events = Vec::from_iter(
            kept.events.range(sequence.saturating_add(1)..).take(Self::PAGE).map(|it| it.1.clone()),
        );
        let end = events.get(Self::PAGE - 1).map_or(kept.latest, |last| last.sequence).max(sequence);
        EventPage { missed: end - sequence - events.len() as u64, events, end }
    }

    /// Like `after`, but waits until there has been an event.
    pub async fn wait_after(&self, sequence: u64) -> EventPage {
        // The sender is `self`, so the wait cannot fail.
        let _ = self.kept.subscribe().wait_for(|kept| kept.latest > sequence).await;
        self.after(sequence)
    }
}

impl Kept {
    fn add(&mut self, mut event: Event, retention: Retention) {
        self.latest += 1;
        event.sequence = self.latest;
        if let Some((origin, _)) = self.marks.get_key_value(&event.origin) {
            event.origin = origin.clone();
        }
        self.marks.insert(event.origin.clone(), event.number);
        self.by_kind.entry(event.kind.name()).or_default().insert((event.time, event.sequence));
        self.events.insert(event.sequence, Arc::new(event));
        self.trim(retention, SystemTime::now());
    }

    fn trim(&mut self, retention: Retention, now: SystemTime) -> bool {
        let before = self.events.len();
        for times in self.by_kind.values_mut() {
            while let Some(&(time, sequence)) = times.first()
                && (times.len() > retention.events_per_kind
                    || now.duration_since(time).is_ok_and(|age| age > retention.age))
            {
                times.pop_first();
                self.events.remove(&sequence);
            }
        }
        self.events.len() < before
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn log(name: &str) -> EventLog {
        EventLog::new(name, Retention { events_per_kind: 5, age: Duration::from_secs(3600) })
    }

    fn messages(log: &EventLog) -> String {
        log.all().iter().map(|event| event.message.as_str()).collect()
    }

    #[test]
    fn a_storm_pushes_out_its_own_kind_alone_and_a_slow_reader_is_told() {
        let log = log("a");
        log.record(EventKind::Mastership { role: "master".into() }, "line\n\x1b[2J");
        (1..=8).for_each(|number| log.record(EventKind::Omitted, number.to_string()));
        assert_eq!(messages(&log), "line  [2J45678");
        let page = log.after(2);
        assert_eq!((page.missed, page.events[0].sequence, page.end), (2, 5, 9));
        assert!(log.after(u64::MAX).events.is_empty());
    }

    #[test]
    fn logs_that_follow_each_other_hold_each_event_once_until_it_is_too_old() {
        let logs = [log("a"), log("b")];
        for (own, text) in [(0, "1"), (1, "2"), (0, "3")] {
            logs[own].record(EventKind::Omitted, text);
            for (from, to) in [(0, 1), (1, 0)] {
                logs[to].merge(logs[from].all().iter().map(|event| Event::clone(event)));
            }
        }
        assert_eq!(logs.each_ref().map(messages), ["123", "123"]);
        assert!(
            !logs[0].expire(SystemTime::now())
                && logs[0].expire(SystemTime::now() + Duration::from_secs(3601))
        );
        assert_eq!(messages(&logs[0]), "");
    }
}
