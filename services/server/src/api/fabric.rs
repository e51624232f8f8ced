//! Nodes, ports, cables and routes.

use std::sync::Arc;

use itertools::Itertools;
use tonic::Request;
use weft_api::v1::fabric_service_server::FabricService;
use weft_api::v1::*;
use weft_fabric::model::TraceError;
use weft_fabric::policy::Purpose;
use weft_fabric::topology::export;
use weft_fabric::{PortKey, Subnet};
use weft_mad::{PKey, PortNumber};
use weft_manager::{ChangeOptions, OperationError, Subject};
use weft_sa::{Directory, Explanation};

use super::error::{failed, invalid};
use super::filter::Filter;
use super::page::Page;
use super::selection::Selection;
use super::service::{PIECE_BYTES, Replies, Reply, Service, asked, reply};
use super::settings::{self, Update};
use super::{names, outcome, show};

pub(super) fn order(key: PortKey) -> u128 {
    u128::from(key.node.0) << 8 | u128::from(key.number.0)
}

/// Settings outlast their port, so a port that has some can be named while it is absent.
fn port_key(subnet: &Subnet, name: &str) -> Result<PortKey, OperationError> {
    let configured = names::key(name).filter(|key| subnet.policy.ports.contains_key(key));
    configured.map_or_else(|| Ok(subnet.fabric().key(names::port(subnet, name)?)), Ok)
}

fn describe(subnet: &Subnet, key: PortKey) -> String {
    subnet.fabric().find_port(key).map_or_else(|| format!("port {key}"), |id| subnet.fabric().describe(id))
}

fn whole_switch(subnet: &Subnet, key: PortKey) -> tonic::Status {
    let port = describe(subnet, key);
    invalid(
        "name",
        format_args!(
            "{port} is the switch itself, and has no link; add a port's number, as in {}/1",
            key.node
        ),
    )
}

#[tonic::async_trait]
impl FabricService for Service {
    async fn list_nodes(&self, request: Request<ListNodesRequest>) -> Reply<ListNodesResponse> {
        let (request, subnet) = self.seen_by(request).await;
        let selection = Selection::of(&subnet, &request.parent).map_err(failed)?;
        let nodes = subnet.fabric().nodes().filter(|(_, node)| selection.touches(node.guid()));
        let wanted = nodes.filter(|(_, node)| [0, show::kind(node).into()].contains(&request.kind));
        let (nodes, next_page_token) = Page::new(request.page_size, &request.page_token)?
            .fill(wanted.map(|(id, node)| (node.guid().0.into(), id)), |id| show::node(&subnet, id));
        reply(ListNodesResponse { nodes, next_page_token })
    }

    async fn get_node(&self, request: Request<GetNodeRequest>) -> Reply<GetNodeResponse> {
        let (request, subnet) = self.seen_by(request).await;
        let id = names::node(&subnet, &request.name).map_err(failed)?;
        reply(GetNodeResponse { node: Some(show::node(&subnet, id)) })
    }

    async fn list_ports(&self, request: Request<ListPortsRequest>) -> Reply<ListPortsResponse> {
        let (request, subnet) = self.seen_by(request).await;
        let fabric = subnet.fabric();
        let selection = Selection::of(&subnet, &request.parent).map_err(failed)?;
        let filter = Filter::new(&subnet, request.filter, &self.manager.problems().open)?;
        let keys: Box<dyn Iterator<Item = PortKey>> = match request.with_settings_only {
            true => Box::new(subnet.policy.ports.keys().copied()),
            false => Box::new(fabric.ports().map(|(id, _)| fabric.key(id))),
        };
        let kind = |key: &PortKey| fabric.find(key.node).map(|id| show::kind(fabric.node(id)).into());
        let wanted = keys
            .filter(|&key| selection.touches(key.node) && filter.admits_port(key))
            .filter(|key| request.node_kind == 0 || kind(key) == Some(request.node_kind));
        let (ports, next_page_token) = Page::new(request.page_size, &request.page_token)?.fill(
            wanted.map(|key| (order(key), key)),
            |key| Port { problem: filter.problem(key).into(), ..show::port(&subnet, key) },
        );
        reply(ListPortsResponse { ports, next_page_token })
    }

    async fn get_port(&self, request: Request<GetPortRequest>) -> Reply<GetPortResponse> {
        let (request, subnet) = self.seen_by(request).await;
        let key = port_key(&subnet, &request.name).map_err(failed)?;
        reply(GetPortResponse { port: Some(show::port(&subnet, key)) })
    }

    async fn update_port(&self, request: Request<UpdatePortRequest>) -> Reply<UpdatePortResponse> {
        let ((request, change), subnet) = (asked(request), self.subnet());
        let given = request.port.unwrap_or_default();
        let updates = Update::parse(&given.settings.unwrap_or_default(), request.update_mask.as_ref())?;
        let key = port_key(&subnet, &given.name).map_err(failed)?;
        if key.number == PortNumber::MANAGEMENT && updates.iter().any(Update::needs_a_link) {
            return Err(whole_switch(&subnet, key));
        }
        let wishes: Vec<_> = updates.iter().map(Update::describe).collect();
        let summary = format!("set {}: {}", describe(&subnet, key), wishes.join(", "));
        let (subject, fabric) = (Subject::Link(key), subnet.fabric());
        let change = ChangeOptions {
            summary,
            subject,
            dry_run: request.validate_only,
            force: request.force,
            ..change
        };
        let peer = fabric.find_port(key).and_then(|port| fabric.port(port).peer).map(|peer| fabric.key(peer));
        let edit =
            move |policy: &mut _| Ok(settings::show(&settings::update_link(policy, key, peer, &updates)));
        let (change, wanted) = self.change_policy_and_get(change, edit).await?;
        let mut port = show::port(&self.subnet(), key);
        if request.validate_only {
            port.settings = Some(wanted);
        }
        reply(UpdatePortResponse { port: Some(port), change: Some(change) })
    }

    async fn reset_port(&self, request: Request<ResetPortRequest>) -> Reply<ResetPortResponse> {
        let ((request, change), subnet) = (asked(request), self.subnet());
        let key = port_key(&subnet, &request.name).map_err(failed)?;
        if key.number == PortNumber::MANAGEMENT {
            return Err(whole_switch(&subnet, key));
        }
        let summary = format!("reset {}", describe(&subnet, key));
        let change = ChangeOptions {
            summary: summary.clone(),
            dry_run: request.validate_only,
            force: request.force,
            ..change
        };
        let outcome = self.manager.reset_port(change, key).await.map_err(failed)?;
        reply(ResetPortResponse { change: Some(outcome::change(summary, outcome)) })
    }

    async fn list_links(&self, request: Request<ListLinksRequest>) -> Reply<ListLinksResponse> {
        let (request, subnet) = (request.into_inner(), self.subnet_in_turn().await);
        let (fabric, selection) = (subnet.fabric(), Selection::of(&subnet, &request.parent).map_err(failed)?);
        let filter = Filter::new(&subnet, request.filter, &self.manager.problems().open)?;
        let present = (fabric.links())
            .map(|ends| ((fabric.key(ends.0), fabric.key(ends.1)), Some(ends)))
            .filter(|&((one, _), _)| filter.admits_link(one));
        let cables = (present.merge(filter.lost_links().map(|keys| (keys, None))))
            .filter(|&((one, other), _)| selection.contains(one) || selection.contains(other))
            .map(|cable @ ((one, _), _)| (order(one), cable));
        let (links, next_page_token) =
            Page::new(request.page_size, &request.page_token)?.fill(cables, |((one, other), ends)| Link {
                problem: filter.problem(one).into(),
                ..match ends {
                    Some((one, other)) => show::link(&subnet, one, other),
                    None => show::lost_link(&subnet, one, other),
                }
            });
        reply(ListLinksResponse { links, next_page_token })
    }

    type ExportTopologyStream = Replies<ExportTopologyResponse>;

    async fn export_topology(
        &self,
        request: Request<ExportTopologyRequest>,
    ) -> Reply<Self::ExportTopologyStream> {
        let format = TopologyFormat::try_from(request.get_ref().format).map_err(|_| unknown_format())?;
        let mut exports = self.exports.lock().await;
        let subnet = self.subnet_in_turn().await;
        let source = Arc::downgrade(&subnet);
        match exports.share(|(of, form)| of.ptr_eq(&source) && *form == format) {
            Some(pieces) => reply(pieces),
            None => {
                reply(exports.add((source, format), async { Ok(pieces(&text(&subnet, format)?)) }).await?)
            }
        }
    }

    async fn trace_route(&self, request: Request<TraceRouteRequest>) -> Reply<TraceRouteResponse> {
        let (request, subnet) = (request.into_inner(), self.subnet_in_turn().await);
        let fabric = subnet.fabric();
        let source = fabric.end_port_of(names::port(&subnet, &request.source).map_err(failed)?);
        let target = names::port(&subnet, &request.destination).map_err(failed)?;
        let lid = names::lid(request.destination.trim()).or(subnet.lid(target)).ok_or_else(|| {
            failed(OperationError::Refused(format!(
                "{} has no LID; see `weft health`",
                fabric.describe(target)
            )))
        })?;
        let mut hops = Vec::new();
        let failure =
            subnet.trace(source, lid, |one, other| hops.push(show::link(&subnet, one, other))).err();
        let failure = failure.map(|error| match error {
            TraceError::NoRoute(at) | TraceError::DeadEnd(at) | TraceError::Misdelivered(at) => {
                format!("{error}: {}", fabric.describe(at))
            }
            TraceError::UnknownLid | TraceError::Loop => error.to_string(),
        });
        let path = Directory::new(subnet).explain(source, lid, purpose(&request)?);
        reply(TraceRouteResponse {
            no_path_reason: path.clone().err().unwrap_or_default(),
            path: path.ok().map(traced_path),
            destination_lid: lid.0.into(),
            hops,
            failure: failure.unwrap_or_default(),
        })
    }
}

fn purpose(request: &TraceRouteRequest) -> Result<Purpose, tonic::Status> {
    let up_to = |most: u16, field, value: u32| {
        let value = u16::try_from(value).ok().filter(|&value| value <= most);
        value.ok_or_else(|| invalid(field, format_args!("use a number from 0 to {most:#x}")))
    };
    Ok(Purpose {
        service_id: request.service_id,
        qos_class: request.qos_class.map(|class| up_to(0xFFF, "qos_class", class)).transpose()?,
        pkey: request.pkey.map(|key| up_to(0xFFFF, "pkey", key).map(PKey)).transpose()?,
    })
}

fn traced_path(Explanation { path, service_level, mtu, rate }: Explanation) -> TracedPath {
    TracedPath {
        service_level: path.service_level().into(),
        service_level_reason: service_level,
        mtu_bytes: path.mtu().bytes().unwrap_or(0),
        mtu_reason: mtu,
        megabits: path.rate().megabits(),
        rate_reason: rate,
        pkey: path.pkey().base().to_string(),
    }
}

fn unknown_format() -> tonic::Status {
    invalid("format", "this server does not know that format")
}

fn text(subnet: &Subnet, format: TopologyFormat) -> Result<String, tonic::Status> {
    match format {
        TopologyFormat::Unspecified | TopologyFormat::Ibnetdiscover => Ok(export::ibnetdiscover(subnet)),
        TopologyFormat::Json => Ok(json(subnet)),
        TopologyFormat::Graphviz => Ok(export::graphviz(subnet)),
        TopologyFormat::Slurm => Ok(export::slurm(subnet)),
        TopologyFormat::SlurmBlock => Ok(export::slurm_blocks(subnet)),
        TopologyFormat::SlurmYaml => Ok(export::slurm_yaml(subnet)),
        _ => Err(unknown_format()),
    }
}

fn pieces(mut text: &str) -> Vec<ExportTopologyResponse> {
    let pieces = std::iter::from_fn(|| {
        let piece;
        (piece, text) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
        (!piece.is_empty()).then(|| ExportTopologyResponse { text: piece.to_owned() })
    });
    pieces.collect()
}

fn json(subnet: &Subnet) -> String {
    #[derive(serde::Serialize)]
    struct Topology {
        nodes: Vec<Node>,
        links: Vec<Link>,
    }
    let topology = Topology {
        nodes: subnet.fabric().nodes().map(|(id, _)| show::node(subnet, id)).collect(),
        links: subnet.fabric().links().map(|(one, other)| show::link(subnet, one, other)).collect(),
    };
    serde_json::to_string_pretty(&topology).expect("messages have a JSON form") + "\n"
}
