use weft_mad::{Lmc, MKey, Speed};

use super::*;
use crate::policy::EngineName;

fn read_with(text: &str, files: &[&str]) -> Result<Conf, TextError> {
    parse(text, None, Path::new("/etc/opensm"), &|path| files.iter().any(|file| path == Path::new(file)))
}

fn conf(text: &str) -> Conf {
    read_with(text, &[]).unwrap()
}

fn verdicts(conf: &Conf) -> Vec<Verdict> {
    conf.settings.iter().map(|setting| setting.verdict).collect()
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = conf("m_key 0x1f\nlmc 2\nlmc_esp0 TRUE\nrouting_engine ftree,updn\n");
    assert_eq!((clean.policy.keys.m_key, clean.policy.lmc), (MKey(31), Lmc(2)));
    assert_eq!(clean.policy.routing.engines, [EngineName::FatTree, EngineName::Updn]);
    assert_eq!(
        conf(" m_key\t0X1F # clé\r\nlmc  2 \r\nlmc_esp0 'TRUE'\r\nrouting_engine \"ftree, updn\""),
        clean
    );
}

#[test]
fn a_feature_that_weft_lacks_is_unsupported_only_when_it_is_on() {
    use Verdict::*;
    let off = conf("virt_enabled 0x1\nperfmgr FALSE\nlfts_file (null)\nlog_file /x\nlmc 1\nlmc 0");
    assert_eq!(verdicts(&off), [Irrelevant, Irrelevant, Irrelevant, Irrelevant, Irrelevant, Applied]);
    let on =
        conf("virt_enabled 2\nhop_weights_file /x\nrouting_engine ar_updn\nsweep_interval 0\nsm_priorty 3");
    assert_eq!(verdicts(&on), [Unsupported; 5]);
    assert_eq!(on.settings[2].reason, "there is no adaptive routing; Weft routes with updn, then auto");
    assert!(on.settings[4].reason.ends_with("did you mean sm_priority?"));
}

#[test]
fn a_setting_that_isolates_nodes_or_steers_routes_is_named_when_it_is_on() {
    for (key, off, on) in [
        ("hm_sw_flapping_action", "report", "isolate"),
        ("adv_routing_engine", "auto", "ar_lag"),
        ("shield_mode", "3", "2"),
        ("scatter_ports", "0", "8"),
        ("client_rereg_mode", "2", "0"),
        ("sm_assigned_guid", "0x00", "0x01"),
        ("routing_engine", "torus-2QoS", "dor"),
    ] {
        assert_ne!(verdicts(&conf(&format!("{key} {off}"))), [Verdict::Unsupported], "{key}");
        assert_eq!(verdicts(&conf(&format!("{key} {on}"))), [Verdict::Unsupported], "{key}");
    }
}

#[test]
fn letter_case_that_opensm_reads_otherwise_is_pointed_out() {
    for (text, cause) in [
        ("M_Key 0x1f", "ignores this setting; write m_key for \"M_Key\""),
        ("qos true", "for FALSE; write TRUE for \"true\""),
        ("sweep_on_trap True", "for FALSE; write TRUE for \"True\""),
        ("qos_sl2vl (NULL)", "write (null) for \"(NULL)\""),
        ("part_enforce OFF", "takes this for both"),
        ("routing_engine updn,FTree", "write ftree for \"FTree\""),
    ] {
        let error = read_with(text, &[]).unwrap_err();
        assert!(error.cause.contains(cause), "{text}: {error}");
    }
    assert_eq!(conf("qos false\npart_enforce Both\nLog_File /x\ndaemon true").policy, Policy::default());
}

#[test]
fn spaces_may_part_the_items_of_a_table_but_none_may_be_empty() {
    for text in ["3 2 1", "3, 2, 1,", "3,2\t1"] {
        assert_eq!(sl_to_vl(text).unwrap()[..4], [3, 2, 1, 0], "{text}");
    }
    for text in ["0:64 1:32", "0: 64, 1 : 32"] {
        assert_eq!(arbitration(text).unwrap(), [(0, 64), (1, 32)], "{text}");
    }
    assert!(sl_to_vl("3,,1").is_err() && arbitration("0:64,,1:32").is_err());
}

#[test]
fn the_lower_of_two_caps_on_the_rate_holds() {
    let cap = |text| conf(text).policy.max_rate.map(|rate| rate.0);
    assert_eq!(cap("max_rate_enum 63\nuse_original_extended_sa_rates_only FALSE"), None);
    assert_eq!(cap("max_rate_enum 22\nuse_original_extended_sa_rates_only FALSE"), Some(22));
    assert_eq!(cap("use_original_extended_sa_rates_only TRUE\nmax_rate_enum 22"), Some(18));
}

#[test]
fn no_limit_on_smps_becomes_the_highest() {
    let count = |value| conf(&format!("max_wire_smps {value}")).max_outstanding.unwrap();
    assert_eq!([0, 32, 0x7FFF_FFFF].map(count), [1024, 32, 1024]);
}

#[test]
fn a_file_of_too_many_settings_is_refused() {
    assert_eq!(conf(&"lmc 0\n".repeat(4096)).settings.len(), 4096);
    assert!(read_with(&"lmc 0\n".repeat(4097), &[]).unwrap_err().cause.contains("over 4096 settings"));
}

#[test]
fn files_count_when_they_exist_whether_named_or_implied() {
    let text = "qos TRUE\nroot_guid_file roots\nnode_name_map_name /names";
    let files = ["/etc/opensm/partitions.conf", "/etc/opensm/qos-policy.conf", "/etc/opensm/roots"];
    let conf = read_with(text, &files).unwrap();
    assert_eq!(conf.partitions.as_deref(), Some(Path::new(files[0])));
    assert_eq!((conf.root_guids.as_deref(), &conf.node_name_map), (Some(Path::new(files[2])), &None));
    let policy_file = conf.settings.iter().find(|setting| setting.key == "qos_policy_file").unwrap();
    assert_eq!((policy_file.line, policy_file.verdict), (None, Verdict::Applied));
    assert_eq!(conf.qos_policy.as_deref(), Some(Path::new(files[1])));
}

#[test]
fn a_missing_file_is_passed_over_only_under_the_name_that_opensm_generates() {
    let stock = conf("partition_config_file /etc/rdma/partitions.conf\nroot_guid_file roots");
    assert_eq!((verdicts(&stock), stock.partitions), (vec![Verdict::Irrelevant, Verdict::Unsupported], None));
    let moved =
        read_with("partition_config_file /etc/rdma/partitions.conf", &["/etc/opensm/partitions.conf"]);
    assert_eq!(verdicts(&moved.unwrap()), [Verdict::Unsupported]);
    assert_eq!(conf("partition_config_file /etc/tenants").partitions, Some("/etc/tenants".into()));
}

#[test]
fn a_table_for_one_type_of_port_wins_wherever_it_stands() {
    let tables = "qos_swe_vlarb_low 1:8\nqos_vlarb_low 0:64, 1:128\nqos_ca_sl2vl 3,2\nqos_ca_high_limit -1\n";
    let qos = conf(&format!("{tables}qos TRUE")).policy.qos.unwrap();
    assert_eq!(qos.switch_external.low_arbitration, [(1, 8)]);
    assert_eq!(qos.adapter.low_arbitration, [(0, 64), (1, 128)]);
    assert_eq!(qos.adapter.sl_to_vl[..3], [3, 2, 0]);
    assert_eq!(verdicts(&conf(tables)), [Verdict::Irrelevant; 4]);
}

#[test]
fn forced_speeds_become_one_set() {
    use Speed::*;
    let speeds = |text| conf(text).policy.link.speeds.map(Vec::from_iter);
    assert_eq!(speeds("force_link_speed 15\nforce_link_speed_ext 31\nforce_link_speed_ext2 7"), None);
    assert_eq!(speeds("force_link_speed 3\nforce_link_speed_ext 30"), Some(vec![Sdr, Ddr]));
    assert_eq!(speeds("force_link_speed_ext 3"), Some(vec![Sdr, Ddr, Qdr, Fdr, Edr]));
}

#[test]
fn a_bad_value_is_refused_with_its_line_and_a_key_is_never_shown() {
    for (text, cause) in [
        ("lmc 8", "lmc is \"8\": the LMC is 8; use 0 to 7"),
        ("lmc 1 2", "lmc is \"1 2\": expected a number of at most 8 bits"),
        ("lmc_esp0 yes", "lmc_esp0 is \"yes\": expected TRUE or FALSE"),
        ("sm_priority <%= @priority %>", "sm_priority holds a template's placeholder; fill it in first"),
        ("m_key 0xsecret", "m_key has a bad value: expected a number of at most 64 bits"),
        ("m_key=0x1234", "expected a setting's name, a space and its value, like: lmc 0"),
    ] {
        assert_eq!(read_with(&format!("# top\n{text}"), &[]), Err(TextError::at(2, cause)));
    }
}
