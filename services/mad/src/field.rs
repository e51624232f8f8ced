//! Field tables: one declaration per layout drives its accessors, its dump and its SA component mask.

use std::ops::Range;

use crate::AttributeId;

/// One row of a layout. Bits count from the most significant bit of the first byte, as in the spec.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: &'static str,
    pub bits: Range<usize>,
}

impl Field {
    /// Whether this field holds the same value in two encodings of its layout.
    pub fn agrees(&self, one: &[u8], other: &[u8]) -> bool {
        self.pieces().all(|bits| read_bits(one, bits.clone()) == read_bits(other, bits))
    }

    pub fn copy(&self, from: &[u8], to: &mut [u8]) {
        for bits in self.pieces() {
            write_bits(to, bits.clone(), read_bits(from, bits));
        }
    }

    fn pieces(&self) -> impl Iterator<Item = Range<usize>> {
        self.bits.clone().step_by(64).map(|start| start..self.bits.end.min(start + 64))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{layout} needs {needed} bytes, and {found} arrived")]
pub struct Truncated {
    pub layout: &'static str,
    pub needed: usize,
    pub found: usize,
}

/// A fixed-size wire structure.
pub trait Layout: Copy + Default {
    const SIZE: usize;
    /// In wire order. Where reserved fields are listed too, a field's index is its component-mask bit.
    const FIELDS: &'static [Field];

    /// Reads the first `SIZE` bytes.
    fn decode(bytes: &[u8]) -> Result<Self, Truncated>;
    fn bytes(&self) -> &[u8];
    fn bytes_mut(&mut self) -> &mut [u8];
}

/// A layout that travels as the payload of a MAD.
pub trait Attribute: Layout {
    const ID: AttributeId;
}

/// What a field can hold.
pub trait Value: Sized {
    fn read(bytes: &[u8], bits: Range<usize>) -> Self;
    fn write(self, bytes: &mut [u8], bits: Range<usize>);
}

#[inline(always)]
fn window(bytes: &[u8], bits: &Range<usize>) -> (u128, Range<usize>, usize, u128) {
    let span = bits.start / 8..bits.end.div_ceil(8);
    let mut window = [0; 16];
    window[16 - span.len()..].copy_from_slice(&bytes[span.clone()]);
    let shift = span.end * 8 - bits.end;
    (u128::from_be_bytes(window), span, shift, (u128::MAX >> (128 - bits.len())) << shift)
}

#[inline(always)]
fn read_bits(bytes: &[u8], bits: Range<usize>) -> u128 {
    let (window, _, shift, mask) = window(bytes, &bits);
    (window & mask) >> shift
}

#[inline(always)]
fn write_bits(bytes: &mut [u8], bits: Range<usize>, value: u128) {
    let (window, span, shift, mask) = window(bytes, &bits);
    let merged = (window & !mask | (value << shift) & mask).to_be_bytes();
    bytes[span.clone()].copy_from_slice(&merged[16 - span.len()..]);
}

macro_rules! integer_values {
    ($($integer:ty),*) => {$(
        impl Value for $integer {
            #[inline(always)]
            fn read(bytes: &[u8], bits: Range<usize>) -> Self {
                read_bits(bytes, bits) as Self
            }

            #[inline(always)]
            fn write(self, bytes: &mut [u8], bits: Range<usize>) {
                write_bits(bytes, bits, self.into());
            }
        }
    )*};
}
integer_values!(u8, u16, u32, u64, u128);

impl Value for bool {
    #[inline(always)]
    fn read(bytes: &[u8], bits: Range<usize>) -> Self {
        read_bits(bytes, bits) != 0
    }

    #[inline(always)]
    fn write(self, bytes: &mut [u8], bits: Range<usize>) {
        write_bits(bytes, bits, self.into());
    }
}

impl<const N: usize> Value for [u8; N] {
    #[inline(always)]
    fn read(bytes: &[u8], bits: Range<usize>) -> Self {
        let mut value = [0; N];
        value.copy_from_slice(&bytes[bits.start / 8..bits.end / 8]);
        value
    }

    #[inline(always)]
    fn write(self, bytes: &mut [u8], bits: Range<usize>) {
        bytes[bits.start / 8..bits.end / 8].copy_from_slice(&self);
    }
}

/// Lets a newtype stand in a field table.
macro_rules! transparent_value {
    ($($name:ident),*) => {$(
        impl $crate::field::Value for $name {
            #[inline(always)]
            fn read(bytes: &[u8], bits: std::ops::Range<usize>) -> Self {
                Self($crate::field::Value::read(bytes, bits))
            }

            #[inline(always)]
            fn write(self, bytes: &mut [u8], bits: std::ops::Range<usize>) {
                $crate::field::Value::write(self.0, bytes, bits);
            }
        }
    )*};
}
pub(crate) use transparent_value;

/// Declares a wire code. It is a newtype and no enum, since a device may send any value.
macro_rules! code {
    ($(#[$meta:meta])* $name:ident($raw:ty) {
        $($(#[$item_meta:meta])* $item:ident = $value:literal $text:literal),* $(,)?
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        pub struct $name(pub $raw);

        impl $name {
            $($(#[$item_meta])* pub const $item: Self = Self($value);)*

            pub fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$item => Some($text),)*
                    _ => None,
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self.name() {
                    Some(name) => formatter.pad(name),
                    None => write!(formatter, "{:#x}", self.0),
                }
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, formatter)
            }
        }

        $crate::field::transparent_value!($name);
    };
}
pub(crate) use code;

/// Declares a set of bits.
macro_rules! flags {
    ($(#[$meta:meta])* $name:ident($raw:ty) { $($item:ident = $value:literal),* $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub struct $name(pub $raw);

        impl $name {
            $(pub const $item: Self = Self($value);)*

            pub fn contains(self, flags: Self) -> bool {
                self.0 & flags.0 == flags.0
            }

            pub fn without(self, flags: Self) -> Self {
                Self(self.0 & !flags.0)
            }
        }

        impl std::ops::BitOr for $name {
            type Output = Self;

            fn bitor(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }
        }

        $crate::field::transparent_value!($name);
    };
}
pub(crate) use flags;

/// Declares a layout of `size` bytes. A field `x` gets `x()`, `set_x()`, `with_x()` and the constant `X`.
macro_rules! layout {
    ($(#[$meta:meta])* $name:ident[$size:literal] $(= $id:ident)? {
        $($(#[$field_meta:meta])* $field:ident: $type:ty = $start:literal..$end:literal),* $(,)?
    }) => { pastey::paste! {
        $(#[$meta])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $name(pub [u8; $size]);

        const _: () = { $(assert!($start < $end && $end <= $size * 8);)* };

        impl $name {$(
            pub const [<$field:upper>]: $crate::Field =
                $crate::Field { name: stringify!($field), bits: $start..$end };

            $(#[$field_meta])*
            #[inline]
            pub fn $field(&self) -> $type {
                $crate::field::Value::read(&self.0, $start..$end)
            }

            #[inline]
            pub fn [<set_ $field>](&mut self, value: $type) {
                $crate::field::Value::write(value, &mut self.0, $start..$end);
            }

            #[inline]
            #[must_use]
            pub fn [<with_ $field>](mut self, value: $type) -> Self {
                self.[<set_ $field>](value);
                self
            }
        )*}

        impl $crate::Layout for $name {
            const SIZE: usize = $size;
            const FIELDS: &'static [$crate::Field] = &[$(Self::[<$field:upper>]),*];

            #[inline]
            fn decode(bytes: &[u8]) -> Result<Self, $crate::Truncated> {
                let short = $crate::Truncated { layout: stringify!($name), needed: $size, found: bytes.len() };
                bytes.first_chunk().copied().map(Self).ok_or(short)
            }

            #[inline]
            fn bytes(&self) -> &[u8] {
                &self.0
            }

            #[inline]
            fn bytes_mut(&mut self) -> &mut [u8] {
                &mut self.0
            }
        }

        $(impl $crate::Attribute for $name {
            const ID: $crate::AttributeId = $crate::AttributeId::$id;
        })?

        impl Default for $name {
            fn default() -> Self {
                Self([0; $size])
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.debug_struct(stringify!($name))$(.field(stringify!($field), &self.$field()))*.finish()
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                hex::serialize(self.0, serializer)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let mut bytes = [0; $size];
                let text = String::deserialize(deserializer)?;
                hex::decode_to_slice(text, &mut bytes).map_err(serde::de::Error::custom)?;
                Ok(Self(bytes))
            }
        }

        $crate::field::transparent_value!($name);
    }};
}
pub(crate) use layout;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_write_changes_its_own_bits_and_no_other(
            before: [u8; 32], start in 0..128usize, width in 1..=64usize, value: u64,
        ) {
            let mut after = before;
            value.write(&mut after, start..start + width);
            prop_assert_eq!(u64::read(&after, start..start + width), value & (u64::MAX >> (64 - width)));
            for bit in (0..256).filter(|bit| !(start..start + width).contains(bit)) {
                prop_assert_eq!(before[bit / 8] & 0x80 >> (bit % 8), after[bit / 8] & 0x80 >> (bit % 8));
            }
        }
    }

    #[test]
    fn a_wide_field_is_compared_to_its_last_bit() {
        let field = Field { name: "wide", bits: 4..140 };
        let mut other = [0; 18];
        other[17] = 0x0F;
        assert!(field.agrees(&[0; 18], &other));
        other[17] = 0x10;
        assert!(!field.agrees(&[0; 18], &other));
    }
}
