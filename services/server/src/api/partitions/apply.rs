//! Making partitions exactly as they are given.

use std::collections::BTreeMap;

use tonic::{Request, Status};
use weft_api::v1::{ApplyPartitionsRequest, ApplyPartitionsResponse};
use weft_fabric::Policy;
use weft_mad::PKey;
use weft_manager::{ChangeOptions, OperationError, Subject};

use super::{all_settings, checks, layer, messages};
use crate::api::error::invalid;
use crate::api::service::{Service, asked};
use crate::api::view::View;

impl Service {
    pub(super) async fn make_exact(
        &self,
        request: Request<ApplyPartitionsRequest>,
    ) -> Result<ApplyPartitionsResponse, Status> {
        let (view, (request, change)) = (View::of(&request), asked(request));
        let mut wanted = BTreeMap::new();
        for given in request.partitions {
            let (key, members) =
                (messages::key("partition.pkey", &given.pkey)?, messages::members(&given.members)?);
            view.check(key, members.iter().map(|member| member.selector))?;
            if wanted.insert(key, (all_settings(&given)?, members, given.display_name)).is_some() {
                return Err(invalid(
                    "partitions",
                    format_args!("partition {key} is given twice; remove one"),
                ));
            }
        }
        let (summary, subject) = match (Vec::from_iter(wanted.keys()).as_slice(), request.prune) {
            (&[&key], false) => {
                (format!("apply partition {key}"), Subject::Partition { key, members: Vec::new() })
            }
            (&[&key], true) => (format!("apply partition {key}, and delete the others"), Subject::Subnet),
            (keys, prune) => {
                let rest = if prune { ", and delete the others" } else { "" };
                (format!("apply {} partitions{rest}", keys.len()), Subject::Subnet)
            }
        };
        let change =
            ChangeOptions { summary, subject, dry_run: request.validate_only, wait: request.wait, ..change };
        let (subnet, seer) = (self.subnet(), view.clone());
        let edit = move |policy: &mut Policy| {
            let before = policy.clone();
            let is_pruned = |key: &PKey| request.prune && seer.has_key(*key) && !wanted.contains_key(key);
            for key in before.api_partitions.iter().map(|(&key, _)| key).filter(is_pruned) {
                checks::is_callers_alone(&seer, policy, key)?;
                layer::delete(policy, key)?;
            }
            for (key, (settings, members, name)) in wanted {
                checks::addition(&seer, &subnet, &before, &members)?;
                checks::is_callers_alone(&seer, policy, key)?;
                let is_configured = layer::is_configured(policy, key);
                if request.own_only
                    && (is_configured || policy.api_partitions.get(&key).is_some_and(|it| it.name != name))
                {
                    return Err(OperationError::AlreadyExists(format!(
                        "partition {key} is someone else's; choose another key"
                    )));
                }
                policy.api_partitions.remove(&key);
                if !is_configured {
                    layer::create(policy, key, settings)?;
                }
                layer::add(policy, key, members)?;
            }
            Ok([before.differences(policy), before.member_differences(policy)].concat())
        };
        let (change, differences) = self.change_policy_and_get(change, edit).await?;
        Ok(ApplyPartitionsResponse { change: view.change(change), differences })
    }
}
