//! The lines of `qos-ulps`, like `sdp, port-num 30000 : 2`.

use super::blocks::{Line, runs, unknown, within};
use super::{Reader, pkeys, service_ids};
use crate::opensm::words::{guid, is_blank};
use crate::policy::{PortGroup, QosLevel, QosRule};

/// A service ID is one of these, plus a port number.
const SDP: u64 = 0x1_0000;
const RDMA_CM_TCP: u64 = 0x106_0000;
const RDS_PORT: u64 = 0x48CA;
const ISER_PORT: u64 = 0x0CBC;

const PROTOCOLS: [&str; 7] = ["default", "ipoib", "sdp", "rds", "iser", "srp", "any"];

/// Adds the rule of `line`, or returns it if it is the default.
pub fn rule(reader: &mut Reader, line: &Line) -> Result<Option<QosRule>, String> {
    let (protocol, rest) = line.key.split_once(',').unwrap_or((&line.key, ""));
    let (protocol, rest) = (protocol.trim_matches(is_blank), rest.trim_matches(is_blank));
    let (criterion, values) = rest.split_once(is_blank).unwrap_or((rest, ""));
    let service_level =
        Some(within(&line.value, 0, 15).map_err(|cause| format!("the service level: {cause}"))? as u8);
    let mut rule = QosRule { line: line.number, level: reader.policy.levels.len(), ..QosRule::default() };
    reader.policy.levels.push(QosLevel { service_level, ..QosLevel::default() });

    let ports = |base: u64| runs(values, |port| Ok(base + within(port, 0, 0xFFFF)?));
    let mut group = || {
        reader.policy.groups.push(PortGroup { guids: runs(values, guid)?.into(), ..PortGroup::default() });
        Ok::<_, String>(vec![reader.policy.groups.len() - 1])
    };
    let only = |number| vec![(number, number)].into();
    match (protocol, criterion) {
        ("default", "") => return Ok(Some(rule)),
        ("ipoib", "") => rule.pkeys = only(0x7FFF),
        ("ipoib" | "any", "pkey") => rule.pkeys = pkeys(values)?.into(),
        ("sdp", "") => rule.service_ids = vec![(SDP, SDP + 0xFFFF)].into(),
        ("rds", "") => rule.service_ids = only(RDMA_CM_TCP + RDS_PORT),
        ("iser", "") => rule.service_ids = only(RDMA_CM_TCP + ISER_PORT),
        ("sdp", "port-num") => rule.service_ids = ports(SDP)?.into(),
        ("rds" | "iser", "port-num") => rule.service_ids = ports(RDMA_CM_TCP)?.into(),
        ("any", "service-id") => rule.service_ids = service_ids(values)?.into(),
        ("srp" | "any", "target-port-guid") => rule.destinations = group()?,
        ("any", "source-port-guid") => rule.sources = group()?,
        // OpenSM's manual says either end, but OpenSM asks for both.
        ("any", "source-target-port-guid") => {
            rule.sources = group()?;
            rule.destinations.clone_from(&rule.sources);
        }
        _ => return Err(misuse(protocol)),
    }
    reader.policy.rules.push(rule);
    Ok(None)
}

fn misuse(protocol: &str) -> String {
    let criteria = match protocol {
        "default" => return "default takes no criterion; write it like `default : 0`".to_owned(),
        "ipoib" => "nothing, or a comma and pkey",
        "sdp" | "rds" | "iser" => "nothing, or a comma and port-num",
        "srp" => "a comma and target-port-guid",
        "any" => {
            "a comma and service-id, pkey, target-port-guid, source-port-guid or source-target-port-guid"
        }
        _ => return unknown("protocol", protocol, &PROTOCOLS),
    };
    format!("{protocol} must be followed by {criteria} with its values")
}
