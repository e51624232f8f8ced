//! Health, sweeps and policy.

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use tokio_stream::wrappers::WatchStream;
use tonic::{Request, Status};
use weft_api::v1::subnet_service_server::SubnetService;
use weft_api::v1::*;
use weft_fabric::Policy;
use weft_mad::SubnetPrefix;
use weft_manager::ChangeOptions;

use super::error::{failed, invalid};
use super::service::{Replies, Reply, Service, asked, reply};
use super::{outcome, show};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// The store passes over fields that it does not know. Here that would drop a setting in silence.
fn parse_policy(json: &str) -> Result<Policy, String> {
    let (mut parser, mut unknown) = (serde_json::Deserializer::from_str(json), None);
    let parsed = serde_ignored::deserialize(&mut parser, |path| unknown = Some(path.to_string()));
    // The parser's own message may quote a key.
    let policy = parsed
        .and_then(|policy| parser.end().map(|()| policy))
        .map_err(|error| format!("is wrong at line {}, column {}", error.line(), error.column()))?;
    unknown.map_or(Ok(policy), |path| Err(format!("has the unknown field {path:?}")))
}

impl Service {
    async fn set_paused(&self, change: ChangeOptions, paused: bool) -> Result<weft_api::v1::Change, Status> {
        let summary = format!("{} writes to the fabric", if paused { "pause" } else { "resume" });
        let edit = move |policy: &mut Policy| {
            policy.paused = paused;
            Ok(())
        };
        self.change_policy(ChangeOptions { summary, ..change }, edit).await
    }
}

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
        let problems = self.manager.problems().open.iter().map(outcome::problem).collect();
        reply(GetHealthResponse { problems, traps: traps.collect() })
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
        let change = ChangeOptions { summary: summary.clone(), dry_run: request.validate_only, ..change };
        let outcome = self.manager.reroute(change).await.map_err(failed)?;
        reply(RerouteResponse { change: Some(outcome::change(summary, outcome)) })
    }

    async fn plan_writes(&self, _: Request<PlanWritesRequest>) -> Reply<PlanWritesResponse> {
        reply(PlanWritesResponse { plan: Some(outcome::plan(&self.manager.plan().await.map_err(failed)?)) })
    }

    async fn apply_policy(&self, request: Request<ApplyPolicyRequest>) -> Reply<ApplyPolicyResponse> {
        let (request, change) = asked(request);
        let given = parse_policy(&request.policy_json).map_err(|cause| {
            let remedy = "send it with this server's version of `weft apply`";
            invalid("policy_json", format_args!("the policy {cause}; {remedy}"))
        })?;
        let stored = self.subnet().policy.clone();
        let summary =
            format!("apply a policy [{}]", stored.differences(&stored.configured_like(&given)).join("; "));
        let change =
            ChangeOptions { summary, dry_run: request.validate_only, force: request.force, ..change };
        let edit = move |policy: &mut Policy| {
            let old = std::mem::replace(policy, policy.configured_like(&given));
            Ok(old.differences(policy))
        };
        let (change, differences) = self.change_policy_and_get(change, edit).await?;
        reply(ApplyPolicyResponse { change: Some(change), differences })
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
        reply(PauseResponse { change: Some(self.set_paused(asked(request).1, true).await?) })
    }

    async fn resume(&self, request: Request<ResumeRequest>) -> Reply<ResumeResponse> {
        reply(ResumeResponse { change: Some(self.set_paused(asked(request).1, false).await?) })
    }

    async fn reveal_policy(&self, request: Request<RevealPolicyRequest>) -> Reply<RevealPolicyResponse> {
        tracing::info!(caller = asked(request).1.caller, "revealed the policy and its keys");
        let configured = Policy::default().configured_like(&self.subnet().policy);
        reply(RevealPolicyResponse {
            policy_json: serde_json::to_string(&configured).expect("a policy is stored as JSON"),
        })
    }

    async fn reveal_keys(&self, request: Request<RevealKeysRequest>) -> Reply<RevealKeysResponse> {
        tracing::info!(caller = asked(request).1.caller, "revealed the subnet's keys");
        let policy = self.subnet().policy.clone();
        reply(RevealKeysResponse {
            subnet_prefix: policy.subnet_prefix.to_string(),
            m_key: policy.keys.m_key.0,
            sm_key: policy.keys.sm_key.0,
            sa_key: policy.keys.sa_key.unwrap_or_default().0,
        })
    }
}
