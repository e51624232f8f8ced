//! Cables, power and keys change under a running master.

use std::process::Command;

use anyhow::{Context, ensure};
use weft_fabric::PortId;
use weft_mad::{Gid, MKey, SubnetPrefix};
use weft_tests::run;

use crate::manager::Kind;
use crate::rig::{FIRST, HOSTS, NEWCOMER, RECEIVER, Rig, SENDER};

/// The port by which the running ping leaves its first switch.
fn uplink_in_use(rig: &Rig) -> anyhow::Result<PortId> {
    let fabric = rig.simulator.fabric();
    let leaf = fabric.port(rig.port(SENDER)).peer.context("the sender has no link")?.node;
    let exit = fabric.node(leaf).switch.as_ref().and_then(|switch| switch.linear.port(rig.lid(RECEIVER)));
    Ok(leaf.port(exit.context("the leaf has no route")?))
}

pub fn pulled_cable(rig: &mut Rig, kind: Kind) -> anyhow::Result<()> {
    rig.bring_up(kind)?;
    let first = uplink_in_use(rig)?;
    rig.disturb("A pulled cable", kind, |rig| _ = rig.simulator.pull(first))?;

    // The multicast trees may have avoided the first uplink, but now they must use the other.
    let other = uplink_in_use(rig)?;
    rig.simulator.restore(first);
    rig.wait_for_master(FIRST);
    rig.simulator.pull(other);
    rig.check_traffic()?;

    rig.simulator.pull(rig.port(RECEIVER));
    rig.simulator.restore(rig.port(RECEIVER));
    rig.check_traffic()
}

/// A drained switch carries nothing, so taking it away costs nothing.
pub fn drain(rig: &mut Rig, kind: Kind) -> anyhow::Result<()> {
    rig.bring_up(kind)?;
    for name in ["spine-0", "spine-1"] {
        let spine = rig.simulator.node(name);
        let cost = rig.disturb(
            if name == "spine-0" { "A spine is drained and turned off" } else { "The other spine is too" },
            kind,
            |rig| {
                rig.weft(&["drain", name]);
                rig.simulator.power_off(spine);
            },
        )?;
        ensure!(cost.pings_lost == 0, "{} pings were lost", cost.pings_lost);
        rig.simulator.power_on(spine);
        rig.wait_for_master(FIRST);
        rig.weft(&["undrain", name]);
    }
    rig.check_traffic()
}

pub fn reboots(rig: &mut Rig, kind: Kind) -> anyhow::Result<()> {
    rig.bring_up(kind)?;
    // Its peers still hold paths to it, which are right only if it gets its LID back.
    rig.reboot(RECEIVER);
    rig.check_traffic().context("after a host's reboot")?;
    for name in ["spine-0", "spine-1", "leaf-2", "leaf-0"] {
        rig.simulator.reboot(rig.simulator.node(name));
        rig.wait_for_master(FIRST);
        rig.check_traffic().with_context(|| format!("after the reboot of {name}"))?;
    }
    Ok(())
}

pub fn prefix(rig: &mut Rig, kind: Kind) -> anyhow::Result<()> {
    rig.bring_up(kind)?;
    for prefix in [SubnetPrefix(0xFEC0_0000_0000_0001), SubnetPrefix(0xFEC0_0000_0000_0002)] {
        rig.weft(&["set-prefix", &prefix.to_string()]);
        rig.check_traffic().with_context(|| format!("under the prefix {prefix}"))?;
        for host in HOSTS {
            let shown = std::fs::read_to_string(format!("/sys/class/infiniband/{host}/ports/1/gids/0"))?;
            ensure!(
                shown.trim().parse() == Ok(Gid::new(prefix, rig.guid(host))),
                "{host} has the GID {shown}"
            );
        }
    }
    Ok(())
}

pub fn m_key(rig: &mut Rig, kind: Kind) -> anyhow::Result<()> {
    rig.bring_up(kind)?;
    let mut former = MKey::NONE;
    for (event, key) in [("An M_Key is set", MKey(0x1111_2222)), ("The M_Key is changed", MKey(0x3333_4444))]
    {
        let file = rig.write("m-key", &format!("{:#x}\n", key.0));
        let settings = ["--m-key-file", &file, "--m-key-protection", "2"];
        let cost = rig.disturb(event, kind, |rig| _ = rig.weft(&[&["apply"], &settings[..]].concat()))?;
        ensure!(cost.pings_lost == 0, "{} pings were lost", cost.pings_lost);
        rig.weft_arguments = settings.map(str::to_owned).into();

        rig.reboot(RECEIVER);
        rig.check_traffic().context("after a host's reboot")?;
        for host in HOSTS {
            let answers = |key: MKey| {
                let words = format!("-C {NEWCOMER} -t 100 -y {:#x} nodedesc {}", key.0, rig.lid(host));
                run(Command::new("smpquery").args(words.split(' '))).status.success()
            };
            ensure!(answers(key) && !answers(former), "{host} is not guarded by the new M_Key alone");
        }
        former = key;
    }
    // Now even the manager's own port answers only to the key.
    rig.stop(FIRST);
    rig.bring_up(kind).context("after a restart")
}
