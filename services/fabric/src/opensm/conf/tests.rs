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
        conf(" M_Key\t0X1F # clé\r\nLMC  2 \r\nlmc_esp0 true\r\nrouting_engine \"FTree, updn\""),
        clean
    );
}

#[test]
fn a_feature_that_weft_lacks_is_unsupported_only_when_it_is_on() {
    use Verdict::*;
    let off = conf("virt_enabled 0x1\nperfmgr FALSE\nlfts_file (null)\nlog_file /x\nlmc 1\nlmc 0");
    assert_eq!(verdicts(&off), [Irrelevant, Irrelevant, Irrelevant, Irrelevant, Irrelevant, Applied]);
    let on = conf("virt_enabled 2\nlfts_file /x\nrouting_engine ar_updn\nsweep_interval 0\nsm_priorty 3");
    assert_eq!(verdicts(&on), [Unsupported; 5]);
    assert_eq!(on.settings[2].reason, "there is no adaptive routing; Weft routes with updn, then auto");
    assert!(on.settings[4].reason.ends_with("did you mean sm_priority?"));
}

#[test]
fn files_count_when_they_exist_whether_named_or_implied() {
    let text = "qos TRUE\nroot_guid_file roots\nnode_name_map_name /names";
    let files = ["/etc/opensm/partitions.conf", "/etc/opensm/qos-policy.conf", "/etc/opensm/roots"];
    let conf = read_with(text, &files).unwrap();
    assert_eq!(conf.partitions.as_deref(), Some(Path::new(files[0])));
    assert_eq!((conf.root_guids.as_deref(), &conf.node_name_map), (Some(Path::new(files[2])), &None));
    let policy_file = conf.settings.iter().find(|setting| setting.key == "qos_policy_file").unwrap();
    assert_eq!((policy_file.line, policy_file.verdict), (None, Verdict::Unsupported));
}

#[test]
fn a_missing_file_is_passed_over_only_under_the_name_that_opensm_generates() {
    let stock = conf("partition_config_file /etc/rdma/partitions.conf\nroot_guid_file roots");
    assert_eq!((verdicts(&stock), stock.partitions), (vec![Verdict::Irrelevant, Verdict::Unsupported], None));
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
