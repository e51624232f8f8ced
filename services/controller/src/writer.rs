//! The changes that Weft is asked for.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tonic::{Code, Status};
use tracing::info;
use weft_api::{Client, v1};

use crate::partitions::{Action, Decision};
use crate::resource::{Outcome, Resource};

/// Each refusal goes into Weft's history.
const RETRY: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Writer {
    refusals: HashMap<String, Refusal>,
}

struct Refusal {
    asked: Action,
    cause: String,
    at: Instant,
}

impl Writer {
    pub fn refusal(&self, resource: &Resource) -> Option<Outcome> {
        self.refusals.get(resource.name()).map(|refusal| Outcome::new(false, "Refused", &refusal.cause))
    }

    /// Returns whether it has asked for anything.
    pub async fn write(
        &mut self,
        client: &Client,
        resources: &[Resource],
        decisions: &[Decision],
    ) -> Result<bool, String> {
        let actions: HashMap<_, _> =
            resources.iter().zip(decisions).map(|(it, decided)| (it.name(), &decided.action)).collect();
        self.refusals.retain(|name, it| it.at.elapsed() < RETRY && actions.get(&**name) == Some(&&it.asked));
        let due = actions.into_iter().filter(|(name, _)| !self.refusals.contains_key(*name));
        let (deletions, changes): (Vec<_>, Vec<_>) = due
            .filter(|(_, action)| matches!(action, Action::Apply(_) | Action::Delete(_)))
            .partition(|(_, action)| matches!(action, Action::Delete(_)));
        for deletion in &deletions {
            self.ask(client, std::slice::from_ref(deletion)).await?;
        }
        // In one change, a host that moves is never in both partitions.
        if !changes.is_empty() && !self.ask(client, &changes).await? && changes.len() > 1 {
            for change in changes.chunks(1) {
                self.ask(client, change).await?;
            }
        }
        Ok(!deletions.is_empty() || !changes.is_empty())
    }

    /// Returns whether Weft has accepted it.
    async fn ask(&mut self, client: &Client, actions: &[(&str, &Action)]) -> Result<bool, String> {
        let answer = tokio::time::timeout(PATIENCE, call(client, actions)).await;
        let Err(status) = answer.map_err(|_| "Weft does not answer")? else {
            actions.iter().for_each(|(partition, _)| info!(partition, "changed a partition"));
            return Ok(true);
        };
        let cause = status.message().to_owned();
        let is_refusal = matches!(
            status.code(),
            Code::InvalidArgument
                | Code::AlreadyExists
                | Code::FailedPrecondition
                | Code::PermissionDenied
                | Code::ResourceExhausted
                | Code::OutOfRange
        );
        if !is_refusal {
            return Err(cause);
        } else if let [(name, asked)] = *actions {
            self.refusals
                .insert(name.to_owned(), Refusal { asked: asked.clone(), cause, at: Instant::now() });
        }
        Ok(false)
    }
}

async fn call(client: &Client, actions: &[(&str, &Action)]) -> Result<(), Status> {
    if let [(_, Action::Delete(key))] = actions {
        let request =
            v1::DeletePartitionRequest { name: key.to_string(), allow_missing: true, ..Default::default() };
        return client.partitions().delete_partition(request).await.map(drop);
    }
    let partitions = actions.iter().filter_map(|(_, action)| match action {
        Action::Apply(partition) => Some(partition.clone()),
        _ => None,
    });
    let partitions = partitions.collect();
    let request = v1::ApplyPartitionsRequest { partitions, own_only: true, wait: true, ..Default::default() };
    client.partitions().apply_partitions(request).await.map(drop)
}
