//! OpenSM's partitions.conf: `name=key, flag... : member=membership... ;`.
//!
//! Where OpenSM guesses or skips, this refuses the file: a misread line opens one tenant to another.

#[cfg(test)]
mod tests;
mod tokens;

use std::collections::BTreeMap;
use std::path::Path;

use weft_mad::{Gid, Mtu, PKey, PortGuid, Rate};

use self::tokens::Tokens;
use super::words::{guid, nearest, number, quote};
use crate::policy::{GroupParameters, Member, Membership, Partition, PreconfiguredGroup, Selector};
use crate::text::{FileError, TextError, parse_file};

/// In the order in which OpenSM tries them, since any prefix names a flag.
const FLAGS: [&str; 10] =
    ["mtu", "rate", "scope", "Q_Key", "TClass", "sl", "FlowLabel", "ipoib", "defmember", "indx0"];
const GROUP_FLAGS: &[&str] = FLAGS.split_at(7).0;
const LINK_LOCAL_SCOPE: u8 = 2;

pub fn read(path: &Path) -> Result<BTreeMap<PKey, Partition>, FileError> {
    parse_file(path, 16, parse)
}

pub fn parse(text: &str) -> Result<BTreeMap<PKey, Partition>, TextError> {
    let keys_by_name = BTreeMap::from([("Default", PKey::DEFAULT)]);
    let mut reader = Reader {
        tokens: Tokens::new(text),
        partitions: BTreeMap::new(),
        keys_by_name,
        picked: BTreeMap::new(),
    };
    while !reader.tokens.is_empty() {
        if !reader.tokens.accept(';') {
            reader.definition()?;
        }
    }
    if reader.partitions.is_empty() {
        return Err(TextError::whole(
            "defines no partition; for a fabric open to all, write: Default=0x7fff, ipoib : ALL=full;",
        ));
    }
    Ok(reader.partitions)
}

struct Reader<'a> {
    tokens: Tokens<'a>,
    partitions: BTreeMap<PKey, Partition>,
    keys_by_name: BTreeMap<&'a str, PKey>,
    /// The keys picked for partitions that give none, with their names.
    picked: BTreeMap<PKey, &'a str>,
}

/// The flags of one definition, or of one group in it.
#[derive(Clone)]
struct Flags {
    parameters: GroupParameters,
    scopes: Vec<u8>,
    ipoib: bool,
    membership: Membership,
    index0: bool,
}

impl<'a> Reader<'a> {
    fn definition(&mut self) -> Result<(), TextError> {
        let (name, key) = (self.tokens.word(), self.tokens.value());
        let line = self.tokens.line;
        let (name, key) = match key {
            None if name.starts_with(|first: char| first.is_ascii_digit()) => ("", Some(name)),
            _ => (name, key),
        };
        let key = self.key(name, key).map_err(|cause| self.tokens.error(cause))?;

        let parameters = GroupParameters { q_key: 0, ..GroupParameters::default() };
        let mut flags = Flags {
            parameters,
            scopes: Vec::new(),
            ipoib: false,
            membership: Membership::Limited,
            index0: false,
        };
        while self.tokens.accept(',') {
            self.flag(&mut flags, &FLAGS)?;
        }
        if !self.tokens.accept(':') {
            return Err(self
                .tokens
                .error("expected ':' after a partition's name, key and flags, before its members"));
        }

        let mut partition = self
            .partitions
            .remove(&key)
            .unwrap_or_else(|| Partition { name: name.to_owned(), ..Default::default() });
        flags.lay_over(&mut partition);
        let mut is_separated = true;
        while !self.tokens.is_empty() && !self.tokens.accept(';') {
            if self.tokens.accept(',') {
                is_separated = true;
            } else if !is_separated && self.tokens.next_is_on_this_line() {
                return Err(self
                    .tokens
                    .error("expected ',' or ';' after a member; check for a missing ';' above"));
            } else {
                self.member(key, &flags, &mut partition)?;
                is_separated = false;
            }
            partition.check_size().map_err(|error| self.tokens.error(error.0))?;
        }
        partition.validate_settings(key).map_err(|error| TextError::at(line, error.0))?;
        self.partitions.insert(key, partition);
        Ok(())
    }

    fn key(&mut self, name: &'a str, written: Option<&str>) -> Result<PKey, String> {
        let not_a_key = |text| format!("{} is not a P_Key; use 0x0001 to 0x7fff", quote(text));
        let written =
            written.map(|text| number(text).map(PKey).ok_or_else(|| not_a_key(text))).transpose()?;
        let name = if name.eq_ignore_ascii_case("Default") { "Default" } else { name };
        let key = match (written.filter(|key| !key.is_empty()).map(PKey::base), self.keys_by_name.get(name)) {
            (Some(key), _) => {
                if let Some(other) = self.picked.get(&key).filter(|&&other| other != name) {
                    let other = quote(other);
                    return Err(format!(
                        "{key} was already picked for {other}, which gives no key; give it one"
                    ));
                }
                key
            }
            (None, Some(&key)) => key,
            (None, None) => {
                let first = self.picked.last_key_value().map_or(1, |(last, _)| last.0 + 1);
                let mut keys = (first..PKey::DEFAULT.0).map(PKey);
                let key =
                    keys.find(|key| !self.partitions.contains_key(key)).ok_or("no P_Key is left to pick")?;
                self.picked.insert(key, name);
                key
            }
        };
        if !name.is_empty() {
            self.keys_by_name.entry(name).or_insert(key);
        }
        Ok(key)
    }

    fn flag(&mut self, flags: &mut Flags, known: &[&'static str]) -> Result<(), TextError> {
        let (word, value) = (self.tokens.word(), self.tokens.value());
        let Some(flag) = expand(word, known) else {
            let remedy = nearest(word, known.iter().copied()).map_or_else(
                || format!("use one of {}", known.join(", ")),
                |flag| format!("did you mean {flag}?"),
            );
            return Err(self.tokens.error(format!("{} is not a flag; {remedy}", quote(word))));
        };
        flags.set(flag, value).map_err(|cause| self.tokens.error(cause))
    }

    fn member(&mut self, key: PKey, flags: &Flags, partition: &mut Partition) -> Result<(), TextError> {
        let word = self.tokens.word();
        if word.eq_ignore_ascii_case("mgid") && self.tokens.accept('=') {
            return self.group(key, flags, partition);
        }
        let selector = selector(word).map_err(|cause| self.tokens.error(cause))?;
        let written =
            self.tokens.value().map(membership).transpose().map_err(|cause| self.tokens.error(cause))?;
        let membership = written.unwrap_or(flags.membership);
        partition.members.extend(selector.map(|selector| Member {
            selector,
            membership,
            index0: flags.index0,
        }));
        Ok(())
    }

    fn group(&mut self, key: PKey, inherited: &Flags, partition: &mut Partition) -> Result<(), TextError> {
        let text = self.tokens.address();
        let Some(mut mgid) = text.parse::<Gid>().ok().filter(|gid| gid.is_multicast()) else {
            return Err(self
                .tokens
                .error(format!("{} is not a multicast GID, like ff12:401b::1", quote(text))));
        };
        let mut flags = inherited.clone();
        flags.parameters.traffic_class = 0;
        // OpenSM takes the rest of the line for flags. Those that were wrapped onto the next are flags too.
        while self.tokens.accept(',') {
            let word = self.tokens.peek_word();
            if !word.is_empty() && (self.tokens.next_is_on_this_line() || expand(word, GROUP_FLAGS).is_some())
            {
                self.flag(&mut flags, GROUP_FLAGS)?;
            }
        }

        let mut parameters = flags.parameters;
        if [0x401B, 0x601B].contains(&((mgid.0 >> 96) as u16)) {
            let own = &inherited.parameters;
            if (parameters.mtu, parameters.rate) != (own.mtu, own.rate) {
                return Err(self
                    .tokens
                    .error("an IP group has its partition's mtu and rate; remove its own"));
            }
            if ![PKey::EMPTY, key.full(), PKey::DEFAULT.full()].contains(&PKey((mgid.0 >> 80) as u16)) {
                return Err(self
                    .tokens
                    .error(format!("{mgid} holds another partition's key; put 0 in its place")));
            }
            mgid.0 = mgid.0 & !(0xFFFF << 80) | u128::from(key.full().0) << 80;
            parameters = flags.ip_parameters();
        }
        for &scope in if flags.scopes.is_empty() { &[LINK_LOCAL_SCOPE] } else { &flags.scopes[..] } {
            let mgid = Gid(mgid.0 & !(0xF << 112) | u128::from(scope) << 112);
            if partition.groups.iter().all(|group| group.mgid != mgid) {
                partition.groups.push(PreconfiguredGroup { mgid, parameters, has_own_service_level: false });
            }
        }
        Ok(())
    }
}

impl Flags {
    fn set(&mut self, flag: &str, value: Option<&str>) -> Result<(), String> {
        fn numeric<T: TryFrom<u64>>(flag: &str, value: Option<&str>, remedy: &str) -> Result<T, String> {
            let value = value.unwrap_or_default();
            number(value).ok_or_else(|| format!("{flag} cannot be {}; use {remedy}", quote(value)))
        }
        let parameters = &mut self.parameters;
        match flag {
            "mtu" => parameters.mtu = Mtu(numeric(flag, value, "a code from 1 (256 bytes) to 5 (4096)")?),
            "rate" => parameters.rate = Rate(numeric(flag, value, "a code from 2 to 24 (3 is 10 Gb/s)")?),
            "sl" => parameters.service_level = numeric(flag, value, "0 to 15")?,
            "Q_Key" => parameters.q_key = numeric(flag, value, "a 32-bit number")?,
            "TClass" => parameters.traffic_class = numeric(flag, value, "0 to 255")?,
            "FlowLabel" => parameters.flow_label = numeric(flag, value, "a 20-bit number")?,
            "scope" => match numeric(flag, value, "1 to 15")? {
                scope if self.scopes.contains(&scope) => {}
                scope @ 1..=15 => self.scopes.push(scope),
                scope => return Err(format!("scope cannot be {scope}; use 1 to 15")),
            },
            "defmember" => self.membership = membership(value.unwrap_or_default())?,
            _ if value.is_some() => {
                return Err(format!("{flag} takes no value; write it alone, or leave it out"));
            }
            "ipoib" => self.ipoib = true,
            _ => self.index0 = true,
        }
        self.parameters.validate().map_err(|error| error.0)
    }

    fn ip_parameters(&self) -> GroupParameters {
        let q_key = Some(self.parameters.q_key).filter(|&key| key != 0);
        GroupParameters { q_key: q_key.unwrap_or(GroupParameters::default().q_key), ..self.parameters }
    }

    /// Among definitions of one partition, the first with `ipoib` makes its broadcast group.
    fn lay_over(&self, partition: &mut Partition) {
        let parameters = self.ip_parameters();
        if !partition.ipoib && (self.ipoib || parameters != GroupParameters::default()) {
            (partition.ipoib, partition.parameters) = (self.ipoib, parameters);
            partition.scopes.clone_from(&self.scopes);
            // Hosts join the link-local group, which OpenSM makes whatever the scope.
            if !self.scopes.is_empty() && !self.scopes.contains(&LINK_LOCAL_SCOPE) {
                partition.scopes.insert(0, LINK_LOCAL_SCOPE);
            }
        } else if parameters.service_level != 0 {
            partition.parameters.service_level = parameters.service_level;
        }
    }
}

/// The first of `known` that starts with `word`, in any letter case.
fn expand(word: &str, known: &[&'static str]) -> Option<&'static str> {
    let fits = |name: &&str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    known.iter().copied().find(fits).filter(|_| !word.is_empty())
}

fn membership(word: &str) -> Result<Membership, String> {
    match expand(word, &["full", "both", "limited"]) {
        Some("full") => Ok(Membership::Full),
        Some("both") => Ok(Membership::Both),
        Some(_) => Ok(Membership::Limited),
        None => Err(format!("{} is not a membership; use full, limited or both", quote(word))),
    }
}

/// `None` for the member `NONE`.
fn selector(word: &str) -> Result<Option<Selector>, String> {
    if word.starts_with(|first: char| first.is_ascii_digit()) {
        return Ok(Some(Selector::Port(PortGuid(guid(word)?))));
    }
    // Shorter than this, it is more likely a file that was cut off than an abbreviation.
    let known = ["NONE", "ALL", "ALL_CAS", "ALL_SWITCHES", "ALL_ROUTERS", "SELF"];
    match expand(word, &known).filter(|name| word.len() >= name.len().min("ALL_C".len())) {
        Some("NONE") => Ok(None),
        Some("ALL") => Ok(Some(Selector::All)),
        Some("ALL_CAS") => Ok(Some(Selector::Adapters)),
        Some("ALL_SWITCHES") => Ok(Some(Selector::Switches)),
        Some("ALL_ROUTERS") => Ok(Some(Selector::Routers)),
        Some(_) => Ok(Some(Selector::Manager)),
        None if FLAGS.iter().any(|flag| flag.eq_ignore_ascii_case(word)) => {
            Err(format!("{word} is a flag, not a member; put it before the ':'"))
        }
        None => Err(format!(
            "{} is not a member; use a port's GUID, {}, or end the partition above with ';'",
            quote(word),
            known[1..].join(", ")
        )),
    }
}
