//! Identifiers, each a type of its own so that one cannot stand in for another.

use std::fmt::{self, Debug, Display, Formatter};
use std::net::Ipv6Addr;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::field::transparent_value;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a {kind}; write it like {example}")]
pub struct InvalidIdentifier {
    text: String,
    kind: &'static str,
    example: &'static str,
}

/// Hexadecimal, with or without `0x`. Colons part it into four groups, or into eight.
fn digits(text: &str) -> Option<u64> {
    let groups: Vec<&str> = text.strip_prefix("0x").unwrap_or(text).split(':').collect();
    let bits = [1, 4, 8].contains(&groups.len()).then(|| 64 / groups.len())?;
    groups.into_iter().try_fold(0, |value: u64, group| {
        let group = u64::from_str_radix(group, 16).ok().filter(|_| !group.starts_with('+'))?;
        (group <= u64::MAX >> (64 - bits)).then_some(value.unbounded_shl(bits as u32) | group)
    })
}

/// As `digits`, or as IPv6 writes a prefix: `fec0::` or `fec0::/64`.
fn prefix_digits(text: &str) -> Option<u64> {
    match text.strip_suffix("/64").unwrap_or(text).parse::<Gid>() {
        Ok(gid) => (gid.guid().0 == 0).then_some(gid.prefix().0),
        Err(_) => digits(text),
    }
}

macro_rules! hexadecimal {
    ($(#[$meta:meta])* $name:ident($raw:ty), $read:ident, $kind:literal, $example:literal) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $raw);

        impl Display for $name {
            fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
                write!(formatter, "{:#0width$x}", self.0, width = 2 + 2 * size_of::<$raw>())
            }
        }

        impl Debug for $name {
            fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
                Display::fmt(self, formatter)
            }
        }

        impl FromStr for $name {
            type Err = InvalidIdentifier;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $read(&text.trim().to_ascii_lowercase())
                    .and_then(|value| <$raw>::try_from(value).ok())
                    .map(Self)
                    .ok_or_else(|| InvalidIdentifier { text: text.to_owned(), kind: $kind, example: $example })
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() { serializer.collect_str(self) } else { self.0.serialize(serializer) }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if deserializer.is_human_readable() {
                    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
                } else {
                    <$raw>::deserialize(deserializer).map(Self)
                }
            }
        }

        transparent_value!($name);
    };
}

hexadecimal!(NodeGuid(u64), digits, "GUID", "0x0002c90300001234");
hexadecimal!(PortGuid(u64), digits, "GUID", "0x0002c90300001234");
hexadecimal!(SubnetPrefix(u64), prefix_digits, "subnet prefix", "0xfe80000000000000");
hexadecimal!(
    /// A partition key. Bit 15 marks a full member; the other bits name the partition.
    PKey(u16), digits, "P_Key", "0x7fff"
);

impl SubnetPrefix {
    pub const LINK_LOCAL: Self = Self(0xFE80 << 48);
}

impl PKey {
    /// The default partition, without the membership bit.
    pub const DEFAULT: Self = Self(0x7FFF);
    pub const EMPTY: Self = Self(0);

    #[inline]
    pub const fn base(self) -> Self {
        Self(self.0 & 0x7FFF)
    }

    #[inline]
    pub const fn full(self) -> Self {
        Self(self.0 | 0x8000)
    }

    #[inline]
    pub const fn is_full(self) -> bool {
        self.0 & 0x8000 != 0
    }

    /// Whether this is a free slot of a table.
    #[inline]
    pub const fn is_empty(self) -> bool {
        self.base().0 == 0
    }

    /// Whether holders of these two keys can talk: one partition, and not both limited.
    #[inline]
    pub const fn admits(self, other: Self) -> bool {
        !self.is_empty() && self.base().0 == other.base().0 && (self.is_full() || other.is_full())
    }
}

macro_rules! decimal {
    ($(#[$meta:meta])* $name:ident($raw:ty)) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct $name(pub $raw);

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(&self.0, formatter)
            }
        }

        $crate::field::transparent_value!($name);
    };
}
pub(crate) use decimal;

decimal!(
    /// A unicast or multicast local identifier.
    Lid(u16)
);
decimal!(
    /// LID mask control: a port answers to 2^LMC consecutive LIDs.
    Lmc(u8)
);
decimal!(PortNumber(u8));

impl Lid {
    pub const NONE: Self = Self(0);
    pub const LAST_UNICAST: Self = Self(0xBFFF);
    pub const FIRST_MULTICAST: Self = Self(0xC000);
    pub const PERMISSIVE: Self = Self(0xFFFF);

    #[inline]
    pub const fn is_unicast(self) -> bool {
        self.0 != 0 && self.0 <= Self::LAST_UNICAST.0
    }

    #[inline]
    pub const fn is_multicast(self) -> bool {
        self.0 >= Self::FIRST_MULTICAST.0 && self.0 != Self::PERMISSIVE.0
    }

    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

impl Lmc {
    pub const MAX: Self = Self(7);

    #[inline]
    pub const fn lid_count(self) -> u16 {
        1 << (self.0 & 7)
    }
}

impl PortNumber {
    /// A switch's own port.
    pub const MANAGEMENT: Self = Self(0);
    /// In a forwarding table: drop the packet.
    pub const NO_ROUTE: Self = Self(255);

    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

macro_rules! secret {
    ($(#[$meta:meta])* $name:ident) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
        pub struct $name(pub u64);

        impl $name {
            pub const NONE: Self = Self(0);
        }

        impl Debug for $name {
            fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
                formatter.write_str("<hidden>")
            }
        }

        transparent_value!($name);
    };
}

secret!(
    /// The key that guards a port's settings. It has no `Display`, and `Debug` hides it.
    MKey
);
secret!(
    /// The key by which SMs, and trusted SA clients, know each other. `Debug` hides it.
    SmKey
);

/// A port's or a multicast group's global identifier.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Ipv6Addr", into = "Ipv6Addr")]
pub struct Gid(pub u128);
transparent_value!(Gid);

impl Gid {
    #[inline]
    pub const fn new(prefix: SubnetPrefix, guid: PortGuid) -> Self {
        Self((prefix.0 as u128) << 64 | guid.0 as u128)
    }

    #[inline]
    pub const fn prefix(self) -> SubnetPrefix {
        SubnetPrefix((self.0 >> 64) as u64)
    }

    #[inline]
    pub const fn guid(self) -> PortGuid {
        PortGuid(self.0 as u64)
    }

    #[inline]
    pub const fn is_multicast(self) -> bool {
        self.0 >> 120 == 0xFF
    }
}

impl From<Ipv6Addr> for Gid {
    fn from(address: Ipv6Addr) -> Self {
        Self(address.to_bits())
    }
}

impl From<Gid> for Ipv6Addr {
    fn from(gid: Gid) -> Self {
        Self::from_bits(gid.0)
    }
}

impl Display for Gid {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(&Ipv6Addr::from(*self), formatter)
    }
}

impl Debug for Gid {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, formatter)
    }
}

impl FromStr for Gid {
    type Err = InvalidIdentifier;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<Ipv6Addr>().map(Self::from).map_err(|_| InvalidIdentifier {
            text: text.to_owned(),
            kind: "GID",
            example: "ff12:401b:ffff::ffff:ffff",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guid_reads_in_each_form_that_tools_print() {
        let grouped = ["0002:c903:0000:1234", "2:c903:0:1234", "00:02:c9:03:00:00:12:34"];
        for text in ["0x0002c90300001234", "2C90300001234", " 0X2c90300001234 "].into_iter().chain(grouped) {
            assert_eq!(text.parse(), Ok(PortGuid(0x0002_C903_0000_1234)), "{text}");
        }
        for text in ["", "0x", "node-1", "0x10002c90300001234", "+1", "c903:1234", "fe80::1", "1:2:3:12345"] {
            assert!(text.parse::<PortGuid>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_prefix_reads_as_ipv6_writes_it() {
        for text in ["0xfec0000000000001", "fec0:0:0:1", "FEC0:0:0:1::", "fec0:0:0:1::/64"] {
            assert_eq!(text.parse(), Ok(SubnetPrefix(0xFEC0_0000_0000_0001)), "{text}");
        }
        assert_eq!("fe80::".parse(), Ok(SubnetPrefix::LINK_LOCAL));
        for text in ["fec0::1", "fec0::/48", "fec0:1"] {
            assert!(text.parse::<SubnetPrefix>().is_err(), "{text}");
        }
    }

    #[test]
    fn two_limited_members_cannot_talk() {
        assert!(PKey(0x8010).admits(PKey(0x0010)));
        assert!(!PKey(0x0010).admits(PKey(0x0010)));
        assert!(!PKey(0x8010).admits(PKey(0x8011)));
        assert!(!PKey(0x8000).admits(PKey(0x8000)));
    }

    #[test]
    fn a_dump_hides_keys() {
        let info = crate::PortInfo::default().with_m_key(MKey(987_654_321));
        assert!(format!("{info:?}").contains("m_key: <hidden>"));
    }

    #[test]
    fn identifiers_are_text_in_json() {
        let value = (PortGuid(1), PKey::DEFAULT, Gid::new(SubnetPrefix::LINK_LOCAL, PortGuid(1)));
        let json = serde_json::to_string(&value).unwrap();
        assert_eq!(json, r#"["0x0000000000000001","0x7fff","fe80::1"]"#);
        assert_eq!(serde_json::from_str::<(PortGuid, PKey, Gid)>(&json).unwrap(), value);
    }
}
