//! The flags that every command takes.

use std::fmt::Display;
use std::io::Write;

use serde::Serialize;
use weft_api::Connection;
use weft_server::Credentials;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Client options")]
pub struct Global {
    /// The worker to ask; a standby passes on what needs the master
    #[arg(
        long,
        global = true,
        env = "WEFT_SERVER",
        value_name = "URL",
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
        Ok(weft_server::connect(&self.server, &self.credentials).await?)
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
