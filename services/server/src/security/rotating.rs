//! A value that follows the files from which it is made.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use weft_fabric::text::FileError;

const CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub struct Rotating<T>(watch::Receiver<Arc<T>>);

impl<T> Clone for Rotating<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Rotating<T> {
    pub fn get(&self) -> Arc<T> {
        self.0.borrow().clone()
    }

    /// Waits for a value that this holder has not waited for yet.
    pub async fn changed(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }
}

/// Loads now, and again after any of `paths` changes, for as long as the result is held. Files that do not load,
/// such as a certificate whose key is yet to be replaced, leave the last good value in place.
pub fn follow<T: Send + Sync + 'static>(
    paths: Vec<PathBuf>,
    load: impl Fn() -> Result<T, FileError> + Send + 'static,
) -> Result<Rotating<T>, FileError> {
    let mut loaded_from = versions(&paths);
    let (value, follower) = watch::channel(Arc::new(load()?));
    tokio::spawn(async move {
        let mut seen = loaded_from.clone();
        while !value.is_closed() {
            tokio::time::sleep(CHECK_INTERVAL).await;
            let before = std::mem::replace(&mut seen, versions(&paths));
            // A file that is still being written would shut out the callers in its second half.
            if seen != before || seen == loaded_from {
                continue;
            }
            loaded_from = before;
            match load() {
                Ok(loaded) => {
                    value.send_replace(Arc::new(loaded));
                    tracing::info!(files = ?paths, "reloaded");
                }
                Err(error) => tracing::warn!("{error}; what was loaded before stays in use"),
            }
        }
    });
    Ok(Rotating(follower))
}

fn versions(paths: &[PathBuf]) -> Vec<Option<(u64, u64, i64, i64)>> {
    let version = |file: std::fs::Metadata| (file.ino(), file.size(), file.ctime(), file.ctime_nsec());
    paths.iter().map(|path| path.metadata().ok().map(version)).collect()
}
