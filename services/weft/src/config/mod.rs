//! Settings. Each is a flag, an environment variable and a key of the configuration file, in that order.

mod file;
mod layers;
mod monitor;
mod policy;
mod port;
mod qos;
mod store;

use std::path::PathBuf;

pub use self::layers::{parse, reread};
pub use self::monitor::MonitorArgs;
pub use self::policy::{Configured, PolicyArgs};
pub use self::port::PortArgs;
pub use self::store::StoreArgs;

/// A command that flattens this takes its other flags from the environment and the file too.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct FileArgs {
    /// A TOML file of settings, with flags' names as its keys
    #[arg(long, env = "WEFT_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
}

/// A clap parser for a time such as `200ms`, within limits.
pub fn duration_within(
    shortest: &'static str,
    longest: &'static str,
) -> impl Fn(&str) -> Result<std::time::Duration, String> + Clone {
    move |text| match [text, shortest, longest].map(|time| humantime::parse_duration(time).ok()) {
        [Some(time), Some(low), Some(high)] if (low..=high).contains(&time) => Ok(time),
        _ => Err(format!("expected a time from {shortest} to {longest}, with its unit")),
    }
}
