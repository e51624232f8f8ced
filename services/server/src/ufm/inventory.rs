//! Ports, systems, links and events, in UFM's shapes.

use std::time::SystemTime;

use axum::Json;
use futures::TryStreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use weft_api::v1;
use weft_api::v1::event::Detail;
use weft_api::v1::event_service_client::EventServiceClient;
use weft_api::v1::fabric_service_client::FabricServiceClient;

use super::input::Query;
use super::shapes::{Nothing, PortFilter, PortView, bare};
use super::{Answer, Inner, all_pages};

const NEWEST_EVENTS: u32 = 1000;

pub(super) async fn ports(inner: Inner, Query(filter): Query<PortFilter>) -> Answer<Vec<PortView>> {
    let request = v1::ListPortsRequest { node_kind: filter.node_kind().into(), ..Default::default() };
    Ok(Json(
        all_pages!(inner, FabricServiceClient.list_ports(request).ports)
            .iter()
            .filter_map(PortView::new)
            .collect(),
    ))
}

pub(super) async fn virtual_ports(inner: Inner, _: Query<Nothing>) -> Answer<Vec<Value>> {
    let request = v1::ListPortsRequest { node_kind: v1::NodeKind::Adapter.into(), ..Default::default() };
    let ports = all_pages!(inner, FabricServiceClient.list_ports(request).ports);
    let all = ports
        .iter()
        .flat_map(|port| port.virtualization.iter().flat_map(|it| &it.ports).map(move |it| (port, it)));
    let show = |(port, function): (&v1::Port, &v1::VirtualPort)| {
        let lid = if function.lid == 0 { port.lid } else { function.lid };
        json!({"virtual_port_guid": bare(&function.guid), "virtual_port_lid": lid, "port_guid": bare(&port.guid)})
    };
    Ok(Json(all.map(show).collect()))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SystemFilter {
    #[serde(rename = "type")]
    kind: Option<SystemKind>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum SystemKind {
    Host = v1::NodeKind::Adapter as isize,
    Switch = v1::NodeKind::Switch as isize,
    Router = v1::NodeKind::Router as isize,
}

/// Each adapter is a system, under its host's name.
pub(super) async fn systems(inner: Inner, Query(filter): Query<SystemFilter>) -> Answer<Vec<Value>> {
    let request =
        v1::ListPortsRequest { node_kind: filter.kind.map_or(0, |kind| kind as i32), ..Default::default() };
    let ports = all_pages!(inner, FabricServiceClient.list_ports(request).ports);
    let show = |ports: &[v1::Port]| {
        let (first, guid) = (&ports[0], bare(&ports[0].node_guid));
        let (kind, name) = match first.node_kind() {
            v1::NodeKind::Switch => ("switch", first.node_display_name.as_str()),
            v1::NodeKind::Router => ("router", first.node_display_name.as_str()),
            _ => ("host", first.node_display_name.split(' ').next().unwrap_or_default()),
        };
        let names =
            ports.iter().filter(|port| port.number > 0).filter_map(PortView::new).map(|port| port.name);
        json!({
            "guid": guid, "system_guid": guid, "system_name": name, "type": kind, "ip": "0.0.0.0",
            "technology": ports.iter().max_by_key(|port| port.rate_mbps).map(|port| &port.speed),
            "ports": Vec::from_iter(names),
        })
    };
    Ok(Json(ports.chunk_by(|one, other| one.node_guid == other.node_guid).map(show).collect()))
}

pub(super) async fn links(inner: Inner, _: Query<Nothing>) -> Answer<Vec<Value>> {
    let request = v1::ListNodesRequest { kind: v1::NodeKind::Switch.into(), ..Default::default() };
    let switches = all_pages!(inner, FabricServiceClient.list_nodes(request).nodes);
    let switches = std::collections::BTreeSet::from_iter(switches.into_iter().map(|node| node.guid));
    let describe = |end: &v1::PortReference| match switches.contains(&end.node_guid) {
        true => format!("{}:{}", end.node_display_name, end.number),
        false => end.node_display_name.clone(),
    };
    let show = |link: v1::Link| {
        let severity = if link.problem() == v1::ProblemKind::Unspecified { "Info" } else { "Warning" };
        let [one, other] = [link.one, link.other].map(Option::unwrap_or_default);
        json!({
            "source_guid": bare(&one.node_guid), "source_port": one.number.to_string(),
            "source_port_node_description": describe(&one),
            "destination_guid": bare(&other.node_guid), "destination_port": other.number.to_string(),
            "destination_port_node_description": describe(&other),
            "name": format!("{}_{}:{}_{}", bare(&one.node_guid), one.number, bare(&other.node_guid), other.number),
            "width": format!("{}x", link.width), "severity": severity,
        })
    };
    Ok(Json(
        all_pages!(inner, FabricServiceClient.list_links(v1::ListLinksRequest::default()).links)
            .into_iter()
            .map(show)
            .collect(),
    ))
}

pub(super) async fn events(inner: Inner, _: Query<Nothing>) -> Answer<Vec<Value>> {
    let request = inner.request(v1::WatchEventsRequest { tail: NEWEST_EVENTS, ..Default::default() });
    let pages = EventServiceClient::new(inner.services.clone()).watch_events(request).await?.into_inner();
    let mut events = pages.map_ok(|page| page.events).try_concat().await?;
    events.sort_by_key(|event| event.time.map(|time| (time.seconds, time.nanos)));
    let mut id = 0;
    let show = |event: v1::Event| {
        let time =
            event.time.and_then(|time| SystemTime::try_from(time).ok()).unwrap_or(SystemTime::UNIX_EPOCH);
        // Sequence numbers start again under each master, and clients keep the highest ID that they have seen.
        id = (id + 1).max(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros() as u64);
        let (name, severity, port) = match event.detail {
            Some(Detail::Problem(it)) => ("Problem", if it.resolved { "Info" } else { "Warning" }, it.port),
            Some(Detail::Topology(it)) => ("Topology", "Info", it.port),
            Some(Detail::Trap(it)) => ("Trap", "Info", it.port),
            Some(Detail::Refusal(_) | Detail::Denial(_)) => ("Refusal", "Warning", String::new()),
            Some(Detail::Change(_)) => ("Change", "Info", String::new()),
            _ => ("Subnet manager", "Info", String::new()),
        };
        let timestamp =
            humantime::format_rfc3339_seconds(time).to_string().replace('T', " ").replace('Z', "");
        json!({
            "id": id, "timestamp": timestamp, "description": event.message, "name": name, "event_type": name,
            "severity": severity, "category": "Fabric Notification",
            "type": if port.is_empty() { "Grid" } else { "Port" }, "object_name": port, "object_path": port,
        })
    };
    Ok(Json(events.into_iter().map(show).collect()))
}
