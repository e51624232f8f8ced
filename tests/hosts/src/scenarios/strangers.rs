//! Root on one host tries what it can against the others.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, ensure};
use weft_mad::sa::{JoinState, MemberRecord, Query};
use weft_mad::{Gid, Method, PKey, SubnetPrefix};
use weft_tests::run;

use crate::host::Host;
use crate::manager::Kind;
use crate::rig::{FIRST, HOSTS, NEWCOMER, RECEIVER, Rig, SENDER};

const BROADCAST: Gid = Gid(0xFF12_401B_FFFF_0000_0000_0000_FFFF_FFFF);
/// The components that IPoIB gives.
const JOIN_MASK: u64 = 0x10083;
const PATIENCE: Duration = Duration::from_secs(1);

pub fn play(rig: &mut Rig, kind: Kind) -> anyhow::Result<()> {
    let file = rig.write("secret", "0x1f2e3d4c5b6a7988\n");
    rig.weft_arguments = ["--m-key-per-port", "--m-key-file", &file].map(str::to_owned).into();
    rig.bring_up(kind)?;
    rig.reboot(RECEIVER);
    rig.check_traffic().context("after a host's reboot")?;

    let own_key = rig.simulator.port_info(rig.port(NEWCOMER)).m_key();
    for host in HOSTS {
        let words = format!("-C {NEWCOMER} -t 100 -y {:#x} portinfo {}", own_key.0, rig.lid(host));
        let opens = run(Command::new("smpquery").args(words.split(' '))).status.success();
        ensure!(opens == (host == NEWCOMER), "with the key of {NEWCOMER}, {host} answers: {opens}");
    }

    let mut stranger = weft_tests::Host::open_device(Some(NEWCOMER.to_string()), rig.lid(FIRST), PATIENCE);
    let mut ask = |method, host: Host| {
        let record = MemberRecord::default().with_mgid(BROADCAST).with_pkey(PKey::DEFAULT.full());
        let record = record.with_port_gid(Gid::new(SubnetPrefix::LINK_LOCAL, rig.guid(host)));
        let query = Query { record: record.with_join_state(JoinState::FULL), mask: JOIN_MASK };
        stranger.ask(method, query).context("the SA is silent")
    };
    ensure!(ask(Method::SET, NEWCOMER)?, "it cannot join for itself");
    for method in [Method::SET, Method::DELETE] {
        ensure!(!ask(method, SENDER)?, "it has changed another host's membership");
    }
    rig.check_traffic()
}
