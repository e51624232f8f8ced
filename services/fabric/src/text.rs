//! The one way in which Weft turns a user's file into text, and reports what is wrong with it.

use std::io::Read;
use std::path::{Path, PathBuf};

/// What is wrong with a text, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{cause}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
pub struct TextError {
    /// Counted from 1; absent where the text as a whole is wrong.
    pub line: Option<usize>,
    /// The cause, then the remedy.
    pub cause: String,
}

impl TextError {
    pub fn at(line: usize, cause: impl Into<String>) -> Self {
        Self { line: Some(line), cause: cause.into() }
    }

    pub fn whole(cause: impl Into<String>) -> Self {
        Self { line: None, cause: cause.into() }
    }

    pub fn in_file(self, path: &Path) -> FileError {
        FileError { path: path.to_owned(), error: self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{}: {}", path.display(), error.line.map(|line| format!(":{line}")).unwrap_or_default(), error.cause)]
pub struct FileError {
    pub path: PathBuf,
    pub error: TextError,
}

/// Refuses a name or path that was not saved as UTF-8. Such bytes do no harm in a comment, so `parse_file` lets
/// them through as replacement characters.
pub fn legible(text: &str) -> Result<&str, String> {
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err("this line has a letter that is not UTF-8; save the file as UTF-8".to_owned());
    }
    Ok(text)
}

/// Reads a file of at most `limit_mebibytes`, and hands its text to `parse`.
pub fn parse_file<T>(
    path: &Path,
    limit_mebibytes: u64,
    parse: impl FnOnce(&str) -> Result<T, TextError>,
) -> Result<T, FileError> {
    let refuse = |cause: String| TextError::whole(cause).in_file(path);
    let limit = limit_mebibytes << 20;
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|error| refuse(format!("cannot be read: {error}; check the path and its permissions")))?;
    if bytes.len() as u64 > limit {
        return Err(refuse(format!(
            "is over the limit of {limit_mebibytes} MiB; check that it is the right file"
        )));
    }
    parse(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|error| error.in_file(path))
}
