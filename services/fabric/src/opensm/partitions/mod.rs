//! OpenSM's partitions.conf: `name=key, flag... : member=membership... ;`.
//!
//! Where OpenSM guesses or skips, this refuses the file: a misread line opens one tenant to another.

mod keywords;
#[cfg(test)]
mod tests;
mod tokens;

use std::collections::BTreeMap;
use std::path::Path;

use weft_mad::{Gid, Mtu, PKey, Rate};

use self::keywords::{FLAGS, GROUP_FLAGS, Named, membership};
use self::tokens::Tokens;
use super::words::{miscased, number, quote};
use crate::policy::{GroupParameters, Member, Membership, Partition, PreconfiguredGroup};
use crate::text::{FileError, TextError, legible, parse_file};

const LINK_LOCAL_SCOPE: u8 = 2;
/// One for each MLID.
const MAX_GROUPS_IN_FILE: usize = 16_383;

/// What a file says.
#[derive(Debug)]
pub struct Contents {
    pub partitions: BTreeMap<PKey, Partition>,
    /// Where the fabric will not be as it is under OpenSM. Each kind is given once, with its first line.
    pub remarks: Vec<TextError>,
}

/// Service levels draw a remark only where `has_qos` puts them to use.
pub fn read(path: &Path, has_qos: bool) -> Result<Contents, FileError> {
    parse_file(path, 16, |text| contents(text, has_qos))
}

pub fn parse(text: &str) -> Result<BTreeMap<PKey, Partition>, TextError> {
    Ok(contents(text, false)?.partitions)
}

fn contents(text: &str, has_qos: bool) -> Result<Contents, TextError> {
    let keys_by_name = BTreeMap::from([("Default", PKey::DEFAULT)]);
    let mut reader = Reader {
        tokens: Tokens::new(text),
        partitions: BTreeMap::new(),
        keys_by_name,
        picked: BTreeMap::new(),
        group_count: 0,
        has_qos,
        remarks: Vec::new(),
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
    Ok(Contents { partitions: reader.partitions, remarks: reader.remarks })
}

struct Reader<'a> {
    tokens: Tokens<'a>,
    partitions: BTreeMap<PKey, Partition>,
    keys_by_name: BTreeMap<&'a str, PKey>,
    /// The keys picked for partitions that give none, with their names.
    picked: BTreeMap<PKey, &'a str>,
    /// Each time that one is listed, in each of its scopes.
    group_count: usize,
    has_qos: bool,
    remarks: Vec<TextError>,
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
    fn remark(&mut self, cause: &str) {
        if self.remarks.iter().all(|earlier| earlier.cause != cause) {
            self.remarks.push(self.tokens.error(cause));
        }
    }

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

        let earlier_level = self.partitions.get(&key).map(|earlier| earlier.parameters.service_level);
        if self.has_qos && earlier_level.is_some_and(|level| level != flags.parameters.service_level) {
            self.remark(
                "the partition has another sl= above; Weft gives its paths and its broadcast group one service \
                 level, where OpenSM may give them two; write the same sl= in each of its definitions",
            );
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
        let known = self.keys_by_name.get(legible(name)?);
        let key = match (written.filter(|key| !key.is_empty()).map(PKey::base), known) {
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
            (None, None) if name.eq_ignore_ascii_case("Default") => {
                return Err(miscased(name, "Default", "makes a new partition of this one"));
            }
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

    /// Takes one flag, and returns its full name.
    fn flag(&mut self, flags: &mut Flags, known: &[&'static str]) -> Result<&'static str, TextError> {
        let (word, value) = (self.tokens.word(), self.tokens.value());
        let set = keywords::flag(word, known).and_then(|flag| flags.set(flag, value).map(|()| flag));
        set.map_err(|cause| self.tokens.error(cause))
    }

    fn member(&mut self, key: PKey, flags: &Flags, partition: &mut Partition) -> Result<(), TextError> {
        let word = self.tokens.word();
        if word == "mgid" && self.tokens.accept('=') {
            return self.group(key, flags, partition);
        }
        let named = keywords::member(word).map_err(|cause| self.tokens.error(cause))?;
        let written =
            self.tokens.value().map(membership).transpose().map_err(|cause| self.tokens.error(cause))?;
        let membership = written.unwrap_or(flags.membership);
        match named {
            Named::Ports(selector) => {
                partition.members.push(Member { selector, membership, index0: flags.index0 })
            }
            Named::VirtualPorts => {
                self.remark(
                    "ALL_VCAS names SR-IOV virtual ports, which Weft does not manage; it gives no port a key",
                );
            }
            Named::Nobody => {}
        }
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
        let mut has_own_service_level = false;
        // OpenSM takes the rest of the line for flags. Those that were wrapped onto the next are flags too.
        while self.tokens.accept(',') {
            let word = self.tokens.peek_word();
            if !word.is_empty() && (self.tokens.next_is_on_this_line() || keywords::is_group_flag(word)) {
                has_own_service_level |= self.flag(&mut flags, GROUP_FLAGS)? == "sl";
            }
        }

        self.group_count += flags.scopes.len().max(1);
        if self.group_count > MAX_GROUPS_IN_FILE {
            let cause = format!("a file can list {MAX_GROUPS_IN_FILE} groups at most, one for each MLID");
            return Err(self.tokens.error(cause));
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
                partition.groups.push(PreconfiguredGroup { mgid, parameters, has_own_service_level });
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
