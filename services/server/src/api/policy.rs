//! The policy that `weft apply` sends, and the one that it starts from.

use std::io::{BufReader, Read};

use flate2::read::GzDecoder;
use tonic::Status;
use weft_api::v1::{ApplyPolicyRequest, ApplyPolicyResponse, RevealPolicyResponse};
use weft_fabric::Policy;
use weft_manager::{ChangeOptions, OperationError};

use super::error::{failed, invalid};
use super::service::Service;

/// Unpacked. It is more than the largest files make, whose members take up to 76 bytes as JSON and 2 as text.
const LARGEST_JSON_BYTES: u64 = 768 << 20;

/// The store passes over fields that it does not know. Here that would drop a setting in silence.
fn parse(json: impl Read) -> Result<Policy, String> {
    let (mut parser, mut unknown) = (serde_json::Deserializer::from_reader(json), None);
    let parsed = serde_ignored::deserialize(&mut parser, |path| unknown = Some(path.to_string()));
    // The parser's own message may quote a key.
    let policy = parsed
        .and_then(|policy| parser.end().map(|()| policy))
        .map_err(|error| format!("is wrong at line {}, column {}", error.line(), error.column()))?;
    unknown.map_or(Ok(policy), |path| Err(format!("has the unknown field {path:?}")))
}

struct Application {
    given: Policy,
    /// `None` takes every setting.
    paths: Option<Vec<String>>,
    etag: String,
}

impl Application {
    fn read(request: ApplyPolicyRequest) -> Result<Self, Status> {
        let (field, parsed) = match (request.policy_json.as_bytes(), &request.policy_json_gzip[..]) {
            (json, []) => ("policy_json", parse(json)),
            ([], packed) => {
                ("policy_json_gzip", parse(BufReader::new(GzDecoder::new(packed).take(LARGEST_JSON_BYTES))))
            }
            _ => {
                return Err(invalid(
                    "policy_json_gzip",
                    "the policy is given twice; send it plain or packed",
                ));
            }
        };
        let given = parsed.map_err(|cause| {
            invalid(
                field,
                format_args!("the policy {cause}; send it with this server's version of `weft apply`"),
            )
        })?;
        Ok(Self { given, paths: request.update_mask.map(|mask| mask.paths), etag: request.etag })
    }

    fn applied_to(&self, stored: &Policy) -> Result<Policy, OperationError> {
        match &self.paths {
            None => Ok(stored.configured_like(&self.given)),
            Some(paths) => {
                stored.with_settings(&self.given, paths).map_err(|error| OperationError::Invalid(error.0))
            }
        }
    }
}

impl Service {
    pub(super) async fn apply(
        &self,
        request: ApplyPolicyRequest,
        options: ChangeOptions,
    ) -> Result<ApplyPolicyResponse, Status> {
        let (stored, dry_run, force) = (self.subnet().policy.clone(), request.validate_only, request.force);
        let reading = tokio::task::spawn_blocking(move || {
            let application = Application::read(request)?;
            let differences = stored.differences(&application.applied_to(&stored).map_err(failed)?);
            Ok::<_, Status>((application, format!("apply a policy [{}]", differences.join("; "))))
        });
        let (application, summary) =
            reading.await.map_err(|_| Status::internal("the policy was not read"))??;
        let edit = move |policy: &mut Policy| {
            if !application.etag.is_empty() && application.etag != policy.settings_fingerprint() {
                let cause = "someone else changed the settings after they were read; apply yours again";
                return Err(OperationError::Refused(cause.to_owned()));
            }
            let old = std::mem::replace(policy, application.applied_to(policy)?);
            Ok(old.differences(policy))
        };
        let options = ChangeOptions { summary, dry_run, force, ..options };
        let (change, differences) = self.change_policy_and_get(options, edit).await?;
        Ok(ApplyPolicyResponse { change: Some(change), differences })
    }

    pub(super) fn reveal(&self, without_partitions: bool) -> RevealPolicyResponse {
        let stored = self.subnet().policy.clone();
        let mut configured = Policy::default().configured_like(&stored);
        configured.file_partitions.take_if(|_| without_partitions);
        RevealPolicyResponse {
            policy_json: serde_json::to_string(&configured).expect("a policy is stored as JSON"),
            etag: stored.settings_fingerprint(),
        }
    }
}
