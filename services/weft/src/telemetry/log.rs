//! The way to standard error. Lines wait in a bounded queue, so a reader that is stuck stops nothing but the log.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

const QUEUE_BYTES: usize = 4 << 20;
/// How long the log's reader may hold up the exit.
const FLUSH_TIME: Duration = Duration::from_secs(1);

static STANDARD_ERROR: OnceLock<Arc<Log>> = OnceLock::new();

/// Takes over standard error, for panics too.
pub(super) fn start() -> std::io::Result<Arc<Log>> {
    // A descriptor of its own, so that a write that hangs does not hold the lock of `stderr()`.
    let output = File::from(std::io::stderr().as_fd().try_clone_to_owned()?);
    let log = Log::start(output, |lines| {
        tracing::error!(lines, "the log has a gap, since standard error did not take its lines");
    })?;
    // The usual hook writes for itself, and would hold a failed worker's thread on a full pipe.
    let for_panics = log.clone();
    std::panic::set_hook(Box::new(move |panic| {
        let (thread, backtrace) = (std::thread::current(), Backtrace::capture());
        let frames = Some(&backtrace).filter(|it| it.status() == BacktraceStatus::Captured);
        let frames = frames.map(ToString::to_string).unwrap_or_default();
        let text = format!("thread '{}' {panic}\n{frames}", thread.name().unwrap_or_default());
        (&*for_panics).write_all(text.as_bytes()).ok();
    }));
    Ok(STANDARD_ERROR.get_or_init(|| log).clone())
}

/// Writes a process's last words, if it has any, after whatever the log still holds.
pub fn finish(last_line: Option<String>) {
    let last_line = last_line.map(|line| line + "\n").unwrap_or_default();
    match STANDARD_ERROR.get() {
        Some(log) => log.finish(last_line.into()),
        None => drop(std::io::stderr().write_all(last_line.as_bytes())),
    }
}

/// Held by the main thread, whose panic ends the process with the reason still in the queue.
pub struct FlushOnPanic;

impl Drop for FlushOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            finish(None);
        }
    }
}

#[derive(Default)]
pub(super) struct Log {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    lines: VecDeque<Vec<u8>>,
    /// Includes the line that is being written.
    bytes: usize,
    dropped: u64,
    reported: u64,
}

impl Log {
    /// `report` hears how many lines were dropped, once there is room to say so.
    fn start(
        mut output: impl Write + Send + 'static,
        report: impl Fn(u64) + Send + 'static,
    ) -> std::io::Result<Arc<Self>> {
        let log = Arc::new(Self::default());
        let own = log.clone();
        std::thread::Builder::new().name("weft-log".into()).spawn(move || {
            loop {
                own.write_next(&mut output, &report);
            }
        })?;
        Ok(log)
    }

    pub fn dropped(&self) -> u64 {
        self.queue.lock().dropped
    }

    /// One write for each line, which a pipe keeps whole beside other processes' lines.
    fn write_next(&self, output: &mut impl Write, report: &impl Fn(u64)) {
        let mut queue = self.queue.lock();
        self.changed.wait_while(&mut queue, |queue| queue.lines.is_empty());
        let line = queue.lines.pop_front().unwrap_or_default();
        drop(queue);

        let is_written = output.write_all(&line).is_ok();
        let mut queue = self.queue.lock();
        queue.dropped += u64::from(!is_written);
        let unreported = queue.dropped - queue.reported;
        if is_written && unreported > 0 && queue.bytes <= QUEUE_BYTES / 2 {
            queue.reported = queue.dropped;
            parking_lot::MutexGuard::unlocked(&mut queue, || report(unreported));
        }
        queue.bytes -= line.len();
        self.changed.notify_all();
    }

    fn push(&self, queue: &mut Queue, line: Vec<u8>) {
        queue.bytes += line.len();
        queue.lines.push_back(line);
        self.changed.notify_all();
    }

    fn finish(&self, last_line: Vec<u8>) {
        let mut queue = self.queue.lock();
        self.push(&mut queue, last_line);
        self.changed.wait_while_for(&mut queue, |queue| queue.bytes > 0, FLUSH_TIME);
    }
}

/// The formatter writes each event in one call.
impl Write for &Log {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let mut queue = self.queue.lock();
        if queue.bytes < QUEUE_BYTES {
            self.push(&mut queue, line.to_vec());
        } else {
            queue.dropped += 1;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn lines_that_a_stuck_reader_has_no_room_for_are_counted_and_the_rest_arrive_in_order() {
        const LINES: u64 = 10_000;
        let ((reader, writer), (reporter, reports)) = (std::io::pipe().unwrap(), std::sync::mpsc::channel());
        let log = Log::start(writer, move |lines| reporter.send(lines).unwrap()).unwrap();
        for number in 0..LINES {
            (&*log).write_all(format!("{number:01023}\n").as_bytes()).unwrap();
        }
        log.finish(b"the end\n".into());
        let dropped = log.dropped();
        assert!(dropped > 0 && LINES - dropped >= (QUEUE_BYTES / 1024) as u64, "{dropped}");

        let lines = BufReader::new(reader).lines().map(Result::unwrap).take_while(|line| line != "the end");
        let numbers: Vec<u64> = lines.map(|line| line.parse().unwrap()).collect();
        assert!(numbers.is_sorted());
        assert_eq!(numbers.len() as u64 + dropped, LINES);
        assert_eq!(reports.try_iter().collect::<Vec<_>>(), [dropped]);
    }
}
