//! What masters have seen of the fabric: a record for the cables of each switch, and one for accepted problems.

use std::collections::BTreeMap;

use weft_fabric::cabling::{Bundle, Cabling};

use super::{decode, encode};
use crate::{Change, Entry, Result, Store, keys};

pub async fn load_seen(store: &dyn Store) -> Result<Seen> {
    Ok(Seen::read(&store.list(keys::SEEN).await?.entries))
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Seen {
    pub cabling: Cabling,
    /// In the manager's own encoding.
    pub accepted: Vec<u8>,
}

impl Seen {
    /// A damaged record is passed over: the fabric shows its cables again, and it is then written anew.
    pub(crate) fn read(entries: &[Entry]) -> Self {
        let bundle = |entry: &Entry| {
            let bundle = Bundle(entry.key.strip_prefix(keys::SEEN_CABLES)?.parse().ok()?);
            Some((bundle, decode(&entry.key, &entry.value).ok()?))
        };
        let accepted = entries.iter().find(|entry| entry.key == keys::ACCEPTED);
        Self {
            cabling: Cabling { bundles: BTreeMap::from_iter(entries.iter().filter_map(bundle)).into() },
            accepted: accepted.map(|entry| entry.value.clone()).unwrap_or_default(),
        }
    }

    pub(crate) fn changes(&self, new: &Self) -> Vec<Change> {
        let bundles = self.cabling.bundles.changes(&new.cabling.bundles).map(|(bundle, _, cables)| {
            Change::put_or_delete(format!("{}{}", keys::SEEN_CABLES, bundle.0), cables.map(encode))
        });
        let accepted =
            (self.accepted != new.accepted).then(|| Some(new.accepted.clone()).filter(|it| !it.is_empty()));
        bundles.chain(accepted.map(|value| Change::put_or_delete(keys::ACCEPTED.into(), value))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CABLES: &str = r#"[{"ends":[{"guid":"0x0002c90300001200","name":"leaf-3","port":1,"is_switch":true},{"guid":"0x0002c90300001234","name":"gpu01 mlx5_0","port":1,"port_guid":"0x0002c90300001235"}],"megabits":200000}]"#;

    #[test]
    fn version_1_reads_and_writes_as_it_was_released_and_a_damaged_record_is_passed_over() {
        let entry =
            |key: &str, value: &str| Entry { key: key.into(), value: value.into(), created: 1, lease: None };
        let seen = Seen::read(&[entry("seen/1/cables/7", CABLES), entry("seen/1/cables/8", "[{")]);
        let changes = Seen::default().changes(&seen);
        assert!(
            matches!(&changes[..], [Change::Put { key, value, .. }] if key == "seen/1/cables/7" && value == CABLES.as_bytes())
        );
    }
}
