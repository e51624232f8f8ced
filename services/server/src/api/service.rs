//! What every service shares.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::stream::BoxStream;
use tokio::sync::Mutex;
use tonic::{Request, Response, Status};
use weft_api::v1;
use weft_fabric::{Policy, Subnet};
use weft_manager::{ChangeOptions, Manager, OperationError, Snapshot};

use super::copies::Copies;
use super::error::failed;
use super::map::Maps;
use super::outcome;
use super::view::View;
use crate::Caller;

pub type Reply<T> = Result<Response<T>, Status>;
pub type Replies<T> = BoxStream<'static, Result<T, Status>>;

/// The most that one message of a long text or file holds. A reader that stalls holds two of them.
pub const PIECE_BYTES: usize = 64 << 10;

/// While a sweep runs, one costly read starts in this time.
const PACE_DURING_SWEEPS: Duration = Duration::from_millis(25);

/// Implements each gRPC service over the manager.
#[derive(Clone)]
pub struct Service {
    pub manager: Manager,
    /// As `Api` has it.
    pub store: Arc<str>,
    pub is_simulated: bool,
    pub maps: Arc<Maps>,
    turns: Arc<Mutex<()>>,
    pub exports: Arc<Mutex<Exports>>,
    /// Apart from the exports, so that no reader holds up a backup.
    pub backups: Arc<Mutex<Copies<(), v1::BackUpStateResponse>>>,
}

type Exports = Copies<(Weak<Subnet>, v1::TopologyFormat), v1::ExportTopologyResponse>;

impl Service {
    pub fn new(manager: Manager, store: String, is_simulated: bool) -> Self {
        Self {
            manager,
            store: store.into(),
            is_simulated,
            maps: Arc::default(),
            turns: Arc::default(),
            exports: Arc::default(),
            backups: Arc::default(),
        }
    }

    /// For a read whose cost grows with the fabric. Such reads queue here and not in the runtime, where probes and
    /// health checks would wait behind them all, and they leave the processors to a sweep.
    pub async fn snapshot_in_turn(&self) -> Arc<Snapshot> {
        let _turn = self.turns.lock().await;
        let mut progress = self.manager.progress();
        tokio::time::timeout(PACE_DURING_SWEEPS, progress.wait_for(Option::is_none)).await.map(drop).ok();
        tokio::task::yield_now().await;
        self.manager.snapshot()
    }

    pub async fn subnet_in_turn(&self) -> Arc<Subnet> {
        self.snapshot_in_turn().await.subnet.clone()
    }

    /// The request's message, and as much of the subnet as its caller may see.
    pub async fn seen_by<T>(&self, request: Request<T>) -> (T, Arc<Subnet>) {
        let subnet = View::of(&request).subnet(self.subnet_in_turn().await);
        (request.into_inner(), subnet)
    }

    pub fn subnet(&self) -> Arc<Subnet> {
        self.manager.snapshot().subnet.clone()
    }

    pub async fn change_policy(
        &self,
        change: ChangeOptions,
        edit: impl FnOnce(&mut Policy) -> Result<(), OperationError> + Send + 'static,
    ) -> Result<v1::Change, Status> {
        Ok(self.change_policy_and_get(change, edit).await?.0)
    }

    /// Also returns what `edit` does.
    pub async fn change_policy_and_get<T: Send + 'static>(
        &self,
        change: ChangeOptions,
        edit: impl FnOnce(&mut Policy) -> Result<T, OperationError> + Send + 'static,
    ) -> Result<(v1::Change, T), Status> {
        let (sender, mut receiver) = tokio::sync::oneshot::channel();
        let summary = change.summary.clone();
        let edit = |policy: &mut Policy, _: &Subnet| edit(policy).map(|value| drop(sender.send(value)));
        let outcome = self.manager.change_policy(change, edit).await.map_err(failed)?;
        let value = receiver.try_recv().map_err(|_| Status::internal("the change was never made"))?;
        Ok((outcome::change(summary, outcome), value))
    }
}

/// Splits a request into its message and a change by its caller that waits for the fabric.
pub fn asked<T>(request: Request<T>) -> (T, ChangeOptions) {
    let caller = request.extensions().get::<Caller>().map(Caller::to_string).unwrap_or_default();
    (request.into_inner(), ChangeOptions { caller, wait: true, ..ChangeOptions::default() })
}

pub fn reply<T>(message: T) -> Reply<T> {
    Ok(Response::new(message))
}
