//! Debian's ibsim, and programs that find themselves on one of its nodes through the real libibumad.
//!
//! ibsim serves ten programs at once, has no timeouts, and cuts every MAD after 224 bytes, so `saquery` sees only
//! the first records of a table.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;
use weft_fabric::{Fabric, LinearTable, topology};
use weft_mad::{AttributeId, Lid, LinearBlock, PortGuid, PortNumber};

use crate::{Outcome, Process, Worker, run};

const PROMPT: &str = "sim> ";

/// Nodes are named by their descriptions, such as `host-0`. A program runs on its node's port 0 or 1.
pub struct Ibsim {
    pub process: Process,
    /// What ibsim was given. It numbers an adapter's port GUIDs on from the node's.
    pub fabric: Fabric,
    folder: TempDir,
}

impl Ibsim {
    /// `spec` is a generator, such as `tree-32`, or a file.
    pub fn start(spec: &str) -> Self {
        Self::of(topology::load(spec).expect("a topology"))
    }

    pub fn of(fabric: Fabric) -> Self {
        let folder = TempDir::with_prefix("weft-ibsim-").expect("a temporary folder");
        let file = folder.path().join("fabric.topo");
        std::fs::write(&file, topology::export::ibnetdiscover(&fabric)).expect("room for the topology");
        let sizes = [fabric.node_count(), fabric.switches().count(), fabric.ports().count()];
        let mut command = Command::new("ibsim");
        for (flag, size) in ["-N", "-S", "-P"].into_iter().zip(sizes) {
            command.args([flag, &(size + 1).to_string()]);
        }
        command.arg("-s").arg(file).env("IBSIM_SOCKNAME", socket_name(&folder));
        let process = Process::spawn(&mut command);
        process.wait_for_log(PROMPT);
        Self { process, fabric, folder }
    }

    /// It lasts as long as this ibsim, and is where attached programs run.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// ibsim's own name for a node.
    pub fn id(&self, node: &str) -> String {
        let node =
            self.fabric.node(topology::named(&self.fabric, node).expect("a node with that description"));
        format!("{}-{:016x}", if node.is_switch() { 'S' } else { 'H' }, node.guid().0)
    }

    pub fn port_guid(&self, node: &str) -> PortGuid {
        let node = topology::named(&self.fabric, node).expect("a node with that description");
        self.fabric.port(topology::first_end_port(&self.fabric, node)).guid.expect("an end port")
    }

    /// Has the console carry out one command.
    pub fn console(&self, line: &str) {
        let prompts = || self.process.log().matches(PROMPT).count();
        let before = prompts();
        self.process.stdin().write_all(format!("{line}\n").as_bytes()).expect("a console");
        self.process.wait_until("the next prompt", || prompts() > before);
    }

    pub fn unlink(&self, node: &str, port: u8) {
        self.console(&format!("Unlink \"{}\"[{port}]", self.id(node)));
    }

    pub fn relink(&self, node: &str, port: u8) {
        self.console(&format!("ReLink \"{}\"[{port}]", self.id(node)));
    }

    /// Makes `command` find itself on `node`.
    pub fn attach<'a>(&self, node: &str, command: &'a mut Command) -> &'a mut Command {
        command
            .env("IBSIM_SOCKNAME", socket_name(&self.folder))
            .env("SIM_HOST", self.id(node))
            .env("LD_PRELOAD", client_library())
            .current_dir(self.folder())
    }

    /// Runs a diagnostic tool on `node`: `["smpquery", "portinfo", "3"]`.
    pub fn tool(&self, node: &str, words: &[&str]) -> Outcome {
        run(self.attach(node, Command::new(Path::new("/usr/sbin").join(words[0])).args(&words[1..])))
    }

    /// `weft serve` on `node`, as `Worker::start`.
    pub fn worker(&self, node: &str, arguments: &[&str]) -> Worker {
        Worker::start_with(arguments, |command| _ = self.attach(node, command))
    }

    /// OpenSM on `node`, with `settings` as lines of its configuration. Its log is the process's. Its cache, with
    /// `guid2lid`, is `folder()/opensm-NODE`.
    pub fn opensm(&self, node: &str, settings: &[&str]) -> Process {
        self.opensm_with(node, settings, |_| {})
    }

    /// As `opensm`, for one that meets another SM, and so sends traps.
    pub fn contending_opensm(&self, node: &str, settings: &[&str]) -> Process {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/src/trap_timeout.c");
        let library = self.folder().join(format!("trap_timeout-{node}.so"));
        run(Command::new("cc")
            .args(["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", source, "-o"])
            .arg(&library))
        .success();
        let preloaded = std::env::join_paths([library, client_library()]).expect("paths with no colon");
        self.opensm_with(node, settings, |command| _ = command.env("LD_PRELOAD", preloaded))
    }

    fn opensm_with(&self, node: &str, settings: &[&str], prepare: impl FnOnce(&mut Command)) -> Process {
        let home = self.folder().join(format!("opensm-{node}"));
        std::fs::create_dir_all(&home).expect("a folder for OpenSM");
        let own = format!(
            "log_file stdout\nforce_log_flush TRUE\ndump_files_dir {0}\npartition_config_file {0}/partitions.conf\n",
            home.display()
        );
        std::fs::write(home.join("opensm.conf"), own + &settings.join("\n") + "\n")
            .expect("room for settings");
        let mut command = Command::new("/usr/sbin/opensm");
        command.arg("--config").arg(home.join("opensm.conf")).env("OSM_CACHE_DIR", &home);
        prepare(self.attach(node, &mut command));
        Process::spawn(&mut command)
    }

    /// Whether `iblinkinfo` on `node` finds links, and all of them Active.
    pub fn is_active(&self, node: &str) -> bool {
        let links = self.tool(node, &["iblinkinfo", "--line"]).stdout;
        links.contains("Active/") && !links.contains("Initialize/") && !links.contains("Armed/")
    }

    /// Nodes, cables and LIDs, as `ibnetdiscover` on `node` finds them.
    pub fn discover(&self, node: &str) -> Fabric {
        topology::parse(&self.tool(node, &["ibnetdiscover"]).success()).expect("a dump that Weft reads")
    }

    /// Each port's base LID, as seen from `node`.
    pub fn lids(&self, node: &str) -> BTreeMap<PortGuid, Lid> {
        let fabric = self.discover(node);
        fabric.end_ports().filter_map(|(_, port)| Some((port.guid?, port.lids()?.base))).collect()
    }

    /// As `discover`, with each switch's unicast table from `ibroute`.
    pub fn read_back(&self, node: &str) -> Fabric {
        let mut fabric = self.discover(node);
        let routes = weft_fabric::model::Routes::new(&fabric);
        for id in fabric.switches().map(|(id, _)| id).collect::<Vec<_>>() {
            let route = routes.to(&fabric, id.port(PortNumber::MANAGEMENT)).expect("a route").to_string();
            let entries = self.linear_table(node, &route);
            let switch = fabric.node_mut(id).switch.as_mut().expect("a switch");
            let top = Lid(entries.len().saturating_sub(1) as u16);
            switch.info = switch.info.map(|info| info.with_linear_fdb_top(top));
            switch.linear = LinearTable::known(Arc::new(entries));
        }
        fabric
    }

    fn linear_table(&self, node: &str, route: &str) -> Vec<u8> {
        let dump = self.tool(node, &["ibroute", "-n", "-D", route]).success();
        let top = top_lid(&dump).unwrap_or_else(|| panic!("no range of LIDs in {dump}"));
        let mut entries = vec![PortNumber::NO_ROUTE.0; top + 1];
        for (lid, port) in dump.lines().filter_map(entry) {
            entries[lid] = port;
        }
        // ibroute leaves out the last block when the top LID is its first.
        if top.is_multiple_of(LinearBlock::LIDS) {
            let attribute = AttributeId::LINEAR_FORWARDING_TABLE.0.to_string();
            let block = (top / LinearBlock::LIDS).to_string();
            let bytes = self.tool(node, &["smpdump", "-D", route, &attribute, &block]).success();
            entries[top] = u8::from_str_radix(&bytes[..2], 16).expect("a block in hexadecimal");
        }
        entries
    }

    /// One field of what `smpquery` on `node` prints for `query`, such as `["portinfo", "3"]`.
    #[track_caller]
    pub fn field(&self, node: &str, query: &[&str], name: &str) -> String {
        let text = self.tool(node, &[&["smpquery"], query].concat()).success();
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap_or_else(|| panic!("no {name} in {text}")).trim_start_matches('.').trim().to_owned()
    }
}

/// From `Unicast lids [0x0-0x240] of switch`.
fn top_lid(dump: &str) -> Option<usize> {
    usize::from_str_radix(dump.split_once("-0x")?.1.split_once(']')?.0, 16).ok()
}

/// `0x0004 012`: a LID and its port.
fn entry(line: &str) -> Option<(usize, u8)> {
    let mut words = line.strip_prefix("0x")?.split_whitespace();
    Some((usize::from_str_radix(words.next()?, 16).ok()?, words.next()?.parse().ok()?))
}

/// Its sockets are abstract, so each ibsim on a machine needs a name of its own.
fn socket_name(folder: &TempDir) -> &std::ffi::OsStr {
    folder.path().file_name().expect("a named folder")
}

fn client_library() -> PathBuf {
    let path =
        PathBuf::from(format!("/usr/lib/{}-linux-gnu/umad2sim/libumad2sim.so", std::env::consts::ARCH));
    assert!(path.exists(), "{} is missing; install libumad2sim0", path.display());
    path
}
