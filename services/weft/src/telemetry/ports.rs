//! Metrics of the ports' counters: sums over the fabric, and series that name ports.

use std::sync::Arc;
use std::time::SystemTime;

use opentelemetry::KeyValue;
use opentelemetry::metrics::Meter;
use opentelemetry_sdk::metrics::{Instrument, Stream};
use parking_lot::Mutex;
use weft_fabric::{PortKey, Subnet};
use weft_mad::Counter;
use weft_manager::counters::{Condition, Round};
use weft_manager::{Manager, Role};

/// A storm of congestion must not make series by the thousand.
const MOST_TROUBLED: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(super) enum PortSeries {
    /// The 200 worst of those that count errors or drop packets
    Troubled,
    All,
    None,
}

/// Each with its counter, and how much one step of that is.
const TOTALS: [(&str, &str, Counter, u64); 6] = [
    ("weft.port.symbol_errors", "Symbol errors at a port.", Counter::SymbolErrors, 1),
    ("weft.port.receive_errors", "Packets that reached a port with an error.", Counter::ReceiveErrors, 1),
    ("weft.port.transmit_discards", "Packets that a port dropped.", Counter::TransmitDiscards, 1),
    (
        "weft.port.transmit_wait",
        "Ticks in which a port had data and could not send.",
        Counter::TransmitWait,
        1,
    ),
    ("weft.port.transmit_bytes", "Data that a port has sent.", Counter::TransmitData, 4),
    ("weft.port.receive_bytes", "Data that a port has received.", Counter::ReceiveData, 4),
];

struct Row {
    labels: [KeyValue; 4],
    totals: [u64; TOTALS.len()],
    error_rate: f64,
}

/// Made once for each round, when they are first asked for.
struct Rows {
    manager: Manager,
    wanted: PortSeries,
    made: Mutex<(Option<Round>, Arc<[Row]>)>,
}

/// Lifts OpenTelemetry's limit of 2,000 series.
pub(super) fn view(instrument: &Instrument) -> Option<Stream> {
    instrument
        .name()
        .starts_with("weft.port.")
        .then(|| Stream::builder().with_cardinality_limit(1 << 20).build().ok())?
}

pub(super) fn observe(meter: &Meter, manager: &Manager, wanted: PortSeries) {
    let rows = Arc::new(Rows { manager: manager.clone(), wanted, made: Mutex::default() });
    for (index, (name, description, ..)) in TOTALS.into_iter().enumerate() {
        let (rows, counter) =
            (rows.clone(), meter.u64_observable_counter(name).with_description(description));
        counter
            .with_callback(move |series| {
                rows.get().iter().for_each(|row| series.observe(row.totals[index], &row.labels))
            })
            .build();
    }
    let gauge = meter
        .f64_observable_gauge("weft.port.bit_error_rate")
        .with_description("The share of wrong bits at a port.");
    let own = rows.clone();
    gauge
        .with_callback(move |series| {
            own.get().iter().for_each(|row| series.observe(row.error_rate, &row.labels))
        })
        .build();

    let counter =
        meter.u64_observable_counter("weft.fabric_counts").with_description("What all ports have counted.");
    let own = rows.clone();
    let sums = counter.with_callback(move |series| {
        let Some(round) = own.round() else { return };
        Counter::all().for_each(|it| series.observe(round.rises[it], &[KeyValue::new("counter", it.name())]));
    });
    sums.build();
    if let Some(interval) = manager.counter_interval() {
        let gauge = meter
            .f64_observable_gauge("weft.reading_interval_seconds")
            .with_description("How often counters are read.");
        gauge.with_callback(move |series| series.observe(interval.as_secs_f64(), &[])).build();
    }
    type Reading = fn(Round) -> f64;
    let gauges: [(&str, &str, Reading); 3] = [
        ("weft.unread_ports", "Ports whose counters could not be read.", |round| round.ports_unread as f64),
        ("weft.reading_round_seconds", "How long reading all counters took.", |round| {
            round.duration.as_secs_f64()
        }),
        ("weft.reading_age_seconds", "How long ago that ended.", |round| {
            SystemTime::now().duration_since(round.ended).unwrap_or_default().as_secs_f64()
        }),
    ];
    for (name, description, read) in gauges {
        let (rows, gauge) = (rows.clone(), meter.f64_observable_gauge(name).with_description(description));
        gauge
            .with_callback(move |series| {
                rows.round().into_iter().for_each(|round| series.observe(read(round), &[]))
            })
            .build();
    }
}

impl Rows {
    /// A former master's figures are stale.
    fn round(&self) -> Option<Round> {
        self.manager
            .counters()
            .round
            .filter(|_| !matches!(self.manager.status().role, Role::Standby | Role::Offline))
    }

    fn get(&self) -> Arc<[Row]> {
        let (round, mut made) = (self.round().filter(|_| self.wanted != PortSeries::None), self.made.lock());
        if made.0 != round {
            *made = (round, round.map(|_| self.make()).unwrap_or_default());
        }
        made.1.clone()
    }

    fn make(&self) -> Arc<[Row]> {
        let (snapshot, counters) = (self.manager.snapshot(), self.manager.counters());
        let mut ports = counters.ranked(&snapshot.report.ailments, |_| true);
        if self.wanted == PortSeries::Troubled {
            ports.truncate(
                ports.partition_point(|&(_, condition)| condition >= Condition::Errors).min(MOST_TROUBLED),
            );
        }
        let row = |(port, _): (PortKey, Condition)| {
            let (counts, fabric) = (counters.get(port)?, snapshot.subnet.fabric());
            Some(Row {
                labels: labels(&snapshot.subnet, port)?,
                totals: TOTALS.map(|(.., counter, step)| counts.totals[counter].saturating_mul(step)),
                error_rate: counts.window().error_rate(fabric.rate(fabric.find_port(port)?)?.megabits()),
            })
        };
        ports.into_iter().filter_map(row).collect()
    }
}

fn labels(subnet: &Subnet, key: PortKey) -> Option<[KeyValue; 4]> {
    let (fabric, port) = (subnet.fabric(), subnet.fabric().find_port(key)?);
    let [name, peer_name] =
        [port, fabric.port(port).peer?].map(|end| subnet.policy.node_name(fabric.node(end.node)));
    Some([
        KeyValue::new("guid", key.node.to_string()),
        KeyValue::new("port", key.number.to_string()),
        KeyValue::new("name", name),
        KeyValue::new("peer", format!("{peer_name}/{}", fabric.port(port).peer?.number)),
    ])
}
