//! The event log on disk: a line of JSON for each event, under a line with the format's version.

use std::convert::Infallible;
use std::fs::{DirBuilder, File};
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use crate::hub::Hub;
use crate::values::events::Event;
use crate::values::report::{Problem, ProblemKind};

const NAME: &str = "history.jsonl";
const HEADER: &str = r#"{"weft_history":1}"#;
const EXPIRY_INTERVAL: Duration = Duration::from_secs(3600);
const RETRY: Duration = Duration::from_secs(5);
/// The file is written anew once it has this many lines more than twice the log's.
const SLACK: usize = 1000;

/// A disk that fails is a problem, and stops nothing else.
pub(crate) struct HistoryFile {
    hub: Arc<Hub>,
    directory: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The locked directory. Until it is there, the file has not been read, and must not be replaced.
    lock: Option<File>,
    /// `None` while the file has to be written anew.
    file: Option<File>,
    lines: usize,
    /// The sequence number of the last event that was saved.
    saved: u64,
}

impl HistoryFile {
    /// Gives the log what the file holds.
    pub fn open(hub: Arc<Hub>, directory: &Path) -> Arc<Self> {
        let history = Self { hub, directory: directory.to_owned(), state: Mutex::default() };
        // `keep` tries again, and reports a failure.
        let _ = history.load(&mut history.state.lock());
        Arc::new(history)
    }

    pub async fn keep(self: Arc<Self>) -> Infallible {
        loop {
            let saved = self.clone().save().await;
            let problem = saved.as_ref().err().map(|error| {
                let message = format!(
                    "the history is not being saved in {}: {error}; check that directory, or give another with \
                     --history-dir",
                    self.directory.display()
                );
                Problem::general(ProblemKind::Worker, message)
            });
            self.hub.post("history", problem);
            match saved {
                Ok(place) => drop(timeout(EXPIRY_INTERVAL, self.hub.events.wait_after(place)).await),
                Err(_) => sleep(RETRY).await,
            }
        }
    }

    /// Returns the sequence number up to which the log is saved.
    pub async fn save(self: Arc<Self>) -> io::Result<u64> {
        let work = move || {
            let mut state = self.state.lock();
            self.load(&mut state)?;
            self.write(&mut state).map(|()| state.saved)
        };
        tokio::task::spawn_blocking(work).await?
    }

    fn load(&self, state: &mut State) -> io::Result<()> {
        if state.lock.is_some() {
            return Ok(());
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        let lock = File::open(&self.directory)?;
        lock.try_lock().map_err(|_| io::Error::other("another worker keeps its history there"))?;
        match File::open(self.directory.join(NAME)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            file => self.hub.events.merge(read(BufReader::new(file?))?),
        }
        state.lock = Some(lock);
        Ok(())
    }

    fn write(&self, state: &mut State) -> io::Result<()> {
        let log = &self.hub.events;
        let is_outgrown = log.expire(SystemTime::now()) || state.lines > 2 * log.count() + SLACK;
        let Some(file) = state.file.take().filter(|_| !is_outgrown) else { return self.replace(state) };
        while state.saved < log.latest() {
            let page = log.after(state.saved);
            append(&file, &page.events)?;
            (state.saved, state.lines) = (page.end, state.lines + page.events.len());
        }
        file.sync_data()?;
        state.file = Some(file);
        Ok(())
    }

    fn replace(&self, state: &mut State) -> io::Result<()> {
        let (latest, events) = (self.hub.events.latest(), self.hub.events.all());
        let draft = self.directory.join(NAME).with_added_extension("new");
        let mut file = File::create(&draft)?;
        writeln!(file, "{HEADER}")?;
        append(&file, &events)?;
        file.sync_data()?;
        std::fs::rename(draft, self.directory.join(NAME))?;
        state.saved = events.last().map_or(latest, |last| last.sequence.max(latest));
        (state.file, state.lines) = (Some(file), events.len());
        Ok(())
    }
}

fn append(file: &File, events: &[Arc<Event>]) -> io::Result<()> {
    let mut writer = BufWriter::new(file);
    events.iter().try_for_each(|event| writeln!(writer, "{}", event.to_line()))?;
    writer.flush()
}

/// A line that a crash has cut short is passed over.
fn read(file: impl BufRead) -> io::Result<Vec<Event>> {
    let mut lines = file.split(b'\n');
    if lines.next().transpose()?.is_some_and(|header| header.trim_ascii() != HEADER.as_bytes()) {
        return Err(io::Error::other(format!("{NAME} is not a history of version 1, and is left as it is")));
    }
    lines.filter_map(|line| line.map(|line| serde_json::from_slice(&line).ok()).transpose()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::values::events::{EventKind, Retention};

    fn hub(name: &str) -> Arc<Hub> {
        Arc::new(Hub::new(name, Retention { events_per_kind: 10, ..Retention::default() }))
    }

    #[test]
    fn version_1_reads_and_writes_as_it_was_released() {
        let text = include_str!("version-1.jsonl");
        let lines = read(text.as_bytes()).unwrap().into_iter().map(|event| event.to_line());
        assert_eq!(Vec::from_iter(lines), Vec::from_iter(text.lines().skip(1)));
    }

    #[tokio::test]
    async fn the_file_stays_small_and_outlasts_a_torn_line() {
        let (directory, first) = (tempfile::tempdir().unwrap(), hub("a"));
        let (history, path) =
            (HistoryFile::open(first.clone(), directory.path()), directory.path().join(NAME));
        for number in 0..3000 {
            first.events.record(EventKind::Omitted, number.to_string());
            if number % 10 == 9 {
                history.clone().save().await.unwrap();
            }
        }
        assert!(HistoryFile::open(hub("twin"), directory.path()).save().await.is_err());
        drop(history);
        let text = std::fs::read_to_string(&path).unwrap();
        assert!(text.lines().count() < SLACK + 50);
        std::fs::write(&path, &text[..text.len() - 9]).unwrap();
        let second = hub("b");
        HistoryFile::open(second.clone(), directory.path());
        assert_eq!(second.events.all().last().unwrap().message, "2998");
    }

    #[tokio::test]
    async fn a_file_of_a_later_version_is_left_alone() {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join(NAME), "{\"weft_history\":2}\n").unwrap();
        assert!(HistoryFile::open(hub("a"), directory.path()).save().await.is_err());
        assert_eq!(std::fs::read_to_string(directory.path().join(NAME)).unwrap(), "{\"weft_history\":2}\n");
    }
}
