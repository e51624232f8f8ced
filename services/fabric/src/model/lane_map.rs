//! The service level of the paths between each two switches, where routes need more than one lane.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use weft_mad::NodeGuid;

use super::{Fabric, PortId};

/// A pair has one level for both directions, since a reply travels on the level of its request.
///
/// Each switch has a row, with a level for every earlier one. So a switch that joins only adds a row, and the first
/// rows of a map are a map too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<LaneRow>", into = "Vec<LaneRow>")]
pub struct LaneMap {
    rows: Vec<LaneRow>,
    places: FxHashMap<NodeGuid, usize>,
    /// A bit for each level in the rows.
    levels: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaneRow {
    pub switch: NodeGuid,
    /// A hexadecimal digit for each earlier row.
    pub levels: String,
}

impl LaneMap {
    /// Adds `switch`, with the level that `level` gives for each earlier one. Panics if it has a row already.
    pub fn push(&mut self, switch: NodeGuid, level: impl Fn(NodeGuid) -> u8) {
        let digit = |row: &LaneRow| char::from_digit(level(row.switch).into(), 16).expect("a service level");
        let levels = self.rows.iter().map(digit).collect();
        self.push_row(LaneRow { switch, levels }).expect("a new switch");
    }

    pub fn push_row(&mut self, row: LaneRow) -> Result<(), &'static str> {
        let levels = row.levels.chars().try_fold(0, |levels, digit| Some(levels | 1 << digit.to_digit(16)?));
        let levels: u16 = levels
            .filter(|_| row.levels.len() == self.rows.len() && !self.places.contains_key(&row.switch))
            .ok_or("a row of lanes needs a new switch, and one digit for each earlier row")?;
        self.levels |= levels;
        self.places.insert(row.switch, self.rows.len());
        self.rows.push(row);
        Ok(())
    }

    pub fn rows(&self) -> &[LaneRow] {
        &self.rows
    }

    /// The number of the row of `switch`.
    pub fn place(&self, switch: NodeGuid) -> Option<usize> {
        self.places.get(&switch).copied()
    }

    /// By the numbers of two rows. A path within one switch has no lane.
    #[inline]
    pub fn level_at(&self, one: usize, other: usize) -> Option<u8> {
        let digit = *self.rows.get(one.max(other))?.levels.as_bytes().get(one.min(other))?;
        char::from(digit).to_digit(16).map(|level| level as u8)
    }

    pub fn level(&self, one: NodeGuid, other: NodeGuid) -> Option<u8> {
        self.level_at(self.place(one)?, self.place(other)?)
    }

    /// For two end ports, by the switches that they are on or cabled to.
    pub fn between(&self, fabric: &Fabric, one: PortId, other: PortId) -> Option<u8> {
        let switch = |port: PortId| fabric.node(fabric.port(port).peer.unwrap_or(port).node).guid();
        self.level(switch(one), switch(other))
    }

    /// Those in use, in order.
    pub fn levels(&self) -> impl Iterator<Item = u8> + use<> {
        let levels = self.levels;
        (0..16).filter(move |level| levels >> level & 1 != 0)
    }
}

impl TryFrom<Vec<LaneRow>> for LaneMap {
    type Error = &'static str;

    fn try_from(rows: Vec<LaneRow>) -> Result<Self, Self::Error> {
        let mut map = Self::default();
        rows.into_iter().try_for_each(|row| map.push_row(row)).map(|()| map)
    }
}

impl From<LaneMap> for Vec<LaneRow> {
    fn from(map: LaneMap) -> Self {
        map.rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pair_has_one_level_both_ways_and_a_damaged_row_is_refused() {
        let mut map = LaneMap::default();
        (1..=3).for_each(|guid| map.push(NodeGuid(guid), |earlier| (4 * guid + earlier.0) as u8));
        let level = |one, other| map.level(NodeGuid(one), NodeGuid(other));
        assert_eq!([level(1, 3), level(3, 1), level(2, 2), level(1, 4)], [Some(13), Some(13), None, None]);
        assert_eq!(Vec::from_iter(map.levels()), [9, 13, 14]);

        let json = serde_json::to_string(&map).unwrap();
        assert_eq!(serde_json::from_str::<LaneMap>(&json).unwrap(), map);
        for damaged in ["d", "dg", "dee", "é"] {
            assert!(serde_json::from_str::<LaneMap>(&json.replace("de", damaged)).is_err(), "{damaged}");
        }
    }
}
