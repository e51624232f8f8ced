//! The embedded store of one node: a redb file, read once and then written through.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use redb::{Database, ReadableTable, TableDefinition};
use tokio::sync::Mutex;

use crate::local::{Contents, Local, end_of};
use crate::{Change, Condition, Entry, Lease, LeaseId, Listing, Result, Store, StoreError};

const RECORDS: TableDefinition<&str, &[u8]> = TableDefinition::new("records");
const REVISION: TableDefinition<(), u64> = TableDefinition::new("revision");
/// Reads are served from memory, so the cache serves only writes.
const CACHE_BYTES: usize = 1 << 20;

/// Leases and their keys are never written down, so a restart finds no master and leads at once.
pub struct FileStore {
    local: Arc<Local>,
    disk: Arc<Mutex<Disk>>,
}

struct Disk {
    path: PathBuf,
    /// `None` after a failure, since redb then takes no more writes until it is opened again.
    database: Option<Database>,
}

impl FileStore {
    /// The file within a state directory.
    pub const NAME: &str = "state.redb";

    /// Makes the directory and the file if they are missing, for their owner alone: they hold the fabric's keys.
    pub fn open(directory: &Path) -> Result<Self> {
        let mut disk = Disk { path: directory.join(Self::NAME), database: None };
        let local = Arc::new(Local::default());
        DirBuilder::new().recursive(true).mode(0o700).create(directory).map_err(|error| {
            StoreError::Refused(format!(
                "cannot make the state directory {}: {error}; choose one that this user may write",
                directory.display()
            ))
        })?;
        create_if_missing(directory, &disk.path).map_err(|error| disk.explain(error))?;
        *local.contents.lock() = disk.with(read)?;
        Ok(Self { local, disk: Arc::new(Mutex::new(disk)) })
    }
}

impl Disk {
    fn with<T>(&mut self, operation: impl FnOnce(&Database) -> Result<T, redb::Error>) -> Result<T> {
        let outcome = self.database.take().map_or_else(|| open(&self.path), Ok).and_then(|database| {
            let value = operation(&database)?;
            self.database = Some(database);
            Ok(value)
        });
        outcome.map_err(|error| self.explain(error))
    }

    fn explain(&self, error: redb::Error) -> StoreError {
        let remedy = match &error {
            redb::Error::DatabaseAlreadyOpen => return StoreError::InUse(self.path.clone()),
            redb::Error::Io(error) if error.raw_os_error().is_some() => {
                "check its permissions and the disk's free space"
            }
            _ => "move it aside, then restore a backup or start afresh, which keeps the fabric's live LIDs",
        };
        StoreError::Refused(format!("cannot use {}: {error}; {remedy}", self.path.display()))
    }
}

/// The file gets its name only once it is a whole store, so an empty one is always one that has lost its state.
fn create_if_missing(directory: &Path, path: &Path) -> Result<(), redb::Error> {
    if path.try_exists()? {
        return Ok(());
    }
    let file = tempfile::NamedTempFile::new_in(directory)?;
    drop(Database::builder().create(file.path())?);
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        // Another process was first, and the lock decides between the two.
        Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists && path.exists() => Ok(()),
        Err(failure) => Err(failure.error.into()),
        Ok(_) => Ok(File::open(directory)?.sync_all()?),
    }
}

fn open(path: &Path) -> Result<Database, redb::Error> {
    if path.metadata()?.len() == 0 {
        return Err(io::Error::other("it is empty, so its state is lost").into());
    }
    Ok(Database::builder().set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true).open(path)?)
}

fn read(database: &Database) -> Result<Contents, redb::Error> {
    // Unlike a reader, a writer finds missing tables empty. It is never committed.
    let transaction = database.begin_write()?;
    let revision = transaction.open_table(REVISION)?.get(())?.map_or(0, |revision| revision.value());
    let mut contents = Contents { revision, ..Contents::default() };
    for record in transaction.open_table(RECORDS)?.iter()? {
        let (key, value) = record?;
        let key = key.value().to_owned();
        let entry = Entry { key: key.clone(), value: value.value().to_vec(), created: revision, lease: None };
        contents.entries.insert(key, entry);
    }
    Ok(contents)
}

fn write(database: &Database, revision: u64, changes: &[Change]) -> Result<(), redb::Error> {
    let transaction = database.begin_write()?;
    transaction.open_table(REVISION)?.insert((), revision)?;
    let mut records = transaction.open_table(RECORDS)?;
    for change in changes {
        match change {
            Change::Put { key, value, lease: None } => drop(records.insert(key.as_str(), value.as_slice())?),
            Change::Put { key, .. } | Change::Delete(key) => drop(records.remove(key.as_str())?),
            Change::DeletePrefix(prefix) => {
                records.retain_in(prefix.as_str()..end_of(prefix).as_str(), |_, _| false)?
            }
        }
    }
    drop(records);
    Ok(transaction.commit()?)
}

#[async_trait]
impl Store for FileStore {
    async fn list(&self, prefix: &str) -> Result<Listing> {
        Ok(self.local.list(prefix))
    }

    async fn transact(&self, conditions: &[Condition], changes: &[Change]) -> Result<bool> {
        let mut disk = self.disk.clone().lock_owned().await;
        if !self.local.admits(conditions, changes)? {
            return Ok(false);
        }
        let (local, changes) = (self.local.clone(), changes.to_vec());
        // Both halves run to the end even if the caller gives up, so that memory and disk agree.
        let commit = tokio::task::spawn_blocking(move || {
            let revision = local.contents.lock().revision + 1;
            disk.with(|database| write(database, revision, &changes))?;
            local.apply(&changes);
            Ok(true)
        });
        commit.await.map_err(|error| StoreError::Unreachable(error.to_string()))?
    }

    fn watch(&self, _prefix: &str) -> BoxStream<'static, ()> {
        self.local.watch()
    }

    async fn grant(&self, ttl: Duration) -> Result<Lease> {
        Ok(self.local.grant(ttl))
    }

    async fn keep_alive(&self, lease: LeaseId) -> Result<bool> {
        Ok(self.local.keep_alive(lease))
    }

    async fn revoke(&self, lease: LeaseId) -> Result<()> {
        self.local.revoke(lease);
        Ok(())
    }

    fn is_exclusive(&self) -> bool {
        true
    }
}
