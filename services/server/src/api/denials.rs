//! Puts the calls that were not admitted into the history.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use weft_manager::Manager;
use weft_manager::events::EventKind;

use crate::security::Witness;

/// Anyone who reaches a listener can cause them.
const IN_A_MINUTE: u32 = 10;

pub fn witness(manager: Manager) -> Witness {
    let minute = Mutex::new((Instant::now(), 0_u32));
    Arc::new(move |address, path, cause| {
        let (start, count) = &mut *minute.lock();
        if start.elapsed() > Duration::from_secs(60) {
            (*start, *count) = (Instant::now(), 0);
        }
        *count = count.saturating_add(1);
        if *count <= IN_A_MINUTE {
            let more = if *count == IN_A_MINUTE { "; more in this minute are only in the log" } else { "" };
            manager.events().record(
                EventKind::Denial { address },
                format!("denied {path:.100} to {address}: {cause}{more}"),
            );
        }
    })
}
