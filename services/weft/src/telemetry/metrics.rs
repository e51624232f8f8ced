//! A worker's metrics, read from its status and its last report when they are asked for.
//!
//! No label names a port or a node, so the number of series does not grow with the fabric.

use std::sync::Arc;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{AsyncInstrument, Meter};
use weft_api::v1;
use weft_manager::events::EventKind;
use weft_manager::report::{Counts, ProblemKind};
use weft_manager::{Manager, Role};
use weft_server::problem_kind;

use super::log::Log;

type Reading = fn(&Manager) -> u64;

#[rustfmt::skip]
const GAUGES: &[(&str, &str, Reading)] = &[
    ("weft.master", "Whether this worker is the master.", |manager| (manager.status().role == Role::Master).into()),
    ("weft.foreign_master", "Whether this worker defers to another subnet manager.",
     |manager| manager.status().foreign_master.is_some().into()),
    ("weft.store_reachable", "Whether the store answers.", |manager| manager.status().is_store_reachable().into()),
    ("weft.policy_differences", "Settings in which this worker's files and flags differ from the cluster's policy.",
     |manager| manager.status().policy_differences.len() as u64),
    ("weft.paused", "Whether writes to the fabric are paused.", |manager| manager.snapshot().subnet.policy.paused.into()),
    ("weft.settled", "Whether the last sweep left nothing to write.", |manager| manager.is_settled().into()),
    ("weft.links", "Cables with a link.", |manager| counts(manager).links as u64),
    ("weft.active_links", "Links that carry traffic.", |manager| counts(manager).active_links as u64),
    ("weft.unreachable_hosts", "Host ports that have a link, but are not Active or have no route.",
     |manager| counts(manager).unusable_host_ports as u64),
    ("weft.absent_ports", "Ports that have a stored LID and are not on the fabric.",
     |manager| counts(manager).absent_ports as u64),
    ("weft.flapping_links", "Links that routes avoid because they keep failing.",
     |manager| problems(manager, ProblemKind::FlappingLink)),
    ("weft.multicast_groups", "Multicast groups.", |manager| manager.registry().groups().len() as u64),
    ("weft.multicast_members", "Memberships of multicast groups.", |manager| manager.registry().members().len() as u64),
];

#[rustfmt::skip]
const COUNTERS: &[(&str, &str, Reading)] = &[
    ("weft.smps", "Subnet management packets sent.", Manager::smps_sent),
    ("weft.sa_requests", "Requests that reached the SA.", |manager| manager.sa_counts().received),
    ("weft.sa_answers", "Requests that the SA answered with success.", |manager| manager.sa_counts().answered),
    ("weft.sa_refusals", "Requests that the SA answered with an error.", |manager| manager.sa_counts().refused),
];

const SWEEP_SECONDS: [f64; 11] = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0];

pub(super) fn observe(meter: &Meter, manager: &Manager) {
    for &(name, description, read) in GAUGES {
        let series = bound(manager, move |manager, series| series.observe(read(manager), &[]));
        meter.u64_observable_gauge(name).with_description(description).with_callback(series).build();
    }
    for &(name, description, read) in COUNTERS {
        let series = bound(manager, move |manager, series| series.observe(read(manager), &[]));
        meter.u64_observable_counter(name).with_description(description).with_callback(series).build();
    }
    let gauge = meter.u64_observable_gauge("weft.nodes").with_description("Nodes on the fabric.");
    gauge.with_callback(bound(manager, nodes)).build();
    let gauge =
        meter.u64_observable_gauge("weft.problems").with_description("What is wrong with the fabric now.");
    gauge.with_callback(bound(manager, all_problems)).build();
    tokio::spawn(count_events(meter.clone(), manager.clone()));
}

pub(super) fn observe_log(meter: &Meter, log: Arc<Log>) {
    meter
        .u64_observable_counter("weft.dropped_log_lines")
        .with_description("Lines of the log that standard error did not take.")
        .with_callback(move |series| series.observe(log.dropped(), &[]))
        .build();
}

fn bound<Read: Fn(&Manager, &dyn AsyncInstrument<u64>)>(
    manager: &Manager,
    read: Read,
) -> impl Fn(&dyn AsyncInstrument<u64>) + use<Read> {
    let manager = manager.clone();
    move |series| read(&manager, series)
}

fn counts(manager: &Manager) -> Counts {
    manager.snapshot().report.counts
}

fn nodes(manager: &Manager, series: &dyn AsyncInstrument<u64>) {
    let Counts { switches, adapters, routers, .. } = counts(manager);
    for (name, count) in [("switch", switches), ("adapter", adapters), ("router", routers)] {
        series.observe(count as u64, &[KeyValue::new("type", name)]);
    }
}

fn problems(manager: &Manager, kind: ProblemKind) -> u64 {
    manager.problems().open.iter().filter(|problem| problem.kind == kind).count() as u64
}

/// The kinds are the API's, so each one that `weft health` can list has its series.
fn all_problems(manager: &Manager, series: &dyn AsyncInstrument<u64>) {
    let problems = manager.problems();
    for kind in (1..256).filter_map(|number| v1::ProblemKind::try_from(number).ok()) {
        let count = problems.open.iter().filter(|problem| problem_kind(problem.kind) == kind).count();
        let name = kind.as_str_name().trim_start_matches("PROBLEM_KIND_").to_ascii_lowercase();
        series.observe(count as u64, &[KeyValue::new("kind", name)]);
    }
}

async fn count_events(meter: Meter, manager: Manager) {
    let counter = |name, description| {
        let counter = meter.u64_counter(name).with_description(description).build();
        // A series that first appears at 1 shows no increase.
        counter.add(0, &[]);
        counter
    };
    let sweeps = counter("weft.sweeps", "Sweeps that were asked for, or that found or wrote something.");
    let written = counter("weft.writes", "Writes to the fabric in those sweeps.");
    let traps = counter("weft.traps", "Traps that were reported as events.");
    let roles = counter("weft.role_changes", "Changes of this worker's role.");
    let durations =
        meter.f64_histogram("weft.sweep_duration").with_description("How long those sweeps took.");
    let durations = durations.with_unit("s").with_boundaries(SWEEP_SECONDS.into()).build();

    let mut read = 0;
    loop {
        let page = manager.events().wait_after(read).await;
        read = page.end;
        // The log also holds the events of other workers, and of earlier runs.
        for event in page.events.iter().filter(|event| *event.origin == *manager.events().id()) {
            match event.kind {
                EventKind::Sweep { duration, writes, .. } => {
                    sweeps.add(1, &[]);
                    written.add(writes, &[]);
                    durations.record(duration.as_secs_f64(), &[]);
                }
                EventKind::Trap { .. } => traps.add(1, &[]),
                EventKind::Mastership { .. } => roles.add(1, &[]),
                _ => {}
            }
        }
    }
}
