//! The lines of opensm.conf, as names and values.

use super::catalog;
use crate::opensm::words::{content_lines, is_blank, miscased};
use crate::text::TextError;

/// NVIDIA's SM has about 350.
const MAX_ENTRIES: usize = 4096;

pub(super) struct Entry<'a> {
    pub line: Option<usize>,
    pub key: String,
    /// Empty where the file says `(null)`.
    pub value: &'a str,
}

impl<'a> Entry<'a> {
    pub fn all(text: &'a str) -> Result<Vec<Self>, TextError> {
        let mut entries = Vec::new();
        for (line, content) in content_lines(text) {
            if entries.len() == MAX_ENTRIES {
                let cause = format!("has over {MAX_ENTRIES} settings; check that it is the right file");
                return Err(TextError::whole(cause));
            }
            entries.push(Self::new(line, content).map_err(|cause| TextError::at(line, cause))?);
        }
        if entries.is_empty() {
            return Err(TextError::whole("holds no settings; check that it is the right file"));
        }
        Ok(entries)
    }

    fn new(line: usize, content: &'a str) -> Result<Self, String> {
        let (written, value) = content.split_once(is_blank).unwrap_or((content, ""));
        if written.len() > 64 || !written.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err("expected a setting's name, a space and its value, like: lmc 0".to_owned());
        }
        let (key, value) = (written.to_ascii_lowercase(), value.trim_start_matches(is_blank));
        if ["<%", "{{", "${"].iter().any(|mark| value.contains(mark)) {
            return Err(format!("{key} holds a template's placeholder; fill it in first"));
        }
        let unquoted = ['"', '\''].iter().find_map(|&mark| value.strip_prefix(mark)?.strip_suffix(mark));
        let value = unquoted.unwrap_or(value);
        if !catalog::is_irrelevant(&key) {
            check_case(written, &key, "ignores this setting")?;
            check_case(value, "TRUE", "takes this value for FALSE")?;
            check_case(value, "(null)", "does not take this value for unset")?;
        }
        Ok(Self { line: Some(line), key, value: if value == "(null)" { "" } else { value } })
    }
}

fn check_case(word: &str, proper: &str, fate: &str) -> Result<(), String> {
    if word != proper && word.eq_ignore_ascii_case(proper) {
        Err(miscased(word, proper, fate))
    } else {
        Ok(())
    }
}
