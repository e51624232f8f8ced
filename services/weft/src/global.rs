//! The flags that every command takes.

use std::fmt::Display;
use std::io::Write;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde::Serialize;
use weft_api::{Client, Connection, Connector, v1};
use weft_server::{Credentials, SecurityError};

/// Each server's head start over the next in the list. A frozen worker still accepts connections.
const HEAD_START: Duration = Duration::from_millis(250);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Client options")]
pub struct Global {
    /// The worker to ask, or several, of which the first that works is taken; a standby passes on what needs the master
    #[arg(
        long,
        global = true,
        env = "WEFT_SERVER",
        value_name = "URL[,URL]",
        default_value = "http://127.0.0.1:7471"
    )]
    pub server: String,
    /// Print JSON for scripts
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten)]
    pub credentials: Credentials,
}

impl Global {
    pub async fn connect(&self) -> anyhow::Result<Connection> {
        let urls: Vec<_> = self.server.split(',').map(str::trim).filter(|url| !url.is_empty()).collect();
        if urls.len() < 2 {
            return Ok(weft_server::connect(urls.first().unwrap_or(&""), &self.credentials).await?);
        }
        // A mistake in the list should show now, and not on the day that the first server is down.
        urls.iter().try_for_each(|url| Connector::new(url).map(drop)).map_err(SecurityError::from)?;
        let mut attempts: FuturesUnordered<_> = (0..)
            .zip(&urls)
            .map(|(place, url)| async move {
                tokio::time::sleep(HEAD_START * place).await;
                self.try_server(url).await
            })
            .collect();
        let (mut fallback, mut failures) = (None, Vec::new());
        while let Some(attempt) = attempts.next().await {
            match attempt {
                Ok((connection, true)) => return Ok(connection),
                Ok((connection, false)) => fallback = fallback.or(Some(connection)),
                Err(error) => failures.push(error),
            }
        }
        // The last is kept whole, since its type says whether to try again.
        fallback.ok_or_else(|| {
            let last = failures.pop().expect("each server has failed");
            let others: Vec<_> = failures.iter().map(|error| error.to_string()).collect();
            let causes: Vec<_> = others.iter().map(|line| line.split("; ").next().unwrap_or(line)).collect();
            last.context(format!("no server works ({})", causes.join(", ")))
        })
    }

    /// Says also whether that worker can reach a master. One that cannot is still of use: it tells why.
    async fn try_server(&self, url: &str) -> anyhow::Result<(Connection, bool)> {
        let connection = weft_server::connect(url, &self.credentials).await?;
        let mut workers = Client::new(connection.clone()).workers();
        let answer = tokio::time::timeout(ANSWER_TIMEOUT, workers.get_status(v1::GetStatusRequest {})).await;
        let answer = answer.map_err(|_| anyhow::anyhow!("{url} does not answer; check that worker"))?;
        let status = answer.ok().and_then(|answer| answer.into_inner().status).unwrap_or_default();
        let is_cut_off = matches!(status.role(), v1::Role::Offline | v1::Role::Fenced);
        Ok((connection, status.leader.is_some() && !is_cut_off))
    }

    /// Unlike `println!`, it does not panic when the reader has gone.
    pub fn print(&self, text: impl Display) -> anyhow::Result<()> {
        Ok(writeln!(std::io::stdout().lock(), "{text}")?)
    }

    /// Prints the text of a file exactly.
    pub fn print_file(&self, text: &str) -> anyhow::Result<()> {
        Ok(std::io::stdout().lock().write_all(text.as_bytes())?)
    }

    /// Prints `value` as JSON if that was asked for, and otherwise what `for_people` makes of it.
    pub fn show<T: Serialize, D: Display>(
        &self,
        value: &T,
        for_people: impl FnOnce(&T) -> D,
    ) -> anyhow::Result<()> {
        if self.json {
            self.print(serde_json::to_string_pretty(value)?)
        } else {
            self.print(for_people(value))
        }
    }
}
