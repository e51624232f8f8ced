//! Five Linux hosts on a simulated tree of three leaves and two spines, and the managers that run on them.

use std::collections::BTreeMap;
use std::net::UdpSocket;
use std::path::PathBuf;

use tempfile::TempDir;
use weft_fabric::{Fabric, PortId, topology};
use weft_mad::{Lid, PortGuid};
use weft_sim::{Options, Simulator, check};
use weft_tests::Worker;
use weft_tests::etcd::Etcd;

use crate::disturbance::Cost;
use crate::host::{Host, Machine};
use crate::manager::{Kind, Manager, Settings};
use crate::sabotage::Sabotage;
use crate::traffic;

/// The two hosts that run managers, on `leaf-0` and `leaf-1`. They take part in all traffic too.
pub const FIRST: Host = Host(0);
pub const SECOND: Host = Host(1);
/// On `leaf-2`, `leaf-0` and `leaf-1`.
pub const NEWCOMER: Host = Host(2);
pub const SENDER: Host = Host(3);
pub const RECEIVER: Host = Host(4);
pub const HOSTS: [Host; 5] = [FIRST, SECOND, NEWCOMER, SENDER, RECEIVER];

/// Fields are dropped in order: the managers before their store and their hosts.
pub struct Rig {
    pub managers: BTreeMap<Host, Manager>,
    pub etcd: Option<Etcd>,
    /// What managers start with from now on.
    pub partitions: Option<PathBuf>,
    pub weft_arguments: Vec<String>,
    /// The sockets by which hosts stay in one multicast group from boot.
    pub members: BTreeMap<Host, UdpSocket>,
    machines: BTreeMap<Host, Machine>,
    pub simulator: Simulator,
    pub costs: Vec<Cost>,
    sabotage: Option<Sabotage>,
    folder: TempDir,
}

impl Rig {
    /// The hosts have booted, and no manager has run.
    pub fn new(sabotage: Option<Sabotage>) -> Self {
        let mut rig = Self {
            managers: BTreeMap::new(),
            etcd: None,
            partitions: None,
            weft_arguments: Vec::new(),
            members: BTreeMap::new(),
            machines: BTreeMap::new(),
            simulator: Simulator::start(tree(), Options::default()),
            costs: Vec::new(),
            sabotage,
            folder: TempDir::new().expect("a temporary folder"),
        };
        HOSTS.into_iter().for_each(|host| rig.boot(host));
        rig
    }

    /// Returns at once.
    pub fn start(&mut self, kind: Kind, host: Host, priority: u8) {
        let settings = Settings {
            port: self.guid(host),
            priority,
            home: self.folder.path().join(format!("{}-{host}", kind.name())),
            partitions: self.partitions.clone(),
            etcd: self.etcd.as_ref().map(Etcd::urls),
            weft_arguments: self.weft_arguments.clone(),
        };
        assert!(
            self.managers.insert(host, Manager::start(kind, &settings)).is_none(),
            "{host} has a manager"
        );
    }

    /// A cold start with the master on `FIRST`, at priority 5.
    pub fn bring_up(&mut self, kind: Kind) -> anyhow::Result<()> {
        self.start(kind, FIRST, 5);
        self.wait_for_master(FIRST);
        self.check_traffic()
    }

    pub fn stop(&mut self, host: Host) {
        self.managers.remove(&host).expect("a manager").stop();
    }

    pub fn crash(&mut self, host: Host) {
        self.managers.remove(&host).expect("a manager");
    }

    /// Until every port names that host as its SM, every link is active, and the manager says that it is done.
    #[track_caller]
    pub fn wait_for_master(&self, host: Host) {
        self.managers[&host].process().wait_until(&format!("a fabric that {host} has brought up"), || {
            let fabric = self.simulator.fabric_from(self.port(host));
            check::lids(&fabric).and_then(|()| check::links(&fabric)).is_ok()
        });
        self.managers[&host].wait_until_master();
    }

    pub fn worker(&self, host: Host) -> &Worker {
        match &self.managers[&host] {
            Manager::Weft(worker) => worker,
            Manager::OpenSm(_) => panic!("{host} runs OpenSM"),
        }
    }

    /// Runs a client command, which must succeed, against the Weft on `FIRST`.
    #[track_caller]
    pub fn weft(&self, arguments: &[&str]) -> String {
        self.worker(FIRST).cli(arguments).success()
    }

    /// The host loses its adapter and its network stack, and its port forgets all that an SM wrote.
    pub fn reboot(&mut self, host: Host) {
        let node = self.port(host).node;
        self.simulator.power_off(node);
        self.members.remove(&host);
        self.machines.remove(&host);
        self.boot(host);
        self.simulator.power_on(node);
    }

    /// Writes a file for the managers, and returns its path.
    pub fn write(&self, name: &str, text: &str) -> String {
        let path = self.folder.path().join(name);
        std::fs::write(&path, text).expect("room for a file");
        path.display().to_string()
    }

    pub fn port(&self, host: Host) -> PortId {
        self.simulator.port(&host.to_string())
    }

    pub fn guid(&self, host: Host) -> PortGuid {
        self.simulator.layout().port(self.port(host)).guid.expect("an end port")
    }

    pub fn lid(&self, host: Host) -> Lid {
        self.simulator.port_info(self.port(host)).lid()
    }

    fn boot(&mut self, host: Host) {
        self.machines.insert(host, Machine::boot(&self.simulator, host, self.sabotage));
        if host != SENDER {
            self.members.insert(host, traffic::join(host, traffic::STANDING_GROUP));
        }
    }
}

fn tree() -> Fabric {
    let mut builder = topology::Builder::new();
    let leaves = ["leaf-0", "leaf-1", "leaf-2"].map(|name| builder.switch(name, 8));
    for host in HOSTS {
        builder.hosts(leaves[usize::from(host.0) % leaves.len()], 1);
    }
    for spine in [builder.switch("spine-0", 8), builder.base_switch("spine-1", 8)] {
        leaves.iter().for_each(|&leaf| _ = builder.cable(leaf, spine));
    }
    builder.finish()
}
