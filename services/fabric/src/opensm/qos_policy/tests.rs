use weft_mad::PKey;

use super::*;
use crate::policy::Purpose;

const LONG: &str = "\
qos-ulps
    default : 9
    sdp, port-num 10-12, 20 : 4
    iser : 5
    ipoib : 6
    any, source-target-port-guid 0x10-0x11 : 7
end-qos-ulps
qos-match-rules
    qos-match-rule
        use: backups, mostly,
        source: Storage
        qos-class: 7-9,
                   11
        qos-level-name: BULK
    end-qos-match-rule
end-qos-match-rules
port-groups
    port-group
        name: storage # of the cluster
        port-name: \"disk, left HCA-1/P2\", disk 2/p1
        node-type: self
    end-port-group
end-port-groups
qos-levels
    qos-level
        name: bulk
        sl: 3
        mtu-limit: 3
        pkey: 0x8010-0x8012
    end-qos-level
    qos-level
        name: default
        sl: 1
    end-qos-level
end-qos-levels
";

#[test]
fn long_rules_come_first_then_short_ones_then_the_level_named_default() {
    let Contents { policy, remarks } = parse(LONG).unwrap();
    let level = |source: [bool; 2], destination: [bool; 2], purpose| {
        policy.levels[policy.rule(&source, &destination, purpose).unwrap().level].service_level.unwrap()
    };
    let (none, storage, listed) = ([false; 2], [true, false], [false, true]);
    let service = |id| Purpose { service_id: Some(id), ..Purpose::default() };
    assert_eq!(level(storage, none, Purpose { qos_class: Some(11), ..service(0x1_000A) }), 3);
    assert_eq!(level(storage, none, Purpose { qos_class: Some(10), ..service(0x1_000A) }), 4);
    assert_eq!([0x1_000D, 0x1_0014, 0x106_0CBC].map(|id| level(storage, none, service(id))), [1, 4, 5]);
    assert_eq!(level(none, none, Purpose { pkey: Some(PKey(0xFFFF)), ..Purpose::default() }), 6);
    assert_eq!([listed, none].map(|destination| level(listed, destination, Purpose::default())), [7, 1]);

    assert_eq!(policy.groups[0].names, [("disk, left HCA-1".into(), 2), ("disk 2".into(), 1)].into());
    assert_eq!(policy.groups[0].classes, [Selector::Manager].into());
    assert!(policy.levels[0].pkeys.contains(0x11));
    assert_eq!(Vec::from_iter(remarks.iter().map(|remark| remark.line)), [Some(2)]);
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let untidy =
        format!("\u{FEFF}{}", LONG.replace('\n', " \t\r\n").replace("qos-", "QoS-").replace("sl:", "SL :"));
    assert_eq!(parse(&untidy).unwrap().policy, parse(LONG).unwrap().policy);
}

#[test]
fn a_mistake_is_refused_with_its_line() {
    for (right, wrong, line, cause) in [
        ("sl: 3", "sl: 16", 27, "not a number from 0 to 15"),
        ("sl: 3", "sl: 3\nsl: 4", 28, "twice"),
        ("mtu-limit: 3", "mtu-limit: 2048", 28, "4 means 2048 bytes"),
        ("mtu-limit: 3", "mtu_limit: 3", 28, "did you mean mtu-limit?"),
        ("source: Storage", "source: disks", 11, "no port-group named \"disks\""),
        ("BULK", "slow", 14, "no qos-level named \"slow\""),
        ("qos-level-name: BULK", "", 9, "needs a line `qos-level-name"),
        ("disk 2/p1", "disk 2", 20, "not a port's name"),
        ("    end-qos-level\n    qos-level", "    qos-level", 25, "add a line end-qos-level"),
        ("end-qos-levels", "", 24, "add a line end-qos-levels"),
        ("iser : 5", "iser, pkey 1 : 5", 4, "port-num"),
        ("iser : 5", "nfs : 5", 4, "no protocol"),
        ("10-12", "10-70000", 3, "0 to 0xffff"),
        ("port-groups\n    port-group\n", "port-group\n", 17, "did you mean port-groups?"),
    ] {
        let error = parse(&LONG.replacen(right, wrong, 1)).unwrap_err();
        assert!(error.line == Some(line) && error.cause.contains(cause), "{wrong}: {error}");
    }
    assert!(parse("").unwrap_err().cause.starts_with("has no default"));
    let many = format!("qos-ulps\n{}default : 0\nend-qos-ulps", "sdp : 1\n".repeat(QosPolicy::MOST_RULES));
    assert!(parse(&many).unwrap_err().cause.contains("at most"));
}

#[test]
fn what_has_no_effect_is_pointed_out() {
    let setup = "qos-setup\nvlarb-tables\nend-vlarb-tables\nend-qos-setup\nqos-setup\nend-qos-setup\n";
    let text = setup.to_owned() + &LONG.replace("name: default", "name: Bulk\npath-bits: 1");
    let lines = Vec::from_iter(parse(&text).unwrap().remarks.iter().filter_map(|remark| remark.line));
    assert_eq!(lines, [2, 37, 39]);
}
