//! The Kubernetes API.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::runtime::reflector::{Store, store::Writer};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Resource as _, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tracing::warn;

use crate::hosts::Node;
use crate::nodes::{CONDITION, Update};
use crate::resource::{Condition, FINALIZER, NodePorts, Outcome, Resource, Status};

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("cannot use Kubernetes: {0}")]
    Api(#[from] Box<kube::Error>),
    #[error("Kubernetes does not answer")]
    Silent,
}

pub struct Cluster {
    client: kube::Client,
    partitions: Watched,
    nodes: Watched,
    recorder: Recorder,
}

struct Watched {
    kind: ApiResource,
    api: Api<DynamicObject>,
    store: Store<DynamicObject>,
    changed: Arc<Notify>,
}

impl Watched {
    fn new(
        client: &kube::Client,
        kind: &GroupVersionKind,
        trim: fn(&mut Value),
    ) -> (Self, impl Future<Output = ()> + use<>) {
        let kind = ApiResource::from_gvk(kind);
        let (api, writer) = (Api::all_with(client.clone(), &kind), Writer::new(kind.clone()));
        let watched = Self { kind, api, store: writer.as_reader(), changed: Arc::default() };
        let (changed, plural) = (watched.changed.clone(), watched.kind.plural.clone());
        let events = watcher(watched.api.clone(), watcher::Config::default()).default_backoff();
        let trimmed = events.modify(move |object| {
            (object.metadata.managed_fields, object.metadata.annotations) = (None, None);
            trim(&mut object.data);
        });
        let watching = trimmed.reflect(writer).for_each(move |event| {
            match event {
                Ok(_) => changed.notify_one(),
                Err(error) => warn!("cannot watch {plural}: {error}"),
            }
            async {}
        });
        (watched, watching)
    }
}

fn keep_own_condition(node: &mut Value) {
    let mut conditions = node["status"]["conditions"].as_array().into_iter().flatten();
    *node = conditions.find(|condition| condition["type"] == CONDITION).cloned().unwrap_or_default();
}

async fn answer<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, ClusterError> {
    Ok(tokio::time::timeout(PATIENCE, call).await.map_err(|_| ClusterError::Silent)?.map_err(Box::new)?)
}

/// The next pass tries again.
async fn attempt<T>(name: &str, call: impl Future<Output = kube::Result<T>>) -> Option<T> {
    match answer(call).await {
        Ok(value) => return Some(value),
        // It has changed or gone since it was read.
        Err(ClusterError::Api(error)) if matches!(&*error, kube::Error::Api(it) if [404, 409].contains(&it.code)) =>
            {}
        Err(error) => warn!(name, "{error}"),
    }
    None
}

impl Cluster {
    /// The future keeps its copies current.
    pub async fn connect() -> Result<(Self, impl Future<Output = ()>), ClusterError> {
        let client = answer(kube::Client::try_default()).await?;
        let kind = GroupVersionKind::gvk;
        let (partitions, first) = Watched::new(&client, &kind("fabric.weft", "v1", "Partition"), |_| ());
        let (nodes, second) = Watched::new(&client, &kind("", "v1", "Node"), keep_own_condition);
        let recorder = Recorder::new(client.clone(), "fabric.weft/controller".into());
        let watching = async {
            tokio::join!(first, second);
        };
        Ok((Self { client, partitions, nodes, recorder }, watching))
    }

    /// Without all Nodes, a pass would take members away.
    pub async fn wait_until_listed(&self) {
        let _ = tokio::join!(self.partitions.store.wait_until_ready(), self.nodes.store.wait_until_ready());
    }

    pub async fn changed(&self) {
        self.partitions.changed.notified().await;
    }

    pub async fn check(&self) -> Result<(), ClusterError> {
        answer(self.client.apiserver_version()).await.map(drop)
    }

    /// The oldest first.
    pub fn partitions(&self) -> Vec<Resource> {
        let mut objects = self.partitions.store.state();
        objects.sort_by_cached_key(|object| (object.creation_timestamp(), object.name_any()));
        objects.iter().map(|object| Resource::new(object)).collect()
    }

    pub fn nodes(&self) -> Vec<Node> {
        let node = |object: Arc<DynamicObject>| Node {
            name: object.name_any(),
            labels: object.labels().clone(),
            condition: Condition::deserialize(&object.data).ok(),
        };
        let mut nodes = Vec::from_iter(self.nodes.store.state().into_iter().map(node));
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        nodes
    }

    pub async fn set_finalizer(&self, resource: &Resource, is_held: bool) {
        let others = resource.metadata.finalizers.iter().flatten().map(String::as_str);
        let finalizers =
            Vec::from_iter(others.filter(|&it| it != FINALIZER).chain(is_held.then_some(FINALIZER)));
        let version = &resource.metadata.resource_version;
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": version, "finalizers": finalizers}}));
        attempt(resource.name(), self.partitions.api.patch(resource.name(), &PatchParams::default(), &patch))
            .await;
    }

    /// Writes the status if it differs, and an event if the reason does.
    pub async fn report(&self, resource: &Resource, outcome: &Outcome, nodes: &[NodePorts], now: &str) {
        let (name, before) = (resource.name(), resource.status.conditions.first());
        let ready = Condition {
            observed_generation: resource.metadata.generation,
            ..outcome.condition("Ready", before, now)
        };
        let status = Status { conditions: vec![ready], nodes: nodes.to_vec() };
        if status == resource.status {
            return;
        }
        let version = &resource.metadata.resource_version;
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": version}, "status": status}));
        let written =
            attempt(name, self.partitions.api.patch_status(name, &PatchParams::default(), &patch)).await;
        if let Some(object) = written.filter(|_| before.is_none_or(|it| it.reason != outcome.reason)) {
            let is_normal = outcome.holds == Some(true) || ["Pending", "Deleting"].contains(&outcome.reason);
            let event = Event {
                type_: if is_normal { EventType::Normal } else { EventType::Warning },
                reason: outcome.reason.to_owned(),
                note: Some(outcome.message.clone()),
                action: "Reconcile".to_owned(),
                secondary: None,
            };
            attempt(name, self.recorder.publish(&event, &object.object_ref(&self.partitions.kind))).await;
        }
    }

    /// Labels and condition go in one patch of the status, so that the controller needs no right to a Node's spec.
    pub async fn update_node(&self, update: Update) {
        let mut patch = json!({"metadata": {"labels": update.labels}});
        if let Some(condition) = update.condition {
            patch["status"] = json!({"conditions": [condition]});
        }
        let (name, patch) = (&update.node, Patch::Strategic(patch));
        attempt(name, self.nodes.api.patch_status(name, &PatchParams::default(), &patch)).await;
    }
}
