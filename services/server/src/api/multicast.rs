//! Multicast groups and their members.

use tonic::Request;
use weft_api::v1::multicast_service_server::MulticastService;
use weft_api::v1::*;
use weft_mad::Gid;
use weft_manager::OperationError;

use super::error::{failed, invalid};
use super::page::Page;
use super::service::{Reply, Service, reply};
use super::show;

const COLLECTION: &str = "multicastGroups/";

#[tonic::async_trait]
impl MulticastService for Service {
    async fn list_multicast_groups(
        &self,
        request: Request<ListMulticastGroupsRequest>,
    ) -> Reply<ListMulticastGroupsResponse> {
        let (request, registry) = (request.into_inner(), self.manager.registry());
        let groups = registry.groups().map(|group| (group.mgid.0, group));
        let (multicast_groups, next_page_token) =
            Page::new(request.page_size, &request.page_token)?.fill(groups, |group| MulticastGroup {
                name: format!("{COLLECTION}{}", group.mgid),
                mgid: group.mgid.to_string(),
                mlid: group.mlid.0.into(),
                pkey: group.pkey.base().to_string(),
                qkey: group.q_key,
                mtu_bytes: group.mtu.bytes().unwrap_or(0),
                rate_mbps: group.rate.megabits(),
                service_level: group.service_level.into(),
                preconfigured: group.creator.is_none(),
                member_count: registry.members_of(group.mgid).count() as u32,
            });
        reply(ListMulticastGroupsResponse { multicast_groups, next_page_token })
    }

    async fn list_multicast_members(
        &self,
        request: Request<ListMulticastMembersRequest>,
    ) -> Reply<ListMulticastMembersResponse> {
        let (request, registry, subnet) = (request.into_inner(), self.manager.registry(), self.subnet());
        let mgid: Gid = request
            .parent
            .trim_start_matches(COLLECTION)
            .parse()
            .map_err(|error| invalid("parent", error))?;
        if registry.group(mgid).is_none() {
            return Err(failed(OperationError::NotFound(format!(
                "there is no group {mgid}; see `weft groups`"
            ))));
        }
        let members = registry.members_of(mgid).map(|member| (member.port.0.into(), member));
        let (multicast_members, next_page_token) =
            Page::new(request.page_size, &request.page_token)?.fill(members, |member| MulticastMember {
                guid: member.port.to_string(),
                port: subnet.port_by_guid(member.port).map(|port| show::reference_to(&subnet, port)),
                join_state: member.join_state.0.into(),
            });
        reply(ListMulticastMembersResponse { multicast_members, next_page_token })
    }
}
