//! The verifier. It knows nothing of the engines: it follows the tables as packets would.

use rayon::prelude::*;
use weft_fabric::policy::{EngineName, RoutingPolicy};
use weft_mad::Lid;

use crate::column::{Column, Tile};
use crate::dependencies::Turns;
use crate::graph::NONE;
use crate::network::{Kind, Network, Target};
use crate::tables::Tables;
use crate::{Input, RoutingError};

/// Why tables may not be used.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Violation {
    #[error("packets from {switch} do not reach LID {lid} of {port}")]
    Unreachable { switch: String, lid: Lid, port: String },
    #[error("the routes have a credit loop through {}", .ports.join(", "))]
    CreditLoop { ports: Vec<String> },
    #[error("the paths from {switch} have no service level")]
    NoLevel { switch: String },
    #[error("service level {level} has no lane to itself on some link")]
    NoLane { level: u8 },
    #[error(transparent)]
    Unroutable(#[from] RoutingError),
}

/// Checks the tables in `input.fabric`: every adapter reaches every LID, every switch reaches every adapter and
/// the SM, and traffic between adapters has no credit loop. A route over an avoided link counts as broken.
pub fn verify(input: &Input) -> Result<(), Violation> {
    let network = Network::new(input)?;
    Survey::of(&network, &Tables::programmed(&network), &network.targets).judge(&network, false).map(drop)
}

/// Whether the operator asked for `minhop` or `file`, and accepts its credit loops.
pub fn tolerates_credit_loops(policy: &RoutingPolicy) -> bool {
    policy.allow_credit_loops
        && policy.engines.iter().any(|engine| matches!(engine, EngineName::Minhop | EngineName::File))
}

/// What the tables do with every packet that may be sent.
pub struct Survey {
    /// Each LID that some switch must reach and does not, with the first such switch; in order of LID.
    pub broken: Vec<(Target, u32)>,
    /// Those taken by adapters' packets that arrive.
    pub turns: Turns,
    /// By channel: pairs of hosts, counted by base LID.
    pub paths: Vec<u64>,
}

impl Survey {
    pub fn of(network: &Network, tables: &Tables, targets: &[Target]) -> Self {
        let mut targets = targets.to_vec();
        targets.sort_unstable_by_key(|target| target.lid);
        let share = targets.len().div_ceil(2 * rayon::current_num_threads()).max(256);
        let parts = targets.par_chunks(share).map(|targets| Self::of_some(network, tables, targets));
        parts.reduce_with(Self::merge).unwrap_or_else(|| Self::of_some(network, tables, &[]))
    }

    fn of_some(network: &Network, tables: &Tables, targets: &[Target]) -> Self {
        let graph = &network.graph;
        let (mut broken, mut turns, mut paths) =
            (Vec::new(), Turns::new(graph), vec![0; graph.channels.len()]);
        let (mut column, mut tile) = (Column::new(graph), Tile::new(graph));
        for target in targets {
            tile.follow(graph, tables, target, &mut column);
            if !column.is_whole() {
                let lost = column.lost().find(|&switch| network.must_reach(switch, target));
                broken.extend(lost.map(|switch| (*target, switch)));
            }
            if target.kind != Kind::Switch {
                let counts = u64::from(target.kind == Kind::Host && target.offset == 0);
                column.carry(network, |step, onward, hosts| {
                    paths[step.channel as usize] += counts * u64::from(hosts);
                    if onward != NONE {
                        turns.insert(graph.turn(step, onward));
                    }
                });
            }
        }
        Self { broken, turns, paths }
    }

    fn merge(mut self, other: Self) -> Self {
        self.broken.extend(other.broken);
        self.turns.extend(&other.turns);
        self.paths.iter_mut().zip(other.paths).for_each(|(paths, more)| *paths += more);
        self
    }

    /// Returns whether there is a credit loop, which is a violation unless `tolerant`.
    pub fn judge(&self, network: &Network, tolerant: bool) -> Result<bool, Violation> {
        if let Some(&(target, switch)) = self.broken.first() {
            return Err(Violation::Unreachable {
                switch: network.name(switch),
                lid: target.lid,
                port: network.fabric.describe(network.port(&target)),
            });
        }
        match self.turns.sorted_channels(&network.graph) {
            Ok(_) => Ok(false),
            Err(_) if tolerant => Ok(true),
            Err(cycle) => {
                let describe = |channel| network.fabric.describe(network.graph.port(channel));
                let mut ports: Vec<String> = cycle.iter().copied().take(6).map(describe).collect();
                ports.extend((cycle.len() > 6).then(|| format!("and {} more", cycle.len() - 6)));
                Err(Violation::CreditLoop { ports })
            }
        }
    }
}
