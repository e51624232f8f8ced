//! The commands that take a worker's settings: running one, checking them, and applying them to a cluster.

mod apply;
mod check;
mod signals;
mod worker;

pub use self::signals::stop_signal;
use crate::Global;

const SERVE_EXAMPLES: &str = "\
Examples:
  weft serve --state-dir /var/lib/weft
  weft serve --simulate tree-648
  weft serve --config /etc/weft/weft.toml
  weft serve --state-dir /var/lib/weft --opensm-conf /etc/opensm/opensm.conf --guid2lid /var/cache/opensm/guid2lid

Each flag is also a key of the --config file. SIGHUP reloads the policy; SIGTERM hands over, then stops.";

const CHECK_EXAMPLES: &str = "\
Examples:
  weft check-config --config /etc/weft/weft.toml
  weft check-config --opensm-conf /etc/opensm/opensm.conf --guid2lid /var/cache/opensm/guid2lid";

const APPLY_EXAMPLES: &str = "\
Examples:
  weft apply --partitions partitions.conf --dry-run
  weft apply --config /etc/weft/weft.toml

With --config or --opensm-conf, a setting that is left out returns to its default.
With neither, only the settings given change.";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a worker of the subnet manager
    #[command(after_help = SERVE_EXAMPLES)]
    Serve(Box<worker::Serve>),
    /// Read configuration files, and say what they mean to Weft
    #[command(after_help = CHECK_EXAMPLES)]
    CheckConfig(Box<check::Check>),
    /// Change the running cluster's policy to what files and flags say
    #[command(after_help = APPLY_EXAMPLES)]
    Apply(Box<apply::Apply>),
}

impl Command {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        match self {
            Self::Serve(serve) => serve.run().await,
            Self::CheckConfig(check) => check.run(global),
            Self::Apply(apply) => apply.run(global).await,
        }
    }
}
