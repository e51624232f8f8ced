//! The flags for quality of service.

use std::path::PathBuf;

use anyhow::ensure;
use weft_fabric::opensm::conf::{arbitration, sl_to_vl};
use weft_fabric::policy::{LaneTables, Qos};

/// In the order of `Qos::tables`.
const PORT_TYPES: [&str; 4] = ["adapter", "router", "switch-port0", "switch-external"];

type Arbitration = Vec<(u8, u8)>;

#[derive(Clone, Debug, clap::Args)]
#[command(
    next_help_heading = "Quality of service (TYPE is adapter, router, switch-port0 or switch-external)"
)]
pub struct QosArgs {
    /// Write SL-to-VL and arbitration tables, and use partitions' service levels [default: if a flag below is given]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    qos: Option<bool>,
    /// Rules that give paths their service levels and limits, in the form of OpenSM's qos-policy.conf
    #[arg(long, value_name = "FILE")]
    pub(super) qos_policy: Option<PathBuf>,
    /// The lane of each service level, like 0,1,2,3
    #[arg(long, value_name = "[TYPE=]LANES", value_parser = |text: &str| typed(text, sl_to_vl))]
    sl_to_vl: Vec<Typed<[u8; 16]>>,
    /// The high-priority arbitration table, like 0:64,1:128
    #[arg(long, value_name = "[TYPE=]LANE:WEIGHT,...", value_parser = |text: &str| typed(text, arbitration))]
    vl_arbitration_high: Vec<Typed<Arbitration>>,
    /// The low-priority arbitration table
    #[arg(long, value_name = "[TYPE=]LANE:WEIGHT,...", value_parser = |text: &str| typed(text, arbitration))]
    vl_arbitration_low: Vec<Typed<Arbitration>>,
    /// How many times 4 KiB the high-priority table may send in a row; 255 is no limit
    #[arg(long, value_name = "[TYPE=]N", value_parser = |text: &str| typed(text, limit))]
    vl_high_limit: Vec<Typed<u8>>,
}

/// A value for one type of port, or for all.
#[derive(Clone, Debug)]
struct Typed<T> {
    port_type: Option<usize>,
    value: T,
}

fn typed<T>(text: &str, parse: fn(&str) -> Result<T, String>) -> Result<Typed<T>, String> {
    let Some((name, rest)) = text.split_once('=') else {
        return Ok(Typed { port_type: None, value: parse(text)? });
    };
    let port_type = PORT_TYPES.iter().position(|known| known.eq_ignore_ascii_case(name.trim()));
    port_type.ok_or_else(|| format!("expected one of {} before the '='", PORT_TYPES.join(", ")))?;
    Ok(Typed { port_type, value: parse(rest)? })
}

fn limit(text: &str) -> Result<u8, String> {
    text.trim().parse().map_err(|_| "expected 0 to 255".to_owned())
}

impl QosArgs {
    /// `None` where these flags say nothing about it.
    pub(super) fn is_on(&self) -> Option<bool> {
        let has_no_table = self.qos_policy.is_none()
            && self.sl_to_vl.is_empty()
            && self.vl_arbitration_high.is_empty()
            && self.vl_arbitration_low.is_empty()
            && self.vl_high_limit.is_empty();
        self.qos.or((!has_no_table).then_some(true))
    }

    /// Each value is a whole table, so `sl-to-vl = [0, 1, 2]` would quietly mean its last item alone.
    pub(super) fn check(&self) -> anyhow::Result<()> {
        once_each("sl-to-vl", &self.sl_to_vl, "0,1,2,3")?;
        once_each("vl-arbitration-high", &self.vl_arbitration_high, "0:64,1:128")?;
        once_each("vl-arbitration-low", &self.vl_arbitration_low, "0:64,1:128")?;
        once_each("vl-high-limit", &self.vl_high_limit, "255")
    }

    pub(super) fn lay_over(&self, base: Option<Qos>) -> Option<Qos> {
        let mut qos = self.is_on().unwrap_or(base.is_some()).then(|| base.unwrap_or_default())?;
        set(&mut qos, &self.sl_to_vl, |tables| &mut tables.sl_to_vl);
        set(&mut qos, &self.vl_arbitration_high, |tables| &mut tables.high_arbitration);
        set(&mut qos, &self.vl_arbitration_low, |tables| &mut tables.low_arbitration);
        set(&mut qos, &self.vl_high_limit, |tables| &mut tables.high_limit);
        Some(qos)
    }
}

fn once_each<T>(flag: &str, values: &[Typed<T>], example: &str) -> anyhow::Result<()> {
    let port_types = std::collections::BTreeSet::from_iter(values.iter().map(|typed| typed.port_type));
    ensure!(
        port_types.len() == values.len(),
        "{flag} is given twice for the same ports; write it as one value, like \"{example}\""
    );
    Ok(())
}

/// A value for one type of port wins over one for all.
fn set<T: Clone>(qos: &mut Qos, values: &[Typed<T>], field: fn(&mut LaneTables) -> &mut T) {
    for (index, tables) in qos.tables_mut().into_iter().enumerate() {
        let last = |port_type| values.iter().rfind(|typed| typed.port_type == port_type);
        if let Some(typed) = last(Some(index)).or(last(None)) {
            field(tables).clone_from(&typed.value);
        }
    }
}
