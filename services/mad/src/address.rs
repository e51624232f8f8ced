//! Where a MAD came from, or goes to.

use serde::{Deserialize, Serialize};

use crate::{Gid, Lid};

/// A reply goes to its request's address, unchanged: hosts drop it otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    pub lid: Lid,
    pub queue_pair: u32,
    pub service_level: u8,
    pub pkey_index: u16,
    pub path_bits: u8,
    pub global: Option<GlobalRoute>,
}

/// The contents of a global route header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GlobalRoute {
    pub gid: Gid,
    pub gid_index: u8,
    pub hop_limit: u8,
    pub traffic_class: u8,
    pub flow_label: u32,
}

impl Address {
    /// Queue pair 0 at `lid`, which takes SMPs. Directed-route SMPs use `Lid::PERMISSIVE`.
    pub fn management(lid: Lid) -> Self {
        Self { lid, ..Self::default() }
    }

    /// Queue pair 1 at `lid`, which takes SA traffic.
    pub fn general_services(lid: Lid) -> Self {
        Self { lid, queue_pair: 1, ..Self::default() }
    }
}
