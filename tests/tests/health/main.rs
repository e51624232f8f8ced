//! Counters, the expected fabric, the history and the runbooks, through the command line.

mod commands;
mod counters;
mod runbooks;

use weft_tests::Worker;

fn simulation(arguments: &[&str]) -> Worker {
    let worker = Worker::start(&[&["--simulate", "tree-32"], arguments].concat());
    worker.wait_until_settled();
    worker
}

/// The first cell of each row of a table.
fn first_column(table: &str) -> Vec<&str> {
    table.lines().skip(1).map_while(|line| line.split_whitespace().next()).collect()
}
