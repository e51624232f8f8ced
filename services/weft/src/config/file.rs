//! The configuration file: TOML whose keys are the names of flags.

use std::error::Error;
use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, ArgAction, Command, ValueHint};
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use weft_fabric::opensm::{nearest, quote};
use weft_fabric::text::{FileError, TextError, legible, parse_file};

const MAX_LIST_ITEMS: usize = 256;

pub(super) struct Setting {
    pub key: String,
    /// What it would be on the command line.
    pub arguments: Vec<OsString>,
}

pub(super) fn flag<'a>(schema: &'a Command, key: &str) -> Option<&'a Arg> {
    schema.get_arguments().find(|flag| flag.get_long() == Some(key) && key != "config")
}

pub(super) fn read(path: &Path, schema: &Command) -> Result<Vec<Setting>, FileError> {
    parse_file(path, 1, |text| {
        Reader { text, schema, directory: path.parent().unwrap_or(Path::new("")) }.read()
    })
}

struct Reader<'a> {
    text: &'a str,
    schema: &'a Command,
    /// Paths in the file count from here.
    directory: &'a Path,
}

impl Reader<'_> {
    fn read(&self) -> Result<Vec<Setting>, TextError> {
        let line = |offset: usize| 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        let table = DeTable::parse(self.text).map_err(|error| TextError {
            line: error.span().map(|span| line(span.start)),
            cause: format!("{}; write TOML, like: name = \"value\"", error.message()),
        })?;
        let mut entries: Vec<_> = table.get_ref().iter().collect();
        // Taken at its word, it would return every setting to its default, the M_Key and the LMC too.
        if entries.is_empty() {
            return Err(TextError::whole("is empty of settings; check that it was saved whole"));
        }
        entries.sort_by_key(|(key, _)| key.span().start);
        let mut settings = Vec::new();
        for (key, value) in entries {
            let setting = self.setting(key.get_ref(), value, &settings);
            settings.push(setting.map_err(|cause| TextError::at(line(key.span().start), cause))?);
        }
        Ok(settings)
    }

    fn setting(
        &self,
        written: &str,
        value: &Spanned<DeValue>,
        earlier: &[Setting],
    ) -> Result<Setting, String> {
        let key = written.to_lowercase().replace('_', "-");
        let Some(own) = flag(self.schema, &key) else {
            let remedy = match nearest(&key, self.schema.get_arguments().filter_map(Arg::get_long)) {
                Some(near) if near != key => format!("did you mean {near}?"),
                _ => format!("`weft help {}` lists them", self.schema.get_name()),
            };
            return Err(format!("there is no setting {}; {remedy}", quote(written)));
        };
        let excludes = |one: &Arg, other: &Arg| self.schema.get_arg_conflicts_with(one).contains(&other);
        for other in earlier.iter().filter_map(|setting| flag(self.schema, &setting.key)) {
            if other == own {
                return Err(format!("{key} is set twice; remove one"));
            } else if excludes(own, other) || excludes(other, own) {
                let other = other.get_long().unwrap_or_default();
                return Err(format!("{key} and {other} exclude each other; remove one"));
            }
        }

        let arguments = match (own.get_action(), value.get_ref()) {
            (ArgAction::SetTrue, &DeValue::Boolean(on)) => {
                Vec::from_iter(on.then(|| format!("--{key}").into()))
            }
            (ArgAction::SetTrue, _) => return Err(format!("{key} is true or false, without quotes")),
            (ArgAction::Append, DeValue::Array(items)) if items.len() > MAX_LIST_ITEMS => {
                return Err(format!("{key} takes a list of {MAX_LIST_ITEMS} values at most"));
            }
            (ArgAction::Append, DeValue::Array(items)) => {
                items.iter().map(|item| self.argument(&key, own, item)).collect::<Result<_, _>>()?
            }
            _ => vec![self.argument(&key, own, value)?],
        };
        Ok(Setting { key, arguments })
    }

    fn argument(&self, key: &str, flag: &Arg, value: &Spanned<DeValue>) -> Result<OsString, String> {
        let text = match value.get_ref() {
            DeValue::String(text) if flag.get_value_delimiter() == Some(',') => {
                Vec::from_iter(legible(text)?.split_terminator(',').map(str::trim)).join(",")
            }
            DeValue::String(text) => legible(text)?.to_owned(),
            DeValue::Array(_) => return Err(format!("{key} takes one value, not a list")),
            DeValue::Table(_) => {
                return Err(format!("{key} takes a value, not a table; the file has no sections"));
            }
            // As written, since a GUID is hexadecimal and may be past TOML's largest integer.
            _ => self.text[value.span()].replace('_', ""),
        };
        let is_path = flag.get_value_hint() == ValueHint::AnyPath && !text.is_empty();
        let resolved =
            if is_path { self.directory.join(&text).into_os_string() } else { text.clone().into() };

        let alone = Arg::new("value").value_parser(flag.get_value_parser().clone());
        let trial =
            Command::new("weft").no_binary_name(true).arg(alone.value_delimiter(flag.get_value_delimiter()));
        if let Err(error) = trial.try_get_matches_from([OsString::from("--"), resolved.clone()]) {
            let choices: Vec<_> =
                flag.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
            let cause = match error.source() {
                Some(cause) => cause.to_string(),
                None if choices.is_empty() => "give a value, or remove the line".to_owned(),
                None => format!("use one of {}", choices.join(", ")),
            };
            return Err(format!("{key} cannot be {}: {cause}", quote(&text)));
        }
        Ok([format!("--{key}=").into(), resolved].into_iter().collect())
    }
}
