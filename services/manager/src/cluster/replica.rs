//! The warm standby. It follows the master's snapshots, which are only a cache: a takeover without them is slower,
//! and as correct.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use weft_fabric::{LaneMap, LidMap, Policy, Subnet};
use weft_mad::SmInfo;
use weft_port::Epoch;
use weft_sa::Registry;

use super::mirror::{self, Frame, Mirror};
use super::records::Term;
use super::{Feed, Link, PeerError, Peers, Position, RETRY, StatusBoard};
use crate::hub::Hub;
use crate::values::{Concern, Snapshot};

/// It rises with any change to the encoding of a `Message`, and so of a `Node`.
pub const SNAPSHOT_FORMAT: u32 = 3;

/// Snapshots that come faster than this are merged.
const PACE: Duration = Duration::from_millis(50);
const HEARTBEAT: Duration = Duration::from_secs(1);
const STALLED: Duration = Duration::from_secs(10);
/// An older snapshot may lead a Set to the wrong port, so the fabric is discovered afresh.
const SHELF_LIFE: Duration = Duration::from_secs(15);

type Numbered = (u64, Arc<Snapshot>);

pub struct Replica {
    hub: Arc<Hub>,
    board: Arc<StatusBoard>,
    peers: Arc<dyn Peers>,
    /// What hosts have registered with this worker.
    registry: Arc<dyn Fn() -> Registry + Send + Sync>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Of the published snapshot.
    position: Option<Position>,
    /// When that was last known to be a master's newest.
    confirmed: Option<Instant>,
    /// The fingerprint of that master's registry.
    joins: Option<u64>,
    /// During a term.
    feeds: Option<watch::Sender<Option<Numbered>>>,
}

#[derive(Serialize, Deserialize)]
enum Message {
    Fabric(Frame),
    Lids(Arc<LidMap>),
    /// What has changed since the last one, as JSON.
    Policy(Vec<u8>),
    /// Ends a snapshot. The report is JSON.
    Publish {
        sequence: u64,
        managers: Vec<SmInfo>,
        report: Vec<u8>,
    },
    /// With the fingerprint of the registry. It follows each snapshot too.
    Heartbeat(u64),
    Lanes(Option<Arc<LaneMap>>),
}

impl Replica {
    pub fn new(
        hub: Arc<Hub>,
        board: Arc<StatusBoard>,
        peers: Arc<dyn Peers>,
        registry: impl Fn() -> Registry + Send + Sync + 'static,
    ) -> Self {
        Self { hub, board, peers, registry: Arc::new(registry), state: Mutex::default() }
    }

    pub fn position(&self) -> Option<Position> {
        self.state.lock().position
    }

    /// Whether the master of `epoch` was still at work after `moment`, and left nothing to write.
    pub(super) fn saw_settled(&self, epoch: Epoch, moment: Instant) -> bool {
        let is_settled = self.inheritance().is_some_and(|snapshot| snapshot.report.settled);
        let State { position, confirmed, .. } = *self.state.lock();
        is_settled && position.is_some_and(|it| it.epoch == epoch) && confirmed.is_some_and(|it| it > moment)
    }

    /// Whether the last master was last heard to hold these very joins. A store that went back would hold others.
    pub(super) fn saw_joins(&self, registry: &Registry) -> bool {
        self.state.lock().joins == Some(registry.fingerprint())
    }

    /// The last master's snapshot, if it is recent.
    pub fn inheritance(&self) -> Option<Arc<Snapshot>> {
        let is_recent = self.state.lock().confirmed.is_some_and(|confirmed| confirmed.elapsed() < SHELF_LIFE);
        is_recent.then(|| self.hub.snapshot())
    }

    /// Numbers the snapshots of a term.
    pub async fn publish_feeds(&self, epoch: Epoch) -> Infallible {
        let mut published = self.hub.published();
        *self.state.lock() = State { feeds: Some(watch::Sender::default()), ..State::default() };
        let mut sequence = 0;
        loop {
            let _ = published.changed().await;
            sequence += 1;
            let mut state = self.state.lock();
            state.position = Some(Position { epoch, sequence });
            if let Some(feeds) = &state.feeds {
                feeds.send_replace(Some((sequence, self.hub.snapshot())));
            }
        }
    }

    /// After a fault that the snapshot may have caused.
    pub fn forget(&self) {
        *self.state.lock() = State::default();
    }

    pub fn end_feeds(&self) {
        let mut state = self.state.lock();
        if state.feeds.take().is_some() {
            state.confirmed = state.position.map(|_| Instant::now());
            state.joins = Some((self.registry)().fingerprint());
        }
    }

    /// Each frame is encoded only when the reader has room for it, so a slow standby costs the master one snapshot.
    pub fn feed(&self, format: u32) -> Result<Feed, PeerError> {
        if format != SNAPSHOT_FORMAT {
            return Err(PeerError(format!(
                "its snapshots have format {SNAPSHOT_FORMAT}, not {format}; upgrade both"
            )));
        }
        let snapshots = self.state.lock().feeds.as_ref().map(watch::Sender::subscribe);
        let mut snapshots = snapshots.ok_or_else(|| PeerError("it does not lead yet".to_owned()))?;
        snapshots.mark_changed();
        let batches =
            stream::unfold((snapshots, Arc::<Snapshot>::default()), |(mut snapshots, sent)| async move {
                sleep(PACE).await;
                let newest = match timeout(HEARTBEAT, snapshots.changed()).await {
                    Ok(changed) => changed.ok().map(|()| snapshots.borrow_and_update().clone())?,
                    Err(_) => None,
                };
                Some(match newest {
                    Some((sequence, snapshot)) => {
                        (messages(&sent, &snapshot, sequence), (snapshots, snapshot))
                    }
                    None => (Vec::new(), (snapshots, sent)),
                })
            });
        let registry = self.registry.clone();
        Ok(batches
            .flat_map(move |batch| {
                stream::iter(batch.into_iter().chain([Message::Heartbeat(registry().fingerprint())]))
            })
            .then(|message| async move {
                tokio::task::yield_now().await;
                postcard::to_stdvec(&message).map_err(|error| PeerError(error.to_string()))
            })
            .boxed())
    }

    pub(super) async fn follow(&self, master: &Term, link: &Link) -> Infallible {
        let mut failures = 0;
        loop {
            let Err(error) = self.receive_feed(master, &mut failures).await;
            link.suspect_master();
            failures += 1;
            // A new master refuses until it has outwaited the old one.
            if RETRY * failures > 2 * master.lease() {
                let message =
                    format!("a takeover would be cold: cannot follow {}: {error}", master.claim.address);
                self.board.set_concern(Concern::ColdStandby, Some(message));
                sleep(HEARTBEAT).await;
            }
            sleep(RETRY).await;
        }
    }

    async fn receive_feed(&self, master: &Term, failures: &mut u32) -> Result<Infallible, PeerError> {
        let stalled = |_| PeerError("it does not answer".to_owned());
        // The cause could quote a key.
        let unreadable = || PeerError("its snapshot cannot be read".to_owned());
        let opening = self.peers.follow(&master.claim.address, SNAPSHOT_FORMAT);
        let mut feed = timeout(STALLED, opening).await.map_err(stalled)??;
        let (mut mirror, mut fabric, mut lids, mut policy) =
            (Mirror::default(), None, Arc::default(), Arc::<Policy>::default());
        let (mut lanes, mut is_whole) = (None, false);
        loop {
            let next = timeout(STALLED, feed.next()).await.map_err(stalled)?;
            let bytes = next.ok_or_else(|| PeerError("its term has ended".to_owned()))??;
            match postcard::from_bytes(&bytes).map_err(|_| unreadable())? {
                Message::Fabric(frame) => {
                    fabric = mirror.take(frame).map_err(|error| PeerError(error.to_string()))?
                }
                Message::Lids(new) => lids = new,
                Message::Lanes(new) => lanes = new,
                Message::Policy(json) => {
                    let delta = serde_json::from_slice(&json).map_err(|_| unreadable())?;
                    policy = Arc::new(Policy::after(&policy, delta));
                }
                Message::Publish { sequence, managers, report } => {
                    let subnet =
                        Subnet::new(fabric.take().ok_or_else(unreadable)?, Arc::clone(&policy), managers)
                            .with_lanes(lanes.clone());
                    let report = serde_json::from_slice(&report).unwrap_or_default();
                    self.hub.publish(Snapshot { subnet: Arc::new(subnet), lids: Arc::clone(&lids), report });
                    self.state.lock().position = Some(Position { epoch: master.epoch, sequence });
                    self.board.set_concern(Concern::ColdStandby, None);
                    (is_whole, *failures) = (true, 0);
                }
                Message::Heartbeat(joins) => self.state.lock().joins = Some(joins),
            }
            if is_whole {
                self.state.lock().confirmed = Some(Instant::now());
            }
        }
    }
}

fn messages(sent: &Snapshot, snapshot: &Snapshot, sequence: u64) -> Vec<Message> {
    let Snapshot { subnet, lids, report } = snapshot;
    let has_new_lids = !Arc::ptr_eq(&sent.lids, lids) && sent.lids != *lids;
    let has_new_policy =
        !Arc::ptr_eq(&sent.subnet.policy, &subnet.policy) && sent.subnet.policy != subnet.policy;
    let has_new_lanes = sent.subnet.lanes != subnet.lanes;
    let frames = mirror::frames(sent.subnet.fabric(), subnet.fabric()).into_iter().map(Message::Fabric);
    frames
        .chain(has_new_lids.then(|| Message::Lids(lids.clone())))
        .chain(has_new_lanes.then(|| Message::Lanes(subnet.lanes.clone())))
        .chain(has_new_policy.then(|| Message::Policy(json(&sent.subnet.policy.delta(&subnet.policy)))))
        .chain([Message::Publish { sequence, managers: subnet.managers.clone(), report: json(report) }])
        .collect()
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("policy and reports have only strings for map keys")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use weft_fabric::model::Acknowledged;
    use weft_fabric::{Node, NodeId, Port, Switch};
    use weft_mad::{MulticastBlock, PKey, PortNumber};

    use super::*;

    /// A worker must never take another release's frames for its own.
    #[test]
    fn the_format_number_rises_with_the_encoding() {
        let port = Port {
            guid: Some(Default::default()),
            info: Some(Default::default()),
            acknowledged: Some(Box::new(Acknowledged {
                sent: Default::default(),
                shown: Default::default(),
            })),
            peer: Some(NodeId(1).port(PortNumber(1))),
            pkeys: Some([PKey::DEFAULT].into()),
            sl_to_vl: Some(Default::default()),
            vl_arbitration: BTreeMap::from([(1, Default::default())]),
            is_fdr10: Some(true),
            functions: Default::default(),
        };
        let multicast = BTreeMap::from([((0, 0), MulticastBlock::default())]);
        let switch = Some(Switch { info: Some(Default::default()), multicast, ..Switch::default() });
        let node = Node { ports: vec![port], switch, ..Node::new(Default::default()) };
        let message = Message::Fabric(Frame::Nodes(vec![(0, Some(Arc::new(node)))]));
        assert_eq!((SNAPSHOT_FORMAT, postcard::to_stdvec(&message).unwrap().len()), (3, 952));
    }
}
