//! What a worker watches, and how much of it it keeps.

use std::path::{Path, PathBuf};
use std::time::Duration;

use weft_manager::Config;

use super::duration_within;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Counters and history")]
pub struct MonitorArgs {
    /// How often to read every port's counters, or `off` [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = interval)]
    counter_interval: Option<Interval>,
    /// The share of wrong bits above which a cable is failing [default: 1e-12]
    #[arg(long, value_name = "RATE", value_parser = error_rate)]
    cable_error_rate: Option<f64>,
    /// Keep the history of events in this directory [default: that of --state-dir, or else only in memory]
    #[arg(long, value_name = "DIR")]
    history_dir: Option<PathBuf>,
    /// How long to keep an event [default: 30days]
    #[arg(long, value_name = "TIME", value_parser = duration_within("1h", "10years"))]
    history_age: Option<Duration>,
    /// How many events of each kind to keep [default: 10000]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1000..=1_000_000))]
    history_events: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
struct Interval(Option<Duration>);

fn interval(text: &str) -> Result<Interval, String> {
    match text.eq_ignore_ascii_case("off") {
        true => Ok(Interval(None)),
        false => duration_within("100ms", "1day")(text)
            .map(|time| Interval(Some(time)))
            .map_err(|cause| cause + ", or off"),
    }
}

fn error_rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (1e-18..=1e-3).contains(rate)).ok_or("expected a rate from 1e-18 to 1e-3")
}

impl MonitorArgs {
    pub fn configure(&self, config: &mut Config, state_dir: Option<&Path>) {
        let Config { monitoring, retention, history_directory, .. } = config;
        monitoring.interval = self.counter_interval.map_or(monitoring.interval, |interval| interval.0);
        monitoring.error_rate = self.cable_error_rate.unwrap_or(monitoring.error_rate);
        retention.age = self.history_age.unwrap_or(retention.age);
        retention.events_per_kind =
            self.history_events.map_or(retention.events_per_kind, |count| count as usize);
        *history_directory = self.history_dir.as_deref().or(state_dir).map(Path::to_owned);
    }
}
