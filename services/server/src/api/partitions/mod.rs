//! The partition service.

mod checks;
mod layer;
mod messages;

use std::collections::BTreeSet;

use tonic::{Request, Status};
use weft_api::v1::partition_service_server::PartitionService;
use weft_api::v1::*;
use weft_fabric::Policy;
use weft_fabric::policy::Selector;
use weft_mad::PKey;
use weft_manager::{ChangeOptions, OperationError, Subject};

pub(super) use self::checks::no_node_guids;
use self::layer::Setting;
pub(super) use self::messages::key;
use super::error::failed;
use super::mask;
use super::page::Page;
use super::service::{Reply, Service, asked, reply};

/// An event names this many members, and counts the rest.
const NAMED_MEMBERS: usize = 16;

/// What the name of a member stands for.
pub fn member_selector(text: &str) -> Result<Selector, Status> {
    messages::selector("ports", text)
}

fn get(policy: &Policy, key: PKey) -> Result<Partition, OperationError> {
    let partition = policy.partition(key).ok_or_else(|| layer::missing(key))?;
    Ok(messages::show(policy, key, &partition))
}

fn all_settings(given: &Partition) -> Result<Vec<Setting>, Status> {
    Ok(messages::settings(given)?.map(|(.., setting)| setting).into())
}

fn name_some(selectors: impl ExactSizeIterator<Item = Selector>) -> String {
    let rest = selectors.len().saturating_sub(NAMED_MEMBERS);
    let named: Vec<_> = selectors.take(NAMED_MEMBERS).map(|selector| selector.to_string()).collect();
    match (&named[..], rest) {
        ([], _) => "no members".to_owned(),
        (_, 0) => named.join(", "),
        _ => format!("{} and {rest} more", named.join(", ")),
    }
}

#[tonic::async_trait]
impl PartitionService for Service {
    async fn list_partitions(
        &self,
        request: Request<ListPartitionsRequest>,
    ) -> Reply<ListPartitionsResponse> {
        let (request, policy) = (request.into_inner(), self.subnet_in_turn().await.policy.clone());
        let keyed = policy.partition_keys().map(|key| (key.0.into(), key));
        let (partitions, next_page_token) = Page::new(request.page_size, &request.page_token)?
            .fill(keyed, |key| messages::show(&policy, key, &policy.partition(key).unwrap_or_default()));
        reply(ListPartitionsResponse { partitions, next_page_token })
    }

    async fn get_partition(&self, request: Request<GetPartitionRequest>) -> Reply<GetPartitionResponse> {
        let key = messages::key("name", &request.get_ref().name)?;
        reply(GetPartitionResponse { partition: Some(get(&self.subnet().policy, key).map_err(failed)?) })
    }

    async fn create_partition(
        &self,
        request: Request<CreatePartitionRequest>,
    ) -> Reply<CreatePartitionResponse> {
        let (request, change) = asked(request);
        let given = request.partition.unwrap_or_default();
        let key = messages::key("partition.pkey", &given.pkey)?;
        let (settings, members) = (all_settings(&given)?, messages::members(&given.members)?);
        let subnet = self.subnet();
        let summary = format!(
            "create partition {key} with {}",
            name_some(members.iter().map(|member| member.selector))
        );
        let subject =
            Subject::Partition { key, members: members.iter().map(|member| member.selector).collect() };
        let change =
            ChangeOptions { summary, subject, dry_run: request.validate_only, wait: request.wait, ..change };
        let edit = move |policy: &mut Policy| {
            checks::addition(&subnet, policy, &members)?;
            layer::create(policy, key, settings)?;
            layer::add(policy, key, members)?;
            get(policy, key)
        };
        let (change, partition) = self.change_policy_and_get(change, edit).await?;
        reply(CreatePartitionResponse { partition: Some(partition), change: Some(change) })
    }

    async fn update_partition(
        &self,
        request: Request<UpdatePartitionRequest>,
    ) -> Reply<UpdatePartitionResponse> {
        let (request, change) = asked(request);
        let given = request.partition.unwrap_or_default();
        let key = messages::key("partition.name", &given.name)?;
        let settings = mask::select(request.update_mask.as_ref(), messages::settings(&given)?)?;
        let described: Vec<_> = settings.iter().map(messages::describe).collect();
        let summary = format!("set partition {key}: {}", described.join(", "));
        let subject = Subject::Partition { key, members: Vec::new() };
        let change =
            ChangeOptions { summary, subject, dry_run: request.validate_only, wait: request.wait, ..change };
        let edit =
            move |policy: &mut Policy| layer::update(policy, key, settings).and_then(|()| get(policy, key));
        let (change, partition) = self.change_policy_and_get(change, edit).await?;
        reply(UpdatePartitionResponse { partition: Some(partition), change: Some(change) })
    }

    async fn delete_partition(
        &self,
        request: Request<DeletePartitionRequest>,
    ) -> Reply<DeletePartitionResponse> {
        let (request, change) = asked(request);
        let key = messages::key("name", &request.name)?;
        let summary = format!("delete partition {key}");
        let subject = Subject::Partition { key, members: Vec::new() };
        let change =
            ChangeOptions { summary, subject, dry_run: request.validate_only, wait: request.wait, ..change };
        let edit = move |policy: &mut Policy| match request.allow_missing && !layer::exists(policy, key) {
            true => Ok(()),
            false => layer::delete(policy, key),
        };
        reply(DeletePartitionResponse { change: Some(self.change_policy(change, edit).await?) })
    }

    async fn add_members(&self, request: Request<AddMembersRequest>) -> Reply<AddMembersResponse> {
        let (request, change) = asked(request);
        let (key, members) = (messages::key("name", &request.name)?, messages::members(&request.members)?);
        let subnet = self.subnet();
        let settings = request.create_as.as_ref().map(all_settings).transpose()?;
        let summary =
            format!("add {} to partition {key}", name_some(members.iter().map(|member| member.selector)));
        let subject =
            Subject::Partition { key, members: members.iter().map(|member| member.selector).collect() };
        let change =
            ChangeOptions { summary, subject, dry_run: request.validate_only, wait: request.wait, ..change };
        let edit = move |policy: &mut Policy| {
            checks::addition(&subnet, policy, &members)?;
            if let Some(settings) = settings.filter(|_| !layer::exists(policy, key)) {
                layer::create(policy, key, settings)?;
            }
            layer::add(policy, key, members)
        };
        reply(AddMembersResponse { change: Some(self.change_policy(change, edit).await?) })
    }

    async fn remove_members(&self, request: Request<RemoveMembersRequest>) -> Reply<RemoveMembersResponse> {
        let (request, change) = asked(request);
        let key = messages::key("name", &request.name)?;
        let selectors: BTreeSet<_> =
            request.ports.iter().map(|port| messages::selector("ports", port)).collect::<Result<_, _>>()?;
        let summary = format!("remove {} from partition {key}", name_some(selectors.iter().copied()));
        let subject = Subject::Partition { key, members: selectors.iter().copied().collect() };
        let change =
            ChangeOptions { summary, subject, dry_run: request.validate_only, wait: request.wait, ..change };
        let subnet = self.subnet();
        let edit = move |policy: &mut Policy| match request.allow_missing && !layer::exists(policy, key) {
            true => Ok(()),
            false => {
                layer::remove(policy, key, &selectors, request.delete_if_empty)?;
                checks::not_full_by_class(&subnet, policy, key, &selectors)
            }
        };
        reply(RemoveMembersResponse { change: Some(self.change_policy(change, edit).await?) })
    }
}
