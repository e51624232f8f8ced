//! A table in Markdown.

use std::fmt;
use std::time::Duration;

pub struct Table<const COLUMNS: usize> {
    title: &'static str,
    heads: [&'static str; COLUMNS],
    rows: Vec<[String; COLUMNS]>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub fn new(title: &'static str, heads: [&'static str; COLUMNS]) -> Self {
        Self { title, heads, rows: Vec::new() }
    }

    /// Also shows the row on standard error, since a whole table takes minutes.
    pub fn push(&mut self, row: [String; COLUMNS]) {
        eprintln!("{}: {}", self.title, row.join(" | "));
        self.rows.push(row);
    }
}

impl<const COLUMNS: usize> fmt::Display for Table<COLUMNS> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "\n### {}\n\n| {} |", self.title, self.heads.join(" | "))?;
        writeln!(formatter, "|{}", "---|".repeat(COLUMNS))?;
        self.rows.iter().try_for_each(|row| writeln!(formatter, "| {} |", row.join(" | ")))
    }
}

pub fn seconds(time: Duration) -> String {
    format!("{:.2}", time.as_secs_f64())
}
