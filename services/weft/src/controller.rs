//! `weft controller`.

use futures::TryFutureExt;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use weft_api::Client;
use weft_controller::Labels;
use weft_server::Security;

use crate::serve::stop_signal;
use crate::{Global, one_line, telemetry};

#[derive(clap::Args)]
#[command(after_help = "It finds Kubernetes as kubectl does, or through its pod's service account.

Example:
  weft controller --server https://weft:7471 --tls-ca ca.crt --token-file token")]
pub struct Arguments {
    /// The Node label that names a host's leaf
    #[arg(long, value_name = "KEY", default_value = "fabric.weft/leaf")]
    leaf_label: String,
    /// The Node label that names the leaves which one more switch joins
    #[arg(long, value_name = "KEY", default_value = "fabric.weft/spine-block")]
    block_label: String,
    #[command(flatten)]
    security: Security,
    #[command(flatten)]
    telemetry: telemetry::Args,
}

impl Arguments {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (stop_asked, stop) = (stop_signal()?, CancellationToken::new());
        let telemetry = self.telemetry.start("weft-controller", "controller", &self.security).await?;
        let global = Global { credentials: self.security.credentials(), ..global.clone() };
        let connect = async || global.connect().await.map(Client::new).map_err(|error| one_line(&error));
        let (labels, health) =
            (Labels { leaf: self.leaf_label, block: self.block_label }, watch::Sender::new(false));
        let is_working = health.subscribe();
        let readiness = move || {
            if *is_working.borrow() {
                Ok(())
            } else {
                Err("it does not reach both Kubernetes and Weft".to_owned())
            }
        };
        let control = async {
            let result = tokio::select! {
                () = stop_asked => Ok(()),
                result = weft_controller::run(labels, connect, health).err_into() => result,
            };
            stop.cancel();
            result
        };
        tokio::try_join!(control, telemetry.run(readiness, stop.clone())).map(drop)
    }
}
