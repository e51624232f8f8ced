//! The shortest routes to one switch that never go down and then up.

use crate::graph::{Channel, Graph, NONE, Step};
use crate::network::Network;

/// Whichever of its exits each switch takes, the result is legal.
pub struct Choices {
    /// Nearest first, from the destination itself.
    pub order: Vec<u32>,
    places: Vec<Place>,
    exits: Vec<Step>,
}

#[derive(Clone, Copy)]
struct Place {
    rank: u32,
    distance: u32,
    first_exit: u32,
    exit_count: u8,
    /// All its exits go down, so it may take packets from above: a table cannot tell those from others.
    descends: bool,
}

impl Choices {
    /// A step to a greater rank goes down.
    pub fn towards(network: &Network, ranks: &[u32], home: u32) -> Self {
        let graph = &network.graph;
        let unseen = |&rank| Place { rank, distance: NONE, first_exit: 0, exit_count: 0, descends: false };
        let mut choices = Self {
            order: Vec::with_capacity(graph.len()),
            places: ranks.iter().map(unseen).collect(),
            exits: Vec::with_capacity(graph.channels.len() / 2),
        };
        choices.places[home as usize].distance = 0;
        choices.order.push(home);
        let mut done = 0;
        while done < choices.order.len() {
            let layer = done..choices.order.len();
            done = layer.end;
            let mut undecided = Vec::new();
            for index in layer {
                let switch = choices.order[index];
                let has_way_down = choices.find_exits(graph, switch);
                let place = choices.places[switch as usize];
                undecided.extend((has_way_down && !place.descends).then_some((place.rank, switch)));
                if choices.order.len() < graph.len() {
                    choices.invite(graph, switch);
                }
            }
            // A switch gives up its ways up only for one above it that has found no other way as short, and only if
            // hosts gain by that. The rest can go round by the root.
            undecided.sort_unstable();
            for (rank, switch) in undecided {
                let has_waiting_hosts = |at: u32| choices.distance(at) == NONE && network.hosts(at) > 0;
                let gains = |at: u32| {
                    choices.distance(at) == NONE
                        && ranks[at as usize] < rank
                        && (has_waiting_hosts(at)
                            || graph.links(at).iter().any(|link| has_waiting_hosts(link.to)))
                };
                if graph.links(switch).iter().any(|link| gains(link.to)) {
                    choices.keep_ways_down(switch);
                    choices.invite(graph, switch);
                }
            }
        }
        choices
    }

    /// Returns whether one of them goes down.
    fn find_exits(&mut self, graph: &Graph, switch: u32) -> bool {
        let (place, first) = (self.places[switch as usize], self.exits.len());
        let (mut count, mut ways_down) = (0, 0);
        self.exits.resize(first + graph.links(switch).len(), Step::NOWHERE);
        let exits = &mut self.exits[first..];
        // Written without a branch, which no processor could predict.
        for (link, channel) in graph.links(switch).iter().zip(graph.exits(switch)) {
            let next = self.places[link.to as usize];
            let goes_down = next.rank > place.rank;
            let is_exit = (next.distance < place.distance)
                & (next.distance.wrapping_add(1) == place.distance)
                & (next.descends | !goes_down);
            exits[count] = Step { channel, to: link.to };
            count += usize::from(is_exit);
            ways_down += usize::from(is_exit & goes_down);
        }
        self.exits.truncate(first + count);
        self.places[switch as usize] = Place {
            first_exit: first as u32,
            exit_count: count as u8,
            descends: ways_down == count,
            ..place
        };
        ways_down > 0
    }

    fn keep_ways_down(&mut self, switch: u32) {
        let place = self.places[switch as usize];
        let mut down = self.exits(switch).to_vec();
        down.retain(|exit| self.places[exit.to as usize].rank > place.rank);
        self.exits[place.first_exit as usize..][..down.len()].copy_from_slice(&down);
        self.places[switch as usize] = Place { exit_count: down.len() as u8, descends: true, ..place };
    }

    fn invite(&mut self, graph: &Graph, switch: u32) {
        let place = self.places[switch as usize];
        for link in graph.links(switch) {
            let other = &mut self.places[link.to as usize];
            if other.distance == NONE && (place.descends || other.rank >= place.rank) {
                other.distance = place.distance + 1;
                self.order.push(link.to);
            }
        }
    }

    #[inline]
    pub fn exits(&self, switch: u32) -> &[Step] {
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
        far.distance == near.distance + 1 && if far.rank < near.rank { near.descends } else { !far.descends }
    }
}
