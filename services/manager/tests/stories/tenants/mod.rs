//! Hosts whose root is a stranger.

mod functions;
mod isolation;
mod keys;

use weft_fabric::Policy;
use weft_fabric::policy::Keys;
use weft_mad::MKey;
use weft_manager::Config;

use crate::harness::{Cluster, config};

const SECRET: MKey = MKey(0x1F2E_3D4C_5B6A_7988);

/// With no lease, a port whose key is lost stays locked, so that no story can succeed by waiting.
fn keyed(secret: MKey) -> Policy {
    let keys = Keys { m_key: secret, m_key_per_port: true, m_key_lease_seconds: 0, ..Keys::default() };
    Policy { keys, ..Policy::default() }
}

/// The master "a" on host-0 and the standby "b" on host-16.
async fn pair(policy: Policy) -> Cluster {
    let cluster = Cluster::new();
    for (name, host) in [("a", "host-0"), ("b", "host-16")] {
        cluster.start(Config { policy: policy.clone(), ..config(name) }, host).await;
        cluster.settle().await;
    }
    cluster
}
