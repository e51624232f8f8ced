//! The policy that files and flags ask for.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use clap::value_parser;
use weft_fabric::Policy;
use weft_fabric::opensm::conf::{self, Conf, Verdict};
use weft_fabric::opensm::{lfts, nodes, number, partitions, qos_policy};
use weft_fabric::policy::{Enforcement, EngineName, Keys};
use weft_fabric::text::{FileError, TextError, parse_file};
use weft_mad::{MKey, Rate, SmKey, Speed, SubnetPrefix, VirtualLanes, Width};

use super::qos::QosArgs;

/// Each is optional, so that one which is left out does not hide the value in `--opensm-conf`.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Policy")]
pub struct PolicyArgs {
    /// Start from the settings of this opensm.conf; any other flag wins over it
    #[arg(long, value_name = "FILE")]
    opensm_conf: Option<PathBuf>,
    /// Partitions, in the form of OpenSM's partitions.conf
    #[arg(long, value_name = "FILE")]
    partitions: Option<PathBuf>,
    /// Where switches filter their hosts' packets by partition: both, in, out or off [default: both]
    #[arg(long, value_name = "DIRECTION", value_parser = conf::enforcement)]
    partition_enforcement: Option<Enforcement>,
    /// Give members marked `both` the full and the limited key
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    allow_both_pkeys: Option<bool>,
    /// Let IPv6 solicited-node groups share one MLID [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    share_solicited_node_mlids: Option<bool>,
    /// Names for nodes, in the form of OpenSM's node-name map
    #[arg(long, value_name = "FILE")]
    node_name_map: Option<PathBuf>,
    /// The priority against other subnet managers [default: 0]
    #[arg(long, value_name = "0-15", value_parser = value_parser!(u8).range(..=15))]
    priority: Option<u8>,
    /// The upper half of every port's GID [default: 0xfe80000000000000]
    #[arg(long, value_name = "PREFIX")]
    subnet_prefix: Option<SubnetPrefix>,
    /// Give each adapter port 2^LMC LIDs [default: 0]
    #[arg(long, value_name = "0-7", value_parser = value_parser!(u8).range(..=7))]
    lmc: Option<u8>,
    /// Give the LMC to switches with an enhanced port 0 too
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    lmc_on_switches: Option<bool>,
    /// The service level on which hosts reach the SA [default: 0]
    #[arg(long, value_name = "0-15", value_parser = value_parser!(u8).range(..=15))]
    sm_service_level: Option<u8>,
    /// The highest rate code in paths and groups: 18 for kernels from before HDR, 22 before NDR [default: any]
    #[arg(long, value_name = "2-24", value_parser = value_parser!(u8).range(2..=24))]
    max_rate_code: Option<u8>,
    /// Engines to try in order: auto, fat-tree, acyclic, multi-lane, updn, minhop or file [default: auto]
    #[arg(long, value_name = "ENGINE", value_delimiter = ',')]
    routing: Vec<EngineName>,
    /// The GUIDs of root switches for updn and fat-tree, one a line
    #[arg(long, value_name = "FILE")]
    root_guids: Option<PathBuf>,
    /// The forwarding tables for `--routing file`, as OpenSM or dump_fts dumps them
    #[arg(long, value_name = "FILE")]
    lfts: Option<PathBuf>,
    /// Accept the tables of minhop or file though they could deadlock
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    allow_credit_loops: Option<bool>,
    #[command(flatten)]
    keys: KeyArgs,
    #[command(flatten)]
    link: LinkArgs,
    #[command(flatten)]
    qos: QosArgs,
}

/// Keys come in files, since anyone on the machine can read a command line.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Keys (each file holds one number, like 0x1f2e3d4c5b6a7988)")]
struct KeyArgs {
    /// The M_Key, without which a port refuses to be configured [default: none]
    #[arg(long, value_name = "FILE")]
    m_key_file: Option<PathBuf>,
    /// Give each port an M_Key of its own, derived from that one, which then stays secret
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    m_key_per_port: Option<bool>,
    /// To a reader without the M_Key, a port at 0 shows it, at 1 hides it, and at 2 or 3 is silent [default: 0, or 2
    /// with --m-key-per-port]
    #[arg(long, value_name = "0-3", value_parser = value_parser!(u8).range(..=3))]
    m_key_protection: Option<u8>,
    /// How long a port stays protected after a wrong M_Key if no SM shows the right one; 0 is for ever [default: 60]
    #[arg(long, value_name = "SECONDS")]
    m_key_lease: Option<u16>,
    /// The SM_Key, by which subnet managers know each other [default: 1]
    #[arg(long, value_name = "FILE")]
    sm_key_file: Option<PathBuf>,
    /// The SA_Key, by which the SA knows a trusted requester [default: random for a new subnet]
    #[arg(long, value_name = "FILE")]
    sa_key_file: Option<PathBuf>,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Links (a time N is 4.096 µs × 2^N)")]
struct LinkArgs {
    /// The speeds that links may train to, from SDR to XDR [default: any]
    #[arg(long, value_name = "SPEED", value_delimiter = ',', value_parser = speed)]
    link_speeds: Vec<Speed>,
    /// The widths that links may train to: 1x, 2x, 4x, 8x or 12x [default: any]
    #[arg(long, value_name = "WIDTH", value_delimiter = ',', value_parser = width)]
    link_widths: Vec<Width>,
    /// The most virtual lanes on a link: 1, 2, 4, 8 or 15 [default: 15]
    #[arg(long, value_name = "N", value_parser = lanes)]
    max_operational_vls: Option<VirtualLanes>,
    /// Write an operator's change of MTU without taking the link down
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    change_mtu_live: Option<bool>,
    /// The longest time that a packet takes across the subnet [default: 18]
    #[arg(long, value_name = "0-31", value_parser = value_parser!(u8).range(..=31))]
    subnet_timeout: Option<u8>,
    /// The longest time that a packet stays in a switch; from 20, no limit [default: 18]
    #[arg(long, value_name = "0-31", value_parser = value_parser!(u8).range(..=31))]
    switch_life_time: Option<u8>,
    /// The longest time that a packet waits at the head of a queue; from 20, no limit [default: 18]
    #[arg(long, value_name = "0-31", value_parser = value_parser!(u8).range(..=31))]
    head_of_queue_life: Option<u8>,
    /// The same, on switch ports that face an adapter [default: 16]
    #[arg(long, value_name = "0-31", value_parser = value_parser!(u8).range(..=31))]
    leaf_head_of_queue_life: Option<u8>,
    /// The packets dropped in a row after which a lane counts as stalled [default: 7]
    #[arg(long, value_name = "0-7", value_parser = value_parser!(u8).range(..=7))]
    vl_stall_count: Option<u8>,
    /// The same, on switch ports that face an adapter [default: 7]
    #[arg(long, value_name = "0-7", value_parser = value_parser!(u8).range(..=7))]
    leaf_vl_stall_count: Option<u8>,
    /// The physical errors after which a port raises trap 129 [default: 8]
    #[arg(long, value_name = "0-15", value_parser = value_parser!(u8).range(..=15))]
    local_physical_errors: Option<u8>,
    /// The overruns after which a port raises trap 130 [default: 8]
    #[arg(long, value_name = "0-15", value_parser = value_parser!(u8).range(..=15))]
    overrun_errors: Option<u8>,
}

pub struct Configured {
    pub policy: Policy,
    /// The default where no opensm.conf is given.
    pub opensm: Conf,
    /// What the partitions file and the QoS policy ask for and will not get, with its place in the file.
    pub remarks: Vec<String>,
}

impl Configured {
    /// A line for each setting in OpenSM's files under which the fabric would behave otherwise than it will.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let unsupported =
            self.opensm.settings.iter().filter(|setting| setting.verdict == Verdict::Unsupported);
        unsupported
            .map(|setting| format!("opensm.conf: {} is not supported: {}", setting.key, setting.reason))
            .chain(self.remarks.iter().cloned())
    }
}

impl PolicyArgs {
    /// Reads every file, and fails unless all of them are sound.
    pub fn load(&self) -> anyhow::Result<Configured> {
        self.load_over(Policy::default())
    }

    pub fn asks_for_default_prefix(&self) -> bool {
        self.subnet_prefix == Some(SubnetPrefix::LINK_LOCAL)
    }

    /// What is not given stays as in `base`, unless an opensm.conf takes its place.
    pub fn load_over(&self, base: Policy) -> anyhow::Result<Configured> {
        let opensm =
            self.opensm_conf.as_deref().map(|path| conf::read(path, self.qos.is_on())).transpose()?;
        let mut policy = opensm.as_ref().map_or(base, |opensm| opensm.policy.clone());
        let opensm = opensm.unwrap_or_default();
        self.qos.check()?;
        policy.qos = self.qos.lay_over(policy.qos);
        let mut remarks = Vec::new();
        if let Some(path) = self.partitions.as_ref().or(opensm.partitions.as_ref()) {
            let contents = partitions::read(path, policy.qos.is_some())?;
            remarks.extend(contents.remarks.into_iter().map(|remark| remark.in_file(path).to_string()));
            policy.file_partitions = Some(contents.partitions.into());
        }
        if let Some(path) = self.node_name_map.as_ref().or(opensm.node_name_map.as_ref()) {
            policy.node_names = nodes::read_names(path)?.into();
        }
        if let Some(path) = self.root_guids.as_ref().or(opensm.root_guids.as_ref()) {
            policy.routing.roots = nodes::read_roots(path)?;
        }
        if !self.routing.is_empty() {
            policy.routing.engines.clone_from(&self.routing);
        }
        let wants_tables = policy.routing.engines.contains(&EngineName::File);
        ensure!(wants_tables || self.lfts.is_none(), "--lfts would not be used; add --routing file");
        if !wants_tables {
            policy.routing.lfts = Default::default();
        } else if let Some(path) = self.lfts.as_ref().or(opensm.lfts.as_ref()) {
            policy.routing.lfts = lfts::read(path)?.into();
        }
        ensure!(
            !self.routing.contains(&EngineName::File) || !policy.routing.lfts.is_empty(),
            "--routing file has no tables; name a dump with --lfts"
        );
        if policy.qos.is_none() {
            policy.qos_policy = None;
        } else if let Some(path) = self.qos.qos_policy.as_ref().or(opensm.qos_policy.as_ref()) {
            let mut contents = qos_policy::read(path)?;
            if policy.routing.place_of_multi_lane().is_some() {
                let remark =
                    "its service levels hold only within a switch, since multi-lane routing gives the others";
                contents.remarks.push(TextError::whole(remark));
            }
            remarks.extend(contents.remarks.into_iter().map(|remark| remark.in_file(path).to_string()));
            policy.qos_policy = Some(contents.policy.into());
        }
        set(&mut policy.routing.allow_credit_loops, self.allow_credit_loops);
        set(&mut policy.enforcement, self.partition_enforcement);
        set(&mut policy.allow_both_pkeys, self.allow_both_pkeys);
        set(&mut policy.share_solicited_node_mlids, self.share_solicited_node_mlids);
        set(&mut policy.priority.0, self.priority);
        set(&mut policy.subnet_prefix, self.subnet_prefix);
        set(&mut policy.lmc.0, self.lmc);
        set(&mut policy.lmc_on_switches, self.lmc_on_switches);
        set(&mut policy.sm_service_level, self.sm_service_level);
        policy.max_rate = self.max_rate_code.map(Rate).or(policy.max_rate);
        self.keys.lay_over(&mut policy)?;
        self.link.lay_over(&mut policy);
        policy.validate()?;
        Ok(Configured { policy, opensm, remarks })
    }
}

impl KeyArgs {
    fn lay_over(&self, Policy { keys, .. }: &mut Policy) -> Result<(), FileError> {
        // A subnet that had no M_Key may have a stored lease of 0 that nobody chose.
        if self.m_key_file.is_some() && keys.m_key == MKey::NONE && keys.m_key_lease_seconds == 0 {
            keys.m_key_lease_seconds = Keys::default().m_key_lease_seconds;
        }
        set(&mut keys.m_key.0, self.m_key_file.as_deref().map(read_key).transpose()?);
        set(&mut keys.sm_key.0, self.sm_key_file.as_deref().map(read_key).transpose()?);
        keys.sa_key = self.sa_key_file.as_deref().map(read_key).transpose()?.map(SmKey).or(keys.sa_key);
        set(&mut keys.m_key_per_port, self.m_key_per_port);
        set(&mut keys.m_key_protection, self.m_key_protection);
        set(&mut keys.m_key_lease_seconds, self.m_key_lease);
        Ok(())
    }
}

impl LinkArgs {
    fn lay_over(&self, Policy { link, .. }: &mut Policy) {
        if !self.link_speeds.is_empty() {
            link.speeds = Some(self.link_speeds.iter().copied().collect());
        }
        link.widths =
            self.link_widths.iter().copied().reduce(|all, one| Width(all.0 | one.0)).or(link.widths);
        set(&mut link.max_operational_vls, self.max_operational_vls);
        set(&mut link.change_mtu_live, self.change_mtu_live);
        set(&mut link.subnet_timeout, self.subnet_timeout);
        set(&mut link.switch_life_time, self.switch_life_time);
        set(&mut link.head_of_queue_life, self.head_of_queue_life);
        set(&mut link.leaf_head_of_queue_life, self.leaf_head_of_queue_life);
        set(&mut link.vl_stall_count, self.vl_stall_count);
        set(&mut link.leaf_vl_stall_count, self.leaf_vl_stall_count);
        set(&mut link.local_physical_errors, self.local_physical_errors);
        set(&mut link.overrun_errors, self.overrun_errors);
    }
}

fn set<T>(setting: &mut T, given: Option<T>) {
    if let Some(value) = given {
        *setting = value;
    }
}

/// Without its `0x`, a key of digits alone would be taken in the wrong base.
fn read_key(path: &Path) -> Result<u64, FileError> {
    parse_file(path, 1, |text| {
        let key = Some(text.trim().to_ascii_lowercase()).filter(|key| key.starts_with("0x"));
        key.and_then(|key| number(&key))
            .ok_or_else(|| TextError::whole("is not a key; write 0x and up to 16 hexadecimal digits, alone"))
    })
}

fn speed(text: &str) -> Result<Speed, String> {
    text.trim().parse()
}

fn width(text: &str) -> Result<Width, &'static str> {
    let lanes = text.trim().trim_end_matches(['x', 'X']).parse().ok();
    lanes.and_then(Width::from_lanes).ok_or("expected 1x, 2x, 4x, 8x or 12x")
}

fn lanes(text: &str) -> Result<VirtualLanes, &'static str> {
    text.parse().ok().and_then(VirtualLanes::from_count).ok_or("expected 1, 2, 4, 8 or 15")
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};
    use weft_mad::{Lmc, PKey, Priority};

    use super::*;

    /// In `flags`, `@` stands for the directory that holds `files`.
    fn load(files: &[(&str, &str)], flags: &str) -> anyhow::Result<Configured> {
        let directory = tempfile::tempdir()?;
        for (name, text) in files {
            std::fs::write(directory.path().join(name), text)?;
        }
        let flags = flags.split(' ').map(|flag| flag.replace('@', &directory.path().to_string_lossy()));
        let matches = PolicyArgs::augment_args(Command::new("weft").no_binary_name(true))
            .try_get_matches_from(flags)?;
        PolicyArgs::from_arg_matches(&matches)?.load()
    }

    #[test]
    fn flags_win_over_opensm_conf_and_the_rest_of_it_holds() {
        let files = [
            ("opensm.conf", "lmc 2\nsm_priority 9\nm_key 0x1\nallow_both_pkeys TRUE\nvirt_enabled 2"),
            ("partitions.conf", "red=0x10: ALL;"),
            ("key", "\u{FEFF}0X2a\r\n"),
        ];
        let configured =
            load(&files, "--opensm-conf @/opensm.conf --lmc 0 --m-key-file @/key --allow-both-pkeys=false")
                .unwrap();
        let policy = &configured.policy;
        assert_eq!((policy.lmc, policy.priority, policy.keys.m_key), (Lmc(0), Priority(9), MKey(42)));
        assert!(!policy.allow_both_pkeys && policy.partitions().contains_key(&PKey(0x10)));
        assert_eq!(configured.warnings().count(), 1);
    }

    #[test]
    fn an_m_key_has_a_lease_unless_none_is_asked_for() {
        let files = [
            ("key", "0x2a"),
            ("bare", "m_key 7"),
            ("stock", "m_key 0\nm_key_lease_period 0"),
            ("chosen", "m_key 7\nm_key_lease_period 0"),
        ];
        for (flags, seconds) in [
            ("--m-key-file @/key", 60),
            ("--opensm-conf @/bare", 60),
            ("--opensm-conf @/stock --m-key-file @/key", 60),
            ("--opensm-conf @/chosen", 0),
            ("--m-key-file @/key --m-key-lease 0", 0),
        ] {
            assert_eq!(load(&files, flags).unwrap().policy.keys.m_key_lease_seconds, seconds, "{flags}");
        }
    }

    #[test]
    fn an_sa_key_counts_as_given_only_where_a_file_has_one() {
        let files = [("key", "0x2a"), ("bare", "lmc 0"), ("stock", "sa_key 1")];
        let key = |flags| load(&files, flags).unwrap().policy.keys.sa_key.map(|key| key.0);
        assert_eq!(
            ["--opensm-conf @/bare", "--opensm-conf @/stock", "--sa-key-file @/key"].map(key),
            [None, Some(1), Some(42)]
        );
    }

    #[test]
    fn a_table_turns_qos_on_and_one_for_a_type_of_port_wins() {
        let qos = load(&[], "--vl-high-limit router=7 --vl-high-limit 3").unwrap().policy.qos.unwrap();
        assert_eq!(qos.tables().map(|tables| tables.high_limit), [3, 7, 3, 3]);
        assert_eq!(load(&[], "--sl-to-vl 0,1 --qos=false").unwrap().policy.qos, None);
    }

    #[test]
    fn two_tables_for_the_same_ports_are_refused() {
        let error = load(&[], "--sl-to-vl 0 --sl-to-vl 1").err().unwrap().to_string();
        assert!(error.starts_with("sl-to-vl is given twice"), "{error}");
    }

    #[test]
    fn what_a_partitions_file_will_not_get_is_a_warning() {
        let configured = load(&[("p.conf", "\nguests=1: ALL_VCAS;")], "--partitions @/p.conf").unwrap();
        assert!(configured.warnings().next().unwrap().contains("p.conf:2: ALL_VCAS"));
    }

    #[test]
    fn the_qos_flag_brings_in_the_tables_of_opensm_conf() {
        let files = [("opensm.conf", "qos FALSE\nqos_high_limit 9")];
        let qos =
            |flags: &str| load(&files, &format!("--opensm-conf @/opensm.conf {flags}")).unwrap().policy.qos;
        assert_eq!(qos("--qos").unwrap().adapter.high_limit, 9);
        assert_eq!(qos("--lmc 0"), None);
    }

    #[test]
    fn a_qos_policy_turns_qos_on_and_counts_only_with_it() {
        let files = [
            ("qos-policy.conf", "qos-ulps\ndefault : 2\nend-qos-ulps"),
            ("on", "qos TRUE"),
            ("off", "lmc 0"),
        ];
        let has_rules = |flags| load(&files, flags).unwrap().policy.qos_policy.is_some();
        assert!(has_rules("--qos-policy @/qos-policy.conf") && has_rules("--opensm-conf @/on"));
        assert!(
            !has_rules("--qos-policy @/qos-policy.conf --qos=false") && !has_rules("--opensm-conf @/off")
        );
    }

    #[test]
    fn a_bad_key_file_is_refused_without_showing_it() {
        let error = load(&[("key", "1234567890")], "--sm-key-file @/key").err().unwrap().to_string();
        assert!(error.contains("is not a key") && !error.contains("1234567890"), "{error}");
    }
}
