//! The values of settings. An error says what was expected, and leaves it to the caller to show what was found.

use std::collections::BTreeSet;

use weft_mad::{PortInfo, Speed};

use crate::opensm::words::number;
use crate::policy::{Enforcement, EngineName};

pub(super) fn numeric<T: TryFrom<u64>>(value: &str) -> Result<T, String> {
    number(value).ok_or_else(|| format!("expected a number of at most {} bits", 8 * size_of::<T>()))
}

pub(super) fn positive<T: TryFrom<u64>>(value: &str) -> Result<Option<T>, String> {
    Ok(Some(numeric(value)?).filter(|_| number(value) != Some(0_u64)))
}

pub(super) fn boolean(value: &str) -> Result<bool, String> {
    value.to_ascii_lowercase().parse().map_err(|_| "expected TRUE or FALSE".to_owned())
}

pub fn enforcement(value: &str) -> Result<Enforcement, String> {
    match value.to_ascii_lowercase().as_str() {
        "both" => Ok(Enforcement::Both),
        "in" | "inbound" => Ok(Enforcement::Inbound),
        "out" | "outbound" => Ok(Enforcement::Outbound),
        "off" => Ok(Enforcement::Off),
        _ => Err("expected both, in, out or off".to_owned()),
    }
}

fn items(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// The lanes of service levels from 0 up. Those not given take lane 0.
pub fn sl_to_vl(value: &str) -> Result<[u8; 16], String> {
    let lanes: Option<Vec<u8>> = items(value).map(|lane| number(lane).filter(|&lane| lane <= 15)).collect();
    let lanes =
        lanes.filter(|lanes| lanes.len() <= 16).ok_or("expected up to 16 lanes of 0 to 15, like 0,1,2,3")?;
    Ok(std::array::from_fn(|level| lanes.get(level).copied().unwrap_or(0)))
}

pub fn arbitration(value: &str) -> Result<Vec<(u8, u8)>, String> {
    let entry = |item: &str| {
        let (lane, weight) = item.split_once(':')?;
        number(lane.trim()).filter(|&lane| lane <= 14).zip(number(weight.trim()))
    };
    let entries = items(value).map(entry).collect::<Option<Vec<_>>>().filter(|entries| entries.len() <= 64);
    Ok(entries.ok_or("expected up to 64 pairs of lane (0 to 14) and weight (0 to 255), like 0:64,1:128")?)
}

/// The engines that Weft has, or has the static half of, and the names that it cannot honour.
pub(super) fn engines(value: &str) -> (Vec<EngineName>, Vec<&str>) {
    let names = || items(value).flat_map(str::split_whitespace);
    let static_half = |name: &str| name.to_ascii_lowercase().trim_start_matches("ar_").parse().ok();
    (
        names().filter_map(static_half).collect(),
        names().filter(|name| name.parse::<EngineName>().is_err()).collect(),
    )
}

/// From LinkSpeedEnabled, LinkSpeedExtEnabled and LinkSpeedExt2Enabled, each `None` where it is not forced.
pub(super) fn speeds([base, extended, extended2]: [Option<u8>; 3]) -> Option<BTreeSet<Speed>> {
    base.or(extended).or(extended2)?;
    // Whoever caps the extended speeds does not want one faster than all of them.
    let extended2 = extended2.unwrap_or(u8::from(extended.is_none()));
    let extended =
        extended.map_or(u8::MAX, |bits| if bits == PortInfo::EXTENDED_SPEEDS_OFF { 0 } else { bits });
    Some(Speed::in_fields([base.unwrap_or(u8::MAX), extended, extended2]).collect())
}
