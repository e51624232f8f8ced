//! What signals do to a worker.

use tokio::signal::unix::{Signal, SignalKind, signal};
use weft_manager::{ChangeOptions, Manager, OperationError};

use crate::config::{self, PolicyArgs};

/// Catches SIGTERM and SIGINT from now on. The future ends at the first of them.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

pub(super) async fn reload_at(mut hangup: Signal, manager: Manager) {
    while hangup.recv().await.is_some() {
        if let Err(error) = reload(&manager).await {
            tracing::error!("the policy was not reloaded: {}", crate::one_line(&error));
        }
    }
}

async fn reload(manager: &Manager) -> anyhow::Result<()> {
    let configured = tokio::task::spawn_blocking(|| config::reread::<PolicyArgs>()?.load()).await??;
    configured.warnings().for_each(|warning| tracing::warn!("{warning}"));
    let given = configured.policy;
    let stored = manager.snapshot().subnet.policy.clone();
    let summary =
        format!("reload the policy [{}]", stored.differences(&stored.configured_like(&given)).join("; "));
    let change = ChangeOptions { caller: "SIGHUP".to_owned(), summary, ..ChangeOptions::default() };
    match manager.reload_policy(change, given).await {
        Ok(outcome) if outcome.changed => {}
        Ok(_) => tracing::info!("the files were read again, and change nothing in the policy"),
        Err(OperationError::NotMaster) => {
            tracing::warn!(
                "the files were read again, but only the master changes the policy; run `weft apply`"
            );
        }
        Err(error) => return Err(error.into()),
    }
    Ok(())
}
