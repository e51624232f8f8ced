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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Belonging {
    Same,
    Other,
    /// No other node answers, as while the switch boots.
    Unknown,
}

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
            match self.belonging(&stored.lids).await {
                Belonging::Other if !core.config.accept_other_fabric => {
                    core.set_role(Role::Offline, "it is cabled to another fabric");
                    sleep(RECHECK).await;
                }
                Belonging::Unknown if !core.config.accept_other_fabric => {
                    core.set_role(Role::Offline, "nothing on its link answers");
                    sleep(RETRY).await;
                }
                _ => return,
            }
        }
    }

    /// As a rule it costs one SMP.
    pub async fn belonging(&self, lids: &LidMap) -> Belonging {
        let belonging = if lids.keys().all(|owner| owner.port == self.port.guid)
            || self.neighbour().await.is_some_and(|guid| lids.contains_key(&guid.into()))
        {
            Belonging::Same
        } else {
            compare(&sweeper::survey(&self.transactor).await, lids)
        };
        let port = &self.port;
        let message = match belonging {
            _ if self.core.config.accept_other_fabric => None,
            Belonging::Same => None,
            Belonging::Other => Some(format!(
                "{port} is cabled to another fabric than the stored one, so this worker will not lead; check the \
                 port, --subnet and --state-dir, or start with --accept-other-fabric"
            )),
            Belonging::Unknown => Some(format!(
                "no node answers behind {port}, so this worker cannot tell which fabric it is on; check that \
                 switch, and that Weft has its M_Key"
            )),
        };
        self.core.set_concern(Concern::OtherFabric, message);
        belonging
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
fn compare(fabric: &Fabric, lids: &LidMap) -> Belonging {
    let others: Vec<_> = fabric.end_ports().filter(|(id, _)| fabric.local != Some(*id)).collect();
    let known =
        || others.iter().filter(|(_, port)| port.guid.is_some_and(|guid| lids.contains_key(&guid.into())));
    if others.is_empty() {
        Belonging::Unknown
    } else if known().any(|(id, _)| fabric.node(id.node).is_switch())
        || 2 * known().count() >= others.len().min(lids.len() - 1).max(1)
    {
        Belonging::Same
    } else {
        Belonging::Other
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
        assert_eq!(verdicts, [Belonging::Other, Belonging::Other, Belonging::Same, Belonging::Same]);
    }
}
