//! The table of docs/performance.md.

use std::fmt::Display;

use itertools::Itertools;
use weft_tests::table::{Table, seconds};

use crate::disturbance::Cost;

/// One row for each event and manager, with the least and the most of its rounds.
pub fn table(costs: &[Cost]) -> impl Display {
    let heads = ["Event", "Manager afterwards", "Pings lost", "Seconds until a new neighbour resolves"];
    let mut table = Table::new("What hosts notice", heads);
    let subject = |cost: &Cost| (cost.event, cost.manager.name());
    for (event, manager) in costs.iter().map(subject).unique() {
        let rounds = || costs.iter().filter(|cost| subject(cost) == (event, manager));
        table.push([
            event.into(),
            manager.into(),
            range(rounds().map(|cost| cost.pings_lost), |count| count.to_string()),
            range(rounds().map(|cost| cost.longest_resolution), seconds),
        ]);
    }
    table
}

fn range<T: Ord + Clone>(values: impl Iterator<Item = T>, show: impl Fn(T) -> String) -> String {
    values.minmax().into_option().into_iter().flat_map(<[T; 2]>::from).map(show).dedup().join(" to ")
}
