//! The partition service.

mod apply;
mod checks;
mod isolation;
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
use super::view::View;

/// An event names this many members, and counts the rest.
const NAMED_MEMBERS: usize = 16;

/// What the name of a member stands for.
pub fn member_selector(text: &str) -> Result<Selector, Status> {
    messages::selector("ports", text)
}

fn get(view: &View, policy: &Policy, key: PKey) -> Result<Partition, OperationError> {
    let partition = policy.partition(key).ok_or_else(|| layer::missing(key))?;
    Ok(messages::show(view, policy, key, &partition))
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
        let (view, request, policy) =
            (View::of(&request), request.into_inner(), self.subnet_in_turn().await.policy.clone());
        let is_wanted =
            |key: &PKey| view.has_key(*key) && (!request.api_only || policy.api_partitions.contains_key(key));
        let keyed = policy.partition_keys().filter(is_wanted).map(|key| (key.0.into(), key));
        let find = |key| {
            if request.api_only { policy.api_partitions.get(&key).cloned() } else { policy.partition(key) }
        };
        let (partitions, next_page_token) = Page::new(request.page_size, &request.page_token)?
            .fill(keyed, |key| messages::show(&view, &policy, key, &find(key).unwrap_or_default()));
        reply(ListPartitionsResponse { partitions, next_page_token })
    }

    async fn get_partition(&self, request: Request<GetPartitionRequest>) -> Reply<GetPartitionResponse> {
        let (view, key) = (View::of(&request), messages::key("name", &request.get_ref().name)?);
        view.check(key, [])?;
        reply(GetPartitionResponse {
            partition: Some(get(&view, &self.subnet().policy, key).map_err(failed)?),
        })
    }

    async fn create_partition(
        &self,
        request: Request<CreatePartitionRequest>,
    ) -> Reply<CreatePartitionResponse> {
        let (view, (request, change)) = (View::of(&request), asked(request));
        let given = request.partition.unwrap_or_default();
        let key = messages::key("partition.pkey", &given.pkey)?;
        let (settings, members) = (all_settings(&given)?, messages::members(&given.members)?);
        view.check(key, members.iter().map(|member| member.selector))?;
        let (subnet, seer) = (self.subnet(), view.clone());
        let summary = format!(
            "create partition {key} with {}",
            name_some(members.iter().map(|member| member.selector))
        );
        let subject =
            Subject::Partition { key, members: members.iter().map(|member| member.selector).collect() };
        let change =
            ChangeOptions { summary, subject, dry_run: request.validate_only, wait: request.wait, ..change };
        let edit = move |policy: &mut Policy| {
            checks::addition(&seer, &subnet, policy, &members)?;
            layer::create(policy, key, settings)?;
            layer::add(policy, key, members)?;
            get(&seer, policy, key)
        };
        let (change, partition) = self.change_policy_and_get(change, edit).await?;
        reply(CreatePartitionResponse { partition: Some(partition), change: view.change(change) })
    }

    async fn update_partition(
        &self,
        request: Request<UpdatePartitionRequest>,
    ) -> Reply<UpdatePartitionResponse> {
        let (view, (request, change)) = (View::of(&request), asked(request));
        let given = request.partition.unwrap_or_default();
        let key = messages::key("partition.name", &given.name)?;
        view.check(key, [])?;
        let settings = mask::select(request.update_mask.as_ref(), messages::settings(&given)?)?;
        let described: Vec<_> = settings.iter().map(messages::describe).collect();
        let summary = format!("set partition {key}: {}", described.join(", "));
        let subject = Subject::Partition { key, members: Vec::new() };
        let change =
            ChangeOptions { summary, subject, dry_run: request.validate_only, wait: request.wait, ..change };
        let seer = view.clone();
        let edit = move |policy: &mut Policy| {
            checks::is_callers_alone(&seer, policy, key)?;
            layer::update(policy, key, settings).and_then(|()| get(&seer, policy, key))
        };
        let (change, partition) = self.change_policy_and_get(change, edit).await?;
        reply(UpdatePartitionResponse { partition: Some(partition), change: view.change(change) })
    }

    async fn delete_partition(
        &self,
        request: Request<DeletePartitionRequest>,
    ) -> Reply<DeletePartitionResponse> {
        let (view, (request, change)) = (View::of(&request), asked(request));
        let key = messages::key("name", &request.name)?;
        view.check(key, [])?;
        let (summary, seer) = (format!("delete partition {key}"), view.clone());
        let subject = Subject::Partition { key, members: Vec::new() };
        let change =
            ChangeOptions { summary, subject, dry_run: request.validate_only, wait: request.wait, ..change };
        let edit = move |policy: &mut Policy| match request.allow_missing && !layer::exists(policy, key) {
            true => Ok(()),
            false => checks::is_callers_alone(&seer, policy, key).and_then(|()| layer::delete(policy, key)),
        };
        reply(DeletePartitionResponse { change: view.change(self.change_policy(change, edit).await?) })
    }

    async fn add_members(&self, request: Request<AddMembersRequest>) -> Reply<AddMembersResponse> {
        let (view, (request, change)) = (View::of(&request), asked(request));
        let (key, members) = (messages::key("name", &request.name)?, messages::members(&request.members)?);
        view.check(key, members.iter().map(|member| member.selector))?;
        let (subnet, seer) = (self.subnet(), view.clone());
        let settings = request.create_as.as_ref().map(all_settings).transpose()?;
        let summary =
            format!("add {} to partition {key}", name_some(members.iter().map(|member| member.selector)));
        let subject =
            Subject::Partition { key, members: members.iter().map(|member| member.selector).collect() };
        let change =
            ChangeOptions { summary, subject, dry_run: request.validate_only, wait: request.wait, ..change };
        let edit = move |policy: &mut Policy| {
            checks::addition(&seer, &subnet, policy, &members)?;
            if request.physical_only {
                checks::no_functions(&subnet, &members)?;
            }
            if let Some(settings) = settings.filter(|_| !layer::exists(policy, key)) {
                layer::create(policy, key, settings)?;
            }
            layer::add(policy, key, members)
        };
        reply(AddMembersResponse { change: view.change(self.change_policy(change, edit).await?) })
    }

    async fn remove_members(&self, request: Request<RemoveMembersRequest>) -> Reply<RemoveMembersResponse> {
        let (view, (request, change)) = (View::of(&request), asked(request));
        let key = messages::key("name", &request.name)?;
        let selectors: BTreeSet<_> =
            request.ports.iter().map(|port| messages::selector("ports", port)).collect::<Result<_, _>>()?;
        view.check(key, selectors.iter().copied())?;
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
        reply(RemoveMembersResponse { change: view.change(self.change_policy(change, edit).await?) })
    }

    async fn apply_partitions(
        &self,
        request: Request<ApplyPartitionsRequest>,
    ) -> Reply<ApplyPartitionsResponse> {
        reply(self.make_exact(request).await?)
    }

    async fn get_isolation(&self, request: Request<GetIsolationRequest>) -> Reply<GetIsolationResponse> {
        let (view, key) = (View::of(&request), messages::key("name", &request.get_ref().name)?);
        view.check(key, [])?;
        reply(self.isolation(&view, key).await?)
    }
}
