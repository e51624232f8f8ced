//! A master and a standby of each manager on a fresh ibsim, and what a host notices when the master goes.

use std::time::Duration;

use anyhow::{Context, ensure};
use weft_fabric::topology;
use weft_tests::etcd::Etcd;
use weft_tests::table::{Table, seconds};
use weft_tests::{Ibsim, Process, wait_until};

use crate::probe::Probe;
use crate::settings;
use crate::wire::Watch;

/// How long a new role is given to settle. OpenSM may fall silent again after its first answer.
const STEADY: Duration = Duration::from_secs(5);
/// OpenSM's defaults are 10 s and 4 retries.
const QUICK_POLLING: &str = "sminfo_polling_timeout 1000\npolling_retry_number 2";

#[derive(clap::Args)]
pub struct Arguments {
    /// The sizes of the trees
    #[arg(
        value_name = "HOSTS",
        default_values = ["648", "3456"],
        value_parser = clap::value_parser!(u16).range(8..)
    )]
    sizes: Vec<u16>,
}

/// A freeze is not among them: ibsim stalls on a program that leaves its MADs unread.
#[derive(Clone, Copy)]
enum Event {
    Crash,
    Handover,
}

impl Arguments {
    pub fn run(self) -> anyhow::Result<()> {
        let mut table = Table::new(
            "The master goes",
            ["Fabric", "The master", "Manager", "Seconds of SA silence", "LIDs moved"],
        );
        let events = [(Event::Crash, "crashes"), (Event::Handover, "hands over")];
        for hosts in self.sizes {
            for (event, verb) in events {
                for (name, measure) in [("Weft", weft as fn(&Scene, _) -> _), ("OpenSM", opensm)] {
                    let scene = Scene::new(hosts)?;
                    let [silence, moved] = measure(&scene, event)?;
                    table.push([scene.spec, verb.into(), name.into(), silence, moved]);
                }
            }
        }
        print!("{table}");
        Ok(())
    }
}

fn weft(scene: &Scene, event: Event) -> anyhow::Result<[String; 2]> {
    let etcd = Etcd::start(1);
    let start = |node: &str| {
        scene.ibsim.worker(node, &[&settings::WEFT[..], &["--etcd", &etcd.urls(), "--name", node]].concat())
    };
    let master = start(&scene.master);
    master.wait_until_settled();
    let standby = start(&scene.standby);
    standby.wait_for_role("standby");
    // A standby sends no burst of MADs, so there is no end of work to watch for.
    std::thread::sleep(STEADY);
    scene.observe(|| match event {
        Event::Crash => master.process.signal(libc::SIGKILL),
        Event::Handover => drop(master.cli(&["failover"]).success()),
    })
}

fn opensm(scene: &Scene, event: Event) -> anyhow::Result<[String; 2]> {
    let start = |node: &str, priority: u8| {
        let (usual, priority) = (settings::opensm(settings::TREE_ENGINES), format!("sm_priority {priority}"));
        scene.ibsim.contending_opensm(node, &[&usual, QUICK_POLLING, &priority])
    };
    let start_and_rest = |node, priority, sign| -> anyhow::Result<Process> {
        let (watch, process) = (Watch::start(&scene.ibsim)?, start(node, priority));
        process.wait_for_log(sign);
        watch.until_rest(&process).map(|_| process)
    };
    let master = start_and_rest(&scene.master, 9, "SUBNET UP")?;
    let _standby = start_and_rest(&scene.standby, 8, "Entering STANDBY state")?;
    let mut usurper = None;
    scene.observe(|| match event {
        Event::Crash => master.signal(libc::SIGKILL),
        // OpenSM has no command for it: a master yields to one of higher priority.
        Event::Handover => usurper = Some(start(&scene.spare, 10)),
    })
}

/// A tree, and the hosts that play a part in it.
struct Scene {
    spec: String,
    ibsim: Ibsim,
    master: String,
    standby: String,
    spare: String,
    witness: String,
}

impl Scene {
    fn new(hosts: u16) -> anyhow::Result<Self> {
        let spec = format!("tree-{hosts}");
        let ibsim = Ibsim::of(topology::load(&spec)?);
        let [master, standby, spare, witness] =
            [0, hosts / 2, hosts / 4, hosts - 1].map(|number| format!("host-{number}"));
        Ok(Self { spec, ibsim, master, standby, spare, witness })
    }

    /// The SA's silence and the LIDs moved, when `act` ends the master's rule.
    fn observe(&self, act: impl FnOnce()) -> anyhow::Result<[String; 2]> {
        ensure!(self.ibsim.is_active(&self.witness), "links of {} are inactive", self.spec);
        let before = self.ibsim.lids(&self.witness);
        let destination = before.get(&self.ibsim.port_guid(&self.spare)).context("a host has no LID")?;
        let probe = Probe::start(&self.ibsim, &self.witness, *destination)?;
        act();
        let silence = probe.silence_of_takeover(STEADY);
        wait_until("active links", || self.ibsim.is_active(&self.witness));
        let after = self.ibsim.lids(&self.witness);
        let moved = before.iter().filter(|&(guid, lid)| after.get(guid) != Some(lid)).count();
        Ok([seconds(silence), moved.to_string()])
    }
}
