//! `weft backup` and `weft restore`: a subnet's stored state, to a file and back.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use serde::Serialize;
use weft_api::{Client, v1};
use weft_fabric::text::parse_file;
use weft_store::{FileStore, StoreError, Stored, backup};

use crate::Global;
use crate::config::{FileArgs, StoreArgs};

const LIMIT_MEBIBYTES: u64 = 256;
const NEXT_STEPS: &str = "
Start the workers. They leave alone each running port that this state would change, and `weft health` lists those.
See the changes with `weft resume --dry-run`, and make them with `weft resume --force`.";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Save the stored LIDs, policy and registrations to a file
    #[command(after_help = "Examples:
  weft backup state.json                               From a running worker
  weft backup state.json --state-dir /var/lib/weft     From the directory of one that is stopped
  weft backup state.json --etcd http://10.0.0.1:2379   From etcd, at any time
  weft backup state.json --from-memory                 From a running worker whose store is lost")]
    Backup {
        /// The file to write, or - for standard output; it holds the fabric's keys
        file: PathBuf,
        /// Overwrite the file if it exists
        #[arg(long)]
        replace: bool,
        /// Take what the worker remembers, and do not ask the store; the last master remembers most
        #[arg(long)]
        from_memory: bool,
        #[command(flatten)]
        config: FileArgs,
        #[command(flatten)]
        store: StoreArgs,
    },
    /// Put a backup into a store that no worker uses
    #[command(after_help = "Examples:
  weft restore state.json --state-dir /var/lib/weft
  weft restore state.json --etcd http://10.0.0.1:2379 --dry-run
  weft restore state.json --etcd http://10.0.0.1:2379 --replace")]
    Restore {
        /// A file that `weft backup` wrote, or - for standard input
        file: PathBuf,
        /// Discard the state that the store holds, and show how the backup differs from it
        #[arg(long)]
        replace: bool,
        /// Show how the backup differs from the state that the store holds, and change nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        config: FileArgs,
        #[command(flatten)]
        store: StoreArgs,
    },
}

impl Command {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        match self {
            Self::Backup { file, replace, from_memory, store, .. } => {
                let state = if store.is_given() && !from_memory {
                    from_store(&store).await?
                } else {
                    from_worker(global, from_memory).await?
                };
                // After a store is lost, a scheduled backup must not replace the last good one.
                ensure!(
                    state.policy.is_some() || !state.lids.is_empty(),
                    "the store holds no state to back up; check that it is the right store and --subnet"
                );
                let text = backup::format(&state);
                if file == Path::new("-") {
                    return Ok(std::io::stdout().lock().write_all(&text)?);
                }
                ensure!(
                    replace || !file.exists(),
                    "{} exists; name another file, or add --replace",
                    file.display()
                );
                save(&file, &text).map_err(|error| {
                    anyhow!(
                        "cannot write {}: {}; check its directory and the free space",
                        file.display(),
                        error.kind()
                    )
                })?;
                global.show(&Summary::of(&state), |summary| format!("Saved {summary}."))
            }
            Self::Restore { file, replace, dry_run, store, .. } => {
                let file = if file == Path::new("-") { Path::new("/dev/stdin") } else { &file };
                let state = parse_file(file, LIMIT_MEBIBYTES, backup::parse)?;
                let differences = match dry_run {
                    true if lacks_state_file(&store) => Vec::new(),
                    true => backup::differences(&*store.open()?, &state).await?,
                    false => backup::restore(store.open()?, &state, replace).await?,
                };
                let restored = Restored { summary: Summary::of(&state), differences };
                global.show(&restored, |restored| restored.describe(dry_run))
            }
        }
    }
}

/// Opening the store would make the file.
fn lacks_state_file(arguments: &StoreArgs) -> bool {
    arguments
        .state_dir
        .as_ref()
        .is_some_and(|directory| matches!(directory.join(FileStore::NAME).try_exists(), Ok(false)))
}

async fn from_store(arguments: &StoreArgs) -> anyhow::Result<Stored> {
    if let Some(directory) = &arguments.state_dir
        && lacks_state_file(arguments)
    {
        bail!("{} holds no state; give the directory that the worker was started with", directory.display());
    }
    let store = arguments.open().map_err(|error| match error.downcast_ref() {
        Some(StoreError::InUse(path)) => {
            anyhow!(
                "a worker holds {}; ask it instead, with --server and no store or --config",
                path.display()
            )
        }
        _ => error,
    })?;
    Ok(weft_store::backup::load(&*store).await?)
}

async fn from_worker(global: &Global, from_memory: bool) -> anyhow::Result<Stored> {
    let mut workers = Client::new(global.connect().await?).workers();
    let mut responses = match workers.back_up_state(v1::BackUpStateRequest { from_memory }).await {
        Err(refusal) if refusal.code() == tonic::Code::Unavailable && !from_memory => {
            bail!(
                "{}. If the store is lost, --from-memory takes what the worker remembers",
                refusal.message()
            )
        }
        answer => answer?.into_inner(),
    };
    let mut text = Vec::new();
    while let Some(response) = responses.message().await? {
        text.extend(response.chunk);
    }
    backup::parse(str::from_utf8(&text)?).context("the worker's backup cannot be read")
}

/// The file is whole or as it was, and only its owner may read it.
fn save(path: &Path, text: &[u8]) -> std::io::Result<()> {
    // A link is followed, and a device or a pipe is written to, rather than replaced.
    if path.exists() && !path.is_file() {
        return std::fs::write(path, text);
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let directory = path.parent().unwrap_or(&path);
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(text)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    File::open(directory)?.sync_all()
}

#[derive(Serialize)]
struct Restored {
    #[serde(flatten)]
    summary: Summary,
    /// From the state that the store held to the backup's.
    differences: Vec<String>,
}

impl Restored {
    fn describe(&self, dry_run: bool) -> String {
        let mut lines =
            vec![format!("{} {}.", if dry_run { "Would restore" } else { "Restored" }, self.summary)];
        if !self.differences.is_empty() {
            lines.push("\nChanges to the stored state:".to_owned());
            lines.extend(self.differences.iter().map(|line| format!("  {line}")));
        }
        if !dry_run {
            lines.push(NEXT_STEPS.to_owned());
        }
        lines.join("\n")
    }
}

#[derive(Serialize)]
struct Summary {
    lids: usize,
    partitions: usize,
    registrations: usize,
}

impl Summary {
    fn of(state: &Stored) -> Self {
        Self {
            lids: state.lids.len(),
            partitions: state.policy.as_ref().map_or(0, |policy| policy.partition_keys().count()),
            registrations: state.registry.records().count(),
        }
    }
}

impl std::fmt::Display for Summary {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { lids, partitions, registrations } = self;
        write!(
            formatter,
            "the state (LIDs: {lids}, partitions: {partitions}, registrations: {registrations})"
        )
    }
}
