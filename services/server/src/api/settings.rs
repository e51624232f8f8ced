//! A port's settings, to and from their message.

use std::collections::BTreeSet;

use prost_types::FieldMask;
use tonic::Status;
use weft_api::v1;
use weft_fabric::policy::PortSettings;
use weft_fabric::{Policy, PortKey};
use weft_mad::{Mtu, Speed, VirtualLanes, Width};

use super::error::invalid;
use super::{mask, show};

pub fn show(settings: &PortSettings) -> v1::PortSettings {
    v1::PortSettings {
        enabled: settings.enabled,
        mtu_bytes: settings.mtu.and_then(Mtu::bytes).unwrap_or(0),
        operational_vls: settings.operational_vls.and_then(VirtualLanes::count).unwrap_or(0).into(),
        widths: settings.widths.map(show::widths).unwrap_or_default(),
        speeds: show::speeds(settings.speeds.iter().flatten().copied()),
        drained: settings.drained,
    }
}

/// A new value for one setting; `None` lifts it.
#[derive(Clone, Debug, PartialEq)]
pub enum Update {
    Enabled(Option<bool>),
    Mtu(Option<Mtu>),
    Lanes(Option<VirtualLanes>),
    Widths(Option<Width>),
    Speeds(Option<BTreeSet<Speed>>),
    Drained(bool),
}

impl Update {
    pub fn parse(given: &v1::PortSettings, paths: Option<&FieldMask>) -> Result<Vec<Self>, Status> {
        let fields = [
            ("settings.enabled", given.enabled.is_some(), Self::Enabled(given.enabled)),
            (
                "settings.mtu_bytes",
                given.mtu_bytes != 0,
                Self::Mtu(mtu("port.settings.mtu_bytes", given.mtu_bytes)?),
            ),
            (
                "settings.operational_vls",
                given.operational_vls != 0,
                Self::Lanes(lanes(given.operational_vls)?),
            ),
            ("settings.widths", !given.widths.is_empty(), Self::Widths(widths(&given.widths)?)),
            ("settings.speeds", !given.speeds.is_empty(), Self::Speeds(speeds(&given.speeds)?)),
            ("settings.drained", given.drained, Self::Drained(given.drained)),
        ];
        mask::select(paths, fields)
    }

    fn apply(self, settings: &mut PortSettings) {
        match self {
            Self::Enabled(enabled) => settings.enabled = enabled,
            Self::Mtu(mtu) => settings.mtu = mtu,
            Self::Lanes(lanes) => settings.operational_vls = lanes,
            Self::Widths(widths) => settings.widths = widths,
            Self::Speeds(speeds) => settings.speeds = speeds,
            Self::Drained(drained) => settings.drained = drained,
        }
    }

    /// Whether it ends a setting, which may have been made at the link's other end.
    fn lifts(&self, settings: &PortSettings) -> bool {
        let mut alone = PortSettings::default();
        self.clone().apply(&mut alone);
        match self {
            Self::Enabled(enabled) => *enabled != Some(false) && settings.enabled == Some(false),
            _ => alone.is_empty(),
        }
    }

    /// Whether it says something of a link, which a switch's port 0 does not have.
    pub fn needs_a_link(&self) -> bool {
        let mut settings = PortSettings::default();
        self.clone().apply(&mut settings);
        settings != PortSettings { drained: settings.drained, ..PortSettings::default() }
    }

    pub fn describe(&self) -> String {
        let limit = |what: &str, values: Vec<String>| match values.is_empty() {
            true => format!("any {what}"),
            false => format!("{what} {}", values.join(" or ")),
        };
        match self {
            Self::Enabled(Some(true)) => "enabled".to_owned(),
            Self::Enabled(Some(false)) => "disabled".to_owned(),
            Self::Enabled(None) => "on or off as found".to_owned(),
            Self::Mtu(mtu) => limit("MTU", mtu.iter().map(Mtu::to_string).collect()),
            Self::Lanes(lanes) => limit("VLs", lanes.iter().map(VirtualLanes::to_string).collect()),
            Self::Widths(set) => limit(
                "width",
                set.iter().flat_map(|set| set.members()).map(|width| width.to_string()).collect(),
            ),
            Self::Speeds(set) => limit("speed", show::speeds(set.iter().flatten().copied())),
            Self::Drained(true) => "drained".to_owned(),
            Self::Drained(false) => "not drained".to_owned(),
        }
    }
}

/// Sets `port`, whose link leads to `peer` if it is up, and returns its settings. They hold for the whole link, so
/// what is lifted at one end is lifted at the other.
pub fn update_link(
    policy: &mut Policy,
    port: PortKey,
    peer: Option<PortKey>,
    updates: &[Update],
) -> PortSettings {
    for (&other, settings) in policy.ports.iter_mut() {
        if peer.map_or(settings.far_end == Some(port), |peer| peer == other) {
            let lifting = Vec::from_iter(updates.iter().filter(|update| update.lifts(settings)).cloned());
            lifting.into_iter().for_each(|update| update.apply(settings));
        }
    }
    let settings = policy.ports.entry(port).or_default();
    let before = settings.clone();
    updates.iter().cloned().for_each(|update| update.apply(settings));
    if *settings != before {
        settings.far_end = peer.or(settings.far_end);
    }
    let settings = settings.clone();
    policy.ports.retain(|_, settings| !settings.is_empty());
    settings
}

pub fn mtu(field: &str, bytes: u32) -> Result<Option<Mtu>, Status> {
    let wrong = || invalid(field, format_args!("{bytes} is not an MTU; use 256, 512, 1024, 2048 or 4096"));
    (bytes != 0).then(|| Mtu::from_bytes(bytes).ok_or_else(wrong)).transpose()
}

fn lanes(count: u32) -> Result<Option<VirtualLanes>, Status> {
    let wrong = || {
        invalid(
            "port.settings.operational_vls",
            format_args!("a link cannot have {count} VLs; use 1, 2, 4, 8 or 15"),
        )
    };
    (count != 0)
        .then(|| count.try_into().ok().and_then(VirtualLanes::from_count).ok_or_else(wrong))
        .transpose()
}

fn widths(lane_counts: &[u32]) -> Result<Option<Width>, Status> {
    lane_counts.iter().try_fold(None, |set: Option<Width>, &lanes| {
        let wrong =
            || invalid("port.settings.widths", format_args!("{lanes} is not a width; use 1, 2, 4, 8 or 12"));
        let width = lanes.try_into().ok().and_then(Width::from_lanes).ok_or_else(wrong)?;
        Ok(Some(Width(set.map_or(0, |set| set.0) | width.0)))
    })
}

fn speeds(names: &[String]) -> Result<Option<BTreeSet<Speed>>, Status> {
    let set: Result<BTreeSet<_>, String> = names.iter().map(|name| name.parse()).collect();
    Ok(Some(set.map_err(|cause| invalid("port.settings.speeds", cause))?).filter(|set| !set.is_empty()))
}
