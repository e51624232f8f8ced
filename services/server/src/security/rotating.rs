//! A value that follows the files from which it is made.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use weft_fabric::text::FileError;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Loads now, and again after any of `paths` changes, for as long as the result is held. Files that do not load,
/// such as a certificate whose key is yet to be replaced, leave the last good value in place.
pub fn follow<T: Send + Sync + 'static>(
    paths: Vec<PathBuf>,
    load: impl Fn() -> Result<T, FileError> + Send + 'static,
) -> Result<Arc<ArcSwap<T>>, FileError> {
    let mut seen = versions(&paths);
    let value = Arc::new(ArcSwap::from_pointee(load()?));
    let held = Arc::downgrade(&value);
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            let Some(value) = held.upgrade() else { return };
            let current = versions(&paths);
            if current == seen {
                continue;
            }
            seen = current;
            match load() {
                Ok(loaded) => {
                    value.store(Arc::new(loaded));
                    tracing::info!(files = ?paths, "reloaded");
                }
                Err(error) => tracing::warn!("{error}; what was loaded before stays in use"),
            }
        }
    });
    Ok(value)
}

fn versions(paths: &[PathBuf]) -> Vec<Option<(u64, u64, i64, i64)>> {
    let version = |file: std::fs::Metadata| (file.ino(), file.size(), file.ctime(), file.ctime_nsec());
    paths.iter().map(|path| path.metadata().ok().map(version)).collect()
}
