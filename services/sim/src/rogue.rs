//! A host whose root misbehaves.

use weft_fabric::{Fabric, PortId};
use weft_mad::{Lid, MKey, Method, PKey, PKeyBlock, PortNumber, Smp, SmpData};

use crate::{Host, Simulator, path};

/// It sees every SMP that reaches its port, and can send any.
pub struct Rogue {
    simulator: Simulator,
    port: PortId,
    pub host: Host,
}

impl Simulator {
    pub fn rogue(&self, port: PortId) -> Rogue {
        self.change(|state| _ = state.device(port.node).seen_keys.get_or_insert_default());
        Rogue { simulator: self.clone(), port, host: self.host(port) }
    }
}

impl Rogue {
    /// Its port's own, and all that were ever sent to it.
    pub fn keys(&self) -> Vec<MKey> {
        self.simulator.read(|state| {
            let seen = state.devices[self.port.node.index()].seen_keys.iter().flatten().map(|&key| MKey(key));
            seen.chain([state.info(self.port).m_key()]).collect()
        })
    }

    /// Tries each of those keys to give port `number` of the node at `lid` the P_Keys `keys`. Says whether one worked.
    pub async fn rewrite(&self, lid: Lid, number: PortNumber, keys: &[PKey]) -> bool {
        let set =
            Smp::lid_routed(Method::SET, weft_mad::AttributeId::PKEY_TABLE, PKeyBlock::modifier(number, 0));
        for key in self.keys() {
            if self
                .host
                .smp(lid, &set.with_m_key(key).with_data(SmpData::of(&PKeyBlock::new(keys))))
                .await
                .is_ok()
            {
                return true;
            }
        }
        false
    }

    /// Whether a datagram with `key` gets from `from` to the adapter's port `to`, though the sender puts whatever it
    /// likes into its own table.
    pub fn can_send(fabric: &Fabric, from: PortId, to: PortId, key: PKey) -> bool {
        let arrival =
            fabric.port(to).lids().and_then(|lids| path::by_lid(fabric, from, lids.base, Some(key)).ok());
        arrival.is_some_and(|(port, _)| port == to)
            && fabric.port(to).held_pkeys().any(|held| held.admits(key))
    }
}
