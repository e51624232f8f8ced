//! What must hold at every moment, judged from the wire, the ports and the store alone.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;
use weft_fabric::{Fabric, LidOwner, PortId};
use weft_mad::{AttributeId, Lid, PKey, PortGuid, PortInfo, PortNumber, PortState};
use weft_port::Packet;
use weft_sim::{Simulator, Write};
use weft_store::{MemoryStore, Stored};

use crate::users::granted;

pub const LIDS_STORED: &str = "a LID is stored before it is written";
pub const LIDS_STAY: &str = "no LID is duplicated or moved";
pub const NOTHING_LOST: &str = "nothing acknowledged is lost";
pub const NEVER_WIDER: &str = "no partition is wider than its policy";
pub const HOSTS_TOLD: &str = "a host whose join the SA lacks is told to register again";
pub const CONVERGENCE: &str = "convergence";

pub const TENANTS: [PKey; 2] = [PKey(0x0010), PKey(0x0020)];

/// What a port may hold of one partition: no key, the limited one or the full one.
pub type Holdings = BTreeSet<Option<PKey>>;

#[derive(Clone)]
pub struct Grant {
    /// One of these is stored. There are several after a change whose fate is unknown.
    pub stored: Holdings,
    /// Those, and the earlier ones that the fabric is not yet known to have left behind.
    pub written: Holdings,
}

impl Default for Grant {
    fn default() -> Self {
        Self { stored: [None].into(), written: [None].into() }
    }
}

#[derive(Default)]
pub struct Ledger {
    pub grants: BTreeMap<(PortGuid, PKey), Grant>,
    /// Whether each port is known to be in, or out of, each group.
    pub joins: BTreeMap<(PortId, u8), bool>,
    /// By port, how often it may have seemed to leave the fabric, which ends its memberships.
    pub absences: BTreeMap<PortId, u32>,
    /// The memberships for which a request got no answer. Nothing is known of them from then on.
    pub unanswered: BTreeSet<(PortId, u8)>,
    pub packets: DefaultHasher,
    /// While another SM runs the fabric. It owes our store nothing.
    pub is_foreign: bool,
    /// What the store held before it last went back under a running master. Until that master notices, it grants a
    /// repeated request from memory.
    pub overwritten: Option<Stored>,
    /// What a restore gave each running host. It may be written once an operator consents, or the host has been away.
    restored: BTreeMap<PortId, Vec<(PortGuid, PKey, Option<PKey>)>>,
    /// The ports whose LIDs a restore forgot. Another port may get one while its owner is away.
    forgotten: BTreeSet<PortGuid>,
    lids: BTreeMap<PortGuid, Lid>,
    keys: BTreeMap<PortId, BTreeSet<PKey>>,
}

/// What the store holds at this instant, be it running or not.
pub fn stored(store: &MemoryStore) -> Stored {
    let copy = MemoryStore::new();
    copy.rewind(&store.snapshot());
    tokio::task::unconstrained(weft_store::load(&copy))
        .now_or_never()
        .expect("no wait")
        .expect("a readable store")
}

pub fn tenant_keys(fabric: &Fabric, port: PortId) -> BTreeSet<PKey> {
    fabric.port(port).held_pkeys().filter(|key| key.base() != PKey::DEFAULT).collect()
}

impl Ledger {
    pub fn watch(sim: &Simulator, store: &MemoryStore) -> Arc<Mutex<Self>> {
        let ledger = Arc::new(Mutex::new(Self::default()));
        let (tap, observer, store, layout) = (ledger.clone(), ledger.clone(), store.clone(), sim.layout());
        sim.filter(move |from, packet| {
            tap.lock().see_packet(from, packet);
            false
        });
        sim.observe(move |fabric, write| match write.attribute {
            AttributeId::PORT_INFO => {
                let mut ledger = observer.lock();
                ledger.check_lid(fabric, write, &store);
                if write.data.read::<PortInfo>().state() == PortState::DOWN {
                    fabric.end_ports().for_each(|(port, _)| ledger.note_absence(port));
                }
            }
            AttributeId::PKEY_TABLE => observer.lock().check_keys(fabric, &layout, write),
            _ => {}
        });
        ledger
    }

    fn see_packet(&mut self, from: PortId, packet: &Packet) {
        (from, packet.header()).hash(&mut self.packets);
        if packet.is_write() {
            self.packets.write(&packet.bytes);
        }
    }

    fn check_lid(&mut self, fabric: &Fabric, write: &Write, store: &MemoryStore) {
        let id = fabric.end_port_of(write.port);
        let (Some(guid), Some(range)) = (fabric.port(id).guid, fabric.port(id).lids()) else { return };
        let name = || fabric.describe(id);
        if self.forgotten.contains(&guid) {
            return;
        } else if let Some(&first) = self.lids.get(&guid) {
            assert!(first == range.base, "{LIDS_STAY}: {} went from LID {first} to {}", name(), range.base);
            return;
        }
        let has_it =
            |state: &Stored| state.lids.get(&LidOwner::from(guid)).is_some_and(|it| it.base == range.base);
        let (is_stored, was_stored) = (has_it(&stored(store)), self.overwritten.as_ref().is_some_and(has_it));
        assert!(
            is_stored || was_stored || self.is_foreign,
            "{LIDS_STORED}: {} got LID {}",
            name(),
            range.base
        );
        assert!(
            self.lids.values().all(|&lid| lid != range.base),
            "{LIDS_STAY}: {} got another's LID",
            name()
        );
        match is_stored {
            true => _ = self.lids.insert(guid, range.base),
            false => _ = self.forgotten.insert(guid),
        }
    }

    /// A key that a port holds already may stay while another changes, so only a new one is judged.
    fn check_keys(&mut self, fabric: &Fabric, layout: &Fabric, write: &Write) {
        let is_switch = fabric.node(write.port.node).is_switch();
        let id = if is_switch {
            write.port.node.port(PortNumber((write.modifier >> 16) as u8))
        } else {
            write.port
        };
        let (held, port) = (tenant_keys(fabric, id), layout.port(id));
        let before = self.keys.insert(id, held.clone()).unwrap_or_default();
        let Some(owner) = port.guid.or_else(|| layout.port(port.peer?).guid) else { return };
        for &key in held.difference(&before).filter(|_| !self.is_foreign) {
            let grant = self.grants.get(&(owner, key.base())).cloned().unwrap_or_default();
            assert!(grant.written.contains(&Some(key)), "{NEVER_WIDER}: {} got {key}", fabric.describe(id));
        }
    }

    /// The store holds `state` from now on.
    pub fn note_restore(&mut self, state: &Stored, layout: &Fabric) {
        self.joins.clear();
        let unstored = self.lids.extract_if(.., |guid, lid| {
            state.lids.get(&LidOwner::from(*guid)).is_none_or(|stored| stored.base != *lid)
        });
        self.forgotten.extend(unstored.map(|(guid, _)| guid));
        for (&(guid, tenant), grant) in &mut self.grants {
            let key = granted(state.policy.as_ref(), guid, tenant);
            // A change whose fate is unknown may still arrive.
            if grant.stored.len() == 1 {
                grant.stored.clear();
            }
            grant.stored.insert(key);
            let (port, _) = layout.end_ports().find(|(_, port)| port.guid == Some(guid)).unwrap();
            self.restored.entry(port).or_default().push((guid, tenant, key));
        }
    }

    /// Lets `port` have what a restore gave it.
    pub fn release(&mut self, port: PortId) {
        for (guid, tenant, key) in self.restored.remove(&port).unwrap_or_default() {
            self.grants.entry((guid, tenant)).or_default().written.insert(key);
        }
    }

    pub fn note_absence(&mut self, port: PortId) {
        self.release(port);
        *self.absences.entry(port).or_default() += 1;
        self.joins.retain(|(member, _), is_in| *member != port || !*is_in);
    }
}
