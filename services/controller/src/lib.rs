//! Keeps Weft's partitions like the cluster's `Partition` resources, and tells Nodes where they are on the fabric.
//!
//! Each pass looks at everything, since one change can move a host from one partition to another.

#![forbid(unsafe_code)]

mod cluster;
mod fabric;
mod hosts;
mod nodes;
mod partitions;
mod resource;
#[cfg(test)]
mod samples;
mod writer;

use std::time::{Duration, SystemTime};

use futures::{StreamExt, stream};
use tokio::sync::watch;
use tracing::{info, warn};
use weft_api::Client;

use cluster::Cluster;
pub use cluster::ClusterError;
use fabric::Fabric;
use hosts::Directory;
pub use nodes::Labels;
use partitions::{Action, Decision};
use resource::{Outcome, Resource};
use writer::Writer;

/// How soon drift, a Node's new labels and a lost link are noticed.
const INTERVAL: Duration = Duration::from_secs(3);
/// Lets the resources of one `kubectl apply` share a pass.
const GATHERING: Duration = Duration::from_millis(200);
const PATCHES_AT_ONCE: usize = 16;

/// Runs until it is dropped. `health` says whether the last pass reached both sides.
pub async fn run(
    labels: Labels,
    connect: impl AsyncFn() -> Result<Client, String>,
    health: watch::Sender<bool>,
) -> Result<(), ClusterError> {
    let (cluster, watching) = Cluster::connect().await?;
    let control = async {
        cluster.wait_until_listed().await;
        let (mut writer, mut client, mut last) = (Writer::default(), None, None);
        loop {
            let result = pass(&cluster, &labels, &mut writer, &mut client, &connect).await;
            health.send_replace(result.is_ok());
            match &result {
                _ if last.as_ref() == Some(&result) => {}
                Ok(()) => info!("in touch with Kubernetes and Weft"),
                Err(cause) => warn!("changing nothing for now: {cause}"),
            }
            last = Some(result);
            if tokio::time::timeout(INTERVAL, cluster.changed()).await.is_ok() {
                tokio::time::sleep(GATHERING).await;
            }
        }
    };
    tokio::select! {
        () = watching => Ok(()),
        result = control => result,
    }
}

async fn pass(
    cluster: &Cluster,
    labels: &Labels,
    writer: &mut Writer,
    kept: &mut Option<Client>,
    connect: impl AsyncFn() -> Result<Client, String>,
) -> Result<(), String> {
    // What the watches last saw may be long outdated.
    cluster.check().await.map_err(|error| error.to_string())?;
    let (resources, nodes) = (cluster.partitions(), cluster.nodes());
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let exchange = async {
        let client = match kept.take() {
            Some(client) => client,
            None => connect().await?,
        };
        let mut fabric = Fabric::read(&client).await?;
        let decisions = partitions::decide(&resources, &nodes, &fabric);
        if writer.write(&client, &resources, &decisions).await? {
            fabric = Fabric::read(&client).await?;
        }
        *kept = Some(client);
        Ok::<_, String>(fabric)
    };
    let fabric = match exchange.await {
        Ok(fabric) => fabric,
        Err(cause) => {
            let (outcome, now) = (&Outcome::unknown(&cause), &now);
            let tell = |it| cluster.report(it, outcome, &it.status.nodes, now);
            stream::iter(&resources).for_each_concurrent(PATCHES_AT_ONCE, tell).await;
            return Err(cause);
        }
    };
    let settle = async |(resource, decision): (&Resource, Decision)| match decision.action {
        Action::Hold => cluster.set_finalizer(resource, true).await,
        Action::Release => cluster.set_finalizer(resource, false).await,
        _ => {
            let outcome = writer.refusal(resource).unwrap_or(decision.outcome);
            cluster.report(resource, &outcome, &decision.nodes, &now).await;
        }
    };
    let decided = resources.iter().zip(partitions::decide(&resources, &nodes, &fabric));
    stream::iter(decided).for_each_concurrent(PATCHES_AT_ONCE, settle).await;
    let updates = nodes::updates(&nodes, &Directory::new(&fabric.hosts, &nodes), labels, &now);
    stream::iter(updates).for_each_concurrent(PATCHES_AT_ONCE, |update| cluster.update_node(update)).await;
    Ok(())
}
