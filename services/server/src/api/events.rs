//! The event stream.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::StreamExt;
use tonic::{Request, Status};
use weft_api::v1::event::Detail;
use weft_api::v1::event_service_server::EventService;
use weft_api::v1::*;
use weft_fabric::PortKey;
use weft_mad::{PortGuid, printable};
use weft_manager::events::{self, EventKind, EventPage};
use weft_manager::{EventLog, Manager};

use super::error::{failed, invalid, no_master};
use super::selection::Selection;
use super::service::{Replies, Reply, Service, reply};
use super::view::View;
use super::{names, outcome, workers};

/// Which events a caller wants.
struct Wanted {
    times: Range<SystemTime>,
    ports: Selection,
    kinds: BTreeSet<String>,
    /// Up to this sequence number, only the events of this worker's own run.
    own_until: u64,
    /// For a tenant: its name, and its ports.
    tenant: Option<(String, BTreeSet<PortKey>)>,
}

impl Wanted {
    fn new(
        service: &Service,
        view: &View,
        request: &WatchEventsRequest,
        own_until: u64,
    ) -> Result<Self, Status> {
        let time = |field, given: Option<prost_types::Timestamp>, default| {
            given.map_or(Ok(default), SystemTime::try_from).map_err(|error| invalid(field, error))
        };
        let never = SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 40);
        let kinds = BTreeSet::from_iter(request.kinds.iter().map(|kind| kind.to_lowercase()));
        if let Some(kind) = kinds.iter().find(|kind| !EventKind::NAMES.contains(&kind.as_str())) {
            let known = EventKind::NAMES.join(", ");
            return Err(invalid("kinds", format_args!("{kind:?} is no kind of event; use one of {known}")));
        }
        let subnet = view.subnet(service.subnet());
        let expected = if view.is_limited() { Default::default() } else { service.expected(&subnet) };
        let tenant = view.0.as_ref().map(|scope| {
            // A port whose link is down is on no fabric, and its tenant wants to know just that.
            let cabling = service.expected(&service.subnet());
            let own = cabling.ends().filter(|end| {
                !end.is_switch
                    && end
                        .port_guid
                        .or(end.guid.map(|it| PortGuid(it.0)))
                        .is_some_and(|it| scope.has_port(it))
            });
            (scope.tenant.clone(), own.filter_map(|end| end.key()).collect())
        });
        Ok(Self {
            times: time("start_time", request.start_time, SystemTime::UNIX_EPOCH)?
                ..time("end_time", request.end_time, never)?,
            ports: Selection::ever(&subnet, &expected, &request.port).map_err(failed)?,
            kinds,
            own_until,
            tenant,
        })
    }

    fn admits(&self, event: &events::Event, log: &EventLog) -> bool {
        self.times.contains(&event.time)
            && (self.kinds.is_empty() || self.kinds.contains(event.kind.name()))
            && (self.ports == Selection::All
                || event.kind.ports().into_iter().any(|port| self.ports.contains(port)))
            && (event.sequence > self.own_until || *event.origin == *log.id())
            && self.retold(event).is_some()
    }

    /// A tenant hears of its own changes and of its own links, in words that name nothing else.
    fn retold<'a>(&self, event: &'a events::Event) -> Option<Cow<'a, events::Event>> {
        use events::TopologyChange::{LinkDown, LinkUp, NodeAdded, NodeRemoved};
        let Some((tenant, ports)) = &self.tenant else { return Some(Cow::Borrowed(event)) };
        let is_own = |caller: &str| caller.split(' ').next() == Some(tenant);
        let (kind, message) = match &event.kind {
            EventKind::Change { caller, .. } if is_own(caller) => return Some(Cow::Borrowed(event)),
            EventKind::Refusal { caller, .. } if is_own(caller) => {
                (event.kind.clone(), format!("a change by {tenant} was refused"))
            }
            &EventKind::Topology {
                change: change @ (LinkUp | LinkDown | NodeAdded | NodeRemoved), ..
            } => {
                let port = event.kind.ports().into_iter().find(|port| ports.contains(port))?;
                let state = if matches!(change, LinkUp | NodeAdded) { "up" } else { "down" };
                (
                    EventKind::Topology { change, port, peer: None },
                    format!("the link of port {port} is {state}"),
                )
            }
            _ => return None,
        };
        Some(Cow::Owned(events::Event { kind, message, ..event.clone() }))
    }
}

#[tonic::async_trait]
impl EventService for Service {
    type WatchEventsStream = Replies<WatchEventsResponse>;

    async fn watch_events(&self, request: Request<WatchEventsRequest>) -> Reply<Self::WatchEventsStream> {
        let (view, request, log) = (View::of(&request), request.into_inner(), self.manager.events());
        let latest = log.latest();
        let is_this_log =
            [log.id(), ""].contains(&request.log_id.as_str()) && request.after_sequence <= latest;
        // Whoever followed another master has had the history.
        let own_until = if is_this_log || request.start_time.is_some() { 0 } else { latest };
        let wanted = Arc::new(Wanted::new(self, &view, &request, own_until)?);
        let mut start = if is_this_log { request.after_sequence } else { 0 };
        if request.tail > 0 || request.start_time.is_some() && start == 0 {
            let past =
                log.all().into_iter().filter(|event| event.sequence <= latest && wanted.admits(event, log));
            let first =
                past.rev().take(if request.tail == 0 { usize::MAX } else { request.tail as usize }).last();
            start = start.max(first.map_or(latest, |first| first.sequence - 1));
        }
        let (end, counts_gaps_after) =
            (if request.follow { u64::MAX } else { latest }, request.start_time.map_or(0, |_| latest));
        // A page is read only when the client has room for it, so nothing queues for a slow one.
        let pages = futures::stream::try_unfold((self.manager.clone(), start), move |(manager, place)| {
            let wanted = wanted.clone();
            async move {
                if place >= end {
                    return Ok(None);
                }
                let (page, log) = (next_page(&manager, place).await?, manager.events());
                let events = page
                    .events
                    .iter()
                    .filter(|event| wanted.admits(event, log))
                    .filter_map(|event| Some(show(&*wanted.retold(event)?)));
                let missed =
                    if place < counts_gaps_after || wanted.tenant.is_some() { 0 } else { page.missed };
                let response =
                    WatchEventsResponse { log_id: log.id().to_owned(), missed, events: events.collect() };
                Ok(Some((response, (manager, page.end))))
            }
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
        EventKind::Change { caller, ports } => Detail::Change(asked_for(caller, ports)),
        EventKind::Refusal { caller, ports } => Detail::Refusal(asked_for(caller, ports)),
        EventKind::Denial { address } => Detail::Denial(DenialEvent { address: address.to_string() }),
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
        origin: printable(&event.origin),
        number: event.number,
    }
}

fn asked_for(caller: &str, ports: &[PortKey]) -> ChangeEvent {
    ChangeEvent { caller: printable(caller), ports: ports.iter().copied().map(names::of_port).collect() }
}
