//! What hosts ask of the SA.

use weft_mad::sa::{JoinState, MemberRecord, PathRecord, Query, SaHeader};
use weft_mad::{Gid, Header, Layout, Method, PKey, SubnetPrefix};

use super::Cluster;

pub const BROADCAST: Gid = Gid(0xFF12_401B_FFFF_0000_0000_0000_FFFF_FFFF);

impl Cluster {
    pub fn gid(&self, host: &str) -> Gid {
        Gid::new(SubnetPrefix::LINK_LOCAL, self.guid(host))
    }

    /// IPoIB on `host`, in the broadcast group of the partition with the full key `key`. It joins again when told to.
    pub fn member(&self, host: &str, key: u16) -> weft_sim::Member {
        let mgid = Gid(BROADCAST.0 & !(0xFFFF << 80) | u128::from(key) << 80);
        self.sim.member(self.sim.port(host), mgid, PKey(key))
    }

    /// Whether the SA tells `host` its path to host-1.
    pub async fn resolves(&self, host: &str) -> bool {
        self.path(host, "host-1").await.is_some()
    }

    pub async fn path(&self, host: &str, to: &str) -> Option<PathRecord> {
        let path = PathRecord::default().with_sgid(self.gid(host)).with_dgid(self.gid(to));
        let query = Query::new(path, &[PathRecord::SGID, PathRecord::DGID]);
        let answer =
            self.ask(host, SaHeader::new::<PathRecord>(Method::GET, query.mask).single(&path)).await?;
        SaHeader::records(&answer).pop()
    }

    /// Whether `host` could join the broadcast group.
    pub async fn join(&self, host: &str) -> bool {
        self.change_membership(host, Method::SET).await
    }

    pub async fn change_membership(&self, host: &str, method: Method) -> bool {
        let member = MemberRecord::default()
            .with_mgid(BROADCAST)
            .with_port_gid(self.gid(host))
            .with_pkey(PKey::DEFAULT.full())
            .with_join_state(JoinState(1));
        let fields =
            [MemberRecord::MGID, MemberRecord::PORT_GID, MemberRecord::PKEY, MemberRecord::JOIN_STATE];
        let query = Query::new(member, &fields);
        self.ask(host, SaHeader::new::<MemberRecord>(method, query.mask).single(&member)).await.is_some()
    }

    async fn ask(&self, host: &str, request: Vec<u8>) -> Option<Vec<u8>> {
        let answer = self.sim.host(self.sim.port(host)).ask(request).await;
        answer.ok().filter(|answer| Header::decode(answer).unwrap().status() == weft_mad::Status::SUCCESS)
    }
}
