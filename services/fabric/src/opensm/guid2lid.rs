//! OpenSM's cache of LIDs: a port's GUID, first LID and last LID on each line.

use std::collections::BTreeMap;
use std::path::Path;

use weft_mad::{Lid, Lmc, PortGuid};

use super::words::{self, content_lines, number};
use crate::text::{FileError, TextError, parse_file};
use crate::{LidMap, LidRange};

pub fn read(path: &Path) -> Result<LidMap, FileError> {
    parse_file(path, 16, parse)
}

pub fn parse(text: &str) -> Result<LidMap, TextError> {
    let mut lids = LidMap::new();
    let mut claims = BTreeMap::new();
    for (line, content) in content_lines(text) {
        let (guid, range) = entry(content).map_err(|cause| TextError::at(line, cause))?;
        match lids.insert(guid.into(), range) {
            Some(earlier) if earlier == range => continue,
            Some(_) => {
                return Err(TextError::at(line, format!("{guid} has other LIDs above; delete one line")));
            }
            None => {}
        }
        for lid in range.lids() {
            if let Some(first) = claims.insert(lid, line) {
                let cause = format!(
                    "LID {lid} is given on line {first} too; delete the line of the port that is gone"
                );
                return Err(TextError::at(line, cause));
            }
        }
    }
    if lids.is_empty() {
        return Err(TextError::whole("holds no LIDs; take the file from the OpenSM that is master"));
    }
    Ok(lids)
}

fn entry(content: &str) -> Result<(PortGuid, LidRange), String> {
    let shape = || "expected a GUID and two LIDs, like 0x0002c90300001234 0x0004 0x0004".to_owned();
    let [guid, first, last] = content.split_whitespace().collect::<Vec<_>>()[..] else { return Err(shape()) };
    let (first, last) = number(first).map(Lid).zip(number(last).map(Lid)).ok_or_else(shape)?;
    let mut ranges = (0..=Lmc::MAX.0).map(|lmc| LidRange { base: first, lmc: Lmc(lmc) });
    let range = ranges.find(|range| range.last() == last && range.is_valid()).ok_or_else(|| {
        format!("no port can hold LIDs {first} to {last}; give an aligned run of 1, 2, 4 ... 128 within 1 to 49151")
    })?;
    Ok((PortGuid(words::guid(guid)?), range))
}

/// OpenSM has no virtual ports, and loses an entry that no empty line precedes.
pub fn write(lids: &LidMap) -> String {
    let physical = lids.iter().filter(|(owner, _)| owner.virtual_port == 0);
    physical
        .map(|(owner, range)| format!("{} {:#06x} {:#06x}\n\n", owner.port, range.base.0, range.last().0))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "0x0002c90300001234 0x0004 0x0007\n\n0x0002c90300001235 0x0009 0x0009\n\n";

    #[test]
    fn a_file_is_written_as_it_was_read() {
        assert_eq!(write(&parse(CLEAN).unwrap()), CLEAN);
    }

    #[test]
    fn an_edited_file_reads_like_a_clean_one() {
        let edited = "# sauvegardé\r\n 0X0002C90300001235\t9  9 \r\n0x0002c90300001234 0x0004 0x0007";
        assert_eq!(parse(edited), parse(CLEAN));
    }

    #[test]
    fn an_entry_that_opensm_would_drop_is_refused_with_its_line() {
        for (entry, cause) in [
            ("0x77 0x0005 0x0005", "LID 5 is given on line 1 too"),
            ("0x77 0x0011 0x0012", "no port can hold LIDs 17 to 18"),
            ("0x77 0xc000 0xc000", "no port can hold"),
            ("0x0002c90300001235 0x20 0x20", "has other LIDs above"),
            ("0x77 0x0020", "expected a GUID and two LIDs"),
        ] {
            let error = parse(&format!("{CLEAN}{entry}")).unwrap_err();
            assert!(error.line == Some(5) && error.cause.contains(cause), "{entry}: {error}");
        }
        assert!(parse("\n").is_err());
    }
}
