//! A bounded log of what happened. Readers keep their own place in it, so a slow one slows nobody.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::watch;
use weft_mad::printable;

use crate::values::events::{Event, EventKind, EventPage};

#[derive(Default)]
pub struct EventLog {
    kept: watch::Sender<VecDeque<Arc<Event>>>,
}

impl EventLog {
    pub const CAPACITY: usize = 10_000;
    const PAGE: usize = 256;
    /// Half a fabric may go at once, and its events must not push all others out of the log.
    const AT_ONCE: usize = 500;

    /// Logs the message too.
    pub fn record(&self, kind: EventKind, message: impl AsRef<str>) {
        let message = printable(message.as_ref());
        match &kind {
            EventKind::Problem { resolved: false, .. } => tracing::warn!("{message}"),
            EventKind::Change { caller } => tracing::info!(caller = printable(caller), "{message}"),
            _ => tracing::info!("{message}"),
        }
        self.kept.send_modify(|kept| {
            let sequence = latest(kept) + 1;
            if kept.len() == Self::CAPACITY {
                kept.pop_front();
            }
            kept.push_back(Arc::new(Event { sequence, time: SystemTime::now(), kind, message }));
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

    /// The newest sequence number, or 0.
    pub fn latest(&self) -> u64 {
        latest(&self.kept.borrow())
    }

    /// Some of the events after `sequence`; none if there are none yet.
    pub fn after(&self, sequence: u64) -> EventPage {
        let kept = self.kept.borrow();
        let dropped = latest(&kept) - kept.len() as u64;
        let read = usize::try_from(sequence.saturating_sub(dropped)).unwrap_or(usize::MAX);
        let events = kept.iter().skip(read).take(Self::PAGE).cloned().collect();
        EventPage { missed: dropped.saturating_sub(sequence), events }
    }

    /// Like `after`, but waits until there is an event.
    pub async fn wait_after(&self, sequence: u64) -> EventPage {
        // The sender is `self`, so the wait cannot fail.
        let _ = self.kept.subscribe().wait_for(|kept| latest(kept) > sequence).await;
        self.after(sequence)
    }
}

fn latest(kept: &VecDeque<Arc<Event>>) -> u64 {
    kept.back().map_or(0, |event| event.sequence)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_reader_is_told_what_it_missed_and_resumes() {
        let log = EventLog::default();
        for _ in 0..EventLog::CAPACITY + 5 {
            log.record(EventKind::Mastership { role: "master".into() }, "line\n\x1b[2J");
        }
        let page = log.after(2);
        assert_eq!((page.missed, page.events[0].sequence), (3, 6));
        assert_eq!(page.events[0].message, "line  [2J");
        let page = log.after(log.latest() - 1);
        assert_eq!((page.missed, page.events.len()), (0, 1));
        assert!(log.after(u64::MAX).events.is_empty());
    }
}
