//! The shape of qos-policy.conf: sections that hold blocks, and blocks that hold `key: value` lines.

use crate::opensm::words::{content_lines, is_blank, nearest, number, quote};
use crate::text::{TextError, legible};

const SECTIONS: [&str; 5] = ["port-groups", "qos-levels", "qos-match-rules", "qos-ulps", "qos-setup"];

pub struct Line {
    pub number: usize,
    /// Before the first colon, in lower case.
    pub key: String,
    pub value: String,
}

pub struct Block {
    pub number: usize,
    pub lines: Vec<Line>,
}

#[derive(Default)]
pub struct Sections {
    pub groups: Vec<Block>,
    pub levels: Vec<Block>,
    pub rules: Vec<Block>,
    pub short_rules: Vec<Line>,
    /// The first line within each `qos-setup`.
    pub setups: Vec<usize>,
}

type Lines = std::vec::IntoIter<(usize, String)>;

impl Sections {
    pub fn parse(text: &str) -> Result<Self, TextError> {
        let (mut sections, mut lines) = (Self::default(), joined(text));
        while let Some((number, word)) = lines.next() {
            let name = word.to_ascii_lowercase();
            if !SECTIONS.contains(&name.as_str()) {
                return Err(TextError::at(number, unknown("section", &word, &SECTIONS)));
            }
            let mut body = until_end(&mut lines, number, &name)?;
            let blocks = match name.as_str() {
                "port-groups" => &mut sections.groups,
                "qos-levels" => &mut sections.levels,
                "qos-match-rules" => &mut sections.rules,
                "qos-ulps" => {
                    sections.short_rules.extend(body.map(Line::new).collect::<Result<Vec<_>, _>>()?);
                    continue;
                }
                _ => {
                    sections.setups.extend(body.next().map(|(number, _)| number));
                    continue;
                }
            };
            let name = name.trim_end_matches('s');
            while let Some((number, word)) = body.next() {
                if !word.eq_ignore_ascii_case(name) {
                    return Err(TextError::at(
                        number,
                        format!("expected {name}, and found {}", quote(&word)),
                    ));
                }
                let lines = until_end(&mut body, number, name)?.map(Line::new).collect::<Result<_, _>>()?;
                blocks.push(Block { number, lines });
            }
        }
        Ok(sections)
    }
}

/// A list goes on in the next line after a comma.
fn joined(text: &str) -> Lines {
    let mut lines: Vec<(usize, String)> = Vec::new();
    for (number, content) in content_lines(text) {
        let is_remark = |line: &str| line.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("use"));
        match lines.last_mut() {
            Some((_, last)) if last.ends_with(',') && !is_remark(last) => last.push_str(content),
            _ => lines.push((number, content.to_owned())),
        }
    }
    lines.into_iter()
}

fn until_end(lines: &mut Lines, start: usize, name: &str) -> Result<Lines, TextError> {
    let (end, mut body) = (format!("end-{name}"), Vec::new());
    for (number, content) in lines {
        if content.eq_ignore_ascii_case(&end) {
            return Ok(body.into_iter());
        } else if content.eq_ignore_ascii_case(name) {
            break;
        }
        body.push((number, content));
    }
    Err(TextError::at(start, format!("this {name} is not closed; add a line {end}")))
}

pub fn unknown(what: &str, word: &str, known: &[&str]) -> String {
    match nearest(word, known.iter().copied()) {
        Some(near) => format!("{} is no {what}; did you mean {near}?", quote(word)),
        None => format!("{} is no {what}; use one of {}", quote(word), known.join(", ")),
    }
}

impl Line {
    fn new((number, content): (usize, String)) -> Result<Self, TextError> {
        let (key, value) = content.split_once(':').ok_or_else(|| {
            TextError::at(
                number,
                format!("expected a key, a colon and a value, and found {}", quote(&content)),
            )
        })?;
        let [key, value] = [key, value].map(|text| text.trim_matches(is_blank));
        Ok(Self { number, key: key.to_ascii_lowercase(), value: value.to_owned() })
    }
}

/// A list of names, each of which may stand in quotes.
pub fn names(value: &str) -> Result<Vec<&str>, String> {
    let mut is_quoted = false;
    let is_separator = |letter: char| {
        is_quoted ^= letter == '"';
        letter == ',' && !is_quoted
    };
    let names: Vec<&str> = legible(value)?.split(is_separator).map(|it| it.trim_matches(is_blank)).collect();
    let names = Vec::from_iter(names.into_iter().map(|name| name.trim_matches('"')));
    if names.contains(&"") { Err("a name is missing".to_owned()) } else { Ok(names) }
}

pub fn within(text: &str, least: u64, most: u64) -> Result<u64, String> {
    let text = text.trim_matches(is_blank);
    let range = if most > 0xFF { format!("{least} to {most:#x}") } else { format!("{least} to {most}") };
    let value = number(text).filter(|value| (least..=most).contains(value));
    value.ok_or_else(|| format!("{} is not a number from {range}", quote(text)))
}

/// A list of numbers and ranges, each of which `read` reads.
pub fn runs(value: &str, read: impl Fn(&str) -> Result<u64, String>) -> Result<Vec<(u64, u64)>, String> {
    let run = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Ok((read(first.trim_matches(is_blank))?, read(last.trim_matches(is_blank))?))
    };
    value.split(',').map(run).collect()
}
