//! Status, members, failover and backup.

use http::Method;
use tonic::{Code, Request, Status};
use weft_api::v1::worker_service_server::WorkerService;
use weft_api::v1::*;
use weft_mad::printable;
use weft_manager::events::EventKind;
use weft_manager::{ChangeOptions, Successor};
use weft_store::Stored;

use super::error::{failed, status};
use super::outcome;
use super::service::{PIECE_BYTES, Replies, Reply, Service, asked, reply};
use crate::Caller;
use crate::console::DESCRIPTORS;
use crate::security::{admits_tenants, grpc_rule};

const PROBLEMS_IN_STATUS: usize = 20;

pub fn role(role: weft_manager::Role) -> Role {
    match role {
        weft_manager::Role::Offline => Role::Offline,
        weft_manager::Role::Standby => Role::Standby,
        weft_manager::Role::TakingOver => Role::TakingOver,
        weft_manager::Role::Deferring => Role::Deferring,
        weft_manager::Role::Master => Role::Master,
        weft_manager::Role::Fenced => Role::Fenced,
    }
}

fn leader(leader: weft_manager::Leader) -> Leader {
    Leader {
        name: leader.name,
        address: leader.address,
        port_guid: leader.port.to_string(),
        epoch: leader.epoch.0,
    }
}

fn routing(summary: &weft_routing::Summary) -> Routing {
    Routing {
        engine: summary.engine.map(|engine| engine.to_string()).unwrap_or_default(),
        roots: summary.roots.iter().map(ToString::to_string).collect(),
        reason: printable(&summary.reason),
        credit_loop: summary.credit_loop,
        failures: summary.failures.iter().map(|failure| printable(&failure.to_string())).collect(),
    }
}

impl Service {
    fn remembered(&self) -> Result<Stored, Status> {
        let snapshot = self.manager.snapshot();
        if snapshot.lids.is_empty() {
            let message = "this worker has not seen the subnet since it started; ask the last master, or use an \
                           earlier backup";
            return Err(status(Code::FailedPrecondition, "NOTHING_REMEMBERED", message));
        }
        Ok(Stored {
            lids: (*snapshot.lids).clone(),
            policy: Some((*snapshot.subnet.policy).clone()),
            registry: self.manager.registry(),
            lanes: snapshot.subnet.lanes.as_deref().cloned().unwrap_or_default(),
            adopt_live_lids: true,
            ..Stored::default()
        })
    }
}

#[tonic::async_trait]
impl WorkerService for Service {
    async fn get_status(&self, _: Request<GetStatusRequest>) -> Reply<GetStatusResponse> {
        // First, so that what follows is at least as new.
        let settled = self.manager.is_settled();
        let (own, snapshot) = (self.manager.status(), self.manager.snapshot());
        let (subnet, report, counts) = (&snapshot.subnet, &snapshot.report, snapshot.report.counts);
        let problems = self.manager.problems().open;
        let foreign_master = own.foreign_master.map(|info| {
            let node = subnet.port_by_guid(info.guid()).map(|port| subnet.fabric().node(port.node));
            ForeignMaster {
                port_guid: info.guid().to_string(),
                node_display_name: node.map(|node| subnet.policy.node_name(node)).unwrap_or_default(),
                priority: info.priority().0.into(),
            }
        });
        let status = WorkerStatus {
            name: own.name,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            role: role(own.role).into(),
            serving: own.serving,
            settled,
            paused: subnet.policy.paused,
            port_guid: own.port.map(|port| port.guid.to_string()).unwrap_or_default(),
            leader: own.leader.map(leader),
            foreign_master,
            subnet_prefix: subnet.policy.subnet_prefix.to_string(),
            fabric: Some(FabricCounts {
                switches: counts.switches as u32,
                adapters: counts.adapters as u32,
                routers: counts.routers as u32,
                links: counts.links as u32,
                active_links: counts.active_links as u32,
                unusable_host_ports: counts.unusable_host_ports as u32,
                absent_ports: counts.absent_ports as u32,
            }),
            routing: report.routing.as_ref().map(routing),
            last_sweep: report.last_sweep.as_ref().map(outcome::sweep),
            progress: self.manager.progress().borrow().map(outcome::progress),
            concerns: own.concerns.values().map(|concern| printable(concern)).collect(),
            policy_differences: own.policy_differences,
            problems: problems.iter().take(PROBLEMS_IN_STATUS).map(outcome::problem).collect(),
            problem_count: problems.len() as u32,
            smps_sent: self.manager.smps_sent(),
            store: self.store.to_string(),
        };
        reply(GetStatusResponse { status: Some(status) })
    }

    async fn get_caller(&self, request: Request<GetCallerRequest>) -> Reply<GetCallerResponse> {
        let caller =
            request.extensions().get::<Caller>().ok_or_else(|| Status::internal("the call has no caller"))?;
        let services = DESCRIPTORS.file.iter().flat_map(|file| &file.service);
        let served = services.filter(|service| self.is_simulated || service.name() != "SimulatorService");
        let calls =
            served.flat_map(|it| it.method.iter().map(|method| format!("{}/{}", it.name(), method.name())));
        let is_allowed = |call: &String| match (caller.role, format!("/weft.v1.{call}")) {
            (crate::Role::Tenant, path) => admits_tenants(&path),
            (role, path) => grpc_rule(&Method::POST, &path) <= Some(role),
        };
        reply(GetCallerResponse {
            name: caller.name.clone(),
            role: caller.role.name().to_owned(),
            allowed_calls: calls.filter(is_allowed).collect(),
        })
    }

    async fn list_workers(&self, _: Request<ListWorkersRequest>) -> Reply<ListWorkersResponse> {
        let workers = self.manager.members().await.map_err(failed)?.into_iter().map(|member| Worker {
            name: member.name,
            node: member.node,
            address: member.address,
            device: member.device,
            port_guid: member.port.to_string(),
            role: member.role.map(role).unwrap_or_default().into(),
            lag: member.lag,
        });
        reply(ListWorkersResponse { workers: workers.collect() })
    }

    async fn failover(&self, request: Request<FailoverRequest>) -> Reply<FailoverResponse> {
        let (request, change) = asked(request);
        let (successor, whither) = match request.successor {
            Some(failover_request::Successor::To(name)) => {
                (Some(Successor::Named(name.clone())), format!("to {name:.200}"))
            }
            Some(failover_request::Successor::AwayFrom(node)) => {
                (Some(Successor::AwayFrom(node.clone())), format!("away from {node:.200}"))
            }
            Some(failover_request::Successor::Force(true)) => (None, "by force".to_owned()),
            _ => (Some(Successor::Any), "to any standby".to_owned()),
        };
        // Beforehand, since the event stream of this worker ends with its term.
        let message = format!("{} asks for a failover {whither}", change.caller);
        self.manager
            .events()
            .record(EventKind::Change { caller: change.caller.clone(), ports: Vec::new() }, message);
        let change = ChangeOptions { summary: format!("a failover {whither}"), ..change };
        let handover = match successor {
            Some(successor) => self.manager.failover(successor).await,
            None => self.manager.force_takeover().await,
        };
        let handover =
            handover.inspect_err(|error| self.manager.note_refusal(&change, error)).map_err(failed)?;
        reply(FailoverResponse { former_master: handover.from, master: Some(leader(handover.to)) })
    }

    type BackUpStateStream = Replies<BackUpStateResponse>;

    async fn back_up_state(&self, request: Request<BackUpStateRequest>) -> Reply<Self::BackUpStateStream> {
        let (request, change) = asked(request);
        let pieces = async {
            let stored = if request.from_memory {
                let is_keyed = self.subnet().policy.keys.m_key_per_port;
                let cables = if is_keyed { self.manager.seen_cabling() } else { Default::default() };
                Stored { cables, ..self.remembered()? }
            } else {
                let stored = weft_store::backup::load(self.manager.store().as_ref()).await;
                stored.map_err(|error| status(Code::Unavailable, "STORE_UNAVAILABLE", error))?
            };
            tracing::info!(caller = change.caller, "backed up the stored state");
            let file = weft_store::backup::format(&stored);
            Ok(file.chunks(PIECE_BYTES).map(|chunk| BackUpStateResponse { chunk: chunk.into() }).collect())
        };
        reply(self.backups.lock().await.add((), pieces).await?)
    }
}
