//! Partitions, to and from their messages.

use tonic::Status;
use weft_api::v1;
use weft_fabric::Policy;
use weft_fabric::policy::{GroupParameters, Member, Membership, Partition, Selector};
use weft_mad::{PKey, Rate, printable};

use super::layer::{self, Setting};
use crate::api::error::invalid;
use crate::api::settings::mtu;
use crate::api::view::View;

pub fn key(field: &str, name: &str) -> Result<PKey, Status> {
    let text = name.trim_start_matches("partitions/");
    // Tools disagree on whether a bare 10 is ten or sixteen, and a wrong guess would mix two tenants.
    let key = text
        .parse::<PKey>()
        .ok()
        .filter(|key| text.to_ascii_lowercase().starts_with("0x") && !key.is_empty());
    key.map(PKey::base)
        .ok_or_else(|| invalid(field, format_args!("{text:?} is not a P_Key; use 0x0001 to 0x7fff")))
}

pub fn selector(field: &str, text: &str) -> Result<Selector, Status> {
    let class = Selector::CLASSES.into_iter().find(|class| class.to_string().eq_ignore_ascii_case(text));
    class.or_else(|| crate::api::names::guid(text).map(Selector::Port)).ok_or_else(|| {
        let classes = Selector::CLASSES.map(|class| class.to_string()).join(", ");
        invalid(
            field,
            format_args!(
                "{text:?} is not a member; give a port GUID like 0x0002c90300001235, or one of {classes}"
            ),
        )
    })
}

pub fn members(given: &[v1::PartitionMember]) -> Result<Vec<Member>, Status> {
    if given.len() > Partition::MAX_MEMBERS {
        let limit = Partition::MAX_MEMBERS;
        return Err(invalid(
            "members",
            format_args!("{} members are too many; a partition holds {limit}", given.len()),
        ));
    }
    let parse = |member: &v1::PartitionMember| {
        let membership = match member.membership.try_into() {
            Ok(v1::Membership::Limited) => Membership::Limited,
            Ok(v1::Membership::Full | v1::Membership::Unspecified) => Membership::Full,
            Ok(v1::Membership::Both) => Membership::Both,
            _ => return Err(invalid("members.membership", "this server does not know that membership")),
        };
        Ok(Member { selector: selector("members.port", &member.port)?, membership, index0: member.index0 })
    };
    given.iter().map(parse).collect()
}

/// Each setting with its path, and whether the message sets it.
pub fn settings(given: &v1::Partition) -> Result<[(&'static str, bool, Setting); 5], Status> {
    let (qos, default) = (given.qos.unwrap_or_default(), GroupParameters::default());
    let mtu = mtu("partition.qos.mtu_bytes", qos.mtu_bytes)?;
    let rate = (qos.rate_mbps != 0).then(|| rate(qos.rate_mbps)).transpose()?;
    let level = u8::try_from(qos.service_level).ok().filter(|&level| level <= 15).ok_or_else(|| {
        invalid(
            "partition.qos.service_level",
            format_args!("{} is not a service level; use 0 to 15", qos.service_level),
        )
    })?;
    Ok([
        ("display_name", !given.display_name.is_empty(), Setting::Name(given.display_name.clone())),
        ("ipoib", given.ipoib, Setting::Ipoib(given.ipoib)),
        ("qos.mtu_bytes", mtu.is_some(), Setting::Mtu(mtu.unwrap_or(default.mtu))),
        ("qos.rate_mbps", rate.is_some(), Setting::Rate(rate.unwrap_or(default.rate))),
        ("qos.service_level", level != 0, Setting::ServiceLevel(level)),
    ])
}

fn rate(megabits: u32) -> Result<Rate, Status> {
    Rate::from_megabits(megabits).ok_or_else(|| {
        let mut known: Vec<_> = Rate::all().map(Rate::megabits).collect();
        known.sort_unstable();
        let gigabits = |megabits| (f64::from(megabits) / 1000.0).to_string();
        let known = known.into_iter().map(gigabits).collect::<Vec<_>>().join(", ");
        invalid(
            "partition.qos.rate_mbps",
            format_args!("{} Gb/s is not a rate; use one of {known}", gigabits(megabits)),
        )
    })
}

pub fn describe(setting: &Setting) -> String {
    match setting {
        Setting::Name(name) => format!("name {name:.128?}"),
        Setting::Ipoib(ipoib) => format!("IPoIB {}", if *ipoib { "on" } else { "off" }),
        Setting::Mtu(mtu) => format!("MTU {mtu}"),
        Setting::Rate(rate) => format!("rate {rate}"),
        Setting::ServiceLevel(level) => format!("service level {level}"),
    }
}

pub fn show(view: &View, policy: &Policy, key: PKey, partition: &Partition) -> v1::Partition {
    let members = partition.members.iter().filter(|member| view.has_member(member.selector)).map(|member| {
        v1::PartitionMember {
            port: member.selector.to_string(),
            membership: match member.membership {
                Membership::Limited => v1::Membership::Limited,
                Membership::Full => v1::Membership::Full,
                Membership::Both => v1::Membership::Both,
            }
            .into(),
            index0: member.index0,
        }
    });
    v1::Partition {
        name: format!("partitions/{key}"),
        pkey: key.to_string(),
        display_name: printable(&partition.name),
        ipoib: partition.ipoib,
        qos: Some(v1::PartitionQos {
            mtu_bytes: partition.parameters.mtu.bytes().unwrap_or(0),
            rate_mbps: partition.parameters.rate.megabits(),
            service_level: policy.asked_service_level(key).into(),
        }),
        members: members.collect(),
        policy_defined: layer::is_configured(policy, key),
        api_defined: policy.api_partitions.contains_key(&key),
    }
}
