//! OpenSM's opensm.conf. Each setting is applied, irrelevant or unsupported, and none is passed over.

mod catalog;
mod entry;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use weft_mad::{PortGuid, Rate, SmKey, Width};

use self::entry::Entry;
pub use self::values::{arbitration, enforcement, sl_to_vl};
use self::values::{boolean, duration, forced, forced_extended, lanes, numeric, positive};
use super::words::quote;
use crate::Policy;
use crate::policy::{Enforcement, EngineName, LaneTables, Qos};
use crate::text::{FileError, TextError, parse_file};

/// The most SMPs that a worker can be told to keep in flight.
pub const MAX_OUTSTANDING: u16 = 1024;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conf {
    /// Without what the files below hold.
    pub policy: Policy,
    pub partitions: Option<PathBuf>,
    pub qos_policy: Option<PathBuf>,
    pub root_guids: Option<PathBuf>,
    pub lfts: Option<PathBuf>,
    pub node_name_map: Option<PathBuf>,
    pub port_guid: Option<PortGuid>,
    pub sweep_interval: Option<Duration>,
    /// At most `MAX_OUTSTANDING`.
    pub max_outstanding: Option<u16>,
    pub smp_timeout: Option<Duration>,
    pub smp_retries: Option<u8>,
    /// In the file's order.
    pub settings: Vec<Setting>,
}

impl Conf {
    /// Whether its subnet manager brings up virtual ports.
    pub fn enables_virtual_ports(&self) -> bool {
        self.settings.iter().any(|it| it.key == "virt_enabled" && it.verdict == Verdict::Unsupported)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Setting {
    /// Absent for a file that OpenSM reads without being told to.
    pub line: Option<usize>,
    pub key: String,
    pub verdict: Verdict,
    /// May be empty for a setting that is applied.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Applied,
    Irrelevant,
    /// The fabric will behave otherwise than under OpenSM.
    Unsupported,
}

type Judgement = (Verdict, String);
type Setter = fn(&mut Reader, &str) -> Result<(), String>;

macro_rules! setters {
    (|$reader:ident, $value:ident| { $($key:literal => $action:expr,)* }) => {
        &[$(($key, |$reader, $value| {
            $action;
            Ok(())
        })),*]
    };
}

#[rustfmt::skip]
const APPLIED: &[(&str, Setter)] = setters!(|reader, value| {
    "guid" => reader.conf.port_guid = positive(value)?.map(PortGuid),
    "m_key" => reader.policy().keys.m_key.0 = numeric(value)?,
    "m_key_per_port" => reader.policy().keys.m_key_per_port = boolean(value)?,
    "m_key_lease_period" => reader.policy().keys.m_key_lease_seconds = numeric(value)?,
    "m_key_protection_level" => reader.policy().keys.m_key_protection = numeric(value)?,
    "sm_key" => reader.policy().keys.sm_key.0 = numeric(value)?,
    "sa_key" => reader.policy().keys.sa_key = Some(SmKey(numeric(value)?)),
    "subnet_prefix" => reader.policy().subnet_prefix.0 = numeric(value)?,
    "sm_priority" => reader.policy().priority.0 = numeric(value)?,
    "lmc" => reader.policy().lmc.0 = numeric(value)?,
    "lmc_esp0" => reader.policy().lmc_on_switches = boolean(value)?,
    "sm_sl" => reader.policy().sm_service_level = numeric(value)?,
    "subnet_timeout" => reader.policy().link.subnet_timeout = numeric(value)?,
    "packet_life_time" => reader.policy().link.switch_life_time = numeric(value)?,
    "head_of_queue_lifetime" => reader.policy().link.head_of_queue_life = numeric(value)?,
    "leaf_head_of_queue_lifetime" => reader.policy().link.leaf_head_of_queue_life = numeric(value)?,
    "vl_stall_count" => reader.policy().link.vl_stall_count = numeric(value)?,
    "leaf_vl_stall_count" => reader.policy().link.leaf_vl_stall_count = numeric(value)?,
    "local_phy_errors_threshold" => reader.policy().link.local_physical_errors = numeric(value)?,
    "overrun_errors_threshold" => reader.policy().link.overrun_errors = numeric(value)?,
    "max_op_vls" => reader.policy().link.max_operational_vls = lanes(value)?,
    "force_link_width" => reader.policy().link.widths = forced(value, 255, 31)?.map(Width),
    "force_link_speed" => reader.speeds[0] = forced(value, 15, 7)?,
    "force_link_speed_ext" => reader.speeds[1] = forced_extended(value)?,
    "force_link_speed_ext2" => reader.speeds[2] = forced(value, 7, 6)?,
    "part_enforce" => reader.policy().enforcement = values::part_enforce(value)?,
    "no_partition_enforcement" => reader.never_enforce = boolean(value)?,
    "allow_both_pkeys" => reader.policy().allow_both_pkeys = boolean(value)?,
    "consolidate_ipv6_snm_req" => reader.policy().share_solicited_node_mlids = boolean(value)?,
    "max_rate_enum" => reader.cap_rate(values::rate_code(value)?),
    "use_original_extended_sa_rates_only" => reader.cap_rate(boolean(value)?.then_some(LAST_EDR_RATE)),
    "qos" => reader.policy().qos = reader.qos.unwrap_or(boolean(value)?).then(Qos::default),
    "max_wire_smps" => reader.conf.max_outstanding = Some(values::outstanding(value)?),
    "transaction_timeout" => reader.conf.smp_timeout = duration(value, Duration::from_millis(1))?,
    "transaction_retries" => reader.conf.smp_retries = Some(numeric(value)?),
    "sweep_interval" => reader.conf.sweep_interval = duration(value, Duration::from_secs(1))?,
});

/// OpenSM looks for these in its configuration directory unless it is told otherwise.
const IMPLIED_FILES: [(&str, &str); 3] = [
    ("partition_config_file", "partitions.conf"),
    ("qos_policy_file", "qos-policy.conf"),
    ("prefix_routes_file", "prefix-routes.conf"),
];
/// In the order of `Qos::tables`.
const PORT_TYPES: [&str; 4] = ["ca_", "rtr_", "sw0_", "swe_"];
const LAST_EDR_RATE: Rate = Rate(18);
const QOS_IS_OFF: &str = "qos is not TRUE; if OpenSM runs with --qos, give Weft --qos too";

/// `qos` is what the command line says, which wins over the file, as it does for OpenSM.
pub fn read(path: &Path, qos: Option<bool>) -> Result<Conf, FileError> {
    // A file that cannot be looked at counts as present, so that reading it fails aloud.
    let exists = |file: &Path| file.try_exists().unwrap_or(true);
    parse_file(path, 1, |text| parse(text, qos, path.parent().unwrap_or(Path::new("")), &exists))
}

/// `directory` is that of the file. `exists` tells whether a file that it names is there.
pub fn parse(
    text: &str,
    qos: Option<bool>,
    directory: &Path,
    exists: &dyn Fn(&Path) -> bool,
) -> Result<Conf, TextError> {
    let mut entries = Entry::all(text)?;
    for (key, file) in IMPLIED_FILES {
        if entries.iter().all(|entry| entry.key != key) && exists(&directory.join(file)) {
            entries.push(Entry { line: None, key: key.to_owned(), value: file });
        }
    }
    let last_lines: BTreeMap<_, _> = entries.iter().map(|entry| (entry.key.clone(), entry.line)).collect();
    // `qos` decides whether the tables count, and a table for one type of port wins over the general one.
    // `routing_engine` decides whether `lfts_file` counts, and `m_key_per_port` needs `m_key`.
    entries.sort_by_key(|entry| {
        let is_late =
            port_type(&entry.key).is_some() || ["lfts_file", "m_key_per_port"].contains(&entry.key.as_str());
        (entry.key != "qos", is_late)
    });

    let mut reader =
        Reader { conf: Conf::default(), speeds: [None; 3], never_enforce: false, qos, directory, exists };
    reader.policy().qos = (qos == Some(true)).then(Qos::default);
    for Entry { line, key, value } in entries {
        let (verdict, reason) = match last_lines[&key] {
            Some(last) if Some(last) != line => (Verdict::Irrelevant, format!("line {last} replaces it")),
            _ => reader.set(&key, value).map_err(|cause| {
                let found = if key.ends_with("_key") {
                    "has a bad value".into()
                } else {
                    format!("is {}", quote(value))
                };
                TextError { line, cause: format!("{key} {found}: {cause}") }
            })?,
        };
        reader.conf.settings.push(Setting { line, key, verdict, reason });
    }

    let Reader { mut conf, speeds, never_enforce, .. } = reader;
    conf.settings.sort_by_key(|setting| setting.line);
    conf.policy.link.speeds = values::speeds(speeds);
    if never_enforce {
        conf.policy.enforcement = Enforcement::Off;
    }
    Ok(conf)
}

struct Reader<'a> {
    conf: Conf,
    speeds: [Option<u8>; 3],
    never_enforce: bool,
    qos: Option<bool>,
    directory: &'a Path,
    exists: &'a dyn Fn(&Path) -> bool,
}

impl Reader<'_> {
    fn policy(&mut self) -> &mut Policy {
        &mut self.conf.policy
    }

    fn cap_rate(&mut self, cap: Option<Rate>) {
        let max_rate = &mut self.policy().max_rate;
        *max_rate = max_rate.iter().copied().chain(cap).min_by_key(|rate| rate.0);
    }

    fn set(&mut self, key: &str, value: &str) -> Result<Judgement, String> {
        if let Some((_, setter)) = APPLIED.iter().find(|(known, _)| *known == key) {
            setter(self, value)?;
            let keys = &mut self.conf.policy.keys;
            if keys.m_key_per_port && keys.m_key == weft_mad::MKey::NONE {
                keys.m_key_per_port = false;
                return Ok(unsupported(
                    "m_key is 0; give Weft --m-key-per-port, with a secret in --m-key-file",
                ));
            }
            self.conf.policy.validate().map_err(|error| error.0)?;
            return Ok(match (key, positive::<u64>(value)) {
                ("sweep_interval", Ok(None)) => unsupported("periodic sweeps cannot be turned off"),
                ("transaction_timeout", Ok(None)) => unsupported("there is always a limit"),
                ("max_wire_smps", Ok(count)) if count.is_none_or(|count| count > MAX_OUTSTANDING.into()) => (
                    Verdict::Applied,
                    format!("as {MAX_OUTSTANDING}, and two for each node, which is Weft's most"),
                ),
                ("m_key_lease_period", Ok(None)) => (
                    Verdict::Applied,
                    "with no lease, a lost M_Key is a lockout; remove the line to get 60 s".to_owned(),
                ),
                ("m_key_per_port", _) if self.conf.policy.keys.m_key_per_port => (
                    Verdict::Applied,
                    "Weft derives other keys from m_key; give it --guid2mkey and --neighbors to take over"
                        .to_owned(),
                ),
                ("sa_key", _) if self.conf.policy.keys.has_well_known_sa_key() => (
                    Verdict::Applied,
                    "any host can send this key; without the line, a new subnet gets a random one".to_owned(),
                ),
                _ => applied(),
            });
        }
        if key == "routing_engine" {
            return self.route(value);
        }
        if let Some(judgement) = self.file(key, value) {
            return Ok(judgement);
        }
        let judgement = self.lane_table(key, value)?;
        Ok(judgement.unwrap_or_else(|| {
            catalog::judge(key, value, &APPLIED.iter().map(|&(key, _)| key).collect::<Vec<_>>())
        }))
    }

    fn route(&mut self, value: &str) -> Result<Judgement, String> {
        let (engines, lacking) = values::engines(value)?;
        let names: Vec<_> = engines.iter().map(ToString::to_string).chain(["auto".to_owned()]).collect();
        let order = format!("Weft routes with {}", names.join(", then "));
        self.policy().routing.engines = engines;
        Ok(match lacking.first() {
            None if self.conf.policy.routing.place_of_multi_lane().is_some() => (
                Verdict::Applied,
                format!("{order}; as under OpenSM, hosts must use the SA's service levels"),
            ),
            None => (Verdict::Applied, order),
            Some(name) if name.starts_with("ar_") => {
                unsupported(format!("there is no adaptive routing; {order}"))
            }
            Some(name) => unsupported(format!("there is no {}; {order}", quote(name))),
        })
    }

    /// The configuration that OpenSM generates names files that few sites have, and it runs without them.
    fn file(&mut self, key: &str, value: &str) -> Option<Judgement> {
        let slot = match key {
            "partition_config_file" => Ok(&mut self.conf.partitions),
            "root_guid_file" => Ok(&mut self.conf.root_guids),
            "lfts_file"
                if !value.is_empty() && !self.conf.policy.routing.engines.contains(&EngineName::File) =>
            {
                return Some(irrelevant("routing_engine does not name file"));
            }
            "lfts_file" => Ok(&mut self.conf.lfts),
            "node_name_map_name" => Ok(&mut self.conf.node_name_map),
            "qos_policy_file" if self.conf.policy.qos.is_none() => {
                return Some(irrelevant(QOS_IS_OFF));
            }
            "qos_policy_file" => Ok(&mut self.conf.qos_policy),
            "prefix_routes_file" => Err("there are no paths to other subnets"),
            _ => return None,
        };
        let path = self.directory.join(value);
        let is_missing = !(self.exists)(&path);
        let stock = IMPLIED_FILES.iter().find(|&&(known, file)| known == key && path.ends_with(file));
        let copy = stock.map(|(_, file)| self.directory.join(file)).filter(|copy| (self.exists)(copy));
        Some(match slot {
            _ if value.is_empty() => irrelevant("it is not set"),
            _ if is_missing && stock.is_some() => match copy {
                // The directory was copied from another machine, and the line still names the file's old place.
                Some(copy) => {
                    unsupported(format!("{path:?} does not exist; name {copy:?} here if it is meant"))
                }
                None => irrelevant(format!("{path:?} does not exist")),
            },
            // A partitions file of the site's own naming is read all the same, so that its absence is an error.
            _ if is_missing && key != "partition_config_file" => {
                unsupported(format!("{path:?} does not exist; put it there, or remove the line"))
            }
            Err(loss) => unsupported(format!("{path:?} is not read; {loss}")),
            Ok(slot) => (Verdict::Applied, format!("{:?} is read", slot.insert(path))),
        })
    }

    fn lane_table(&mut self, key: &str, value: &str) -> Result<Option<Judgement>, String> {
        let Some(general) = key.strip_prefix("qos_") else { return Ok(None) };
        let only = port_type(key);
        let field = &general[only.map_or(0, |index| PORT_TYPES[index].len())..];
        let set: fn(&mut LaneTables, &str) -> Result<(), String> = match field {
            "max_vls" => {
                return Ok(Some(irrelevant("OpenSM does not use it either; max_op_vls limits lanes")));
            }
            "high_limit" => |tables, value| numeric(value).map(|limit| tables.high_limit = limit),
            "vlarb_high" => |tables, value| arbitration(value).map(|table| tables.high_arbitration = table),
            "vlarb_low" => |tables, value| arbitration(value).map(|table| tables.low_arbitration = table),
            "sl2vl" => |tables, value| sl_to_vl(value).map(|table| tables.sl_to_vl = table),
            _ => return Ok(None),
        };
        if matches!((field, value), (_, "") | ("high_limit", "-1")) {
            return Ok(Some(irrelevant("it is not set")));
        }
        let Some(qos) = &mut self.conf.policy.qos else { return Ok(Some(irrelevant(QOS_IS_OFF))) };
        for (index, tables) in qos.tables_mut().into_iter().enumerate() {
            if only.is_none_or(|only| only == index) {
                set(tables, value)?;
            }
        }
        Ok(Some(applied()))
    }
}

fn port_type(key: &str) -> Option<usize> {
    let rest = key.strip_prefix("qos_")?;
    PORT_TYPES.iter().position(|prefix| rest.starts_with(prefix))
}

fn applied() -> Judgement {
    (Verdict::Applied, String::new())
}

fn irrelevant(reason: impl Into<String>) -> Judgement {
    (Verdict::Irrelevant, reason.into())
}

fn unsupported(reason: impl Into<String>) -> Judgement {
    (Verdict::Unsupported, reason.into())
}
