//! Whether the store describes the fabric that this worker is cabled to. Leading another one would renumber its
//! hosts and give it the wrong partitions.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use weft_fabric::{Fabric, LidMap};
use weft_mad::{DirectedRoute, NodeInfo, NodeType, PortGuid};
use weft_port::Request;

use super::{CheckedStore, Link, RETRY, StatusBoard};
use crate::hub::Hub;
use crate::values::{Concern, Role};
use crate::wire::survey;

const RECHECK: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Same,
    Other,
    /// No other node answers, as while the switch boots.
    Unknown,
}

pub struct Belonging {
    link: Arc<Link>,
    hub: Arc<Hub>,
    board: Arc<StatusBoard>,
    accepts_other_fabric: bool,
}

impl Belonging {
    pub const UNLOADABLE: &str = "it cannot load the stored state";

    pub fn new(link: Arc<Link>, hub: Arc<Hub>, board: Arc<StatusBoard>, accepts_other_fabric: bool) -> Self {
        Self { link, hub, board, accepts_other_fabric }
    }

    /// Waits until this worker can load the stored state, and finds the fabric that it describes.
    pub async fn wait_until_fit(&self, store: &CheckedStore) {
        let board = &self.board;
        loop {
            board.until(|status| !status.has(Concern::State)).await;
            // A lone worker finds out soon enough, in its term.
            if !board.has(Concern::OtherFabric) && (store.is_exclusive() || board.role() != Role::Offline) {
                return;
            }
            let Ok(stored) = store.load().await else {
                sleep(RETRY).await;
                continue;
            };
            if let Some(policy) = stored.policy {
                self.link.adopt_policy(policy.into());
            }
            let (reason, pause) = match self.check(&stored.lids).await {
                _ if self.accepts_other_fabric => return,
                Verdict::Same => return,
                Verdict::Other => ("it is cabled to another fabric", RECHECK),
                Verdict::Unknown => ("nothing on its link answers", RETRY),
            };
            board.set_role(Role::Offline, reason);
            sleep(pause).await;
        }
    }

    /// As a rule it costs one SMP.
    pub(super) async fn check(&self, lids: &LidMap) -> Verdict {
        let port = self.link.identity();
        if self.link.transactor().keys_differ_by_port() {
            self.hub.stored_lids.store(Arc::new(lids.clone()));
            self.link.recall_cabling().await;
        }
        let verdict = if lids.keys().all(|owner| owner.port == port.guid)
            || self.neighbour().await.is_some_and(|guid| lids.contains_key(&guid.into()))
        {
            Verdict::Same
        } else {
            compare(&survey(self.link.transactor()).await, lids)
        };
        let message = match verdict {
            _ if self.accepts_other_fabric => None,
            Verdict::Same => None,
            Verdict::Other => Some(format!(
                "{port} is cabled to another fabric than the stored one, so this worker will not lead; check the \
                 port, --subnet and --state-dir, or start with --accept-other-fabric"
            )),
            Verdict::Unknown => Some(format!(
                "no node answers behind {port}, so this worker cannot tell which fabric it is on; check that \
                 switch, and that Weft has its M_Key"
            )),
        };
        self.board.set_concern(Concern::OtherFabric, message);
        verdict
    }

    /// The switch at the other end of the cable.
    async fn neighbour(&self) -> Option<PortGuid> {
        let number = self.link.identity().number;
        let route = DirectedRoute::LOCAL.through(number).filter(|_| number.0 != 0)?;
        let request =
            Request::get::<NodeInfo>(route, None, 0).beyond((self.link.identity().guid, number), false);
        let node: NodeInfo = self.link.transactor().request(request).await.ok()?.read();
        (node.node_type() == NodeType::SWITCH).then(|| node.port_guid())
    }
}

/// Hosts move between fabrics more often than switches do, so one switch counts for as much as most of the ports.
fn compare(fabric: &Fabric, lids: &LidMap) -> Verdict {
    let others: Vec<_> = fabric.end_ports().filter(|(id, _)| fabric.local != Some(*id)).collect();
    let known =
        || others.iter().filter(|(_, port)| port.guid.is_some_and(|guid| lids.contains_key(&guid.into())));
    if others.is_empty() {
        Verdict::Unknown
    } else if known().any(|(id, _)| fabric.node(id.node).is_switch())
        || 2 * known().count() >= others.len().min(lids.len() - 1).max(1)
    {
        Verdict::Same
    } else {
        Verdict::Other
    }
}

#[cfg(test)]
mod tests {
    use weft_fabric::{LidRange, topology};
    use weft_mad::Lid;

    use super::*;

    #[test]
    fn a_switch_or_most_hosts_make_it_the_same_fabric() {
        let fabric = topology::load("tree-32").unwrap();
        let stored = |switches: usize, hosts: usize| -> LidMap {
            let of = |is_switch: bool| {
                fabric.end_ports().filter(move |(id, _)| id.number.0 == u8::from(!is_switch))
            };
            let present =
                of(true).take(switches).chain(of(false).take(hosts)).filter_map(|(_, port)| port.guid);
            let all = present.chain((1..=20).map(PortGuid));
            all.zip(1..).map(|(guid, lid)| (guid.into(), LidRange::single(Lid(lid)))).collect()
        };
        let verdicts = [(0, 0), (0, 3), (1, 0), (0, 32)]
            .map(|(switches, hosts)| compare(&fabric, &stored(switches, hosts)));
        assert_eq!(verdicts, [Verdict::Other, Verdict::Other, Verdict::Same, Verdict::Same]);
    }
}
