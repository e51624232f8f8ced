//! Health, sweeps and policy.

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use tokio_stream::wrappers::WatchStream;
use tonic::Request;
use weft_api::v1::subnet_service_server::SubnetService;
use weft_api::v1::*;
use weft_fabric::Policy;
use weft_mad::SubnetPrefix;
use weft_manager::{ChangeOptions, ProblemList};

use super::error::{failed, invalid};
use super::service::{Replies, Reply, Service, asked, reply};
use super::{outcome, show};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

#[tonic::async_trait]
impl SubnetService for Service {
    async fn get_health(&self, _: Request<GetHealthRequest>) -> Reply<GetHealthResponse> {
        let snapshot = self.manager.snapshot();
        let traps = self.manager.trap_counts().into_iter().map(|trap| TrapCount {
            lid: trap.lid.0.into(),
            port: trap.port.map(|key| show::reference(&snapshot.subnet, key)),
            number: trap.number.0.into(),
            meaning: trap.number.name().unwrap_or_default().to_owned(),
            count: trap.count,
        });
        let ProblemList { open, accepted } = self.manager.problems();
        let [problems, accepted] = [open, accepted].map(|list| list.iter().map(outcome::problem).collect());
        reply(GetHealthResponse { problems, accepted, traps: traps.collect() })
    }

    async fn accept_problems(
        &self,
        request: Request<AcceptProblemsRequest>,
    ) -> Reply<AcceptProblemsResponse> {
        let accepted = self.manager.accept_problems(asked(request).1.caller).await.map_err(failed)?;
        reply(AcceptProblemsResponse { accepted: accepted.iter().map(outcome::problem).collect() })
    }

    type RunSweepStream = Replies<RunSweepResponse>;

    async fn run_sweep(&self, request: Request<RunSweepRequest>) -> Reply<Self::RunSweepStream> {
        let ((request, change), manager) = (asked(request), self.manager.clone());
        let progress = WatchStream::from_changes(manager.progress()).filter_map(std::future::ready);
        let sweep = async move { manager.sweep(change.caller, request.full).await }.shared();
        let progress = tokio_stream::StreamExt::throttle(progress, PROGRESS_INTERVAL)
            .map(|progress| RunSweepResponse { progress: Some(outcome::progress(progress)), sweep: None })
            .take_until(sweep.clone());
        let result = sweep.map(|swept| {
            swept
                .map(|sweep| RunSweepResponse { progress: None, sweep: Some(outcome::sweep(&sweep)) })
                .map_err(failed)
        });
        reply(progress.map(Ok).chain(result.into_stream()).boxed())
    }

    async fn reroute(&self, request: Request<RerouteRequest>) -> Reply<RerouteResponse> {
        let ((request, change), summary) = (asked(request), "reroute".to_owned());
        let RerouteRequest { validate_only: dry_run, force } = request;
        let change = ChangeOptions { summary: summary.clone(), dry_run, force, ..change };
        let outcome = self.manager.reroute(change).await.map_err(failed)?;
        reply(RerouteResponse { change: Some(outcome::change(summary, outcome)) })
    }

    async fn plan_writes(&self, _: Request<PlanWritesRequest>) -> Reply<PlanWritesResponse> {
        reply(PlanWritesResponse { plan: Some(outcome::plan(&self.manager.plan().await.map_err(failed)?)) })
    }

    async fn apply_policy(&self, request: Request<ApplyPolicyRequest>) -> Reply<ApplyPolicyResponse> {
        let (request, change) = asked(request);
        reply(self.apply(request, change).await?)
    }

    async fn set_subnet_prefix(
        &self,
        request: Request<SetSubnetPrefixRequest>,
    ) -> Reply<SetSubnetPrefixResponse> {
        let (request, change) = asked(request);
        let prefix: SubnetPrefix =
            request.subnet_prefix.parse().map_err(|error| invalid("subnet_prefix", error))?;
        let change = ChangeOptions {
            summary: format!("set the subnet prefix to {prefix}"),
            dry_run: request.validate_only,
            ..change
        };
        let edit = move |policy: &mut Policy| {
            policy.subnet_prefix = prefix;
            Ok(())
        };
        reply(SetSubnetPrefixResponse { change: Some(self.change_policy(change, edit).await?) })
    }

    async fn pause(&self, request: Request<PauseRequest>) -> Reply<PauseResponse> {
        let summary = "pause writes to the fabric".to_owned();
        let change = ChangeOptions { summary: summary.clone(), ..asked(request).1 };
        let outcome = self.manager.pause(change).await.map_err(failed)?;
        reply(PauseResponse { change: Some(outcome::change(summary, outcome)) })
    }

    async fn resume(&self, request: Request<ResumeRequest>) -> Reply<ResumeResponse> {
        let (ResumeRequest { validate_only: dry_run, force }, change) = asked(request);
        let summary =
            format!("resume writes to the fabric{}", if force { ", held ports included" } else { "" });
        let change = ChangeOptions { summary: summary.clone(), dry_run, force, ..change };
        let outcome = self.manager.resume(change).await.map_err(failed)?;
        reply(ResumeResponse { change: Some(outcome::change(summary, outcome)) })
    }

    async fn get_settings(&self, _: Request<GetSettingsRequest>) -> Reply<GetSettingsResponse> {
        let settings = self.subnet().policy.settings().into_iter();
        reply(GetSettingsResponse {
            settings: settings.map(|(name, value)| Setting { name: name.into(), value }).collect(),
        })
    }

    async fn reveal_policy(&self, request: Request<RevealPolicyRequest>) -> Reply<RevealPolicyResponse> {
        let (request, change) = asked(request);
        tracing::info!(caller = change.caller, "revealed the policy and its keys");
        reply(self.reveal(request.without_partitions))
    }

    async fn reveal_keys(&self, request: Request<RevealKeysRequest>) -> Reply<RevealKeysResponse> {
        let ((request, change), subnet) = (asked(request), self.subnet());
        tracing::info!(caller = change.caller, "revealed the subnet's keys");
        let policy = &subnet.policy;
        let port =
            Some(&request.port).filter(|name| !name.is_empty()).map(|name| super::names::port(&subnet, name));
        let port_key = port
            .transpose()
            .map_err(failed)?
            .map(|port| policy.keys.rule().key(subnet.fabric().end_port_guid(port)));
        reply(RevealKeysResponse {
            subnet_prefix: policy.subnet_prefix.to_string(),
            m_key: port_key.unwrap_or(policy.keys.m_key).0,
            m_key_per_port: policy.keys.m_key_per_port,
            sm_key: policy.keys.sm_key.0,
            sa_key: policy.keys.sa_key.unwrap_or_default().0,
        })
    }
}
