//! `counters`.

use std::time::Duration;

use weft_api::v1;

use super::output::{count, fields, reference, table, when, word};
use super::{all_pages, connect};
use crate::Global;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  weft counters                 The 20 worst ports
  weft counters gpu07           Every port of a host or a switch
  weft counters leaf-3/19       Every counter of one port, with its rate
  weft counters --all --json")]
pub struct Arguments {
    /// A port, a switch or a host
    port: Option<String>,
    /// How many ports to list [default: 20, or all those of PORT]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..=1000))]
    top: Option<u16>,
    /// List every port, in order of GUID
    #[arg(long, conflicts_with = "top")]
    all: bool,
}

impl Arguments {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let mut service = connect(global).await?.counters();
        let top = self.top.or((!self.all && self.port.is_none()).then_some(20));
        let (parent, page_size) = (self.port.clone().unwrap_or_default(), top.map_or(0, i32::from));
        let mut request =
            v1::ListPortCountersRequest { parent, page_size, unranked: self.all, ..Default::default() };
        let mut found = service.list_port_counters(request.clone()).await?.into_inner();
        request.page_token = std::mem::take(&mut found.next_page_token);
        if top.is_none() && !request.page_token.is_empty() {
            found.port_counters.extend(all_pages!(service, list_port_counters(request).port_counters));
        }
        match found.round {
            None => eprintln!("weft: the first reading of the counters has not ended yet"),
            Some(round) if round.ports_unread > 0 => {
                eprintln!("weft: {} did not answer", count(round.ports_unread, "port"))
            }
            Some(_) => {}
        }
        global.show(&found.port_counters, |ports| match &ports[..] {
            [only] if self.port.is_some() => describe(only),
            _ => table(
                ["Port", "Peer", "Condition", "Errors", "Error rate", "Drops", "Waits/s", "Out", "In"],
                ports.iter().map(row),
            ),
        })
    }
}

fn reading<'a>(port: &'a v1::PortCounters, name: &str) -> Option<&'a v1::CounterReading> {
    port.counters.iter().find(|counter| counter.name == name)
}

fn error_rate(port: &v1::PortCounters) -> String {
    when(port.bit_error_rate > 0.0, &format!("{:.0e}", port.bit_error_rate))
}

fn traffic(port: &v1::PortCounters, name: &str) -> String {
    let text = |words: &v1::CounterReading| {
        format!("{}{:.1} Gb/s", when(words.saturated, ">"), words.per_second * 32.0 / 1e9)
    };
    reading(port, name).map(text).unwrap_or_default()
}

fn row(port: &v1::PortCounters) -> [String; 9] {
    [
        reference(&port.port),
        reference(&port.peer),
        word(port.condition()),
        port.cable_errors.to_string(),
        error_rate(port),
        reading(port, "transmit_discards").map(|drops| drops.recent.to_string()).unwrap_or_default(),
        reading(port, "transmit_wait").map(|wait| format!("{:.0}", wait.per_second)).unwrap_or_default(),
        traffic(port, "transmit_words"),
        traffic(port, "receive_words"),
    ]
}

fn describe(port: &v1::PortCounters) -> String {
    let window = port.window.and_then(|window| Duration::try_from(window).ok()).unwrap_or_default();
    let heading = fields([
        ("Port", reference(&port.port)),
        ("Peer", reference(&port.peer)),
        ("Condition", word(port.condition())),
        ("Error rate", error_rate(port)),
        ("Out", traffic(port, "transmit_words")),
        ("In", traffic(port, "receive_words")),
    ]);
    let row = |counter: &v1::CounterReading| {
        let total = format!("{}{}", when(counter.saturated, ">"), counter.total);
        [counter.name.clone(), total, counter.recent.to_string(), format!("{:.1}", counter.per_second)]
    };
    let recent = format!("Last {:.0} s", window.as_secs_f64());
    format!(
        "{heading}\n\n{}",
        table(["Counter", "Total", &recent, "Per second"], port.counters.iter().map(row))
    )
}
