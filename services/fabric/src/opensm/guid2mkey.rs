//! OpenSM's caches of M_Keys: `guid2mkey` has each port's key, and `neighbors` says which port is behind which cable.

use std::collections::BTreeMap;
use std::path::Path;

use weft_mad::{Exit, MKey, PortGuid, PortNumber};

use super::words::{self, content_lines, number};
use crate::text::{FileError, TextError, parse_file};

pub fn read_keys(path: &Path) -> Result<BTreeMap<PortGuid, MKey>, FileError> {
    parse_file(path, 16, parse_keys)
}

pub fn read_neighbors(path: &Path) -> Result<BTreeMap<Exit, PortGuid>, FileError> {
    parse_file(path, 64, parse_neighbors)
}

/// No error quotes the text, since either word of a wrong line may be a key.
pub fn parse_keys(text: &str) -> Result<BTreeMap<PortGuid, MKey>, TextError> {
    let shape = "a GUID and its key, like 0x0002c90300001234 0x1f2e3d4c5b6a7988";
    pairs(text, shape, |guid, key| {
        let key = Some(key.to_ascii_lowercase()).filter(|key| key.starts_with("0x"))?;
        Some((PortGuid(words::guid(guid).ok()?), MKey(number(&key)?)))
    })
}

pub fn parse_neighbors(text: &str) -> Result<BTreeMap<Exit, PortGuid>, TextError> {
    let end = |word: &str| {
        let (guid, port) = word.split_once(':')?;
        Some((PortGuid(words::guid(guid).ok()?), PortNumber(port.parse().ok()?)))
    };
    let shape = "the two ends of a cable, like 0x0002c90300001200:7 0x0002c90300001234:1";
    pairs(text, shape, |near, far| Some((end(near)?, end(far)?.0)))
}

fn pairs<K: Ord, V: Copy + PartialEq>(
    text: &str,
    shape: &str,
    read: impl Fn(&str, &str) -> Option<(K, V)>,
) -> Result<BTreeMap<K, V>, TextError> {
    let mut pairs = BTreeMap::new();
    for (line, content) in content_lines(text) {
        let pair = match content.split_whitespace().collect::<Vec<_>>()[..] {
            [key, value] => read(key, value),
            _ => None,
        };
        let (key, value) = pair.ok_or_else(|| TextError::at(line, format!("expected {shape}")))?;
        if pairs.insert(key, value).is_some_and(|earlier| earlier != value) {
            return Err(TextError::at(
                line,
                "an earlier line says otherwise of this port; delete one of them",
            ));
        }
    }
    if pairs.is_empty() {
        return Err(TextError::whole("is empty; take the file from the subnet manager that is master"));
    }
    Ok(pairs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_files_read_as_opensm_writes_them_and_no_error_shows_a_key() {
        let keys = parse_keys("0x0000000000000010 0x00000000000000aa\n\n0X11\t0XBB\r\n").unwrap();
        assert_eq!(
            Vec::from_iter(keys.iter().map(|(guid, key)| (guid.0, key.0))),
            [(0x10, 0xAA), (0x11, 0xBB)]
        );
        let neighbors = parse_neighbors("0x0000000000000020:12 0x0000000000000010:1\n\n").unwrap();
        assert_eq!(Vec::from_iter(neighbors), [((PortGuid(0x20), PortNumber(12)), PortGuid(0x10))]);

        for wrong in ["0x12 987654", "0x987654", "0x10 0x987654", "987654z 0x1"] {
            let error = parse_keys(&format!("0x10 0x1\n{wrong}")).unwrap_err();
            assert!(error.line == Some(2) && !error.cause.contains("987654"), "{error}");
        }
        assert!(parse_neighbors("0x20:256 0x10:1").is_err() && parse_neighbors("\n").is_err());
    }
}
