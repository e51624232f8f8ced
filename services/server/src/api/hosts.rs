//! Hosts, and whose routes cross what.

use std::collections::BTreeSet;

use tonic::Request;
use weft_api::v1::host_service_server::HostService;
use weft_api::v1::*;
use weft_fabric::hosts;
use weft_mad::PortNumber;
use weft_manager::OperationError;

use super::error::failed;
use super::filter::Filter;
use super::page::Page;
use super::service::{Reply, Service, reply};
use super::{names, show};

#[tonic::async_trait]
impl HostService for Service {
    async fn list_hosts(&self, request: Request<ListHostsRequest>) -> Reply<ListHostsResponse> {
        let (request, subnet) = self.seen_by(request).await;
        let (names, filter) =
            (BTreeSet::from_iter(&request.names), Filter::new(&subnet, None, &self.manager.problems().open)?);
        let is_wanted = |host: &&hosts::Host| {
            names.is_empty() || host.name.as_ref().is_some_and(|name| names.contains(name))
        };
        let port = |id| {
            let key = subnet.fabric().key(id);
            Port { problem: filter.problem(key).into(), ..show::port(&subnet, key) }
        };
        let all = hosts::hosts(&subnet);
        let places = hosts::Places::new(subnet.fabric(), &all);
        let show = |host: &hosts::Host| Host {
            leaf: places.leaf(host).map(hosts::switch_name).unwrap_or_default(),
            spine_block: places.block(host).map(hosts::switch_name).unwrap_or_default(),
            name_contested: host.is_contested,
            name_trusted: host.is_name_trusted,
            ports: host.ports(&subnet).map(port).collect(),
            missing_adapter_count: host.missing_adapters as u32,
            name: host.name.clone().unwrap_or_default(),
        };
        let (hosts, next_page_token) = Page::new(request.page_size, &request.page_token)?
            .fill((0..).zip(all.iter().filter(is_wanted)), show);
        reply(ListHostsResponse { hosts, next_page_token })
    }

    async fn get_crossing_hosts(
        &self,
        request: Request<GetCrossingHostsRequest>,
    ) -> Reply<GetCrossingHostsResponse> {
        let subnet = self.subnet_in_turn().await;
        let (fabric, port) =
            (subnet.fabric(), names::port(&subnet, &request.get_ref().through).map_err(failed)?);
        if port.number != PortNumber::MANAGEMENT && fabric.port(port).peer.is_none() {
            let cause =
                format!("{} has no link, so no route crosses it; see `weft links`", fabric.describe(port));
            return Err(failed(OperationError::Refused(cause)));
        }
        let (crossing, all) = (fabric.crossing(port), hosts::hosts(&subnet));
        let (mut hosts, mut named) = (Vec::new(), Vec::new());
        for host in &all {
            let [sends, receives] = [&crossing.senders, &crossing.receivers]
                .map(|ports| host.ports(&subnet).any(|port| ports.contains(&port)));
            if sends || receives {
                named.extend(host.name.as_deref());
                let name =
                    host.name.clone().unwrap_or_else(|| fabric.node(host.adapters[0]).guid().to_string());
                hosts.push(CrossingHost { name, sends, receives });
            }
        }
        reply(GetCrossingHostsResponse {
            hosts,
            hostlist: hosts::hostlist(named),
            route_count: crossing.routes,
        })
    }
}
