//! Who reaches whom, by child interfaces and as tenants.

use weft_mad::PKey;

use crate::host::Host;
use crate::manager::Kind;
use crate::rig::{FIRST, HOSTS, NEWCOMER, RECEIVER, Rig, SECOND, SENDER};
use crate::traffic::{is_cut_off, reaches};

const RED: u8 = 0x10;
const BLUE: u8 = 0x20;

/// Red has full members only. In blue, `SECOND` is a full member, and `SENDER` and `NEWCOMER` are limited ones.
fn write_partitions(rig: &Rig, red: &[Host]) -> String {
    let red = Vec::from_iter(red.iter().map(|&host| rig.guid(host).to_string())).join(", ");
    let [full, one, other] = [SECOND, SENDER, NEWCOMER].map(|host| rig.guid(host));
    let lines = [
        "Default=0x7fff, ipoib : ALL=full;\n".to_owned(),
        format!("red={RED:#x}, ipoib, mtu=5, defmember=full : {red};\n"),
        format!("blue={BLUE:#x}, ipoib : {full}=full, {one}=limited, {other}=limited;\n"),
    ];
    rig.write("partitions.conf", &lines.concat())
}

pub fn children(rig: &mut Rig, kind: Kind) -> anyhow::Result<()> {
    rig.partitions = Some(write_partitions(rig, &[SENDER, RECEIVER, NEWCOMER]).into());
    rig.bring_up(kind)?;
    for host in HOSTS {
        host.add_child(RED);
        host.add_child(BLUE);
    }

    for (from, to) in [(SENDER, RECEIVER), (RECEIVER, NEWCOMER), (NEWCOMER, SENDER)] {
        reaches(from, to.address_in(RED))?;
    }
    reaches(SENDER, SECOND.address_in(BLUE))?;
    reaches(SECOND, NEWCOMER.address_in(BLUE))?;
    is_cut_off(SENDER, NEWCOMER.address_in(BLUE))?;
    is_cut_off(SECOND, SENDER.address_in(RED))?;
    is_cut_off(FIRST, SECOND.address_in(BLUE))?;
    is_cut_off(SECOND, RECEIVER.address_in(BLUE))?;

    let file = write_partitions(rig, &[SENDER, RECEIVER]);
    match kind {
        Kind::Weft => _ = rig.weft(&["apply", "--partitions", &file]),
        Kind::OpenSm => {
            let (opensm, port) = (rig.managers[&FIRST].process(), rig.port(NEWCOMER));
            opensm.signal(libc::SIGHUP);
            opensm.wait_until("a table without the key", || {
                !rig.simulator.fabric().port(port).held_pkeys().any(|key| key.base() == PKey(RED.into()))
            });
        }
    }
    is_cut_off(NEWCOMER, SENDER.address_in(RED))?;
    is_cut_off(RECEIVER, NEWCOMER.address_in(RED))?;
    reaches(RECEIVER, SENDER.address_in(RED))?;
    reaches(NEWCOMER, SECOND.address_in(BLUE))?;
    rig.check_traffic()
}

/// A key at index 0 moves a host's parent interface into that partition, while it is up.
pub fn tenants(rig: &mut Rig, kind: Kind) -> anyhow::Result<()> {
    rig.bring_up(kind)?;
    let key = format!("{RED:#x}");
    let [one, other] = [SENDER, RECEIVER].map(|host| rig.guid(host).to_string());
    rig.weft(&["partition", "create", &key, &one, &other, "--ipoib", "--index0", "--wait"]);
    reaches(SENDER, RECEIVER.unused_address())?;
    is_cut_off(NEWCOMER, RECEIVER.ipv4())?;
    is_cut_off(SENDER, FIRST.ipv4())?;

    rig.weft(&["partition", "remove", &key, &other, "--wait"]);
    is_cut_off(SENDER, RECEIVER.ipv4())?;
    reaches(NEWCOMER, RECEIVER.unused_address())?;

    rig.weft(&["partition", "delete", &key, "--wait"]);
    rig.check_traffic()
}
