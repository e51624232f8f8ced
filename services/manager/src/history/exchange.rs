//! Every worker follows the events of every other, and the totals of whichever reads the counters.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::WatchStream;
use weft_fabric::PortKey;

use crate::hub::Hub;
use crate::values::counters::{Counters, PortCounts};
use crate::values::events::Marks;

const HEARTBEAT: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(1);
const PORTS_IN_A_FRAME: usize = 1000;

/// A variant may be added at the end, but none may change. A frame that cannot be read is passed over.
#[derive(Serialize, Deserialize)]
enum Frame {
    /// Each as the file has it, so that workers of different releases can read them.
    Events(Vec<String>),
    Totals(Vec<(PortKey, PortCounts)>),
}

/// The frames for a worker that has the events up to `marks`. They never end.
pub(crate) fn recount(hub: Arc<Hub>, marks: Marks) -> BoxStream<'static, Vec<u8>> {
    let rounds = WatchStream::new(hub.counters.subscribe());
    let totals = rounds.filter(|counters| std::future::ready(counters.round.is_some())).flat_map(totals);
    let events = stream::unfold((hub, marks, 0), |(hub, marks, place)| async move {
        let page = timeout(HEARTBEAT, hub.events.wait_after(place))
            .await
            .unwrap_or_else(|_| hub.events.after(place));
        let news = page.events.iter().filter(|event| event.is_after(&marks));
        Some((Frame::Events(news.map(|event| event.to_line()).collect()), (hub, marks, page.end)))
    });
    let frames = stream::select(events, totals).then(|frame| async move {
        tokio::task::yield_now().await;
        postcard::to_stdvec(&frame).expect("it has no sequence of unknown length")
    });
    frames.boxed()
}

fn totals(counters: Counters) -> impl futures::Stream<Item = Frame> {
    stream::iter(Vec::from_iter(counters.ports())).chunks(PORTS_IN_A_FRAME).map(move |ports| {
        Frame::Totals(
            ports.into_iter().filter_map(|port| Some((port, counters.get(port)?.interrupted()))).collect(),
        )
    })
}

/// `open` asks one other worker to `recount`. Its totals are taken while `is_master` says that it leads.
pub(crate) async fn follow<E, Opening: Future<Output = Result<BoxStream<'static, Result<Vec<u8>, E>>, E>>>(
    hub: &Hub,
    open: impl Fn(Marks) -> Opening,
    is_master: impl Fn() -> bool,
) -> Infallible {
    loop {
        if let Some(mut frames) = timeout(HEARTBEAT, open(hub.events.marks())).await.ok().and_then(Result::ok)
        {
            while let Some(bytes) =
                timeout(3 * HEARTBEAT, frames.next()).await.ok().flatten().and_then(Result::ok)
            {
                match postcard::from_bytes(&bytes) {
                    Ok(Frame::Events(lines)) => {
                        hub.events.merge(lines.iter().flat_map(|line| serde_json::from_str(line)))
                    }
                    Ok(Frame::Totals(ports)) if is_master() => {
                        ports.iter().for_each(|(port, counts)| hub.set_counts(*port, Some(counts)));
                    }
                    Ok(Frame::Totals(_)) | Err(_) => {}
                }
            }
        }
        sleep(RETRY).await;
    }
}
