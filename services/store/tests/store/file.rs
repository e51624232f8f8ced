//! The embedded store.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use weft_store::{FileStore, Store, StoreError, backup, load};

use crate::{assert_refused, lead, samples};

#[tokio::test]
async fn a_restart_keeps_the_state_and_leads_at_once_with_a_later_epoch() {
    let directory = tempfile::tempdir().unwrap();
    let open = || Arc::new(FileStore::open(directory.path()).unwrap()) as Arc<dyn Store>;
    backup::restore(open(), &samples::state(), false).await.unwrap();
    let first = lead(&open()).await.master;

    let store = open();
    assert!(lead(&store).await.master.epoch.0 > first.epoch.0);
    assert_eq!(load(&*store).await.unwrap(), samples::state());
}

#[test]
fn a_state_directory_is_private_and_has_one_user() {
    let parent = tempfile::tempdir().unwrap();
    let directory = parent.path().join("weft/state");
    let file = directory.join(FileStore::NAME);
    let _first = FileStore::open(&directory).unwrap();
    assert_eq!(FileStore::open(&directory).err(), Some(StoreError::InUse(file.clone())));
    for path in [directory, file] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
    }
}

#[test]
fn a_file_that_is_no_store_is_refused_and_left_alone() {
    let directory = tempfile::tempdir().unwrap();
    let (file, text) = (directory.path().join(FileStore::NAME), "not a store\n".repeat(1000));
    std::fs::write(&file, &text).unwrap();
    assert_refused(FileStore::open(directory.path()), "move it aside");
    assert_refused(FileStore::open(&file), "cannot make the state directory");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), text);
}

#[tokio::test]
async fn a_damaged_file_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join(FileStore::NAME);
    backup::restore(Arc::new(FileStore::open(directory.path()).unwrap()), &samples::state(), false)
        .await
        .unwrap();
    let whole = std::fs::read(&file).unwrap();
    let mut altered = whole.clone();
    for at in (0..whole.len()).filter(|&at| whole[at..].starts_with(b"\"base\":8")) {
        altered[at + 7] = b'4';
    }
    for damaged in [&whole[..whole.len() / 4], &whole[..100], &[], &[0; 4096], &altered] {
        std::fs::write(&file, damaged).unwrap();
        assert_refused(FileStore::open(directory.path()), "move it aside");
    }
}
