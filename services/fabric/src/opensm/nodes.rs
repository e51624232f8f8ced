//! Files that list nodes by GUID: node-name maps, and the roots for routing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use weft_mad::NodeGuid;

use super::words::{content_lines, guid, is_blank, lines};
use crate::text::{FileError, TextError, legible, parse_file};

const MAX_NAME_BYTES: usize = 256;

pub fn read_names(path: &Path) -> Result<BTreeMap<NodeGuid, String>, FileError> {
    parse_file(path, 8, parse_names)
}

pub fn read_roots(path: &Path) -> Result<BTreeSet<NodeGuid>, FileError> {
    parse_file(path, 1, parse_roots)
}

/// Where a GUID is named twice, the first name holds, as in OpenSM.
pub fn parse_names(text: &str) -> Result<BTreeMap<NodeGuid, String>, TextError> {
    let mut names = BTreeMap::new();
    for (line, content) in lines(text) {
        let content = content.trim_matches(is_blank);
        if !content.is_empty() && !content.starts_with('#') {
            let (guid, name) = named(content).map_err(|cause| TextError::at(line, cause))?;
            names.entry(guid).or_insert_with(|| weft_mad::printable(name));
        }
    }
    Ok(names)
}

fn named(content: &str) -> Result<(NodeGuid, &str), String> {
    let (first, rest) = content.split_once(is_blank).unwrap_or((content, ""));
    let guid = NodeGuid(guid(first)?);
    let name = match rest.trim_start().strip_prefix('"') {
        Some(quoted) => quoted.split_once('"').ok_or("the name's closing quote is missing; add it")?.0,
        None => rest.split('#').next().unwrap_or_default(),
    };
    if !(1..=MAX_NAME_BYTES).contains(&name.trim().len()) {
        return Err(format!("{guid} needs a name of 1 to {MAX_NAME_BYTES} bytes after it, in double quotes"));
    }
    Ok((guid, legible(name.trim())?))
}

/// OpenSM reads the first word of each line, so the rest often holds the switch's name.
pub fn parse_roots(text: &str) -> Result<BTreeSet<NodeGuid>, TextError> {
    let roots = content_lines(text).map(|(line, content)| {
        let first = content.split(is_blank).next().unwrap_or_default();
        guid(first).map(NodeGuid).map_err(|cause| TextError::at(line, cause))
    });
    let roots = roots.collect::<Result<BTreeSet<_>, _>>()?;
    if roots.is_empty() {
        return Err(TextError::whole(
            "holds no GUID; list the root switches, or give no root file, so that Weft finds them",
        ));
    }
    Ok(roots)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_spaces_and_hashes_but_cannot_steer_a_terminal() {
        let names =
            parse_names("# rack 1\r\n0x10\t\"leaf #1\" # top\r\n0x11 spine\x1b2 # bare\r\n0x10 \"again\"");
        assert_eq!(names.unwrap().into_values().collect::<Vec<_>>(), ["leaf #1", "spine 2"]);
    }

    #[test]
    fn a_root_file_with_no_guid_does_not_pass_for_no_file() {
        for text in ["", "# the spines\n"] {
            assert!(parse_roots(text).unwrap_err().cause.starts_with("holds no GUID"));
        }
    }

    #[test]
    fn a_bad_line_is_refused_by_number() {
        for text in ["\n0x10 \"open", "\n0x10", "\nleaf 0x10", "# d\u{FFFD}p\n0x10 \"d\u{FFFD}p\""] {
            assert_eq!(parse_names(text).unwrap_err().line, Some(2), "{text}");
        }
        assert_eq!(parse_roots("0x10 spine-1\n0002100300001234").unwrap_err().line, Some(2));
    }
}
