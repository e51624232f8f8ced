//! Weft and OpenSM, each started as a user would start it on a host.

use std::path::PathBuf;
use std::process::Command;

use weft_mad::PortGuid;
use weft_tests::{Process, Worker};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Weft,
    OpenSm,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Weft => "Weft",
            Self::OpenSm => "OpenSM",
        }
    }
}

/// All else is at each program's default.
pub struct Settings {
    pub port: PortGuid,
    pub priority: u8,
    /// It keeps the manager's state across a restart.
    pub home: PathBuf,
    pub partitions: Option<PathBuf>,
    /// Weft's store, in place of `home`.
    pub etcd: Option<String>,
    pub weft_arguments: Vec<String>,
}

/// Dropping it is a crash.
pub enum Manager {
    Weft(Worker),
    OpenSm(Process),
}

impl Manager {
    pub fn start(kind: Kind, settings: &Settings) -> Self {
        std::fs::create_dir_all(&settings.home).expect("a folder for the manager");
        match kind {
            Kind::Weft => Self::Weft(weft(settings)),
            Kind::OpenSm => Self::OpenSm(opensm(settings)),
        }
    }

    pub fn process(&self) -> &Process {
        match self {
            Self::Weft(worker) => &worker.process,
            Self::OpenSm(process) => process,
        }
    }

    pub fn stop(self) {
        match self {
            Self::Weft(worker) => worker.process.stop().success(),
            Self::OpenSm(process) => process.stop().success(),
        };
    }

    pub fn wait_until_master(&self) {
        match self {
            Self::Weft(worker) => worker.wait_until_settled(),
            Self::OpenSm(process) => process.wait_until("OpenSM as the master", || {
                process.log().rsplit("Entering ").next().is_some_and(|latest| latest.contains("SUBNET UP"))
            }),
        }
    }

    /// `role` is the one that Weft takes: `standby` behind Weft, and `deferring` behind OpenSM.
    pub fn wait_until_standby(&self, role: &str) {
        match self {
            Self::Weft(worker) => worker.wait_for_role(role),
            Self::OpenSm(process) => process.wait_for_log("Entering STANDBY state"),
        }
    }
}

fn weft(settings: &Settings) -> Worker {
    let (port, priority) = (settings.port.to_string(), settings.priority.to_string());
    let mut arguments = vec!["--port-guid", &port, "--name", &port, "--priority", &priority];
    arguments.extend(match &settings.etcd {
        Some(urls) => ["--etcd", urls],
        None => ["--state-dir", settings.home.to_str().expect("a plain path")],
    });
    arguments.extend(settings.weft_arguments.iter().map(String::as_str));
    Worker::start_with(&arguments, |command| {
        if let Some(file) = &settings.partitions {
            command.arg("--partitions").arg(file);
        }
    })
}

fn opensm(Settings { port, priority, home, partitions, .. }: &Settings) -> Process {
    // A standby's defaults are 10 s and 4 retries. These are the ones that the benchmark gives it.
    let polling = "sminfo_polling_timeout 1000\npolling_retry_number 2";
    let log = format!("log_file stdout\nforce_log_flush TRUE\ndump_files_dir {}", home.display());
    let file = home.join("opensm.conf");
    std::fs::write(&file, format!("guid {port}\nsm_priority {priority}\n{polling}\n{log}\n")).expect("room");
    let mut command = Command::new("opensm");
    command.arg("--config").arg(file).env("OSM_CACHE_DIR", home);
    if let Some(file) = partitions {
        command.arg("--Pconfig").arg(file);
    }
    Process::spawn(&mut command)
}
