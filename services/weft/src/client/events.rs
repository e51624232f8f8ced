//! `events`.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use clap::builder::PossibleValuesParser;
use weft_api::v1::event::Detail;
use weft_api::v1::{self, WatchEventsRequest};
use weft_mad::printable;
use weft_manager::events::EventKind;

use super::{connect, is_refusal};
use crate::Global;

const RECONNECT_INTERVAL: Duration = Duration::from_millis(500);
/// How far the clocks of two workers may differ, before a failover loses a follower some events.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  weft events --tail 20
  weft events --since 12h --kind change,problem
  weft events --since '2026-03-14 03:00' --until '2026-03-14 04:00' --port leaf-3/19
  weft events --follow --json    One JSON object a line")]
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
    /// Only from this long ago, such as 2h, or from this date and time in UTC
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<SystemTime>,
    /// Only before this, written in the same way
    #[arg(long, value_name = "TIME", value_parser = moment, conflicts_with = "follow")]
    until: Option<SystemTime>,
    /// Only about this port's cable, or this switch or host
    #[arg(long)]
    port: Option<String>,
    /// Only these kinds
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = PossibleValuesParser::new(EventKind::NAMES))]
    kind: Vec<String>,
}

fn moment(text: &str) -> Result<SystemTime, &'static str> {
    let text = text.trim();
    let ago = humantime::parse_duration(text).ok().map(|ago| {
        SystemTime::now().checked_sub(ago).unwrap_or(SystemTime::UNIX_EPOCH).max(SystemTime::UNIX_EPOCH)
    });
    let dated = ["", ":00", " 00:00:00"]
        .iter()
        .find_map(|rest| humantime::parse_rfc3339_weak(&format!("{text}{rest}")).ok());
    ago.or(dated).ok_or("expected a time ago, such as 2h, or one in UTC, such as '2026-03-14 03:00'")
}

/// Where a follower is, in terms that every master knows.
#[derive(Default)]
struct Place {
    request: WatchEventsRequest,
    /// For each origin, the number of the last event that was printed.
    printed: BTreeMap<String, u64>,
    /// No event from before this is to be printed any more.
    floor: Option<SystemTime>,
}

impl Arguments {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let request = WatchEventsRequest {
            after_sequence: self.after,
            tail: self.tail.unwrap_or(0),
            follow: self.follow,
            start_time: self.since.map(Into::into),
            end_time: self.until.map(Into::into),
            port: self.port.unwrap_or_default(),
            kinds: self.kind,
            ..Default::default()
        };
        let (mut place, mut warned_at) = (Place { request, floor: self.since, ..Place::default() }, None);
        loop {
            let error = match place.print_from(global).await {
                Err(error) if self.follow && !place.request.log_id.is_empty() && !is_refusal(&error) => error,
                outcome => return outcome,
            };
            if warned_at.replace(place.request.after_sequence) != Some(place.request.after_sequence) {
                let line = crate::one_line(&error);
                eprintln!("weft: {}; reconnecting", line.split_once("; ").map_or(&*line, |(cause, _)| cause));
            }
            place.request.start_time = place.floor.map(Into::into);
            tokio::time::sleep(RECONNECT_INTERVAL).await;
        }
    }
}

impl Place {
    /// Moves past each event that it prints.
    async fn print_from(&mut self, global: &Global) -> anyhow::Result<()> {
        let mut pages =
            connect(global).await?.events().watch_events(self.request.clone()).await?.into_inner();
        let (mut past, mut missed) = (Vec::new(), 0);
        while let Some(page) = pages.message().await? {
            let request = &mut self.request;
            let has_other_log = !request.log_id.is_empty() && request.log_id != page.log_id;
            if has_other_log
                || page.events.first().is_some_and(|first| first.sequence <= request.after_sequence)
            {
                eprintln!("weft: the master has changed or restarted, so sequence numbers start again");
                request.after_sequence = 0;
            }
            (request.log_id, request.tail, missed) = (page.log_id, 0, missed + page.missed);
            request.after_sequence = page.events.last().map_or(request.after_sequence, |last| last.sequence);
            past.extend(page.events);
            if request.follow {
                self.print(global, std::mem::take(&mut past), std::mem::take(&mut missed))?;
            }
        }
        // A worker learns of another's events later than of its own.
        past.sort_by_key(time);
        self.print(global, past, missed)
    }

    fn print(&mut self, global: &Global, events: Vec<v1::Event>, missed: u64) -> anyhow::Result<()> {
        if missed > 0 {
            eprintln!("weft: {missed} earlier events are no longer kept");
        }
        for event in events {
            if self.request.follow
                && self.printed.get(&event.origin).is_some_and(|&last| event.number <= last && last > 0)
            {
                continue;
            }
            global.print(if global.json { serde_json::to_string(&event)? } else { line(&event) })?;
            let floor = if self.printed.is_empty() { time(&event) } else { time(&event) - CLOCK_SKEW };
            self.floor = self.floor.max(Some(floor));
            self.printed.insert(event.origin, event.number);
        }
        Ok(())
    }
}

fn time(event: &v1::Event) -> SystemTime {
    event.time.and_then(|time| SystemTime::try_from(time).ok()).unwrap_or(SystemTime::UNIX_EPOCH)
}

fn line(event: &v1::Event) -> String {
    let kind = match event.detail {
        Some(Detail::Trap(_)) => "trap",
        Some(Detail::Topology(_)) => "topology",
        Some(Detail::Sweep(_)) => "sweep",
        Some(Detail::Mastership(_)) => "mastership",
        Some(Detail::Change(_)) => "change",
        Some(Detail::Refusal(_)) => "refusal",
        Some(Detail::Denial(_)) => "denial",
        Some(Detail::Problem(_)) => "problem",
        Some(Detail::Omission(_)) => "omission",
        _ => "other",
    };
    let time = humantime::format_rfc3339_millis(time(event));
    format!("{:>5}  {time}  {kind:10}  {}", event.sequence, printable(&event.message))
}
