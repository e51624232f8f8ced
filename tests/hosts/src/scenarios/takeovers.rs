//! The fabric changes hands while hosts use it.

use std::time::Duration;

use anyhow::ensure;
use weft_tests::etcd::Etcd;

use crate::disturbance::Cost;
use crate::manager::Kind;
use crate::rig::{FIRST, Rig, SECOND};

/// What a join that gets no answer costs a Linux host. It has no ARP meanwhile.
const JOIN_RESEND: Duration = Duration::from_millis(300);

/// The master is on `FIRST`, and the standby on `SECOND`.
fn bring_up_pair(rig: &mut Rig, kind: Kind) -> anyhow::Result<()> {
    rig.etcd = (kind == Kind::Weft).then(|| Etcd::start(1));
    rig.bring_up(kind)?;
    // Weft's priority is the cluster's.
    rig.start(kind, SECOND, if kind == Kind::Weft { 5 } else { 4 });
    rig.managers[&SECOND].wait_until_standby("standby");
    if kind == Kind::Weft {
        rig.worker(SECOND).cli(&["status", "--wait"]).success();
    }
    Ok(())
}

pub fn handover(rig: &mut Rig, kind: Kind) -> anyhow::Result<()> {
    match kind {
        Kind::Weft => bring_up_pair(rig, kind)?,
        Kind::OpenSm => rig.bring_up(kind)?,
    }
    let cost = rig.disturb("A handover", kind, |rig| {
        match kind {
            Kind::Weft => _ = rig.weft(&["failover"]),
            // OpenSM has no command for it: a master yields to one of higher priority.
            Kind::OpenSm => rig.start(kind, SECOND, 9),
        }
        rig.wait_for_master(SECOND);
    })?;
    if kind == Kind::Weft {
        let Cost { pings_lost, longest_resolution, .. } = cost;
        ensure!(pings_lost == 0, "{pings_lost} pings were lost");
        ensure!(longest_resolution < JOIN_RESEND, "a new neighbour took {longest_resolution:?}");
    }
    Ok(())
}

pub fn crash(rig: &mut Rig, kind: Kind) -> anyhow::Result<()> {
    bring_up_pair(rig, kind)?;
    rig.disturb("A crash, with a standby", kind, |rig| {
        rig.crash(FIRST);
        rig.wait_for_master(SECOND);
    })?;
    Ok(())
}

pub fn restart(rig: &mut Rig, kind: Kind) -> anyhow::Result<()> {
    rig.bring_up(kind)?;
    for (event, end) in [("A restart", Rig::stop as fn(&mut Rig, _)), ("A crash and a restart", Rig::crash)] {
        rig.disturb(event, kind, |rig| {
            end(rig, FIRST);
            rig.start(kind, FIRST, 5);
            rig.wait_for_master(FIRST);
        })?;
    }
    Ok(())
}

/// Nothing in a port's settings shows that the manager has changed. Weft's second turn finds joins in its store that
/// are out of date.
pub fn same_port(rig: &mut Rig, _: Kind) -> anyhow::Result<()> {
    rig.bring_up(Kind::OpenSm)?;
    for (event, successor) in [
        ("From OpenSM, on its port", Kind::Weft),
        ("From Weft, on its port", Kind::OpenSm),
        ("From OpenSM again, on its port", Kind::Weft),
    ] {
        rig.disturb(event, successor, |rig| {
            rig.stop(FIRST);
            rig.start(successor, FIRST, 5);
            rig.wait_for_master(FIRST);
        })?;
    }
    Ok(())
}

/// The steps of docs/migrating.md.
pub fn another_port(rig: &mut Rig, _: Kind) -> anyhow::Result<()> {
    rig.bring_up(Kind::OpenSm)?;
    rig.start(Kind::Weft, SECOND, 0);
    rig.managers[&SECOND].wait_until_standby("deferring");
    for (event, successor, host, priority) in [
        ("From OpenSM, on another port", Kind::Weft, SECOND, "9"),
        ("From Weft, on another port", Kind::OpenSm, FIRST, "0"),
    ] {
        rig.disturb(event, successor, |rig| {
            rig.worker(SECOND).cli(&["apply", "--priority", priority]).success();
            rig.wait_for_master(host);
        })?;
    }
    Ok(())
}
