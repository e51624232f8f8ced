//! The calls of Slurm's prolog and epilog, which name a job's hosts.

use std::collections::BTreeSet;

use axum::extract::Path;
use http::StatusCode;
use serde_json::Value;
use weft_api::v1;
use weft_api::v1::host_service_client::HostServiceClient;

use super::input::{Body, Query};
use super::shapes::{HostBinding, Nothing, Unbinding};
use super::{Answer, Inner, Refusal, all_pages, partitions};

/// The hosts that are on the fabric, and the refusal that is due if some are not.
async fn find(inner: &Inner, list: &str) -> Result<(Vec<v1::Host>, Option<Refusal>), Refusal> {
    let names = weft_fabric::hosts::expand(list).map_err(|cause| Refusal(StatusCode::BAD_REQUEST, cause))?;
    if names.is_empty() {
        return Err(Refusal(StatusCode::BAD_REQUEST, "the list of hosts is empty".to_owned()));
    }
    let request = v1::ListHostsRequest { names: names.clone(), ..Default::default() };
    let hosts = all_pages!(inner, HostServiceClient.list_hosts(request).hosts);
    let found = BTreeSet::from_iter(hosts.iter().map(|host| host.name.as_str()));
    let absent =
        weft_fabric::hosts::hostlist(names.iter().map(String::as_str).filter(|name| !found.contains(name)));
    let message = format!("no host on the fabric is called {absent:.300}; see `weft hosts`");
    Ok((hosts, (!absent.is_empty()).then_some(Refusal(StatusCode::NOT_FOUND, message))))
}

pub(super) async fn bind(inner: Inner, Body(binding): Body<HostBinding>) -> Answer<Value> {
    let (hosts, absent) = find(&inner, &binding.hosts_names).await?;
    absent.map_or(Ok(()), Err)?;
    let found = inner.partition(binding.pkey.clone()).await?;
    let has_tenants =
        binding.index0() || found.is_some_and(|found| found.members.iter().any(|member| member.index0));
    let mut guids = Vec::new();
    for host in &hosts {
        guids.extend(host.member_ports(has_tenants).map_err(|cause| Refusal(StatusCode::CONFLICT, cause))?);
    }
    partitions::bind(inner, Body(binding.of_ports(guids))).await
}

/// The epilog never tries again, so a host that cannot be found keeps no other in the partition.
pub(super) async fn unbind(
    inner: Inner,
    Path((pkey, list)): Path<(String, String)>,
    _: Query<Nothing>,
) -> Answer<Value> {
    let (hosts, absent) = find(&inner, &list).await?;
    let guids = hosts.into_iter().flat_map(|host| host.ports).map(|port| port.guid).collect();
    let done = partitions::unbind(inner, Body(Unbinding::new(pkey, guids))).await?;
    absent.map_or(Ok(done), |Refusal(code, cause)| {
        Err(Refusal(code, format!("{cause}. The others were removed")))
    })
}
