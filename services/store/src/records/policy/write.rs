//! From a change of policy to changes of records.

use serde::Serialize;
use weft_fabric::Policy;
use weft_fabric::policy::{Amendment, Member, Partition};

use super::{
    API_PARTITIONS, CABLING, FILE_PARTITIONS, LFTS, Layout, NODE_NAMES, PINNED_LIDS, PORTS, SETTINGS, Terms,
};
use crate::Change;
use crate::records::encode;

/// A longer record goes on under `NAME+0001` and so forth.
const PART_BYTES: usize = 256 << 10;
/// As many as fit one transaction, with room to spare.
const MOST_AMENDMENTS: usize = Change::MOST - 48;

impl Layout {
    /// What turns the records of `old` into those of `new`. The layout is then that of `new`.
    pub fn changes(&mut self, old: Option<&Policy>, new: &Policy) -> Vec<Change> {
        let mut writing = Writing { prefix: self.slot.prefix(), layout: self, changes: Vec::new() };
        let settings = new.without_tables();
        if old.is_none_or(|old| old.without_tables() != settings) {
            writing.record(SETTINGS.to_owned(), Some(&settings));
        }
        let empty = Policy::default();
        let old = old.unwrap_or(&empty);
        for (key, old, new) in old.file_layer().changes(new.file_layer()) {
            writing.partition(format!("{FILE_PARTITIONS}/{key}"), old, new);
        }
        for (key, old, new) in old.api_partitions.changes(&new.api_partitions) {
            writing.partition(format!("{API_PARTITIONS}/{key}"), old, new);
        }
        for (port, _, settings) in old.ports.changes(&new.ports) {
            writing.record(format!("{PORTS}/{}/{}", port.node, port.number), settings);
        }
        for (port, _, lid) in old.pinned_lids.changes(&new.pinned_lids) {
            writing.record(format!("{PINNED_LIDS}/{port}"), lid);
        }
        if old.routing.lfts != new.routing.lfts {
            writing.record(LFTS.to_owned(), Some(&new.routing.lfts).filter(|lfts| !lfts.is_empty()));
        }
        for (node, _, name) in old.node_names.changes(&new.node_names) {
            writing.record(format!("{NODE_NAMES}/{node}"), name);
        }
        for (bundle, _, cables) in old.cabling.bundles.changes(&new.cabling.bundles) {
            writing.record(format!("{CABLING}/{}", bundle.0), cables);
        }
        writing.changes
    }
}

struct Writing<'a> {
    layout: &'a mut Layout,
    prefix: String,
    changes: Vec<Change>,
}

impl Writing<'_> {
    fn record(&mut self, name: String, value: Option<&impl Serialize>) {
        let bytes = value.map(encode).unwrap_or_default();
        let mut parts = bytes.chunks(PART_BYTES);
        let (stored, wanted) = (self.layout.parts.remove(&name).unwrap_or(1), parts.len());
        for index in 0..stored.max(wanted) {
            let suffix = if index == 0 { String::new() } else { format!("+{index:04}") };
            let key = format!("{}{name}{suffix}", self.prefix);
            self.changes.push(Change::put_or_delete(key, parts.next().map(<[u8]>::to_vec)));
        }
        if wanted > 1 {
            self.layout.parts.insert(name, wanted);
        }
    }

    fn partition(&mut self, name: String, old: Option<&Partition>, new: Option<&Partition>) {
        if let Some((old, new)) = old.zip(new)
            && let Some(amendments) = old.amendments(new)
            // An amendment has a key of its own, so it takes about twice the room of a member in a list.
            && amendments.len() <= MOST_AMENDMENTS.min(new.members.len() / 2)
        {
            return self.amend(name, old, amendments);
        }
        if self.layout.amended.remove(&name).is_some() {
            self.changes.push(Change::DeletePrefix(format!("{}{name}/", self.prefix)));
        }
        self.record(name, new);
    }

    /// An amendment that would say what the record says is deleted, so members that come and go leave nothing.
    fn amend(&mut self, name: String, old: &Partition, amendments: Vec<Amendment>) {
        let prefix = format!("{}{name}/", self.prefix);
        let listed = &self.layout.amended.entry(name).or_insert_with(|| old.clone()).members;
        for (selector, member) in amendments {
            let index = listed.binary_search_by_key(&selector, |member| member.selector).ok();
            let terms = member.map(|Member { membership, index0, .. }| Terms { membership, index0 });
            let value = (member != index.map(|index| listed[index])).then(|| encode(&terms));
            self.changes.push(Change::put_or_delete(format!("{prefix}{selector}"), value));
        }
    }
}
