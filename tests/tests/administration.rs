//! `saquery` against Weft and against OpenSM, each on a fabric of its own.

use weft_fabric::opensm::guid2lid;
use weft_fabric::{LidMap, LidRange};
use weft_mad::Lid;
use weft_tests::{Ibsim, Worker};

const MANAGER: &str = "host-0";
const CLIENT: &str = "host-5";

/// ibsim delivers only 168 bytes of a table, so each query names what fits. LID 1 is the manager's, 6 the client's,
/// 21 a host's on another leaf, and 100 the client's switch's.
const SAME: &[&str] = &[
    "NodeRecord 21",
    "NodeRecord 100",
    "PortInfoRecord 21",
    "PortInfoRecord 100/0",
    "PortInfoRecord 100/3",
    "-s",
    "SwitchInfoRecord 100",
    "LinkRecord 21",
    "LinkRecord 100/6",
    "GUIDInfoRecord 21/0",
    "GUIDInfoRecord 100/0",
    "--smkey 1 PKeyTableRecord 6",
    "--smkey 1 PKeyTableRecord 100/2/0",
    "SL2VLTableRecord 21",
    "SL2VLTableRecord 100/2/3",
    "SL2VLTableRecord 100/3/3",
    "VLArbitrationTableRecord 21/1/1",
    "VLArbitrationTableRecord 21/1/2",
    "VLArbitrationTableRecord 100/3/3",
    "PathRecord --slid 6 --dlid 21",
    "PathRecord --slid 6 --dlid 6",
    "PathRecord --slid 6 --dlid 100",
    "PathRecord --slid 6 --dlid 21 --pkey 0x8010",
    "PathRecord --slid 6 --dlid 21 --mtu 0x43 --pkt_lifetime 0x45",
    "PathRecord --dgid ff12:401b:ffff::ffff:ffff",
    "MCMemberRecord --mlid 0xc000",
    "MCMemberRecord --mgid ff12:401b:8010::ffff:ffff",
];

/// Those that find nothing, or are refused.
const SAME_WITHOUT_RECORDS: &[&str] = &[
    "NodeRecord 4000",
    "SwitchInfoRecord 21",
    "PKeyTableRecord 6",
    "PathRecord --slid 6 --dlid 22 --pkey 0x8010",
    "PathRecord --slid 6 --dlid 21 --mtu 0x05",
    "MCMemberRecord --mgid ff12:401b:8020::ffff:ffff",
    "MFTRecord 100",
    "ServiceRecord",
    "InformInfoRecord",
];

/// With the start of the lines that may differ.
const ALIKE: &[(&str, &str)] = &[("ClassPortInfo", "Capability mask"), ("SMInfoRecord", "ActCount")];

/// Starts a fabric whose LIDs and partitions are in the folder that OpenSM reads them from.
fn site() -> (Ibsim, [String; 2]) {
    let ibsim = Ibsim::start("tree-32");
    let home = ibsim.folder().join(format!("opensm-{MANAGER}"));
    std::fs::create_dir_all(&home).unwrap();
    let host = |number| ibsim.port_guid(&format!("host-{number}"));

    let fabric = &ibsim.fabric;
    let (_, client) = fabric.end_ports().find(|(_, port)| port.guid == Some(host(5))).unwrap();
    let mut switches: Vec<_> = fabric.switches().collect();
    switches.sort_by_key(|&(id, _)| id != client.peer.unwrap().node);
    let switches = switches.iter().map(|(_, node)| node.ports[0].guid.unwrap()).zip(100..);
    let lids: LidMap = ((0..32).map(host).zip(1..).chain(switches))
        .map(|(guid, lid)| (guid.into(), LidRange::single(Lid(lid))))
        .collect();
    let partitions = format!(
        "Default=0x7fff,ipoib:ALL=full;\nred=0x10,ipoib,sl=1:{}=full,{};\nblue=0x20,ipoib:{}=full;\n",
        host(5),
        host(20),
        host(21)
    );
    let files =
        [("guid2lid", guid2lid::write(&lids)), ("partitions.conf", partitions)].map(|(name, text)| {
            std::fs::write(home.join(name), text).unwrap();
            home.join(name).display().to_string()
        });
    (ibsim, files)
}

fn serve(ibsim: &Ibsim, arguments: &[&str]) -> Worker {
    let worker = ibsim.worker(MANAGER, arguments);
    worker.process.wait_until("an active fabric", || ibsim.is_active(CLIENT));
    worker
}

/// All that it prints.
fn saquery(ibsim: &Ibsim, query: &str) -> String {
    let words: Vec<_> = ["saquery", "--timeout", "60000"].into_iter().chain(query.split(' ')).collect();
    let outcome = ibsim.tool(CLIENT, &words);
    outcome.stdout + &outcome.stderr
}

#[test]
fn saquery_prints_what_it_prints_against_opensm() {
    let ((theirs, _), (ours, [lids, partitions])) = (site(), site());
    // Without QoS, OpenSM shows zeros for the lane tables, which it has not read.
    let opensm = theirs.opensm(MANAGER, &["qos TRUE"]);
    let conf = ours.folder().join("opensm.conf");
    std::fs::write(&conf, format!("qos TRUE\nsa_key 1\npartition_config_file {partitions}\n")).unwrap();
    let _worker = serve(&ours, &["--guid2lid", &lids, "--opensm-conf", conf.to_str().unwrap()]);
    opensm.wait_for_log("SUBNET UP");

    let both = |query| [&ours, &theirs].map(|ibsim| saquery(ibsim, query));
    let mut differences = String::new();
    for (queries, has_records) in [(SAME, true), (SAME_WITHOUT_RECORDS, false)] {
        for query in queries {
            let [weft, opensm] = both(query);
            if weft != opensm || opensm.contains("....") != has_records {
                differences += &format!("saquery {query}\nWeft:\n{weft}OpenSM:\n{opensm}\n");
            }
        }
    }
    assert!(differences.is_empty(), "{differences}");

    for (query, differing) in ALIKE {
        let texts = both(query);
        let [weft, opensm] = texts
            .each_ref()
            .map(|text| Vec::from_iter(text.lines().filter(|line| !line.trim().starts_with(differing))));
        assert!(weft == opensm && weft.len() > 5, "{texts:#?}");
    }

    // Routes are Weft's own, so its record is compared with the switch.
    let numbers = |text: String, radix| -> Vec<(u16, u8)> {
        let entries = text.lines().filter_map(|line| {
            let mut words = line.split_whitespace();
            let lid = u16::from_str_radix(words.next()?.trim_start_matches("0x"), radix).ok()?;
            Some((lid, words.next()?.parse().ok()?))
        });
        entries.filter(|&(lid, port)| lid < 64 && port != u8::MAX).collect()
    };
    let programmed = numbers(ours.tool(CLIENT, &["ibroute", "-n", "100"]).success(), 16);
    assert_eq!(programmed.len(), 32);
    assert_eq!(numbers(saquery(&ours, "LFTRecord 100/0"), 10), programmed);
}
