use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use weft_mad::PortGuid;

use super::*;
use crate::Policy;
use crate::policy::Selector;

const CLEAN: &str = "\
Default=0x7fff, ipoib, mtu=5 : ALL=limited, SELF=full;
red=0x8010, ipoib, indx0, sl=2, defmember=full : 0x11, 0x12=limited, ALL_CAS=both;
";

#[test]
fn a_definition_gives_its_key_flags_and_members() {
    let red = &parse(CLEAN).unwrap()[&PKey(0x10)];
    let members = [
        (Selector::Port(PortGuid(0x11)), Membership::Full),
        (Selector::Port(PortGuid(0x12)), Membership::Limited),
        (Selector::Adapters, Membership::Both),
    ];
    let expected = Partition {
        name: "red".to_owned(),
        members: members.map(|(selector, membership)| Member { selector, membership, index0: true }).into(),
        ipoib: true,
        parameters: GroupParameters { service_level: 2, ..GroupParameters::default() },
        ..Partition::default()
    };
    assert_eq!(red, &expected);
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let saved = "# Réseau; de test\r\n\r\n Default = 32767 ,\r\n\tipoib , mtu=5\r\n : ALL=LIMI\r\nSELF=\r\nf ;;\r\n\
        \u{FEFF}red=020,ipoib,indx0,sl=2,defmember=full:0X11,\r0x12\r=limited # b\r\n,,NONE,ALL_CA=both";
    assert_eq!(parse(saved), Ok(parse(CLEAN).unwrap()));
}

#[test]
fn keys_are_found_by_name_or_picked_and_definitions_merge() {
    let partitions = parse("a=1:0x1; b:0x2; 5:0x3; b,ipoib,rate=7:0x4; c=2,ipoib:; Default:ALL;");
    assert!(partitions.unwrap_err().cause.starts_with("0x0002 was already picked for \"b\""));

    let partitions = parse("a=1:0x1; b:0x2; 5:0x3; b,ipoib,rate=7:0x4; b=2,ipoib:; Default:ALL;").unwrap();
    assert_eq!(partitions.keys().map(|key| key.0).collect::<Vec<_>>(), [1, 2, 5, 0x7FFF]);
    let merged = &partitions[&PKey(2)];
    assert_eq!((merged.members.len(), merged.ipoib, merged.parameters.rate), (2, true, Rate(7)));
}

#[test]
fn groups_get_their_scopes_and_an_ip_group_its_partitions_key() {
    let text = "red=0x10, rate=7:\n mgid=ff12:401b::707, sl=1\n mgid=ff10::9,Q_Key=3,\n scope=5,scope=8,\n ALL=full;";
    let red = &parse(text).unwrap()[&PKey(0x10)];
    let groups: Vec<_> = red
        .groups
        .iter()
        .map(|group| (group.mgid.to_string(), group.parameters.q_key, group.parameters.rate.0))
        .collect();
    let expected = [("ff12:401b:8010::707", 0x0B1B, 7), ("ff15::9", 3, 7), ("ff18::9", 3, 7)];
    assert_eq!(groups, expected.map(|(mgid, q_key, rate)| (mgid.to_owned(), q_key, rate)));
    assert_eq!(red.members.len(), 1);
}

#[test]
fn what_opensm_would_guess_at_is_refused_with_its_line() {
    for (text, cause) in [
        ("a=1: ALL=;", "\"\" is not a membership"),
        ("a=1: ALL=ful1;", "is not a membership"),
        ("a=1, ipiob: ALL;", "did you mean ipoib?"),
        ("a=1, ipoib=0: ALL;", "takes no value"),
        ("a=1, mtu=4096: ALL;", "mtu cannot be \"4096\""),
        ("a=1, sl=16: ALL;", "the service level is 16"),
        ("a=0x10000: ALL;", "is not a P_Key"),
        ("a=1 ALL;", "is not a P_Key"),
        ("a=1, ipoib;", "expected ':'"),
        ("a=1: 0x1 0x2;", "is not a GUID"),
        ("a=1: 0x1, b=2: 0x2;", "end the partition above with ';'"),
        ("a=1: defmember=limited : ALL;", "put it before the ':'"),
        ("a=1: ALL : 0x1;", "expected ',' or ';'"),
        ("entrep\u{FFFD}t=1: ALL;", "not UTF-8"),
        ("a=1: AL", "is not a member"),
        ("a=1: mgid=ff12::1, ALL=full;", "\"ALL\" is not a flag"),
        ("a=1: mgid=fe80::1", "is not a multicast GID"),
        ("a=1: mgid=ff12:401b:8002::1", "another partition's key"),
        ("a=1: mgid=ff12:601b::1, mtu=5", "its partition's mtu and rate"),
    ] {
        let error = parse(&format!("{CLEAN}{text}")).unwrap_err();
        assert!(error.line == Some(3) && error.cause.contains(cause), "{text}: {error}");
    }
}

#[test]
fn letter_case_that_opensm_reads_otherwise_is_pointed_out() {
    for (text, fate, remedy) in [
        ("a=1: ALL=FULL;", "for limited", "write full for \"FULL\""),
        ("a=1, defmember=Both: ALL;", "for limited", "write both for \"Both\""),
        ("a=1, IPoIB: ALL;", "ignores this flag", "write ipoib for \"IPoIB\""),
        ("a=1: mgid=ff12::1,\tq_key=7", "ignores this flag", "write Q_Key for \"q_key\""),
        ("a=1: all=full;", "rejects the whole file", "write ALL for \"all\""),
        ("a=1: MGID=ff12::1", "rejects the whole file", "write mgid for \"MGID\""),
        ("default: ALL=full;", "makes a new partition", "write Default for \"default\""),
    ] {
        let cause = parse(text).unwrap_err().cause;
        assert!(cause.contains(fate) && cause.contains(remedy), "{text}: {cause}");
    }
    assert!(parse("default=0x7fff: ALL=Limited;").unwrap().contains_key(&PKey::DEFAULT));
}

#[test]
fn virtual_ports_give_no_physical_port_a_key_and_draw_one_remark() {
    let Contents { partitions, remarks } =
        contents("\na=1: ALL_VCAS=full, 0x7;\nb=2: ALL_VCAS;", false).unwrap();
    assert_eq!(partitions[&PKey(1)].members, [Member::new(Selector::Port(PortGuid(7)), Membership::Limited)]);
    assert!(matches!(&remarks[..], [only] if only.line == Some(2) && only.cause.contains("virtual ports")));
}

#[test]
fn definitions_that_disagree_on_a_service_level_draw_a_remark_under_qos() {
    let lines =
        |text, has_qos| Vec::from_iter(contents(text, has_qos).unwrap().remarks.iter().map(|it| it.line));
    assert_eq!(lines("a=1, sl=2: 0x1;\na=1: 0x2;", true), [Some(2)]);
    assert_eq!(lines("a=1, sl=2: 0x1;\na=1: 0x2;", false), []);
    assert_eq!(lines("a=1, sl=2: 0x1;\na=1, sl=2: 0x2;", true), []);
}

#[test]
fn a_file_with_more_groups_than_mlids_is_refused() {
    let file = |count| (1..=count).map(|key| format!("p={key}: mgid=ff12::{key:x};\n")).collect::<String>();
    assert_eq!(parse(&file(16_383)).unwrap().len(), 16_383);
    assert_eq!(parse(&file(16_384)).unwrap_err().line, Some(16_384));
}

#[test]
fn a_file_with_no_partition_is_refused() {
    for text in ["", "# all gone\n", ";"] {
        assert!(parse(text).unwrap_err().cause.starts_with("defines no partition"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn whatever_is_accepted_is_a_valid_policy(
        text in "(é=1:|a,sl=1:)(ALL|0x1|=|,|:|;|\n|#|é| |full|mgid=ff12::1|scope=|mtu=|9|0){0,8}",
    ) {
        if let Ok(partitions) = parse(&text) {
            prop_assert_eq!(Policy { file_partitions: Some(partitions.into()), ..Policy::default() }.validate(), Ok(()));
        }
    }
}
