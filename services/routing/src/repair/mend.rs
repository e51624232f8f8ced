//! Reconnects the switches whose packets to one LID no longer arrive.

use crate::column::Column;
use crate::dependencies::Dependencies;
use crate::graph::NONE;
use crate::load::Loads;
use crate::network::{Kind, Network, Target};

pub struct Mender<'m, 'a> {
    pub network: &'a Network<'a>,
    pub loads: &'m mut Loads,
    /// Each new route from an adapter becomes a user of all its turns. `None` where credit loops are tolerated.
    pub dependencies: Option<&'m mut Dependencies<'a>>,
}

impl Mender<'_, '_> {
    /// Attaches the `lost` switches to `column`, and says whether that left none with adapters. A lost switch keeps
    /// the exit that `column` has for it, where that is among its shortest ways.
    pub fn mend(&mut self, target: &Target, column: &mut Column, lost: &[u32]) -> bool {
        let (sources, mut left) = (&self.network.sources, lost.to_vec());
        if target.kind != Kind::Switch && self.dependencies.is_some() {
            self.reconnect(target, column, &mut left, true);
            // Turns that no adapter's packets take need not stand in the way of later ones.
            for &switch in lost.iter().filter(|&&switch| !sources[switch as usize].live) {
                if let (Some(dependencies), Some(_)) = (&mut self.dependencies, column.hops(switch)) {
                    dependencies.release_path(&column.path(switch).collect::<Vec<_>>());
                }
            }
            if left.iter().any(|&switch| sources[switch as usize].live) {
                return false;
            }
        }
        self.reconnect(target, column, &mut left, false);
        true
    }

    /// Works outwards from the destination. Each route adds its load at once, so that the next goes elsewhere. A
    /// new exit also books the load that will follow it, or all switches without hosts would take the same one.
    fn reconnect(&mut self, target: &Target, column: &mut Column, lost: &mut Vec<u32>, checked: bool) {
        let graph = &self.network.graph;
        let mut furthest = column.order.iter().filter_map(|&switch| column.hops(switch)).max().unwrap_or(0);
        let (mut hops, mut exits) = (0, Vec::new());
        let is_weighed = target.kind == Kind::Host && !lost.is_empty();
        let followers = is_weighed.then(|| self.followers(column, lost, furthest));
        let mut booked = Vec::new();
        while hops <= furthest && !lost.is_empty() {
            lost.retain(|&switch| {
                let is_next = |&exit: &u32| column.hops(graph.channel(exit).to) == Some(hops);
                let mut chosen = Some(column.exit(switch))
                    .filter(|exit| *exit != NONE && is_next(exit) && (!checked || self.hold(column, *exit)));
                if chosen.is_none() {
                    exits.clear();
                    exits.extend(
                        graph.exits(switch).filter(is_next).map(|exit| (self.cost(column, exit), exit)),
                    );
                    exits.sort_unstable();
                    chosen =
                        exits.iter().map(|&(_, exit)| exit).find(|&exit| !checked || self.hold(column, exit));
                }
                let Some(exit) = chosen else { return true };
                let is_new = exit != column.exit(switch);
                column.attach(switch, graph.step(exit));
                furthest = furthest.max(hops + 1);
                if let Some(followers) = &followers {
                    let following = if is_new { followers[switch as usize] } else { 0 };
                    for channel in column.path(switch) {
                        self.loads.add_paths(channel, self.network.hosts(switch) + following);
                        booked.extend((following > 0).then_some((channel, following)));
                    }
                }
                false
            });
            hops += 1;
        }
        booked.into_iter().for_each(|(channel, count)| self.loads.remove_paths(channel, count));
    }

    /// By lost switch: the hosts of other switches whose present exits lead to it, and stay among their shortest ways.
    fn followers(&self, column: &Column, lost: &[u32], mut furthest: u32) -> Vec<u32> {
        let graph = &self.network.graph;
        let mut distances = vec![NONE; graph.len()];
        column
            .order
            .iter()
            .for_each(|&switch| distances[switch as usize] = column.hops(switch).unwrap_or(NONE));
        let (mut lost, mut keepers, mut hops) = (lost.to_vec(), Vec::new(), 0);
        while hops <= furthest && !lost.is_empty() {
            lost.retain(|&switch| {
                let is_next = |to: u32| distances.get(to as usize) == Some(&hops);
                let next = column.steps[switch as usize].to;
                if is_next(next) {
                    keepers.push((switch, next));
                } else if !graph.links(switch).iter().any(|link| is_next(link.to)) {
                    return true;
                }
                (distances[switch as usize], furthest) = (hops + 1, furthest.max(hops + 1));
                false
            });
            hops += 1;
        }
        let mut followers = vec![0; graph.len()];
        for &(switch, next) in keepers.iter().rev() {
            followers[next as usize] += followers[switch as usize] + self.network.hosts(switch);
        }
        followers
    }

    /// Squares, so that the busiest link on the way counts most.
    fn cost(&self, column: &Column, exit: u32) -> u128 {
        let path = column.path(self.network.graph.channel(exit).to).chain([exit]);
        path.map(|channel| u128::from(self.loads.cost(channel)).pow(2)).sum()
    }

    /// Admits the turns of the route that begins with `exit`.
    fn hold(&mut self, column: &Column, exit: u32) -> bool {
        let path: Vec<u32> =
            [exit].into_iter().chain(column.path(self.network.graph.channel(exit).to)).collect();
        self.dependencies.as_mut().is_none_or(|dependencies| dependencies.admit_path(&path))
    }
}
