//! The shortest routes to one switch that never go down and then up.

use crate::graph::{Channel, Graph, NONE};

/// Whichever of its exits each switch takes, the result is legal and as short as these choices allow.
pub struct Choices {
    /// Nearest first, from the destination itself.
    pub order: Vec<u32>,
    places: Vec<Place>,
    /// Channel and next switch.
    exits: Vec<(u32, u32)>,
}

#[derive(Clone, Copy)]
struct Place {
    rank: u32,
    distance: u32,
    first_exit: u32,
    exit_count: u8,
    /// It has a route that only goes down.
    may_descend: bool,
    /// Packets may arrive from above. A table cannot tell them from others, so all go down.
    must_descend: bool,
}

impl Choices {
    /// A step to a greater rank goes down.
    pub fn towards(graph: &Graph, ranks: &[u32], home: u32) -> Self {
        let unseen = Place {
            rank: 0,
            distance: NONE,
            first_exit: 0,
            exit_count: 0,
            may_descend: false,
            must_descend: false,
        };
        let mut places: Vec<Place> = ranks.iter().map(|&rank| Place { rank, ..unseen }).collect();
        places[home as usize] = Place { distance: 0, may_descend: true, ..places[home as usize] };
        let (mut order, mut exits) =
            (Vec::with_capacity(graph.len()), Vec::with_capacity(graph.channels.len() / 2));
        order.push(home);
        let mut done = 0;
        while let Some(&switch) = order.get(done) {
            done += 1;
            let (mut place, rank, first) = (places[switch as usize], ranks[switch as usize], exits.len());
            for (link, channel) in graph.links(switch).iter().zip(graph.exits(switch)) {
                let other = &mut places[link.to as usize];
                if other.distance > place.distance {
                    let comes_down = other.rank < rank;
                    if !comes_down || place.may_descend {
                        if other.distance == NONE {
                            other.distance = place.distance + 1;
                            order.push(link.to);
                        }
                        other.may_descend |= comes_down;
                        place.must_descend |= comes_down;
                    }
                } else if other.distance + 1 == place.distance && (other.rank <= rank || other.may_descend) {
                    exits.push((channel, link.to));
                }
            }
            if place.must_descend {
                let all = exits.split_off(first);
                exits.extend(all.into_iter().filter(|&(_, next)| ranks[next as usize] > rank));
            }
            places[switch as usize] =
                Place { first_exit: first as u32, exit_count: (exits.len() - first) as u8, ..place };
        }
        Self { order, places, exits }
    }

    #[inline]
    pub fn exits(&self, switch: u32) -> &[(u32, u32)] {
        let place = self.places[switch as usize];
        &self.exits[place.first_exit as usize..][..place.exit_count.into()]
    }

    pub fn exit_count(&self) -> usize {
        self.exits.len()
    }

    #[inline]
    pub fn distance(&self, switch: u32) -> u32 {
        self.places[switch as usize].distance
    }

    /// Whether the switch at the far end of `link` has the way back among its exits.
    #[inline]
    pub fn is_fed_by(&self, link: &Channel) -> bool {
        let (near, far) = (self.places[link.from as usize], self.places[link.to as usize]);
        let comes_down = far.rank < near.rank;
        far.distance == near.distance + 1 && if comes_down { near.may_descend } else { !far.must_descend }
    }
}
