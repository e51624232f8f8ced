//! Whether the store describes the fabric that this worker is cabled to. Leading another one would renumber its
//! hosts and give it the wrong partitions.

use std::time::Duration;

use tokio::time::sleep;
use weft_fabric::{Fabric, LidMap};
use weft_mad::{DirectedRoute, NodeInfo, NodeType, PortGuid};
use weft_port::Request;

use super::session::Session;
use super::{Concern, RETRY, Role};
use crate::sweeper;

const RECHECK: Duration = Duration::from_secs(10);

impl Session {
    pub async fn wait_until_it_belongs(&self) {
        let core = &self.core;
        let is_suspect = || core.status.borrow().concerns.contains_key(&Concern::OtherFabric);
        // A lone worker finds out soon enough, in its term.
        while is_suspect() || !core.parts.store.is_exclusive() && core.status.borrow().role == Role::Offline {
            let Ok(stored) = core.checked(weft_store::load(&*core.parts.store).await) else {
                sleep(RETRY).await;
                continue;
            };
            if let Some(policy) = stored.policy {
                self.adopt_policy(policy.into());
            }
            if core.config.accept_other_fabric || self.belongs(&stored.lids).await {
                return;
            }
            core.set_role(Role::Offline, "it is cabled to another fabric");
            sleep(RECHECK).await;
        }
    }

    /// As a rule it costs one SMP.
    pub async fn belongs(&self, lids: &LidMap) -> bool {
        let belongs = lids.keys().all(|owner| owner.port == self.port.guid)
            || self.neighbour().await.is_some_and(|guid| lids.contains_key(&guid.into()))
            || overlaps(&sweeper::survey(&self.transactor).await, lids);
        let message = || {
            format!(
                "{} is cabled to another fabric than the stored one, so this worker will not lead; check the port, \
                 --subnet and --state-dir, or start with --accept-other-fabric",
                self.port
            )
        };
        let is_refused = !belongs && !self.core.config.accept_other_fabric;
        self.core.set_concern(Concern::OtherFabric, is_refused.then(message));
        belongs
    }

    /// The switch at the other end of the cable.
    async fn neighbour(&self) -> Option<PortGuid> {
        let route = DirectedRoute::LOCAL.through(self.port.number).filter(|_| self.port.number.0 != 0)?;
        let node: NodeInfo =
            self.transactor.request(Request::get::<NodeInfo>(route, None, 0)).await.ok()?.read();
        (node.node_type() == NodeType::SWITCH).then(|| node.port_guid())
    }
}

/// Hosts move between fabrics more often than switches do, so one switch counts for as much as most of the ports.
fn overlaps(fabric: &Fabric, lids: &LidMap) -> bool {
    let others: Vec<_> = fabric.end_ports().filter(|(id, _)| fabric.local != Some(*id)).collect();
    let known =
        || others.iter().filter(|(_, port)| port.guid.is_some_and(|guid| lids.contains_key(&guid.into())));
    known().any(|(id, _)| fabric.node(id.node).is_switch())
        || 2 * known().count() >= others.len().min(lids.len() - 1).max(1)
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
            .map(|(switches, hosts)| overlaps(&fabric, &stored(switches, hosts)));
        assert_eq!(verdicts, [false, false, true, true]);
    }
}
