//! The checks that a policy passes before it is stored, so that no port is sent a value that it refuses.

use std::collections::{BTreeMap, BTreeSet};

use weft_mad::{Lmc, Mtu, PKey, Speed, VirtualLanes, Width};

use super::{GroupParameters, LaneTables, Lfts, Partition, Policy, QosPolicy, Selector};

/// The cause, then the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidPolicy(pub String);

type Checked = Result<(), InvalidPolicy>;

impl InvalidPolicy {
    fn within(self, subject: impl std::fmt::Display) -> Self {
        Self(format!("{subject}: {self}"))
    }
}

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(InvalidPolicy(format!($($message)+)));
        }
    };
}

fn at_most(name: &str, value: impl Into<u32>, limit: u32) -> Checked {
    let value = value.into();
    require!(value <= limit, "{name} is {value}; use 0 to {limit}");
    Ok(())
}

impl Policy {
    pub fn validate(&self) -> Result<(), InvalidPolicy> {
        self.validate_after(&Self::default())
    }

    /// Like `validate`, but passes over the partitions, ports and pins that are as in `valid`.
    pub fn validate_after(&self, valid: &Self) -> Result<(), InvalidPolicy> {
        let link = &self.link;
        for (name, value, limit) in [
            ("priority", self.priority.0, 15),
            ("the LMC", self.lmc.0, Lmc::MAX.0),
            ("the SM's service level", self.sm_service_level, 15),
            ("the M_Key protection level", self.keys.m_key_protection, 3),
            ("the subnet timeout", link.subnet_timeout, 31),
            ("the switch life time", link.switch_life_time, 31),
            ("the head-of-queue life", link.head_of_queue_life, 31),
            ("the leaf head-of-queue life", link.leaf_head_of_queue_life, 31),
            ("the VL stall count", link.vl_stall_count, 7),
            ("the leaf VL stall count", link.leaf_vl_stall_count, 7),
            ("the threshold of local physical errors", link.local_physical_errors, 15),
            ("the threshold of overrun errors", link.overrun_errors, 15),
        ] {
            at_most(name, value, limit.into())?;
        }
        let keys = &self.keys;
        require!(
            !keys.m_key_per_port || keys.m_key != weft_mad::MKey::NONE,
            "a key for each port needs a secret; give one with --m-key-file"
        );
        require!(
            !keys.m_key_per_port || !keys.former_m_keys.contains(&keys.m_key),
            "every host has held this M_Key, and could derive all ports' keys from it; give a new one with --m-key-file"
        );
        let prefix = self.subnet_prefix;
        require!(
            prefix.0 != 0 && prefix.0 >> 56 != 0xFF,
            "{prefix} cannot be a subnet prefix, being zero or multicast; use one like 0xfec0000000000001"
        );
        link_limits(None, Some(link.max_operational_vls), link.widths, link.speeds.as_ref())?;
        for tables in self.qos.iter().flat_map(|qos| qos.tables()) {
            tables.validate()?;
        }
        if let Some(rules) = &self.qos_policy {
            require!(self.qos.is_some(), "a QoS policy needs QoS to be on; add --qos");
            rules.validate().map_err(|error| error.within("the QoS policy"))?;
        }
        if let Some(rate) = self.max_rate {
            require!(rate.megabits() > 0, "the highest rate code is {}; use 2 to 24 (3 is 10 Gb/s)", rate.0);
        }
        let Lfts { destinations, switches } = &*self.routing.lfts;
        require!(
            switches.len() * destinations.len() <= Lfts::MAX_ENTRIES
                && switches.values().all(|exits| exits.0.len() <= destinations.len()),
            "the forwarding tables can have {} entries at most, and one for each LID in each switch",
            Lfts::MAX_ENTRIES
        );
        let file = valid.file_layer().changes(self.file_layer());
        for (key, _, partition) in file.chain(valid.api_partitions.changes(&self.api_partitions)) {
            let Some(partition) = partition else { continue };
            partition.validate(key).map_err(|error| error.within(format_args!("partition {key}")))?;
        }
        for (key, _, port) in valid.ports.changes(&self.ports) {
            let Some(port) = port else { continue };
            link_limits(port.mtu, port.operational_vls, port.widths, port.speeds.as_ref())
                .map_err(|error| error.within(format_args!("port {key}")))?;
        }
        if self.pinned_lids == valid.pinned_lids { Ok(()) } else { self.validate_pins() }
    }

    fn validate_pins(&self) -> Checked {
        let mut owners = BTreeMap::new();
        for (guid, lid) in &self.pinned_lids {
            require!(lid.is_unicast(), "{guid} cannot be pinned to LID {lid}; use 1 to 49151");
            let first = *owners.entry(lid).or_insert(guid);
            require!(first == guid, "LID {lid} is pinned to both {first} and {guid}; unpin one of them");
        }
        Ok(())
    }
}

fn link_limits(
    mtu: Option<Mtu>,
    lanes: Option<VirtualLanes>,
    widths: Option<Width>,
    speeds: Option<&BTreeSet<Speed>>,
) -> Checked {
    require!(mtu.is_none_or(|mtu| mtu.bytes().is_some()), "the MTU must be 256, 512, 1024, 2048 or 4096");
    require!(
        lanes.is_none_or(|lanes| lanes.count().is_some()),
        "the number of virtual lanes must be 1, 2, 4, 8 or 15"
    );
    require!(
        widths.is_none_or(|widths| (1..32).contains(&widths.0)),
        "the link widths must be one or more of 1x, 2x, 4x, 8x and 12x"
    );
    require!(speeds.is_none_or(|speeds| !speeds.is_empty()), "no link speed is allowed; name at least one");
    Ok(())
}

impl QosPolicy {
    /// A query for a path may have to try them all.
    pub const MOST_RULES: usize = 4096;

    pub(crate) fn validate(&self) -> Checked {
        let (most, named) =
            (Self::MOST_RULES, self.rules.iter().map(|it| it.sources.len() + it.destinations.len()));
        require!(
            self.rules.len().max(self.groups.len()) <= most && named.sum::<usize>() <= 4 * most,
            "there may be at most {most} rules and {most} groups, and the rules may name {} groups in all",
            4 * most
        );
        for rule in &self.rules {
            let has_groups = rule.sources.iter().chain(&rule.destinations).all(|&it| it < self.groups.len());
            require!(has_groups && rule.level < self.levels.len(), "a rule names no group or level");
        }
        for level in &self.levels {
            require!(weft_mad::printable(&level.name) == level.name, "a level's name must be printable text");
            at_most("a packet lifetime", level.packet_life.unwrap_or(0), 63)?;
            let plain = GroupParameters::default();
            let (mtu, rate) = (level.mtu.unwrap_or(plain.mtu), level.rate.unwrap_or(plain.rate));
            GroupParameters { mtu, rate, service_level: level.service_level.unwrap_or(0), ..plain }
                .validate()?;
        }
        Ok(())
    }
}

impl LaneTables {
    fn validate(&self) -> Checked {
        self.sl_to_vl.iter().try_for_each(|&lane| at_most("a lane of the SL-to-VL table", lane, 15))?;
        for table in [&self.high_arbitration, &self.low_arbitration] {
            require!(
                table.len() <= 64,
                "an arbitration table has {} entries; ports hold 64 at most",
                table.len()
            );
            table.iter().try_for_each(|&(lane, _)| at_most("a lane of an arbitration table", lane, 14))?;
        }
        Ok(())
    }
}

impl Partition {
    pub const MAX_NAME_BYTES: usize = 128;
    /// One for each unicast LID.
    pub const MAX_MEMBERS: usize = 49_151;
    pub const MAX_GROUPS: usize = 1024;

    fn validate(&self, key: PKey) -> Checked {
        self.check_size()?;
        let is_zero = |selector| matches!(selector, Selector::Port(guid) if guid.0 == 0);
        require!(!self.members.iter().any(|member| is_zero(member.selector)), "0 is not a port's GUID");
        for group in &self.groups {
            require!(
                group.mgid.is_multicast(),
                "{} is not a multicast GID, which starts with ff",
                group.mgid
            );
            group.parameters.validate()?;
        }
        self.validate_settings(key)
    }

    pub(crate) fn check_size(&self) -> Checked {
        let (members, groups) = (Self::MAX_MEMBERS, Self::MAX_GROUPS);
        require!(self.members.len() <= members, "a partition can list {members} members at most; use ALL");
        require!(self.groups.len() <= groups, "a partition can list {groups} groups at most");
        Ok(())
    }

    pub(crate) fn validate_settings(&self, key: PKey) -> Checked {
        require!(!key.is_empty() && !key.is_full(), "the key must be from 0x0001 to 0x7fff");
        require!(
            self.name.len() <= Self::MAX_NAME_BYTES && weft_mad::printable(&self.name) == self.name,
            "the name must be printable text of at most {} bytes",
            Self::MAX_NAME_BYTES
        );
        require!(self.scopes.iter().all(|scope| (1..=15).contains(scope)), "a scope must be from 1 to 15");
        self.parameters.validate()
    }
}

impl GroupParameters {
    pub(crate) fn validate(&self) -> Checked {
        require!(self.mtu.bytes().is_some(), "the MTU code is {}; use 1 (256 bytes) to 5 (4096)", self.mtu.0);
        require!(self.rate.megabits() > 0, "the rate code is {}; use 2 to 24 (3 is 10 Gb/s)", self.rate.0);
        at_most("the service level", self.service_level, 15)?;
        at_most("the flow label", self.flow_label, 0xF_FFFF)
    }
}

#[cfg(test)]
mod tests {
    use weft_mad::{Lid, PortGuid, Rate, SubnetPrefix};

    use super::*;

    fn refusal(edit: impl FnOnce(&mut Policy)) -> String {
        let mut policy = Policy { qos: Some(Default::default()), ..Policy::default() };
        assert_eq!(policy.validate(), Ok(()));
        edit(&mut policy);
        policy.validate().unwrap_err().0
    }

    #[test]
    fn a_value_that_no_port_takes_is_refused_by_name() {
        assert_eq!(refusal(|policy| policy.lmc = Lmc(8)), "the LMC is 8; use 0 to 7");
        assert!(refusal(|policy| policy.subnet_prefix = SubnetPrefix(0xFF12 << 48)).contains("multicast"));
        assert!(refusal(|policy| policy.max_rate = Some(Rate(25))).contains("highest rate code"));
        assert!(refusal(|policy| policy.link.speeds = Some(BTreeSet::new())).contains("no link speed"));
        assert!(
            refusal(|policy| policy.api_partitions.edit(PKey(5), |it| it.parameters.rate = Rate(1)))
                .starts_with("partition 0x0005: the rate code is 1")
        );
        assert!(
            refusal(|policy| policy.pinned_lids.extend([1, 2].map(|guid| (PortGuid(guid), Lid(9)))))
                .starts_with("LID 9 is pinned to both")
        );
    }
}
