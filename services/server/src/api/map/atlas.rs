//! The map's nodes, each with the revision at which it last changed, so that a caller gets only what it lacks.

use std::collections::BTreeMap;

use weft_api::v1::MapNode;

#[derive(Default)]
pub struct Atlas {
    revision: u64,
    /// The last revision at which a node was dropped. Whoever has an earlier one needs the whole.
    shrunk_at: u64,
    nodes: BTreeMap<u64, (u64, MapNode)>,
}

impl Atlas {
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn update(&mut self, nodes: BTreeMap<u64, MapNode>) {
        let (next, count) = (self.revision + 1, self.nodes.len());
        self.nodes.retain(|id, _| nodes.contains_key(id));
        if self.nodes.len() < count {
            (self.revision, self.shrunk_at) = (next, next);
        }
        for (id, node) in nodes {
            if self.nodes.get(&id).is_none_or(|(_, old)| *old != node) {
                self.nodes.insert(id, (next, node));
                self.revision = next;
            }
        }
    }

    /// Whether the nodes are all that there are, and the nodes.
    pub fn since(&self, known: Option<u64>) -> (bool, Vec<MapNode>) {
        let known = known.filter(|known| (self.shrunk_at..=self.revision).contains(known));
        if known == Some(self.revision) {
            return (false, Vec::new());
        }
        let newer = self.nodes.values().filter(|&&(changed, _)| Some(changed) > known);
        (known.is_none(), newer.map(|(_, node)| node.clone()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nodes(names: &[(u64, &str)]) -> BTreeMap<u64, MapNode> {
        let node =
            |&(id, name): &(u64, &str)| MapNode { id, display_name: name.into(), ..MapNode::default() };
        names.iter().map(|entry| (entry.0, node(entry))).collect()
    }

    #[test]
    fn a_caller_gets_what_has_changed_or_the_whole_if_something_has_gone() {
        let mut atlas = Atlas::default();
        let ids = |atlas: &Atlas, known| {
            let (whole, nodes) = atlas.since(known);
            (whole, Vec::from_iter(nodes.iter().map(|node| node.id)))
        };
        atlas.update(nodes(&[(1, "a"), (2, "b")]));
        atlas.update(nodes(&[(1, "a"), (2, "b")]));
        assert_eq!(atlas.revision(), 1);
        atlas.update(nodes(&[(1, "a"), (2, "renamed"), (3, "new")]));
        assert_eq!(ids(&atlas, None), (true, vec![1, 2, 3]));
        assert_eq!(ids(&atlas, Some(1)), (false, vec![2, 3]));
        assert_eq!(ids(&atlas, Some(2)), (false, vec![]));
        assert_eq!(ids(&atlas, Some(9)), (true, vec![1, 2, 3]));

        atlas.update(nodes(&[(1, "a"), (3, "new")]));
        assert_eq!(ids(&atlas, Some(2)), (true, vec![1, 3]));
        assert_eq!(ids(&atlas, Some(3)), (false, vec![]));
    }
}
