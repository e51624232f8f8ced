//! Keeps in the store which cables have been seen and which problems were accepted, for the next master.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use weft_fabric::cabling::{self, Cabling};
use weft_store::{Seen, Writer};

use crate::hub::{Hub, Recollection};
use crate::values::Compute;
use crate::values::report::Problem;

/// Between two writes, and between two attempts.
const PACE: Duration = Duration::from_millis(500);
/// How long the work waits for a fabric that does not settle.
const PATIENCE: Duration = Duration::from_secs(5);
/// As many as fit one record.
const MOST_ACCEPTED: usize = 10_000;

pub(crate) async fn remember(hub: Arc<Hub>, writer: Writer, compute: Compute) -> Infallible {
    let stored = loop {
        match writer.load_seen().await {
            Ok(stored) => break stored,
            Err(_) => sleep(PACE).await,
        }
    };
    let accepted = serde_json::from_slice(&stored.accepted).unwrap_or_default();
    hub.seen.send_replace(Some(Recollection { cabling: stored.cabling.clone(), accepted }));
    hub.inbox.trigger("start of term", |_| {});
    tokio::select! {
        biased;
        never = learn(&hub, compute) => never,
        never = save(&hub, &writer, stored) => never,
    }
}

/// While there is a plan, nothing else is expected.
async fn learn(hub: &Hub, compute: Compute) -> Infallible {
    let (mut published, mut edits) = (hub.published(), hub.seen.subscribe());
    let mut basis = (Arc::default(), Cabling::default());
    loop {
        tokio::select! {
            biased;
            _ = published.changed() => {}
            _ = edits.changed() => {}
        }
        // A repair needs the processors more, and what it lost was seen before.
        let _ = tokio::time::timeout(PATIENCE, hub.inbox.calm()).await;
        let (subnet, old) = (hub.snapshot().subnet.clone(), hub.seen_cabling());
        let before = std::mem::replace(&mut basis.0, subnet.clone());
        if basis.1 == old && cabling::is_alike(&before, &subnet) {
            continue;
        }
        let known = old.clone();
        let work = move || {
            let new = if subnet.policy.cabling.is_empty() {
                known.having_seen(&subnet)
            } else {
                Cabling::default()
            };
            if new == known { known } else { new }
        };
        let new = compute.run(work).await;
        hub.edit_seen(|now| if *now == old { new.clone() } else { now.clone() });
        basis.1 = new;
        sleep(PACE / 10).await;
    }
}

async fn save(hub: &Hub, writer: &Writer, mut stored: Seen) -> Infallible {
    let (mut published, mut edits) = (hub.published(), hub.seen.subscribe());
    loop {
        tokio::select! {
            biased;
            _ = published.changed() => {}
            _ = edits.changed() => {}
        }
        hub.until_settled(PATIENCE).await;
        let accepted =
            Vec::from_iter(hub.snapshot().report.accepted.iter().take(MOST_ACCEPTED).map(Problem::subject));
        let accepted = if accepted.is_empty() {
            Vec::new()
        } else {
            serde_json::to_vec(&accepted).expect("it has no map")
        };
        let wanted = Seen { cabling: hub.seen_cabling(), accepted };
        if wanted != stored {
            // A store that fails is the sweeper's to report.
            while writer.put_seen(&stored, &wanted).await.is_err() {
                sleep(PATIENCE).await;
            }
            stored = wanted;
            sleep(PACE).await;
        }
    }
}
