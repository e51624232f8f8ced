//! A routed subnet with an SA, and no I/O.

use std::collections::BTreeSet;
use std::sync::Arc;

use weft_fabric::policy::Keys;
use weft_fabric::topology::{self, Builder, Hardware};
use weft_fabric::{Fabric, LidMap, Policy, PortId, Subnet};
use weft_mad::sa::{Query, Record, SaHeader};
use weft_mad::{Address, Attribute, Gid, Layout, Lid, Method, Mtu, PKey, PortGuid, SmKey, Speed, Status};
use weft_sa::{Answer, Directory, Readings, Registrar, Registry, Request, Sources, Work};

#[derive(Clone, Copy)]
pub struct Host {
    pub id: PortId,
    pub lid: Lid,
    pub guid: PortGuid,
    pub gid: Gid,
    pub key: SmKey,
}

impl Host {
    pub fn trusted(self) -> Self {
        Self { key: Keys::WELL_KNOWN, ..self }
    }
}

pub struct Sa {
    pub directory: Arc<Directory>,
    pub registrar: Registrar,
    pub readings: Readings,
    transaction: u64,
}

pub const EDR_2K: Hardware = Hardware {
    width: weft_mad::Width::X4,
    speed: Speed::Edr,
    mtu: Mtu::BYTES_2048,
    lanes: weft_mad::VirtualLanes::EIGHT,
};

/// Two switches with three HDR hosts each, and `trunk` between them. The SM is on the first host.
pub fn pair_of_switches(trunk: Hardware, adjust: impl FnOnce(&mut Builder, &[PortId])) -> (Sa, [Host; 6]) {
    let mut builder = Builder::new();
    let switches = ["left", "right"].map(|name| builder.switch(name, 8));
    let ports = switches.map(|switch| builder.hosts(switch, 3)).concat();
    let (near, _) = builder.cable(switches[0], switches[1]);
    builder.hardware(near, trunk);
    builder.local(ports[0]);
    adjust(&mut builder, &ports);
    let mut fabric = builder.finish();
    topology::activate(&mut fabric);
    let sa = Sa::new(routed(fabric));
    let hosts = std::array::from_fn(|index| sa.host(ports[index]));
    (sa, hosts)
}

pub fn subnet() -> (Sa, [Host; 6]) {
    pair_of_switches(Hardware::default(), |_, _| {})
}

pub fn routed(mut fabric: Fabric) -> Fabric {
    let lids: LidMap =
        fabric.end_ports().filter_map(|(_, port)| Some((port.guid?.into(), port.lids()?))).collect();
    let policy = Policy::default().routing;
    let input =
        weft_routing::Input { fabric: &fabric, lids: &lids, policy: &policy, avoid: &BTreeSet::new() };
    weft_routing::route(&input).unwrap().install(&mut fabric);
    fabric
}

pub fn status(reply: &[u8]) -> Status {
    SaHeader::decode(reply).unwrap().common().status()
}

impl Sa {
    pub fn new(fabric: Fabric) -> Self {
        let mut policy = Policy::default();
        policy.keys.sa_key = Some(Keys::WELL_KNOWN);
        let directory = Arc::new(Directory::new(Arc::new(Subnet::new(fabric, policy.into(), Vec::new()))));
        let registrar = Registrar::new(Registry::default(), Arc::clone(&directory));
        Self { directory, registrar, readings: Readings::new(), transaction: 0 }
    }

    pub fn fabric(&self) -> &Fabric {
        self.directory.subnet().fabric()
    }

    pub fn registry(&self) -> &Registry {
        self.registrar.registry()
    }

    pub fn host(&self, id: PortId) -> Host {
        let subnet = self.directory.subnet();
        let gid = subnet.gid(id).unwrap();
        Host { id, lid: subnet.lid(id).unwrap(), guid: gid.guid(), gid, key: SmKey::NONE }
    }

    /// Publishes a new snapshot.
    pub fn change(&mut self, edit: impl FnOnce(&mut Fabric, &mut Policy)) {
        let old = self.directory.subnet();
        let (mut fabric, mut policy) = (old.fabric().clone(), Policy::clone(&old.policy));
        edit(&mut fabric, &mut policy);
        self.directory =
            Arc::new(Directory::new(Arc::new(Subnet::new(fabric, Arc::new(policy), Vec::new()))));
        self.registrar.observe(Arc::clone(&self.directory));
    }

    pub fn give_keys(&mut self, host: Host, keys: &[u16]) {
        self.change(|fabric, _| {
            fabric.port_mut(host.id).pkeys = Some(keys.iter().copied().map(PKey).collect())
        });
    }

    /// A new master, which starts from what was stored.
    pub fn restart(&mut self) {
        let stored = serde_json::to_string(self.registry()).unwrap();
        self.registrar = Registrar::new(serde_json::from_str(&stored).unwrap(), Arc::default());
    }

    pub fn message<A: Attribute>(&mut self, from: Host, method: Method, mask: u64, record: &A) -> Vec<u8> {
        self.transaction += 1;
        let header = SaHeader::new::<A>(method, mask).with_sm_key(from.key);
        header.with_common(header.common().with_transaction(self.transaction)).single(record)
    }

    pub fn send(&mut self, from: Host, message: Vec<u8>) -> Answer {
        let Some(request) = Request::new(Address::general_services(from.lid), message) else {
            return Answer::Silence;
        };
        if request.work() == Work::Change {
            return self.registrar.handle(&request).map_or(Answer::Silence, Answer::Reply);
        }
        Sources {
            directory: &self.directory,
            registry: self.registry(),
            readings: &self.readings,
            activity_count: 42,
        }
        .answer(&request)
    }

    pub fn answer<A: Attribute>(&mut self, from: Host, method: Method, mask: u64, record: &A) -> Answer {
        let message = self.message(from, method, mask, record);
        self.send(from, message)
    }

    pub fn exchange<L: Layout>(&mut self, from: Host, message: Vec<u8>) -> Result<Vec<L>, Status> {
        let Answer::Reply(reply) = self.send(from, message) else { panic!("no reply") };
        if status(&reply) == Status::SUCCESS { Ok(SaHeader::records(&reply)) } else { Err(status(&reply)) }
    }

    pub fn ask<A: Attribute>(
        &mut self,
        from: Host,
        method: Method,
        mask: u64,
        record: A,
    ) -> Result<A, Status> {
        let message = self.message(from, method, mask, &record);
        self.exchange(from, message).map(|records| records[0])
    }

    pub fn get<R: Record>(&mut self, from: Host, query: Query<R>) -> Result<R, Status> {
        self.ask(from, Method::GET, query.mask, query.record)
    }

    pub fn set<R: Record>(&mut self, from: Host, query: Query<R>) -> Result<R, Status> {
        self.ask(from, Method::SET, query.mask, query.record)
    }

    pub fn delete<R: Record>(&mut self, from: Host, query: Query<R>) -> Result<R, Status> {
        self.ask(from, Method::DELETE, query.mask, query.record)
    }

    pub fn table<R: Record>(&mut self, from: Host, query: Query<R>) -> Result<Vec<R>, Status> {
        let message = self.message(from, Method::GET_TABLE, query.mask, &query.record);
        self.exchange(from, message)
    }

    pub fn all<R: Record>(&mut self, from: Host) -> Vec<R> {
        self.table(from, Query::default()).unwrap()
    }
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.into_iter().collect();
    items.sort();
    items
}

/// The requests that Linux makes, with the masks that it sends.
pub mod requests {
    use weft_mad::sa::{JoinState, MemberRecord, PathRecord, Query};
    use weft_mad::{Gid, PKey};

    use super::Host;

    pub const BROADCAST: Gid = Gid(0xFF12_401B_FFFF_0000_0000_0000_FFFF_FFFF);

    pub fn ipoib_path(from: Host, to: Host, pkey: u16) -> Query<PathRecord> {
        let record = PathRecord::default()
            .with_sgid(from.gid)
            .with_dgid(to.gid)
            .with_path_count(1)
            .with_pkey(PKey(pkey));
        Query { record, mask: 0x340C }
    }

    pub fn membership(host: Host, mgid: Gid, state: JoinState) -> Query<MemberRecord> {
        Query {
            record: MemberRecord::default().with_mgid(mgid).with_port_gid(host.gid).with_join_state(state),
            mask: 0x10003,
        }
    }

    pub fn broadcast_join(host: Host, pkey: u16) -> Query<MemberRecord> {
        let mgid = Gid(BROADCAST.0 & !(0xFFFF << 80) | u128::from(pkey) << 80);
        Query { record: membership(host, mgid, JoinState::FULL).record.with_pkey(PKey(pkey)), mask: 0x10083 }
    }

    pub fn rdma_cm_join(host: Host, mgid: Gid) -> Query<MemberRecord> {
        let record =
            membership(host, mgid, JoinState::FULL).record.with_pkey(PKey(0xFFFF)).with_q_key(0x0B1B);
        Query { record, mask: 0x130C7 }
    }

    /// `broadcast` is the answer to the host's broadcast join.
    pub fn ipoib_join(broadcast: MemberRecord, mgid: &str, state: JoinState) -> Query<MemberRecord> {
        Query { record: broadcast.with_mgid(mgid.parse().unwrap()).with_join_state(state), mask: 0x173F7 }
    }

    pub fn application_group(number: u32) -> Gid {
        Gid(0xFF12_A01C << 96 | u128::from(number))
    }
}
