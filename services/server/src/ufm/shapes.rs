//! UFM's JSON, to and from the API's messages.
//!
//! Every request denies unknown fields: one that Weft passed over might have been meant to narrow access.

use std::collections::BTreeMap;

use prost_types::FieldMask;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use weft_api::v1;

/// How UFM names the partitions that these calls create.
pub const NAME_PREFIX: &str = "api_pkey_";

/// UFM writes GUIDs as 16 bare digits.
pub fn bare(guid: &str) -> &str {
    guid.trim_start_matches("0x")
}

/// UFM writes keys without leading zeros.
pub fn short_key(pkey: &str) -> String {
    format!("0x{}", bare(pkey).trim_start_matches('0'))
}

/// With the prefix, so that no word in a list of GUIDs can pass for a class of ports.
fn guid(text: &str) -> String {
    format!("0x{}", bare(&text.trim().to_ascii_lowercase()))
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Membership {
    #[default]
    Full,
    Limited,
}

impl Membership {
    fn of(member: &v1::PartitionMember) -> Self {
        if member.membership() == v1::Membership::Limited { Self::Limited } else { Self::Full }
    }
}

/// The query of a call that takes none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Binding {
    pkey: String,
    guids: Vec<String>,
    #[serde(default)]
    index0: bool,
    ip_over_ib: Option<bool>,
    membership: Option<Membership>,
    /// One for each GUID, in order.
    memberships: Option<Vec<Membership>>,
}

impl Binding {
    fn members(&self) -> Result<Vec<v1::PartitionMember>, String> {
        let count = self.guids.len();
        let each =
            self.memberships.clone().unwrap_or_else(|| vec![self.membership.unwrap_or_default(); count]);
        if each.len() != count {
            return Err(format!("memberships has {} items for {count} GUIDs; give one for each", each.len()));
        }
        if self.membership.is_some_and(|common| each.iter().any(|&own| own != common)) {
            return Err("membership and memberships disagree; give only one of them".to_owned());
        }
        let mut given = BTreeMap::new();
        let members = self.guids.iter().zip(each).map(|(text, membership)| {
            let port = guid(text);
            if *given.entry(short_key(&port)).or_insert(membership) != membership {
                return Err(format!("{port:.40} is listed as both full and limited; list it once"));
            }
            let membership = match membership {
                Membership::Full => v1::Membership::Full,
                Membership::Limited => v1::Membership::Limited,
            };
            Ok(v1::PartitionMember { port, membership: membership.into(), index0: self.index0 })
        });
        members.collect()
    }
}

impl TryFrom<Binding> for v1::AddMembersRequest {
    type Error = String;

    fn try_from(binding: Binding) -> Result<Self, String> {
        let display_name = default_name(&binding.pkey);
        Ok(Self {
            physical_only: true,
            members: binding.members()?,
            create_as: Some(v1::Partition {
                display_name,
                ipoib: binding.ip_over_ib.unwrap_or(true),
                ..Default::default()
            }),
            name: binding.pkey,
            ..Self::default()
        })
    }
}

fn default_name(pkey: &str) -> String {
    format!("{NAME_PREFIX}{}", short_key(&pkey.to_ascii_lowercase()))
}

/// Slurm's scripts send a site's settings as text.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
struct Flag(bool);

impl TryFrom<Value> for Flag {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let flag = value.as_bool().or_else(|| value.as_str()?.trim().to_ascii_lowercase().parse().ok());
        flag.map(Self).ok_or("expected true or false")
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HostBinding {
    pub pkey: String,
    pub hosts_names: String,
    index0: Option<Flag>,
    ip_over_ib: Option<Flag>,
    membership: Option<Membership>,
}

impl HostBinding {
    pub fn index0(&self) -> bool {
        self.index0.is_some_and(|flag| flag.0)
    }

    pub fn of_ports(self, guids: Vec<String>) -> Binding {
        let (index0, ip_over_ib) = (self.index0(), self.ip_over_ib.map(|flag| flag.0));
        Binding { pkey: self.pkey, guids, index0, ip_over_ib, membership: self.membership, memberships: None }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Creation {
    pkey: String,
    partition_name: Option<String>,
    ip_over_ib: Option<Flag>,
    /// In Weft it is each member's own, and comes with the member.
    #[serde(rename = "index0")]
    _index0: Option<Flag>,
    mtu_limit: Option<u16>,
    service_level: Option<u32>,
    rate_limit: Option<f64>,
}

/// 0 asks for the default, so a rate below any real one becomes 1, and is refused.
fn qos(
    mtu_kibibytes: Option<u16>,
    gigabits: Option<f64>,
    service_level: Option<u32>,
) -> Option<v1::PartitionQos> {
    Some(v1::PartitionQos {
        mtu_bytes: u32::from(mtu_kibibytes.unwrap_or(0)) * 1024,
        rate_mbps: gigabits.map_or(0, |rate| ((rate * 1000.0).round() as u32).max(1)),
        service_level: service_level.unwrap_or(0),
    })
}

impl From<Creation> for v1::Partition {
    fn from(creation: Creation) -> Self {
        Self {
            display_name: creation.partition_name.unwrap_or_else(|| default_name(&creation.pkey)),
            ipoib: creation.ip_over_ib.is_none_or(|flag| flag.0),
            qos: qos(creation.mtu_limit, creation.rate_limit, creation.service_level),
            pkey: creation.pkey,
            ..Self::default()
        }
    }
}

/// A client may send the body with which it added the ports. They are removed whatever they were added as.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unbinding {
    pkey: String,
    guids: Vec<String>,
    #[serde(rename = "index0")]
    _index0: Option<IgnoredAny>,
    #[serde(rename = "ip_over_ib")]
    _ip_over_ib: Option<IgnoredAny>,
    #[serde(rename = "membership", alias = "memberships")]
    _membership: Option<IgnoredAny>,
}

impl Unbinding {
    pub fn new(pkey: String, guids: Vec<String>) -> Self {
        Self { pkey, guids, _index0: None, _ip_over_ib: None, _membership: None }
    }
}

impl From<Unbinding> for v1::RemoveMembersRequest {
    fn from(Unbinding { pkey, guids, .. }: Unbinding) -> Self {
        Self {
            name: pkey,
            ports: guids.iter().map(|text| guid(text)).collect(),
            allow_missing: true,
            ..Self::default()
        }
    }
}

#[derive(Serialize)]
struct Qos {
    /// In KiB.
    mtu_limit: u16,
    service_level: u32,
    /// In Gb/s.
    rate_limit: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct QosUpdate {
    pkey: String,
    mtu_limit: u16,
    service_level: u32,
    rate_limit: f64,
}

impl From<QosUpdate> for v1::UpdatePartitionRequest {
    fn from(QosUpdate { pkey, mtu_limit, service_level, rate_limit }: QosUpdate) -> Self {
        let qos = qos(Some(mtu_limit), Some(rate_limit), Some(service_level));
        Self {
            partition: Some(v1::Partition { name: pkey, qos, ..Default::default() }),
            update_mask: Some(FieldMask { paths: vec!["qos".to_owned()] }),
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Detail {
    guids_data: bool,
    qos_conf: bool,
}

#[derive(Serialize)]
pub struct PartitionView {
    partition: String,
    ip_over_ib: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    qos_conf: Option<Qos>,
    #[serde(skip_serializing_if = "Option::is_none")]
    guids: Option<Vec<MemberView>>,
    /// That of ports which are not named, as in the default partition.
    #[serde(skip_serializing_if = "Option::is_none")]
    membership: Option<Membership>,
}

#[derive(Serialize)]
struct MemberView {
    guid: String,
    index0: bool,
    membership: Membership,
}

impl PartitionView {
    pub fn new(partition: v1::Partition, detail: Detail) -> Self {
        let qos = partition.qos.filter(|_| detail.qos_conf).map(|qos| Qos {
            mtu_limit: (qos.mtu_bytes / 1024) as u16,
            service_level: qos.service_level,
            rate_limit: f64::from(qos.rate_mbps) / 1000.0,
        });
        let named = partition.members.iter().filter(|member| member.port.starts_with("0x")).map(|member| {
            MemberView {
                guid: bare(&member.port).to_owned(),
                index0: member.index0,
                membership: Membership::of(member),
            }
        });
        let everyone =
            partition.members.iter().rfind(|member| ["all", "adapters"].contains(&member.port.as_str()));
        Self {
            ip_over_ib: partition.ipoib,
            qos_conf: qos,
            guids: detail.guids_data.then(|| named.collect()),
            membership: everyone.map(Membership::of),
            partition: partition.display_name,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PortFilter {
    sys_type: Option<SystemType>,
}

#[derive(Deserialize)]
enum SystemType {
    Computer,
    Switch,
    Router,
}

impl PortFilter {
    pub fn node_kind(&self) -> v1::NodeKind {
        match self.sys_type {
            Some(SystemType::Computer) => v1::NodeKind::Adapter,
            Some(SystemType::Switch) => v1::NodeKind::Switch,
            Some(SystemType::Router) => v1::NodeKind::Router,
            None => v1::NodeKind::Unspecified,
        }
    }
}

#[derive(Serialize)]
pub struct PortView {
    guid: String,
    pub name: String,
    #[serde(rename = "systemID")]
    system_id: String,
    lid: u32,
    dname: String,
    system_name: String,
    physical_state: &'static str,
    logical_state: &'static str,
}

impl PortView {
    /// An adapter's port that was never reached has no known GUID, and is left out.
    pub fn new(port: &v1::Port) -> Option<Self> {
        let guid = if port.node_kind() == v1::NodeKind::Switch { &port.node_guid } else { &port.guid };
        let host = port.node_display_name.split(' ').next().unwrap_or_default();
        (!guid.is_empty()).then(|| Self {
            guid: bare(guid).to_owned(),
            name: format!("{}_{}", bare(guid), port.number),
            system_id: bare(&port.node_guid).to_owned(),
            lid: port.lid,
            dname: format!("{}/{}", port.node_display_name, port.number),
            system_name: host.to_owned(),
            physical_state: match port.physical_state() {
                v1::PhysicalState::LinkUp => "Link Up",
                v1::PhysicalState::Disabled => "Disabled",
                v1::PhysicalState::Sleep => "Sleep",
                _ => "Polling",
            },
            logical_state: match port.state() {
                v1::PortState::Active => "Active",
                v1::PortState::Armed => "Armed",
                v1::PortState::Init => "Initialize",
                _ => "Down",
            },
        })
    }
}
