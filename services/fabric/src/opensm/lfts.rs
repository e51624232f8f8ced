//! Dumps of forwarding tables, as OpenSM writes them to `opensm-lfts.dump` and as `dump_fts` prints them.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use rustc_hash::FxHashMap;
use weft_mad::{Lid, NodeGuid, PortGuid, PortNumber};

use super::words::{is_blank, lines, quote};
use crate::policy::{Exits, Lfts};
use crate::text::{FileError, TextError, parse_file};
use crate::{Fabric, LidMap};

pub fn read(path: &Path) -> Result<Lfts, FileError> {
    parse_file(path, 768, parse)
}

/// As in OpenSM, a switch's last table counts, and so does a LID's last line in it.
pub fn parse(text: &str) -> Result<Lfts, TextError> {
    let mut reader = Reader::default();
    for (line, content) in lines(text) {
        reader.take(content.trim_matches(is_blank)).map_err(|cause| TextError::at(line, cause))?;
    }
    reader.close();
    if reader.lfts.destinations.is_empty() {
        return Err(TextError::whole(
            "holds no forwarding table; give OpenSM's opensm-lfts.dump, or the output of dump_fts",
        ));
    }
    Ok(reader.lfts)
}

#[derive(Default)]
struct Reader {
    lfts: Lfts,
    /// Each LID's place among the destinations.
    places: FxHashMap<Lid, usize>,
    table: Option<(NodeGuid, Vec<u8>)>,
    is_multicast: bool,
    /// How many tables have begun.
    tables: usize,
}

impl Reader {
    fn take(&mut self, line: &str) -> Result<(), String> {
        let mut words = line.split(is_blank).filter(|word| !word.is_empty());
        let first = words.next().unwrap_or_default();
        if first.eq_ignore_ascii_case("unicast") {
            self.close();
            let switch = guid_after("guid", words)?.ok_or("names no switch; add guid 0x and its GUID")?;
            (self.table, self.is_multicast) = (Some((NodeGuid(switch), Vec::new())), false);
            self.tables += 1;
        } else if first.eq_ignore_ascii_case("multicast") {
            self.is_multicast = true;
        } else if first.starts_with(|it: char| it.is_ascii_digit()) && !self.is_multicast {
            let second = words.next().unwrap_or_default();
            // A table ends with a count.
            if !["lids", "valid"].iter().any(|word| second.eq_ignore_ascii_case(word)) {
                self.enter(first, second, guid_after("portguid", words)?.map(PortGuid))?;
            }
        }
        if self.tables * self.places.len() > Lfts::MAX_ENTRIES {
            return Err(format!(
                "the switches times the LIDs are over the limit of {}; use an engine for a fabric of this size",
                Lfts::MAX_ENTRIES
            ));
        }
        Ok(())
    }

    fn enter(&mut self, lid: &str, port: &str, owner: Option<PortGuid>) -> Result<(), String> {
        let Some((_, exits)) = &mut self.table else {
            return Err(
                "comes before any switch; begin a table with Unicast lids of switch guid 0x...".into()
            );
        };
        let number = hexadecimal(lid).and_then(|number| u16::try_from(number).ok());
        let lid = (number.map(Lid).filter(|&lid| lid <= Lid::LAST_UNICAST))
            .ok_or_else(|| format!("{} is no unicast LID; write one from 0x0001 to 0xbfff", quote(lid)))?;
        let port: u8 = (port.split(['#', ':']).next().and_then(|digits| digits.parse().ok()))
            .ok_or_else(|| format!("{} is no port; write its decimal number after the LID", quote(port)))?;
        if lid == Lid::NONE || port == PortNumber::NO_ROUTE.0 {
            return Ok(());
        }
        let destinations = &mut self.lfts.destinations;
        let place = *self.places.entry(lid).or_insert_with(|| {
            destinations.push((lid, None));
            destinations.len() - 1
        });
        if let Some(owner) = owner
            && let first = *destinations[place].1.get_or_insert(owner)
            && first != owner
        {
            return Err(format!(
                "LID {lid} is that of {owner} here and of {first} above; dump the tables again"
            ));
        }
        exits.resize(exits.len().max(place + 1), PortNumber::NO_ROUTE.0);
        exits[place] = port;
        Ok(())
    }

    fn close(&mut self) {
        self.lfts.switches.extend(self.table.take().map(|(switch, exits)| (switch, Exits(exits))));
    }
}

/// The search ends at a node's description, which may hold any word.
fn guid_after<'a>(name: &str, words: impl Iterator<Item = &'a str>) -> Result<Option<u64>, String> {
    let mut words = words.take_while(|word| !word.starts_with('\'') && !word.starts_with("('"));
    if !words.any(|word| word.trim_start_matches(['#', '(']).eq_ignore_ascii_case(name)) {
        return Ok(None);
    }
    let word = words.next().unwrap_or_default();
    let guid = hexadecimal(word.trim_end_matches([':', ')']));
    guid.map(Some).ok_or_else(|| format!("{} is not a GUID; write it like 0x0002c90300001234", quote(word)))
}

fn hexadecimal(word: &str) -> Option<u64> {
    u64::from_str_radix(word.strip_prefix("0x").or(word.strip_prefix("0X"))?, 16).ok()
}

/// Writes the tables of `fabric` for the ports that are there, in the form that OpenSM loads.
pub fn write(fabric: &Fabric, lids: &LidMap, mut output: impl Write) -> io::Result<()> {
    let mut remarks = BTreeMap::new();
    for (id, port) in fabric.addressed_ports() {
        let Some((guid, range)) = port.guid.and_then(|guid| Some((guid, lids.get(&guid.into())?))) else {
            continue;
        };
        let node = fabric.node(id.node);
        let kind = match node.info.node_type() {
            weft_mad::NodeType::SWITCH => "Switch",
            weft_mad::NodeType::ROUTER => "Router",
            _ => "Channel Adapter",
        };
        remarks
            .extend(range.lids().map(|lid| (lid, format!("{kind} portguid {guid}: '{}'", node.description))));
    }
    let top = remarks.keys().next_back().map_or(0, |lid| lid.0);
    for (_, node) in fabric.switches() {
        let own = node.ports[0].guid.and_then(|guid| lids.get(&guid.into())).map_or(0, |range| range.base.0);
        let Some(switch) = node.switch.as_ref().filter(|switch| switch.linear.block_count() > 0) else {
            continue;
        };
        let (guid, name) = (node.guid(), &node.description);
        writeln!(output, "Unicast lids [0-{top}] of switch Lid {own} guid {guid} ('{name}'):")?;
        for (&lid, remark) in &remarks {
            if let Some(port) = switch.linear.port(lid) {
                writeln!(output, "{:#06x} {:03} # {remark}", lid.0, port.0)?;
            }
        }
        writeln!(output, "{top} lids dumped")?;
    }
    output.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPENSM: &str = "\
Unicast lids [0-9] of switch Lid 2 guid 0x0000000000200000 ('a guid 0x1'):
0x0001 010 # Channel Adapter portguid 0x0000000000100001: 'portguid 0x2'
0x0002 000 # Switch portguid 0x0000000000200000: 'a guid 0x1'
0x0009 003 # unknown node and type
9 lids dumped
";
    const DUMP_FTS: &str = "\
Unicast lids [0x0-0x9] of switch DR path slid 0; dlid 0; 0,1 guid 0x0000000000200000 (a guid 0x1):
  Lid  Out   Destination
       Port     Info
0x0000 255 : (path #0 - illegal port)
0x0001 010 : (path #1 out of 2: portguid 0x0000000000100001)
0x0002 000 : (Switch portguid 0x0000000000200000: 'a guid 0x1')
0x0009 003
3 valid lids dumped
Multicast mlids [0xc000-0xc3ff] of switch Lid 2 guid 0x0000000000200000 (a):
0xc000  x   x
";

    #[test]
    fn both_forms_give_decimal_ports_and_the_owners_of_lids() {
        let lfts = parse(OPENSM).unwrap();
        let owners = [(1, Some(0x10_0001)), (2, Some(0x20_0000)), (9, None)];
        assert_eq!(lfts.destinations, owners.map(|(lid, guid)| (Lid(lid), guid.map(PortGuid))));
        assert_eq!(Vec::from_iter(&lfts.switches), [(&NodeGuid(0x20_0000), &Exits(vec![10, 0, 3]))]);
        let edited =
            format!("\u{FEFF}# mine\n\n{}", OPENSM.to_uppercase().replace(' ', " \t").replace('\n', "\r\n"));
        for text in [DUMP_FTS, &edited, &OPENSM.repeat(2)] {
            assert_eq!(parse(text).as_ref(), Ok(&lfts), "{text}");
        }
    }

    #[test]
    fn a_bad_line_is_refused_by_number() {
        for (line, cause) in [
            ("0xc000 001", "is no unicast LID"),
            ("17 001", "is no unicast LID"),
            ("0x0003", "is no port"),
            ("0x0003 0x1", "is no port"),
            ("0x0003 256", "is no port"),
            ("0x0003 1 # portguid leaf", "is not a GUID"),
            ("0x0001 1 # portguid 0x7", "dump the tables again"),
            ("Unicast lids of switch Lid 4", "names no switch"),
        ] {
            let error = parse(&format!("{OPENSM}{line}")).unwrap_err();
            assert!(error.line == Some(6) && error.cause.contains(cause), "{line}: {error}");
        }
        assert_eq!(parse("0x0001 001").unwrap_err().line, Some(1));
        assert!(parse("Switch 36 \"leaf\"\n").unwrap_err().cause.starts_with("holds no forwarding table"));
    }

    #[test]
    fn a_short_file_cannot_ask_for_huge_tables() {
        let lids: String = (1..5000).map(|lid| format!("{lid:#x} 1\n")).collect();
        let switches: String = (2..5000).map(|guid| format!("Unicast guid {guid:#x}\n0x1387 1\n")).collect();
        let error = parse(&format!("Unicast guid 0x1\n{lids}{switches}")).unwrap_err();
        assert!(error.cause.contains("over the limit"), "{error}");
    }
}
