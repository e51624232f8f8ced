//! OpenSM's qos-policy.conf, in its long form of groups, levels and rules, and its short form of one line a rule.

mod blocks;
mod short;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;

use weft_mad::{Mtu, Rate};

use self::blocks::{Block, Line, Sections, names, runs, unknown, within};
use super::words::{guid, quote};
use crate::policy::{PortGroup, QosLevel, QosPolicy, QosRule, Selector};
use crate::text::{FileError, TextError, parse_file};

#[derive(Debug)]
pub struct Contents {
    pub policy: QosPolicy,
    /// What the file asks for and will not get, from OpenSM either.
    pub remarks: Vec<TextError>,
}

pub fn read(path: &Path) -> Result<Contents, FileError> {
    parse_file(path, 1, parse)
}

pub fn parse(text: &str) -> Result<Contents, TextError> {
    let sections = Sections::parse(text)?;
    let mut reader = Reader::default();
    for &line in &sections.setups {
        reader.remark(
            line,
            "qos-setup has no effect; give its tables with --sl-to-vl and --vl-arbitration-low",
        );
    }
    sections.groups.iter().try_for_each(|block| reader.group(block))?;
    sections.levels.iter().try_for_each(|block| reader.level(block))?;
    sections.rules.iter().try_for_each(|block| reader.rule(block))?;
    let mut short_default = None;
    for line in &sections.short_rules {
        short_default =
            short::rule(&mut reader, line).map_err(|it| TextError::at(line.number, it))?.or(short_default);
    }

    let long_default =
        reader.levels.get("default").map(|&(line, level)| QosRule { line, level, ..QosRule::default() });
    if let (Some(_), Some(short)) = (&long_default, &short_default) {
        reader.remark(short.line, "this default has no effect, since a qos-level is named DEFAULT");
    }
    let default = long_default.or(short_default).ok_or_else(|| {
        TextError::whole(
            "has no default; add a qos-level named DEFAULT, or the line `default : 0` under qos-ulps",
        )
    })?;
    let Reader { mut policy, mut remarks, .. } = reader;
    policy.rules.push(default);
    policy.validate().map_err(|error| TextError::whole(error.0))?;
    remarks.sort_by_key(|remark| remark.line);
    Ok(Contents { policy, remarks })
}

/// By name in lower case: a line and an index.
type Names = BTreeMap<String, (usize, usize)>;

#[derive(Default)]
struct Reader {
    policy: QosPolicy,
    remarks: Vec<TextError>,
    groups: Names,
    levels: Names,
}

impl Reader {
    fn remark(&mut self, line: usize, text: impl Into<String>) {
        self.remarks.push(TextError::at(line, text));
    }

    fn group(&mut self, block: &Block) -> Result<(), TextError> {
        block.check_keys(&["name", "use", "port-guid", "port-name", "partition", "pkey", "node-type"])?;
        let group = PortGroup {
            guids: block.all("port-guid", |value| runs(value, guid))?.into(),
            names: block
                .all("port-name", |value| names(value)?.into_iter().map(port_name).collect())?
                .into_iter()
                .collect(),
            partitions: block.all("partition", names)?.into_iter().map(str::to_owned).collect(),
            pkeys: block.all("pkey", pkeys)?.into(),
            classes: block
                .all("node-type", |value| names(value)?.into_iter().map(class).collect())?
                .into_iter()
                .collect(),
        };
        let name = block.required("name", one_name)?;
        self.remarks.extend(register(&mut self.groups, name, block.number, self.policy.groups.len()));
        self.policy.groups.push(group);
        Ok(())
    }

    fn level(&mut self, block: &Block) -> Result<(), TextError> {
        block.check_keys(&[
            "name",
            "use",
            "sl",
            "mtu-limit",
            "rate-limit",
            "packet-life",
            "pkey",
            "path-bits",
        ])?;
        let code = |key, least, most, hint: &str| {
            block.one(key, |value| Ok(within(value, least, most).map_err(|cause| cause + hint)? as u8))
        };
        let level = QosLevel {
            name: weft_mad::printable(block.required("name", one_name)?),
            service_level: code("sl", 0, 15, "")?,
            mtu: code("mtu-limit", 1, 5, "; it is a code, and 4 means 2048 bytes")?.map(Mtu),
            rate: code("rate-limit", 2, 24, "; it is a code, and 3 means 10 Gb/s")?.map(Rate),
            packet_life: code("packet-life", 0, 63, "")?,
            pkeys: block.all("pkey", pkeys)?.into(),
        };
        for line in block.lines.iter().filter(|line| line.key == "path-bits") {
            self.remark(line.number, "path-bits has no effect");
        }
        let name = block.required("name", one_name)?;
        self.remarks.extend(register(&mut self.levels, name, block.number, self.policy.levels.len()));
        self.policy.levels.push(level);
        Ok(())
    }

    fn rule(&mut self, block: &Block) -> Result<(), TextError> {
        block.check_keys(&[
            "use",
            "source",
            "destination",
            "qos-class",
            "service-id",
            "pkey",
            "qos-level-name",
        ])?;
        let groups =
            |value| names(value)?.into_iter().map(|name| find(&self.groups, "port-group", name)).collect();
        let rule = QosRule {
            line: block.number,
            sources: block.all("source", groups)?,
            destinations: block.all("destination", groups)?,
            qos_classes: block.all("qos-class", |value| runs(value, |it| within(it, 0, 0xFFF)))?.into(),
            service_ids: block.all("service-id", service_ids)?.into(),
            pkeys: block.all("pkey", pkeys)?.into(),
            level: block
                .required("qos-level-name", |value| find(&self.levels, "qos-level", one_name(value)?))?,
        };
        self.policy.rules.push(rule);
        Ok(())
    }
}

impl Block {
    fn check_keys(&self, known: &[&str]) -> Result<(), TextError> {
        let stray = self.lines.iter().find(|line| !known.contains(&line.key.as_str()));
        stray.map_or(Ok(()), |line| {
            Err(TextError::at(line.number, unknown("key of this block", &line.key, known)))
        })
    }

    /// The items of all lines with `key`.
    fn all<'a, T>(
        &'a self,
        key: &str,
        read: impl Fn(&'a str) -> Result<Vec<T>, String>,
    ) -> Result<Vec<T>, TextError> {
        let mut items = Vec::new();
        for Line { number, value, .. } in self.lines.iter().filter(|line| line.key == key) {
            items.extend(read(value).map_err(|cause| TextError::at(*number, format!("{key}: {cause}")))?);
        }
        Ok(items)
    }

    fn one<'a, T>(
        &'a self,
        key: &str,
        read: impl Fn(&'a str) -> Result<T, String>,
    ) -> Result<Option<T>, TextError> {
        match self.lines.iter().filter(|line| line.key == key).nth(1) {
            Some(second) => Err(TextError::at(second.number, format!("{key} is given twice; remove one"))),
            None => Ok(self.all(key, |value| Ok(vec![read(value)?]))?.pop()),
        }
    }

    fn required<'a, T>(
        &'a self,
        key: &str,
        read: impl Fn(&'a str) -> Result<T, String>,
    ) -> Result<T, TextError> {
        self.one(key, read)?
            .ok_or_else(|| TextError::at(self.number, format!("this block needs a line `{key}: ...`")))
    }
}

/// Of two with one name, the first holds.
fn register(names: &mut Names, name: &str, line: usize, index: usize) -> Option<TextError> {
    let (first, _) = *names.entry(name.to_lowercase()).or_insert((line, index));
    (first != line)
        .then(|| TextError::at(line, format!("this has no effect, since line {first} has the same name")))
}

fn find(names: &Names, what: &str, name: &str) -> Result<usize, String> {
    let found = names.get(&name.to_lowercase()).map(|&(_, index)| index);
    found.ok_or_else(|| format!("there is no {what} named {}", quote(name)))
}

fn one_name(value: &str) -> Result<&str, String> {
    match names(value)?[..] {
        [name] => Ok(name),
        _ => Err("expected one name".to_owned()),
    }
}

fn port_name(name: &str) -> Result<(String, u8), String> {
    let parts = name.rsplit_once('/').and_then(|(node, port)| {
        Some((node.trim_matches('"').to_owned(), within(port.strip_prefix(['p', 'P'])?, 1, 254).ok()? as u8))
    });
    parts.ok_or_else(|| format!("{} is not a port's name; write it like node-7 HCA-1/P1", quote(name)))
}

fn class(name: &str) -> Result<Selector, String> {
    const NAMES: [&str; 5] = ["ALL", "CA", "SWITCH", "ROUTER", "SELF"];
    let index = NAMES.iter().position(|known| known.eq_ignore_ascii_case(name));
    index.map(|index| Selector::CLASSES[index]).ok_or_else(|| unknown("type of node", name, &NAMES))
}

/// The membership bit counts for nothing.
fn pkeys(value: &str) -> Result<Vec<(u64, u64)>, String> {
    runs(value, |key| Ok(within(key, 0, 0xFFFF)? & 0x7FFF))
}

fn service_ids(value: &str) -> Result<Vec<(u64, u64)>, String> {
    runs(value, |id| within(id, 0, u64::MAX))
}
