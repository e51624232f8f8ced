//! The values of settings. An error says what was expected, and leaves it to the caller to show what was found.

use std::collections::BTreeSet;
use std::time::Duration;

use weft_mad::{PortInfo, Rate, Speed, VirtualLanes};

use super::MAX_OUTSTANDING;
use crate::opensm::words::{miscased, number};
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

/// OpenSM takes every other spelling for `both`.
pub(super) fn part_enforce(value: &str) -> Result<Enforcement, String> {
    let meant = enforcement(value)?;
    if meant != Enforcement::Both && !["in", "out", "off"].contains(&value) {
        return Err(
            "OpenSM takes this for both; write in, out or off, in lower case, if that is meant".to_owned()
        );
    }
    Ok(meant)
}

/// `None` for a code past the last, which caps nothing.
pub(super) fn rate_code(value: &str) -> Result<Option<Rate>, String> {
    let code = number::<u8>(value)
        .filter(|code| (2..=63).contains(code))
        .ok_or("expected a rate code of 2 to 63")?;
    Ok(Rate::all().find(|rate| rate.0 == code))
}

/// To OpenSM, 0 is no limit.
pub(super) fn outstanding(value: &str) -> Result<u16, String> {
    let count = positive::<u32>(value)?.and_then(|count| u16::try_from(count).ok());
    Ok(count.map_or(MAX_OUTSTANDING, |count| count.min(MAX_OUTSTANDING)))
}

/// Commas or spaces part them. An empty item is kept, to be refused: OpenSM counts it as a 0, which moves the rest.
fn items(value: &str) -> impl Iterator<Item = &str> {
    let pieces = value.trim().split_terminator(',');
    pieces.flat_map(|piece| piece.split_whitespace().chain(piece.trim().is_empty().then_some("")))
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
        number(lane).filter(|&lane| lane <= 14).zip(number(weight))
    };
    let value = Vec::from_iter(value.split(':').map(str::trim)).join(":");
    let entries = items(&value).map(entry).collect::<Option<Vec<_>>>().filter(|entries| entries.len() <= 64);
    Ok(entries.ok_or("expected up to 64 pairs of lane (0 to 14) and weight (0 to 255), like 0:64,1:128")?)
}

/// The engines that are Weft's nearest to those named, and the names for which it has no like.
pub(super) fn engines(value: &str) -> Result<(Vec<EngineName>, Vec<&str>), String> {
    const ALIKE: &[&str] = &[
        "file",
        "ftree",
        "updn",
        "minhop",
        "dfsssp",
        "lash",
        "torus-2QoS",
        "fat-tree",
        "acyclic",
        "multi-lane",
        "auto",
    ];
    let (mut engines, mut lacking) = (Vec::new(), Vec::new());
    for name in items(value).filter(|name| !name.is_empty()) {
        let lower = name.to_ascii_lowercase();
        let nearest = lower.trim_start_matches("ar_").parse::<EngineName>().ok();
        let proper = ALIKE.iter().copied().find(|known| known.eq_ignore_ascii_case(name)).unwrap_or(&lower);
        if nearest.is_some() && name != proper {
            return Err(miscased(name, proper, "finds no such engine"));
        }
        engines.extend(nearest.filter(|engine| !engines.contains(engine)));
        lacking.extend(Some(name).filter(|name| !ALIKE.contains(name)));
    }
    Ok((engines, lacking))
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

pub(super) fn duration(value: &str, unit: Duration) -> Result<Option<Duration>, String> {
    Ok(positive::<u32>(value)?.map(|count| unit * count))
}

/// OpenSM takes any code past the last for "no limit".
pub(super) fn lanes(value: &str) -> Result<VirtualLanes, String> {
    let code = positive(value)?.ok_or("expected a code from 1 (one lane) to 5 (fifteen)")?;
    Ok(VirtualLanes(code).min(VirtualLanes::FIFTEEN))
}

/// `None` for 0 and for `all`, which force nothing.
pub(super) fn forced(value: &str, all: u8, highest: u8) -> Result<Option<u8>, String> {
    match positive(value)?.filter(|&bits| bits != all) {
        Some(bits) if bits > highest => {
            Err(format!("expected 0 to {highest}, or {all} for all that a port has"))
        }
        bits => Ok(bits),
    }
}

pub(super) fn forced_extended(value: &str) -> Result<Option<u8>, String> {
    match numeric(value)? {
        PortInfo::EXTENDED_SPEEDS_OFF => Ok(Some(PortInfo::EXTENDED_SPEEDS_OFF)),
        _ => forced(value, 31, 15),
    }
}
