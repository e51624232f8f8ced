//! The `Partition` resource, as the chart's definition has it.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{DynamicObject, ObjectMeta, Selector};
use serde::{Deserialize, Serialize};
use weft_api::v1;
use weft_mad::{Mtu, PKey, PortGuid, Rate};

pub const FINALIZER: &str = "fabric.weft/partition";
const LONGEST_MESSAGE: usize = 900;

#[derive(Clone, Debug, Default)]
pub struct Resource {
    pub metadata: ObjectMeta,
    pub spec: serde_json::Value,
    pub status: Status,
}

impl Resource {
    pub fn new(object: &DynamicObject) -> Self {
        Self {
            metadata: object.metadata.clone(),
            spec: object.data["spec"].clone(),
            status: Status::deserialize(&object.data["status"]).unwrap_or_default(),
        }
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// The display name that marks a partition as this resource's.
    pub fn mark(&self) -> String {
        format!("kubernetes/{}", self.name())
    }

    pub fn is_held(&self) -> bool {
        self.metadata.finalizers.iter().flatten().any(|finalizer| finalizer == FINALIZER)
    }

    pub fn key(&self) -> Result<PKey, String> {
        let text = self.spec["pkey"].as_str().unwrap_or_default();
        let key = text.parse().ok().filter(|_| text.to_ascii_lowercase().starts_with("0x"));
        key.map(PKey::base)
            .filter(|key| (1..0x7fff).contains(&key.0))
            .ok_or_else(|| format!("spec.pkey: {text:?} is not a key for a tenant; use 0x0001 to 0x7ffe"))
    }

    /// An error names the field.
    pub fn wish(&self) -> Result<Wish, String> {
        let spec = Spec::deserialize(&self.spec).map_err(|error| format!("spec: {error}"))?;
        let guid = |(index, text): (usize, &String)| {
            text.parse().ok().filter(|&guid| guid != PortGuid(0)).ok_or_else(|| {
                format!("spec.guids[{index}]: {text:?} is not a port GUID like 0x0002c90300001235")
            })
        };
        let qos = v1::PartitionQos {
            mtu_bytes: spec.mtu_bytes.unwrap_or(2048),
            rate_mbps: spec.rate_mbps.unwrap_or(10_000),
            service_level: spec.service_level,
        };
        if Mtu::from_bytes(qos.mtu_bytes).is_none() {
            return Err(format!("spec.mtuBytes: {} is not an MTU; use 256 to 4096", qos.mtu_bytes));
        } else if Rate::from_megabits(qos.rate_mbps).is_none() {
            return Err(format!("spec.rateMbps: no link has {} Mb/s; try 100000", qos.rate_mbps));
        }
        let selector = spec.node_selector.map(Selector::try_from).transpose();
        Ok(Wish {
            key: self.key()?,
            guids: spec.guids.iter().enumerate().map(guid).collect::<Result<_, _>>()?,
            selector: selector.map_err(|error| format!("spec.nodeSelector: {error}"))?,
            is_limited: spec.membership == Membership::Limited,
            index0: spec.index0,
            ipoib: spec.ipoib,
            qos,
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    guids: Vec<String>,
    node_selector: Option<LabelSelector>,
    membership: Membership,
    index0: bool,
    ipoib: bool,
    mtu_bytes: Option<u32>,
    rate_mbps: Option<u32>,
    service_level: u32,
}

#[derive(Default, Deserialize, PartialEq)]
enum Membership {
    #[default]
    Full,
    Limited,
}

/// A specification that has passed its checks.
pub struct Wish {
    pub key: PKey,
    pub guids: BTreeSet<PortGuid>,
    pub selector: Option<Selector>,
    pub is_limited: bool,
    pub index0: bool,
    pub ipoib: bool,
    pub qos: v1::PartitionQos,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Status {
    pub conditions: Vec<Condition>,
    /// They keep a host a member while it reboots.
    pub nodes: Vec<NodePorts>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct NodePorts {
    pub name: String,
    pub guids: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

/// What a condition is to say.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub holds: Option<bool>,
    pub reason: &'static str,
    pub message: String,
}

impl Outcome {
    pub fn new(holds: bool, reason: &'static str, message: impl AsRef<str>) -> Self {
        let message = message.as_ref();
        let message = message[..message.floor_char_boundary(LONGEST_MESSAGE)].to_owned();
        Self { holds: Some(holds), reason, message }
    }

    pub fn unknown(cause: &str) -> Self {
        Self { holds: None, ..Self::new(false, "WeftUnreachable", cause) }
    }

    pub fn condition(&self, kind: &str, before: Option<&Condition>, now: &str) -> Condition {
        let status = self.holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        let since = before.filter(|it| it.status == status).map_or(now, |it| &it.last_transition_time);
        Condition {
            r#type: kind.to_owned(),
            status: status.to_owned(),
            reason: self.reason.to_owned(),
            message: self.message.clone(),
            last_transition_time: since.to_owned(),
            observed_generation: None,
        }
    }
}
