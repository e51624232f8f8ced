//! The words and punctuation of a partitions file.

use std::collections::VecDeque;

use crate::opensm::words::{content_lines, is_blank};
use crate::text::TextError;

const PUNCTUATION: [char; 4] = ['=', ',', ':', ';'];

pub(super) struct Tokens<'a> {
    /// What is left of each line.
    lines: VecDeque<(usize, &'a str)>,
    /// The line of the last token taken.
    pub line: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { lines: content_lines(text).collect(), line: 1 }
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn next_is_on_this_line(&self) -> bool {
        self.lines.front().is_some_and(|&(line, _)| line == self.line)
    }

    pub fn error(&self, cause: impl Into<String>) -> TextError {
        TextError::at(self.line, cause)
    }

    /// Takes `mark` if it comes next.
    pub fn accept(&mut self, mark: char) -> bool {
        let is_next = self.lines.front().is_some_and(|(_, rest)| rest.starts_with(mark));
        if is_next {
            self.take(1);
        }
        is_next
    }

    /// Everything up to the next punctuation or the end of the line; it may be empty.
    pub fn peek_word(&self) -> &'a str {
        self.peek_until(&PUNCTUATION)
    }

    pub fn word(&mut self) -> &'a str {
        self.take(self.peek_word().len())
    }

    /// A word in which colons are not punctuation.
    pub fn address(&mut self) -> &'a str {
        self.take(self.peek_until(&[',', ';']).len())
    }

    /// The word after an `=`, if one comes next.
    pub fn value(&mut self) -> Option<&'a str> {
        self.accept('=').then(|| self.word())
    }

    fn peek_until(&self, marks: &[char]) -> &'a str {
        let rest = self.lines.front().map_or("", |&(_, rest)| rest);
        rest[..rest.find(marks).unwrap_or(rest.len())].trim_end_matches(is_blank)
    }

    fn take(&mut self, length: usize) -> &'a str {
        let Some((line, text)) = self.lines.pop_front() else { return "" };
        let (taken, rest) = text.split_at(length);
        self.line = line;
        let rest = rest.trim_start_matches(is_blank);
        if !rest.is_empty() {
            self.lines.push_front((line, rest));
        }
        taken
    }
}
