//! `weft apply`: sends the policy of files and flags to the running cluster.

use anyhow::{anyhow, bail, ensure};
use weft_api::{Client, v1};
use weft_fabric::Policy;

use crate::Global;
use crate::client::describe_change;
use crate::config::{FileArgs, PolicyArgs};

#[derive(clap::Args)]
pub struct Apply {
    #[command(flatten)]
    file: FileArgs,
    /// Show what would change and what would be written, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Go ahead even if hosts would be cut off or renumbered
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
        // Whoever gives one flag does not mean to drop the M_Key and the LMC.
        if self.file.config.is_none() {
            let stored = subnet.reveal_policy(v1::RevealPolicyRequest::default()).await?.into_inner();
            // The parser's own message may quote a key.
            let stored: Policy = serde_json::from_str(&stored.policy_json)
                .map_err(|_| anyhow!("the stored policy cannot be read; use the server's version of weft"))?;
            let prefix = stored.subnet_prefix;
            configured = self.policy.load_over(stored)?;
            ensure!(
                !self.policy.asks_for_default_prefix() || prefix == configured.policy.subnet_prefix,
                "apply never returns the subnet prefix to its default; use `weft set-prefix`"
            );
        }
        configured.warnings().for_each(|warning| eprintln!("weft: {warning}"));

        let policy_json = serde_json::to_string(&configured.policy)?;
        let request = v1::ApplyPolicyRequest { policy_json, validate_only: self.dry_run, force: self.force };
        let was_deferring = is_deferring(&client).await;
        let response = match subnet.apply_policy(request).await {
            Err(status) if status.code() == tonic::Code::OutOfRange => {
                bail!("the policy is too large for the API; put its files on the master, and send it SIGHUP")
            }
            response => response?.into_inner(),
        };
        let change = response.change.clone().unwrap_or_default();
        global.show(&response, |_| describe_change(&change, self.dry_run))?;
        ensure!(
            self.dry_run || change.applied || !change.changed || was_deferring || is_deferring(&client).await,
            "the policy is stored, but the fabric does not show all of it; see `weft status`"
        );
        Ok(())
    }
}

/// Under another subnet manager, storing the policy is all that Weft can do, and so is a success.
async fn is_deferring(client: &Client) -> bool {
    let listed = client.workers().list_workers(v1::ListWorkersRequest::default()).await;
    listed.is_ok_and(|listed| listed.get_ref().workers.iter().any(|it| it.role() == v1::Role::Deferring))
}
