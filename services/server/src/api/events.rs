//! The event stream.

use futures::StreamExt;
use tonic::{Request, Status};
use weft_api::v1::event::Detail;
use weft_api::v1::event_service_server::EventService;
use weft_api::v1::*;
use weft_mad::printable;
use weft_manager::Manager;
use weft_manager::events::{self, EventKind, EventPage};

use super::error::no_master;
use super::service::{Replies, Reply, Service, reply};
use super::{names, outcome, workers};

#[tonic::async_trait]
impl EventService for Service {
    type WatchEventsStream = Replies<WatchEventsResponse>;

    async fn watch_events(&self, request: Request<WatchEventsRequest>) -> Reply<Self::WatchEventsStream> {
        let (request, latest) = (request.into_inner(), self.manager.events().latest());
        let is_this_log =
            [self.log_id.as_str(), ""].contains(&request.log_id.as_str()) && request.after_sequence <= latest;
        let start = if is_this_log { request.after_sequence } else { 0 };
        let start =
            if request.tail == 0 { start } else { start.max(latest.saturating_sub(request.tail.into())) };
        let end = if request.follow { u64::MAX } else { latest };
        // A page is read only when the client has room for it, so nothing queues for a slow one.
        let pages = futures::stream::try_unfold((self.clone(), start), move |(service, place)| async move {
            if place >= end {
                return Ok(None);
            }
            let page = next_page(&service.manager, place).await?;
            let place = page.events.last().map_or(place, |event| event.sequence);
            let events = page.events.iter().map(|event| show(event)).collect();
            let response =
                WatchEventsResponse { log_id: service.log_id.clone(), missed: page.missed, events };
            Ok(Some((response, (service, place))))
        });
        reply(pages.boxed())
    }
}

async fn next_page(manager: &Manager, place: u64) -> Result<EventPage, Status> {
    let mut status = manager.watch_status();
    tokio::select! {
        biased;
        page = manager.events().wait_after(place) => Ok(page),
        _ = status.wait_for(|status| !status.role.holds_lease()) => Err(no_master("the master changed")),
    }
}

fn show(event: &events::Event) -> Event {
    let name = |port: &Option<_>| port.map(names::of_port).unwrap_or_default();
    let detail = match &event.kind {
        EventKind::Trap { number, issuer, port } => {
            Detail::Trap(TrapEvent { number: number.0.into(), issuer_lid: issuer.0.into(), port: name(port) })
        }
        EventKind::Topology { change, port, peer } => {
            let change = match change {
                events::TopologyChange::LinkUp => TopologyChange::LinkUp,
                events::TopologyChange::LinkDown => TopologyChange::LinkDown,
                events::TopologyChange::NodeAdded => TopologyChange::NodeAdded,
                events::TopologyChange::NodeRemoved => TopologyChange::NodeRemoved,
                events::TopologyChange::NodeRenamed => TopologyChange::NodeRenamed,
            };
            Detail::Topology(TopologyEvent {
                change: change.into(),
                port: names::of_port(*port),
                peer: name(peer),
            })
        }
        &EventKind::Sweep { ref cause, duration, smps, writes } => Detail::Sweep(SweepEvent {
            cause: printable(cause),
            duration: duration.try_into().ok(),
            smps,
            writes,
        }),
        EventKind::Mastership { role } => {
            let role = weft_manager::Role::named(role).map(workers::role).unwrap_or_default();
            Detail::Mastership(MastershipEvent { role: role.into() })
        }
        EventKind::Change { caller } => Detail::Change(ChangeEvent { caller: printable(caller) }),
        &EventKind::Problem { kind, ref port, resolved } => Detail::Problem(ProblemEvent {
            kind: outcome::problem_kind(kind).into(),
            port: name(port),
            resolved,
        }),
        EventKind::Omitted => Detail::Omission(OmissionEvent {}),
    };
    Event {
        sequence: event.sequence,
        time: Some(event.time.into()),
        message: event.message.clone(),
        detail: Some(detail),
    }
}
