//! The ports' counters.

use std::time::Duration;

use tonic::{Request, Status};
use weft_api::v1::counter_service_server::CounterService;
use weft_api::v1::*;
use weft_fabric::{PortKey, Subnet};
use weft_mad::Counter;
use weft_manager::OperationError;
use weft_manager::counters::{self, PortCounts};

use super::error::failed;
use super::fabric::order;
use super::page::Page;
use super::selection::Selection;
use super::service::{Reply, Service, reply};
use super::show;

impl Service {
    pub(super) fn require_counters(&self) -> Result<Duration, Status> {
        let cause = "the master reads no counters; start it without `--counter-interval off`";
        self.manager.counter_interval().ok_or_else(|| failed(OperationError::Refused(cause.to_owned())))
    }
}

#[tonic::async_trait]
impl CounterService for Service {
    async fn get_counter_trend(&self, _: Request<GetCounterTrendRequest>) -> Reply<GetCounterTrendResponse> {
        let (interval, rounds) = (self.require_counters()?, self.manager.counters().rounds);
        let points = rounds.iter().zip(rounds.iter().skip(1)).map(|(before, round)| {
            let sample = round.since(before);
            TrendPoint {
                end_time: Some(round.ended.into()),
                bits_per_second: sample.bits_per_second(Counter::TransmitData),
                cable_errors: sample.cable_errors(),
                discards: sample.rises[Counter::TransmitDiscards],
            }
        });
        reply(GetCounterTrendResponse { points: points.collect(), interval: interval.try_into().ok() })
    }

    async fn list_port_counters(
        &self,
        request: Request<ListPortCountersRequest>,
    ) -> Reply<ListPortCountersResponse> {
        self.require_counters()?;
        let (request, snapshot) = (request.into_inner(), self.snapshot_in_turn().await);
        let (subnet, counters) = (&snapshot.subnet, self.manager.counters());
        let selection = Selection::of(subnet, &request.parent).map_err(failed)?;
        let ranked = counters.ranked(&snapshot.report.ailments, |port| selection.contains(port));
        let mut keyed = Vec::from_iter((0..).zip(ranked));
        if request.unranked {
            keyed.iter_mut().for_each(|(key, (port, _))| *key = order(*port));
            keyed.sort_unstable();
        }
        let (port_counters, next_page_token) =
            Page::new(request.page_size, &request.page_token)?.fill(keyed, |(port, condition)| {
                of_port(subnet, port, condition, &counters.get(port).unwrap_or_default(), request.with_rates)
            });
        let round = counters.round.map(|round| CounterRound {
            end_time: Some(round.ended.into()),
            duration: round.duration.try_into().ok(),
            ports_read: round.ports_read as u32,
            ports_unread: round.ports_unread as u32,
        });
        reply(ListPortCountersResponse { port_counters, next_page_token, round })
    }
}

fn of_port(
    subnet: &Subnet,
    key: PortKey,
    condition: counters::Condition,
    counts: &PortCounts,
    with_rates: bool,
) -> PortCounters {
    let (fabric, window) = (subnet.fabric(), counts.window());
    let port = fabric.find_port(key);
    let condition = match condition {
        counters::Condition::Sound => Condition::Sound,
        counters::Condition::Congested => Condition::Congested,
        counters::Condition::Errors => Condition::Errors,
        counters::Condition::Dropping => Condition::Dropping,
        counters::Condition::Failing => Condition::Failing,
    };
    let reading = |counter: Counter| CounterReading {
        name: counter.name().to_owned(),
        total: counts.totals[counter],
        recent: window.rises[counter],
        per_second: counts.samples.last().map_or(0.0, |last| last.per_second(counter)),
        saturated: counts.saturated.contains(counter),
        rates: counts
            .samples
            .iter()
            .filter(|_| with_rates)
            .map(|sample| sample.per_second(counter))
            .collect(),
    };
    PortCounters {
        port: Some(show::reference(subnet, key)),
        peer: port.and_then(|port| fabric.port(port).peer).map(|peer| show::reference_to(subnet, peer)),
        condition: condition.into(),
        window: Duration::from_millis(window.milliseconds).try_into().ok(),
        cable_errors: window.cable_errors(),
        bit_error_rate: port
            .and_then(|port| fabric.rate(port))
            .map_or(0.0, |rate| window.error_rate(rate.megabits())),
        counters: counts.offered.iter().map(reading).collect(),
    }
}
