//! Partitions, and their members by GUID.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::Path;
use http::StatusCode;
use serde_json::{Value, json};
use tonic::Status;
use weft_api::v1;
use weft_api::v1::partition_service_client::PartitionServiceClient;

use super::input::{Body, Query};
use super::shapes::{self, Binding, Creation, Detail, Nothing, PartitionView, QosUpdate, Unbinding};
use super::{Answer, Inner, Refusal, all_pages};

pub(super) async fn list(
    inner: Inner,
    Query(detail): Query<Detail>,
) -> Answer<BTreeMap<String, PartitionView>> {
    let all = all_pages!(
        inner,
        PartitionServiceClient.list_partitions(v1::ListPartitionsRequest::default()).partitions
    );
    Ok(Json(
        all.into_iter().map(|it| (shapes::short_key(&it.pkey), PartitionView::new(it, detail))).collect(),
    ))
}

/// UFM answers `{}` for a partition that does not exist. The bare-metal manager takes a 404 for a failure.
pub(super) async fn show(
    inner: Inner,
    Path(name): Path<String>,
    Query(detail): Query<Detail>,
) -> Answer<Value> {
    let found = inner.partition(name).await?;
    Ok(Json(found.map_or_else(|| json!({}), |partition| json!(PartitionView::new(partition, detail)))))
}

pub(super) async fn create(inner: Inner, Body(creation): Body<Creation>) -> Answer<Value> {
    let request = v1::CreatePartitionRequest { partition: Some(creation.into()), ..Default::default() };
    inner.partitions().create_partition(inner.request(request)).await?;
    Ok(Json(json!({})))
}

pub(super) async fn delete(inner: Inner, Path(name): Path<String>, _: Query<Nothing>) -> Answer<Value> {
    inner
        .partitions()
        .delete_partition(inner.request(v1::DeletePartitionRequest { name, ..Default::default() }))
        .await?;
    Ok(Json(json!({})))
}

/// With the partition as it is now.
async fn addition(
    inner: &Inner,
    binding: Binding,
) -> Result<(v1::AddMembersRequest, Option<v1::Partition>), Refusal> {
    let request = v1::AddMembersRequest::try_from(binding).map_err(Status::invalid_argument)?;
    let found = inner.partition(request.name.clone()).await?;
    // IPoIB is the whole partition's, and turning it off for these ports would cut off the other members.
    if let Some(found) = found.as_ref().filter(|found| found.ipoib)
        && request.create_as.as_ref().is_some_and(|wanted| !wanted.ipoib)
    {
        let message = format!(
            "ip_over_ib is false, but partition {} has IPoIB for all its members; leave the field out, or turn \
             IPoIB off in the partition first",
            found.pkey
        );
        return Err(Refusal(StatusCode::CONFLICT, message));
    }
    Ok((request, found))
}

pub(super) async fn bind(inner: Inner, Body(binding): Body<Binding>) -> Answer<Value> {
    let (request, _) = addition(&inner, binding).await?;
    inner.partitions().add_members(inner.request(request)).await?;
    Ok(Json(json!({})))
}

/// The partition keeps its settings.
pub(super) async fn replace(inner: Inner, Body(binding): Body<Binding>) -> Answer<Value> {
    let (request, found) = addition(&inner, binding).await?;
    if found.as_ref().is_some_and(|found| found.policy_defined) {
        let message = "the partition file has members in this partition too, so they cannot all be replaced; add and remove instead";
        return Err(Refusal(StatusCode::CONFLICT, message.to_owned()));
    }
    // It is refused wherever adding these members would be.
    let trial = v1::AddMembersRequest { validate_only: true, ..request.clone() };
    inner.partitions().add_members(inner.request(trial)).await?;
    let partition = v1::Partition {
        pkey: request.name,
        members: request.members,
        ..found.or(request.create_as).unwrap_or_default()
    };
    let request = v1::ApplyPartitionsRequest { partitions: vec![partition], ..Default::default() };
    inner.partitions().apply_partitions(inner.request(request)).await?;
    Ok(Json(json!({})))
}

/// UFM has a partition go with its last member, and the bare-metal manager waits for that. One that an operator
/// made stays, with its settings.
pub(super) async fn unbind(inner: Inner, Body(unbinding): Body<Unbinding>) -> Answer<Value> {
    let mut request = v1::RemoveMembersRequest::from(unbinding);
    let found = inner.partition(request.name.clone()).await?;
    request.delete_if_empty = found.is_some_and(|found| found.display_name.starts_with(shapes::NAME_PREFIX));
    inner.partitions().remove_members(inner.request(request)).await?;
    Ok(Json(json!({})))
}

pub(super) async fn unbind_listed(
    inner: Inner,
    Path((pkey, guids)): Path<(String, String)>,
    _: Query<Nothing>,
) -> Answer<Value> {
    unbind(inner, Body(Unbinding::new(pkey, guids.split(',').map(str::to_owned).collect()))).await
}

pub(super) async fn set_qos(inner: Inner, Body(update): Body<QosUpdate>) -> Answer<Value> {
    inner.partitions().update_partition(inner.request(update.into())).await?;
    Ok(Json(json!({})))
}
