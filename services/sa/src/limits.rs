//! What one request, one port and the whole subnet may use. Past a limit the SA answers "no resources".

/// Records in one answer, and pairs of ports or of LIDs that one path query tries.
pub const RECORDS: usize = 1 << 19;
/// SMPs that one query may cause.
pub const READS: usize = 8192;
/// Reports that wait to be sent. Further ones are dropped.
pub const REPORTS: usize = 1 << 18;

/// How many records of one kind there may be.
#[derive(Clone, Copy, Debug)]
pub struct Quota {
    pub per_port: usize,
    pub total: usize,
}

/// A port may also create no more groups than a quarter of the MLIDs that the switches have.
pub const GROUPS: Quota = Quota { per_port: 1024, total: 1 << 17 };
pub const MEMBERSHIPS: Quota = Quota { per_port: 4096, total: 1 << 20 };
pub const SERVICES: Quota = Quota { per_port: 256, total: 1 << 16 };
pub const ALIASES: Quota = Quota { per_port: 255, total: 1 << 18 };
pub const SUBSCRIPTIONS: Quota = Quota { per_port: 64, total: 1 << 17 };

/// A tenant's port gets this many times less, so that it takes many to use up what all share.
pub const TENANT_DIVISOR: usize = 8;
