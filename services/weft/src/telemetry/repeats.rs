//! Counts a log line that keeps coming, so that one bad cable cannot bury the rest.

use std::collections::BTreeMap;
use std::fmt::{Debug, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::field::Field;
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata};
use tracing_subscriber::layer::{Context, Filter};

const WINDOW: Duration = Duration::from_secs(60);
/// A state that changes and changes back must show each step, so the first few are all written.
const SHOWN: u64 = 5;
const TRACKED_LINES: usize = 4096;

/// How often each line has come in this window.
#[derive(Clone, Default)]
pub(super) struct Repeats(Arc<Mutex<BTreeMap<(Level, String), u64>>>);

impl Repeats {
    pub async fn report_until(&self, stop: &CancellationToken) {
        while !stop.is_cancelled() {
            tokio::time::timeout(WINDOW, stop.cancelled()).await.ok();
            self.report();
        }
    }

    fn report(&self) {
        let counts = std::mem::take(&mut *self.0.lock());
        for ((level, line), count) in counts.into_iter().filter(|&(_, count)| count > SHOWN) {
            let repeats = count - SHOWN;
            match level {
                Level::ERROR => tracing::error!(repeats, "{line}"),
                Level::WARN => tracing::warn!(repeats, "{line}"),
                _ => tracing::info!(repeats, "{line}"),
            }
        }
    }
}

impl<S> Filter<S> for Repeats {
    fn enabled(&self, _: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        true
    }

    /// A filter that says `always` may not refuse an event afterwards.
    fn callsite_enabled(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    fn max_level_hint(&self) -> Option<tracing::level_filters::LevelFilter> {
        Some(Level::TRACE.into())
    }

    fn event_enabled(&self, event: &Event<'_>, _: &Context<'_, S>) -> bool {
        let level = *event.metadata().level();
        // Whoever debugs wants every line, and every change by a caller is on record.
        if level > Level::INFO || event.fields().any(|field| matches!(field.name(), "caller" | "repeats")) {
            return true;
        }
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(line, "{value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
        });
        let (key, mut counts) = ((level, line), self.0.lock());
        if counts.len() == TRACKED_LINES && !counts.contains_key(&key) {
            return true;
        }
        let count = counts.entry(key).or_default();
        *count += 1;
        *count <= SHOWN
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Seek};

    use tracing_subscriber::prelude::*;

    use super::*;

    #[test]
    fn a_repeated_line_is_counted_but_a_callers_changes_are_all_written() {
        let (repeats, file) = (Repeats::default(), Arc::new(tempfile::tempfile().unwrap()));
        let log = tracing_subscriber::fmt::layer().with_writer(file.clone()).with_ansi(false);
        tracing::subscriber::with_default(
            tracing_subscriber::registry().with(log.with_filter(repeats.clone())),
            || {
                for _ in 0..100 {
                    tracing::warn!("link down");
                    tracing::info!(caller = "admin", "sweep");
                }
                repeats.report();
                tracing::warn!("link down");
            },
        );
        let mut text = String::new();
        (&*file).rewind().and_then(|()| (&*file).read_to_string(&mut text)).unwrap();
        let count = |ending: &str| text.lines().filter(|line| line.ends_with(ending)).count();
        assert_eq!(
            [count("link down"), count("link down repeats=95"), count("caller=\"admin\"")],
            [6, 1, 100]
        );
    }
}
