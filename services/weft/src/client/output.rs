//! Text for people.

use std::fmt::Display;
use std::time::Duration;

use comfy_table::presets::NOTHING;
use comfy_table::{Attribute, Cell, Color, Table};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use weft_api::v1;
use weft_mad::printable;

/// Aligned columns without borders, so that `grep` and `sort` work on them.
fn columns<const N: usize>(rows: impl IntoIterator<Item = [Cell; N]>) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING).add_rows(rows).style_text_only();
    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        table.force_no_tty();
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let cell = |title: &str, text: &str| {
        let cell = Cell::new(if text.is_empty() { "-".to_owned() } else { printable(text) });
        colour(title, text).into_iter().fold(cell, Cell::fg)
    };
    let rows = rows.into_iter().map(|row| std::array::from_fn(|index| cell(header[index], &row[index])));
    columns(
        [header.map(|title| Cell::new(title.to_uppercase()).add_attribute(Attribute::Bold))]
            .into_iter()
            .chain(rows),
    )
}

/// It shows only on a terminal, and says nothing that the word does not.
fn colour(title: &str, text: &str) -> Option<Color> {
    match (title, text) {
        (_, "") | ("Kind", "adapter" | "switch" | "router" | "aggregation") => None,
        ("State" | "Condition" | "Role", "active" | "sound" | "master" | "standby") => Some(Color::DarkGreen),
        ("State" | "Condition", "disabled" | "failing" | "dropping") | ("Kind", _) => Some(Color::Red),
        ("Problem", kinds) if !kinds.contains(';') => Some(Color::Red),
        ("State" | "Condition" | "Role" | "Settings", _) => Some(Color::DarkYellow),
        _ => None,
    }
}

/// A label and a value on each line. Empty values are left out.
pub fn fields<'a>(lines: impl IntoIterator<Item = (&'a str, String)>) -> String {
    columns(
        lines
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(label, value)| [Cell::new(label), Cell::new(printable(&value))]),
    )
}

/// In order of name, with `host-9` before `host-10`. Items of one name keep their order.
pub fn sorted<T>(items: &[T], name: impl Fn(&T) -> String) -> impl Iterator<Item = &T> {
    let runs = |name: &[u8]| -> Vec<(usize, Vec<u8>)> {
        let runs = name.chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit());
        runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run.to_vec())).collect()
    };
    let mut items = Vec::from_iter(items);
    items.sort_by_cached_key(|item| runs(name(item).as_bytes()));
    items.into_iter()
}

/// An enumeration's value as JSON spells it.
pub fn word(value: impl Serialize) -> String {
    let word = serde_json::to_value(value).ok().and_then(|name| name.as_str().map(str::to_owned));
    word.filter(|word| word != "unspecified").unwrap_or_default()
}

pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

pub fn count(number: impl Into<u64>, noun: &str) -> String {
    match number.into() {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}{}", if noun.ends_with('h') { "es" } else { "s" }),
    }
}

pub fn unless_zero(number: u32) -> String {
    if number == 0 { String::new() } else { number.to_string() }
}

pub fn when(condition: bool, text: &str) -> String {
    if condition { text.to_owned() } else { String::new() }
}

pub fn gigabits(megabits: u32) -> String {
    format!("{} Gb/s", f64::from(megabits) / 1000.0)
}

pub fn signalling(width: u32, speed: &str, megabits: u32) -> String {
    when(width != 0, &format!("{width}x {speed}, {}", gigabits(megabits)))
}

/// In the form in which commands take a port.
pub fn port_name(node_name: &str, node_guid: &str, number: u32) -> String {
    format!("{}/{number}", if node_name.is_empty() { node_guid } else { node_name })
}

pub fn reference(port: &Option<v1::PortReference>) -> String {
    port.as_ref()
        .map(|port| port_name(&port.node_display_name, &port.node_guid, port.number))
        .unwrap_or_default()
}

pub fn sweep(sweep: &v1::Sweep) -> String {
    let duration = sweep.duration.and_then(|duration| Duration::try_from(duration).ok()).unwrap_or_default();
    format!("{}, {} in {duration:.1?}", count(sweep.smps, "SMP"), count(sweep.writes, "write"))
}

/// It draws on standard error, only if that is a terminal, and clears itself when dropped.
pub struct Meter(ProgressBar);

impl Meter {
    pub fn note(&self, line: &str) {
        self.0.suspend(|| eprintln!("weft: {line}"));
    }

    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{msg:20} {wide_bar} {human_pos}/{human_len} SMPs");
        Self(
            ProgressBar::new(0)
                .with_style(style.expect("a valid template"))
                .with_finish(ProgressFinish::AndClear),
        )
    }

    pub fn show(&self, progress: Option<&v1::Progress>) {
        if let Some(progress) = progress {
            self.0.set_message(printable(&progress.phase));
            self.0.set_length(progress.total);
            self.0.set_position(progress.done);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_in_names_sort_by_value() {
        let names = ["leaf-1", "host-10", "", "host-9 b", "host-9 a", "7"];
        assert_eq!(list(sorted(&names, ToString::to_string)), ", 7, host-9 a, host-9 b, host-10, leaf-1");
    }

    #[test]
    fn a_cell_stays_one_line_of_text() {
        let rows = [["a\nb\x1b[2J".to_owned(), String::new()]];
        assert_eq!(table(["Name", "LID"], rows).lines().nth(1), Some("a b [2J  -"));
    }
}
