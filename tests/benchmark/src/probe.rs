//! A host that keeps asking the SA for one path. It runs as a child of this program, and prints each answer.

use std::process::Command;
use std::time::{Duration, Instant};

use weft_mad::Lid;
use weft_tests::{Host, Ibsim, Process};

const PAUSE: Duration = Duration::from_millis(10);
const TIMEOUT: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Arguments {
    destination: u16,
}

impl Arguments {
    pub fn run(self) -> ! {
        let (mut host, start) = (Host::open(TIMEOUT), Instant::now());
        loop {
            if let Some(own) = host.read_own_port()
                && host.path(own.lid(), Lid(self.destination)) == Some(true)
            {
                println!("{} {}", start.elapsed().as_micros(), own.master_sm_lid().0);
            }
            std::thread::sleep(PAUSE);
        }
    }
}

struct Answer {
    at: Duration,
    master: Lid,
}

pub struct Probe(Process);

impl Probe {
    /// Returns once `node` has been given a path to `destination`.
    pub fn start(ibsim: &Ibsim, node: &str, destination: Lid) -> anyhow::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["probe", &destination.0.to_string()]);
        let probe = Self(Process::spawn(ibsim.attach(node, &mut command)));
        probe.0.wait_until("a path", || !answers(&probe.0.log()).is_empty());
        Ok(probe)
    }

    /// The longest time between two answers, once a new master has answered for `steady`.
    pub fn silence_of_takeover(&self, steady: Duration) -> Duration {
        let mut found = None;
        self.0.wait_until("a new master's answers", || {
            found = silence_of_takeover(&answers(&self.0.log()), steady);
            found.is_some()
        });
        found.unwrap_or_default()
    }
}

fn answers(log: &str) -> Vec<Answer> {
    let answer = |line: &str| {
        let (at, master) = line.strip_suffix('\n')?.split_once(' ')?;
        Some(Answer { at: Duration::from_micros(at.parse().ok()?), master: Lid(master.parse().ok()?) })
    };
    log.split_inclusive('\n').filter_map(answer).collect()
}

fn silence_of_takeover(answers: &[Answer], steady: Duration) -> Option<Duration> {
    let (first, last) = answers.first().zip(answers.last())?;
    let takeover = answers.iter().find(|answer| answer.master != first.master)?;
    let longest = answers.windows(2).map(|pair| pair[1].at - pair[0].at).max();
    longest.filter(|_| last.at - takeover.at >= steady)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silence_after_the_takeover_counts_and_a_line_half_written_does_not() {
        let silence = |log| silence_of_takeover(&answers(log), Duration::from_micros(500));
        assert_eq!(silence("10 1\n900 1\n"), None);
        assert_eq!(silence("10 1\n110 27\n900 2"), None);
        assert_eq!(silence("10 1\n110 27\n120 27\n900 27\n"), Some(Duration::from_micros(780)));
    }
}
