//! The `weft` binary, as a server and as its client.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Outcome, Process, free_address, run};

/// `$WEFT`, or the build beside this test or benchmark. Cargo does not build another package's binary for a test:
/// `make test` does.
pub fn binary() -> PathBuf {
    let beside = || {
        let own = std::env::current_exe().ok()?;
        own.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).map(|folder| folder.join("weft"))
    };
    let path = std::env::var_os("WEFT").map(PathBuf::from).or_else(beside).expect("a build folder");
    path.canonicalize().unwrap_or_else(|error| panic!("{}: {error}; run `cargo build` first", path.display()))
}

/// `weft` with these arguments, and none of the caller's `WEFT_` settings.
pub fn weft(arguments: &[&str]) -> Command {
    let mut command = Command::new(binary());
    for (key, _) in std::env::vars_os().filter(|(key, _)| key.as_encoded_bytes().starts_with(b"WEFT_")) {
        command.env_remove(key);
    }
    command.args(arguments);
    command
}

/// A running `weft serve`. Dropping it is a crash.
pub struct Worker {
    pub process: Process,
    /// `http://127.0.0.1:PORT`.
    pub url: String,
    _state: TempDir,
}

impl Worker {
    /// Runs `weft serve` with `arguments`, a free address, and a fresh state folder unless they name a store. It
    /// returns at once.
    pub fn start(arguments: &[&str]) -> Self {
        Self::start_with(arguments, |_| {})
    }

    /// `prepare` may change the environment.
    pub fn start_with(arguments: &[&str], prepare: impl FnOnce(&mut Command)) -> Self {
        let (address, state) = (free_address(), TempDir::new().expect("a temporary folder"));
        let mut command = weft(&["serve", "--listen", &address]);
        if !arguments.iter().any(|argument| ["--state-dir", "--etcd"].contains(argument)) {
            command.arg("--state-dir").arg(state.path());
        }
        prepare(command.args(arguments));
        Self { process: Process::spawn(&mut command), url: format!("http://{address}"), _state: state }
    }

    /// Runs a client command against this worker.
    pub fn cli(&self, arguments: &[&str]) -> Outcome {
        run(weft(&["--server", &self.url]).args(arguments))
    }

    /// The `--json` output of a client command that must succeed.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.cli(&[arguments, &["--json"]].concat()).success()).expect("JSON")
    }

    /// Null while the worker does not answer.
    pub fn status(&self) -> Value {
        serde_json::from_str(&self.cli(&["status", "--json"]).stdout).unwrap_or_default()
    }

    /// Until it serves as master, and has nothing left to write.
    #[track_caller]
    pub fn wait_until_settled(&self) {
        self.process.wait_until("a settled fabric", || {
            let status = self.status();
            status["serving"] == true && status["settled"] == true
        });
    }

    #[track_caller]
    pub fn wait_for_role(&self, role: &str) {
        self.process.wait_until(&format!("the role {role}"), || self.status()["role"] == role);
    }
}
