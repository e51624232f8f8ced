//! `events`.

use std::time::{Duration, SystemTime};

use weft_api::v1::event::Detail;
use weft_api::v1::{self, WatchEventsRequest};
use weft_mad::printable;

use super::{connect, is_refusal};
use crate::Global;

const RECONNECT_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  weft events --tail 20\n  weft events --follow --json    One JSON object a line"
)]
pub struct Arguments {
    /// Keep printing new events, through failovers and restarts
    #[arg(long, short)]
    follow: bool,
    /// Start after the event with this sequence number
    #[arg(long, value_name = "SEQUENCE", default_value_t = 0)]
    after: u64,
    /// Print only this many of the past events
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    tail: Option<u32>,
}

impl Arguments {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (after_sequence, tail, follow) = (self.after, self.tail.unwrap_or(0), self.follow);
        let mut place = WatchEventsRequest { after_sequence, tail, follow, log_id: String::new() };
        let mut warned_at = None;
        loop {
            let error = match print_from(global, &mut place).await {
                Err(error) if follow && !place.log_id.is_empty() && !is_refusal(&error) => error,
                outcome => return outcome,
            };
            if warned_at.replace(place.clone()).as_ref() != Some(&place) {
                let line = crate::one_line(&error);
                eprintln!("weft: {}; reconnecting", line.split_once("; ").map_or(&*line, |(cause, _)| cause));
            }
            tokio::time::sleep(RECONNECT_INTERVAL).await;
        }
    }
}

/// Moves `place` past each event that it prints.
async fn print_from(global: &Global, place: &mut WatchEventsRequest) -> anyhow::Result<()> {
    let mut pages = connect(global).await?.events().watch_events(place.clone()).await?.into_inner();
    while let Some(page) = pages.message().await? {
        if page.missed > 0 {
            eprintln!("weft: {} earlier events are no longer kept", page.missed);
        }
        let has_other_log = !place.log_id.is_empty() && place.log_id != page.log_id;
        if has_other_log || page.events.first().is_some_and(|first| first.sequence <= place.after_sequence) {
            eprintln!("weft: the master has changed or restarted, so sequence numbers start again");
            place.after_sequence = 0;
        }
        (place.log_id, place.tail) = (page.log_id, 0);
        for event in &page.events {
            global.print(if global.json { serde_json::to_string(event)? } else { line(event) })?;
            place.after_sequence = event.sequence;
        }
    }
    Ok(())
}

fn line(event: &v1::Event) -> String {
    let kind = match event.detail {
        Some(Detail::Trap(_)) => "trap",
        Some(Detail::Topology(_)) => "topology",
        Some(Detail::Sweep(_)) => "sweep",
        Some(Detail::Mastership(_)) => "mastership",
        Some(Detail::Change(_)) => "change",
        Some(Detail::Problem(_)) => "problem",
        Some(Detail::Omission(_)) => "omission",
        _ => "other",
    };
    let time = event.time.and_then(|time| SystemTime::try_from(time).ok()).unwrap_or(SystemTime::UNIX_EPOCH);
    format!(
        "{:>5}  {}  {kind:10}  {}",
        event.sequence,
        humantime::format_rfc3339_millis(time),
        printable(&event.message)
    )
}
