//! Lays the command line over the environment, and both over the file.
//!
//! The file's settings become further arguments, so clap's declarations are the only list of settings, and the
//! only checks on them.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command, CommandFactory, FromArgMatches};

use super::file;

/// Like `Parser::parse`, it exits on a usage error and after printing help.
pub fn parse<T: CommandFactory + FromArgMatches>() -> anyhow::Result<T> {
    let parsed = layered(T::command(), std::env::args_os().collect())
        .and_then(|matches| Ok(T::from_arg_matches(&matches)?));
    parsed.map_err(|error| error.downcast::<clap::Error>().map_or_else(|other| other, |usage| usage.exit()))
}

/// Some of the running command's settings, with the file as it is now.
pub fn reread<T: FromArgMatches>() -> anyhow::Result<T> {
    let matches = layered(crate::Arguments::command(), std::env::args_os().collect())?;
    Ok(T::from_arg_matches(matches.subcommand().map_or(&matches, |(_, inner)| inner))?)
}

fn layered(root: Command, mut arguments: Vec<OsString>) -> anyhow::Result<ArgMatches> {
    let root = with_environment(root);
    let matches = root.clone().try_get_matches_from(&arguments)?;
    let Some((name, given)) = matches.subcommand() else { return Ok(matches) };
    let (Some(command), Some(schema), Ok(Some(path))) =
        (root.find_subcommand(name), schema(&root, name), given.try_get_one::<PathBuf>("config"))
    else {
        return Ok(matches);
    };

    let is_given = |flag: &&Arg| {
        given.value_source(flag.get_id().as_str()).is_some_and(|source| source != ValueSource::DefaultValue)
    };
    let given: Vec<_> = command.get_arguments().filter(is_given).collect();
    let excludes = |one: &Arg, other: &Arg| command.get_arg_conflicts_with(one).contains(&other);
    let is_open =
        |flag: &Arg| !given.iter().any(|&set| set == flag || excludes(set, flag) || excludes(flag, set));
    let settings = file::read(path, schema)?.into_iter().filter(|setting| {
        command.get_arguments().find(|flag| flag.get_long() == Some(&setting.key)).is_some_and(is_open)
    });

    let end = arguments.iter().position(|argument| argument == "--").unwrap_or(arguments.len());
    arguments.splice(end..end, settings.flat_map(|setting| setting.arguments));
    Ok(root.clone().try_get_matches_from(arguments)?)
}

/// The command whose flags are the settings. Tools such as `backup` read the worker's file, so their own flags,
/// like `--force`, are none.
fn schema<'a>(root: &'a Command, name: &str) -> Option<&'a Command> {
    root.find_subcommand(if name == "agent" { name } else { "serve" })
}

fn with_environment(root: Command) -> Command {
    let plain = root.clone();
    root.mut_subcommands(|command| {
        let takes_settings = command.get_arguments().any(|flag| flag.get_id() == "config");
        let Some(schema) = schema(&plain, command.get_name()).filter(|_| takes_settings) else {
            return command;
        };
        command.mut_args(|flag| match flag.get_long().filter(|&long| file::flag(schema, long).is_some()) {
            Some(long) => {
                let variable = format!("WEFT_{}", long.to_uppercase().replace('-', "_"));
                // clap keeps names for good, and a process makes only a few of them.
                flag.env(&*variable.leak())
            }
            None => flag,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What `weft COMMAND...` sees for `flag`, given a file with `text`.
    fn values(text: &str, command: &[&str], flag: &str) -> anyhow::Result<Vec<String>> {
        let directory = tempfile::tempdir()?;
        let path = directory.path().join("weft.toml");
        std::fs::write(&path, text)?;
        let arguments =
            ["weft"].iter().chain(command).chain(&["--config"]).map(OsString::from).chain([path.into()]);
        let hide = |text: String| text.replace(&*directory.path().to_string_lossy(), "DIR");
        let matches = layered(crate::Arguments::command(), arguments.collect())
            .map_err(|error| anyhow::anyhow!(hide(error.to_string())))?;
        let raw = matches.subcommand().unwrap().1.get_raw(flag).into_iter().flatten();
        Ok(raw.map(|value| hide(value.to_string_lossy().into_owned())).collect())
    }

    #[test]
    fn a_flag_replaces_the_files_value_and_what_it_excludes() {
        let text = "lmc = 2\netcd = ['http://a:1', 'http://b:1']";
        assert_eq!(values(text, &["serve"], "lmc").unwrap(), ["2"]);
        assert_eq!(values(text, &["serve", "--lmc", "1"], "lmc").unwrap(), ["1"]);
        assert_eq!(values(text, &["serve"], "etcd").unwrap(), ["http://a:1", "http://b:1"]);
        assert_eq!(values(text, &["serve", "--etcd", "http://c:1"], "etcd").unwrap(), ["http://c:1"]);
        assert!(values(text, &["serve", "--state-dir", "here"], "etcd").unwrap().is_empty());
    }

    #[test]
    fn values_reach_their_flags_as_they_were_meant() {
        let text = "\u{FEFF}Subnet_Prefix = 0xfec0_0000_0000_0001\r\npartitions = 'p.conf' # é\r\nqos = false\r\n\
                    accept-other-fabric = true\r\nname = '--help'";
        for (flag, value) in
            [("subnet_prefix", "0xfec0000000000001"), ("partitions", "DIR/p.conf"), ("qos", "false")]
        {
            assert_eq!(values(text, &["check-config"], flag).unwrap(), [value]);
        }
        assert_eq!(values(text, &["serve"], "accept_other_fabric").unwrap(), ["true"]);
        assert_eq!(values(text, &["serve"], "name").unwrap(), ["--help"]);
    }

    #[test]
    fn spaces_may_follow_the_commas_of_a_list() {
        assert_eq!(
            values("agent = 'http://a:1, http://b:1'", &["serve"], "agent").unwrap(),
            ["http://a:1", "http://b:1"]
        );
    }

    #[test]
    fn a_file_of_comments_alone_is_refused() {
        for text in ["", "# The settings of this cluster.\n"] {
            assert!(values(text, &["apply"], "lmc").unwrap_err().to_string().contains("is empty"));
        }
    }

    #[test]
    fn a_bad_file_is_refused_with_its_line_and_a_remedy() {
        for (text, cause) in [
            ("priorty = 3", "there is no setting \"priorty\"; did you mean priority?"),
            ("force = true", "there is no setting \"force\""),
            ("priority = 16", "priority cannot be \"16\": 16 is not in 0..=15"),
            ("name = ['a', 'b']", "name takes one value"),
            ("accept-other-fabric = 'yes'", "accept-other-fabric is true or false"),
            ("[qos]", "qos takes a value, not a table"),
            ("State_Dir = 'b'", "state-dir is set twice"),
            ("etcd = 'http://a:1'", "etcd and state-dir exclude each other"),
            ("partitions = 'd\u{FFFD}p'", "this line has a letter that is not UTF-8"),
            (&format!("routing = [{}]", "'auto',".repeat(257)), "routing takes a list of 256 values at most"),
            ("lmc 1", ""),
        ] {
            let error =
                values(&format!("state-dir = 'a'\n{text}"), &["apply"], "lmc").unwrap_err().to_string();
            assert!(error.starts_with(&format!("DIR/weft.toml:2: {cause}")), "{text}: {error}");
        }
    }
}
