//! `weft apply`: sends the policy of files and flags to the running cluster.

use std::io::{BufWriter, Write};

use anyhow::{anyhow, bail, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use weft_api::{Client, v1};
use weft_fabric::Policy;

use crate::Global;
use crate::client::{describe_change, require_applied};
use crate::config::{FileArgs, PolicyArgs};

#[derive(clap::Args)]
pub struct Apply {
    #[command(flatten)]
    file: FileArgs,
    /// Show what would change and what would be written, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Go ahead even if hosts would be cut off or renumbered, or several links reset
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    policy: PolicyArgs,
}

impl Apply {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let mut configured = self.policy.load()?;
        let client = Client::new(global.connect().await?);
        let mut subnet = client.subnet();
        let mut request =
            v1::ApplyPolicyRequest { validate_only: self.dry_run, force: self.force, ..Default::default() };
        // Whoever gives one flag does not mean to drop the M_Key and the LMC.
        if self.file.config.is_none() {
            let revealed = subnet
                .reveal_policy(v1::RevealPolicyRequest { without_partitions: true })
                .await?
                .into_inner();
            // The parser's own message may quote a key.
            let stored: Policy = serde_json::from_str(&revealed.policy_json)
                .map_err(|_| anyhow!("the stored policy cannot be read; use the server's version of weft"))?;
            configured = self.policy.load_over(stored.clone())?;
            ensure!(
                !self.policy.asks_for_default_prefix()
                    || stored.subnet_prefix == configured.policy.subnet_prefix,
                "apply never returns the subnet prefix to its default; use `weft set-prefix`"
            );
            // Only what the flags change is taken, so that another operator's change in the meantime stays.
            let paths: Vec<_> = stored.differing_settings(&configured.policy).map(String::from).collect();
            // The QoS tables are one setting, which flags change in part.
            if paths.iter().any(|path| path == "qos") {
                request.etag = revealed.etag;
            }
            request.update_mask.get_or_insert_default().paths = paths;
        }
        configured.warnings().for_each(|warning| eprintln!("weft: {warning}"));

        request.policy_json_gzip = packed(&configured.policy)?;
        let was_deferring = is_deferring(&client).await;
        let response = match subnet.apply_policy(request).await {
            Err(status) if status.code() == tonic::Code::OutOfRange => {
                bail!("the policy is too large for the API; apply its files one at a time")
            }
            response => response?.into_inner(),
        };
        let change = response.change.clone().unwrap_or_default();
        global.show(&response, |_| describe_change(&change, self.dry_run))?;
        if self.dry_run || change.applied || was_deferring || is_deferring(&client).await {
            return Ok(());
        }
        require_applied(&change)
    }
}

fn packed(policy: &Policy) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(3));
    let mut buffer = BufWriter::new(&mut encoder);
    serde_json::to_writer(&mut buffer, policy)?;
    buffer.flush()?;
    drop(buffer);
    encoder.finish()
}

/// Under another subnet manager, storing the policy is all that Weft can do, and so is a success.
async fn is_deferring(client: &Client) -> bool {
    let listed = client.workers().list_workers(v1::ListWorkersRequest::default()).await;
    listed.is_ok_and(|listed| listed.get_ref().workers.iter().any(|it| it.role() == v1::Role::Deferring))
}
