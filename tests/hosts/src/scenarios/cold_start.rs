//! Traffic after a cold start, and what the standard tools then say of the fabric.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Context, ensure};
use weft_fabric::{Fabric, topology};
use weft_mad::{Lid, PortGuid};
use weft_tests::run;

use crate::manager::Kind;
use crate::rig::{FIRST, HOSTS, NEWCOMER, Rig};

pub fn play(rig: &mut Rig, kind: Kind) -> anyhow::Result<()> {
    rig.bring_up(kind)?;
    let (truth, witness) = (rig.simulator.fabric(), NEWCOMER.to_string());

    for host in HOSTS {
        let shown = tool(&["ibstat", &host.to_string()]);
        let (lid, manager) =
            (format!("Base lid: {}\n", rig.lid(host)), format!("SM lid: {}\n", rig.lid(FIRST)));
        for line in ["State: Active", "Link layer: InfiniBand", &lid, &manager] {
            ensure!(shown.contains(line), "ibstat lacks {line:?}:\n{shown}");
        }
    }

    let mut dumps = vec![("ibnetdiscover", tool(&["ibnetdiscover", "-C", &witness]))];
    dumps.extend((kind == Kind::Weft).then(|| ("weft topology", rig.weft(&["topology"]))));
    for (source, dump) in dumps {
        let found = topology::parse(&dump).with_context(|| format!("{source} printed:\n{dump}"))?;
        ensure!(lids(&found) == lids(&truth), "{source} shows other LIDs than the ports have:\n{dump}");
        ensure!(cables(&found) == cables(&truth), "{source} shows other cables than there are:\n{dump}");
    }

    // The table takes several packets, so this is RMPP between two kernels' MAD layers.
    let records = tool(&["saquery", "-C", &witness, "NodeRecord"]);
    let guids = values(&records, "port_guid").map(str::parse).collect::<Result<Vec<PortGuid>, _>>()?;
    let numbers = values(&records, "lid").map(|lid| lid.parse().map(Lid)).collect::<Result<Vec<_>, _>>()?;
    let listed = BTreeSet::from_iter(guids.into_iter().zip(numbers));
    ensure!(listed == lids(&truth), "saquery lists other ports than there are:\n{records}");

    if kind == Kind::Weft {
        let (records, own) = (tool(&["saquery", "-C", &witness, "-g"]), rig.weft(&["groups"]));
        let is_known = |group| own.split_whitespace().any(|word| word == group);
        ensure!(values(&records, "MGID").count() > 0, "saquery lists no group");
        // The group that the last check joined may be on its way out.
        let mut lasting = values(&records, "MGID").filter(|group| !group.contains("::f00:1"));
        ensure!(lasting.all(is_known), "saquery and Weft list other groups:\n{records}\n{own}");
    }
    Ok(())
}

fn tool(words: &[&str]) -> String {
    run(Command::new(words[0]).args(&words[1..])).success()
}

/// From saquery's lines of the form `name.......value`.
fn values<'a>(records: &'a str, name: &str) -> impl Iterator<Item = &'a str> {
    records.lines().filter_map(move |line| {
        Some(line.trim().strip_prefix(name)?.strip_prefix('.')?.trim_start_matches('.'))
    })
}

fn lids(fabric: &Fabric) -> BTreeSet<(PortGuid, Lid)> {
    fabric.end_ports().filter_map(|(_, port)| Some((port.guid?, port.info?.lid()))).collect()
}

fn cables(fabric: &Fabric) -> BTreeSet<[String; 2]> {
    fabric.ports().filter_map(|(id, port)| Some([id, port.peer?].map(|end| fabric.describe(end)))).collect()
}
