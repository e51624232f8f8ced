//! A host in a multicast group. Like Linux, it never renews a join unasked.

use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;
use weft_fabric::PortId;
use weft_mad::sa::{JoinState, MemberRecord, Query, SaHeader};
use weft_mad::{Gid, Method, PKey, PortState};

use crate::state::State;
use crate::{Host, Simulator};

const FIRST_BACK_OFF: Duration = Duration::from_secs(1);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(16);

/// It joins once its port is Active, and again only on ClientReregister, a new LID or a link that returns. Dropping
/// it sends no leave.
pub struct Member {
    joins: watch::Receiver<u32>,
    task: JoinHandle<()>,
}

impl Simulator {
    /// Joins as IPoIB joins its broadcast group, so the group must exist.
    pub fn member(&self, port: PortId, mgid: Gid, pkey: PKey) -> Member {
        let mut prompts = self.change(|state| state.rejoins.entry(port).or_default().subscribe());
        let (simulator, host, (counter, joins)) = (self.clone(), self.host(port), watch::channel(0));
        let task = tokio::spawn(async move {
            loop {
                let mut back_off = FIRST_BACK_OFF;
                while let Some(request) = simulator.read(|state| state.join_request(port, mgid, pkey)) {
                    prompts.mark_unchanged();
                    if is_granted(&host, request).await {
                        counter.send_modify(|joins| *joins += 1);
                        break;
                    }
                    _ = tokio::time::timeout(back_off, prompts.changed()).await;
                    back_off = LONGEST_BACK_OFF.min(2 * back_off);
                }
                if prompts.changed().await.is_err() {
                    return;
                }
            }
        });
        Member { joins, task }
    }
}

async fn is_granted(host: &Host, request: Vec<u8>) -> bool {
    host.ask(request).await.is_ok_and(|answer| !SaHeader::records::<MemberRecord>(&answer).is_empty())
}

impl Member {
    /// How many of its joins an SA has granted.
    pub fn joins(&self) -> u32 {
        *self.joins.borrow()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl State {
    pub fn prompt_members(&self, port: PortId) {
        if let Some(prompts) = self.rejoins.get(&port) {
            prompts.send_replace(());
        }
    }

    /// `None` unless the port is Active.
    fn join_request(&self, port: PortId, mgid: Gid, pkey: PKey) -> Option<Vec<u8>> {
        let info = Some(self.info(port)).filter(|info| info.state() == PortState::ACTIVE)?;
        let record = MemberRecord::default()
            .with_mgid(mgid)
            .with_port_gid(Gid::new(info.gid_prefix(), self.live.port(port).guid?))
            .with_pkey(pkey.full())
            .with_join_state(JoinState::FULL);
        let given =
            [MemberRecord::MGID, MemberRecord::PORT_GID, MemberRecord::PKEY, MemberRecord::JOIN_STATE];
        Some(SaHeader::new::<MemberRecord>(Method::SET, Query::new(record, &given).mask).single(&record))
    }
}
