//! Real etcd clusters on loopback, and the ways in which they fail.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::thread::{sleep, spawn};
use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use crate::{Process, run, wait_for};

const POLL: Duration = Duration::from_millis(20);

/// Its members are killed when it is dropped. The shortest lease that it grants is one second.
pub struct Etcd {
    members: Vec<Member>,
    tls: bool,
    /// In bytes; 0 is etcd's default.
    quota: usize,
    directory: TempDir,
}

struct Member {
    client: SocketAddr,
    peer: SocketAddr,
    process: Option<Process>,
    frozen: bool,
}

impl Etcd {
    pub fn start(members: usize) -> Self {
        Self::launch(members, false, 0)
    }

    /// One member that demands a client certificate. See [`Etcd::file`].
    pub fn start_with_tls() -> Self {
        Self::launch(1, true, 0)
    }

    /// One member that is full once it holds `bytes`.
    pub fn start_with_quota(bytes: usize) -> Self {
        Self::launch(1, false, bytes)
    }

    fn launch(count: usize, tls: bool, quota: usize) -> Self {
        // On an address of its own, no other test can take a port while a member is down.
        static CLUSTERS: AtomicU8 = AtomicU8::new(1);
        let [.., high, low] = std::process::id().to_be_bytes();
        let host = Ipv4Addr::new(127, CLUSTERS.fetch_add(1, Ordering::Relaxed), high, low);
        let sockets: Vec<_> = (0..2 * count).map(|_| TcpListener::bind((host, 0)).unwrap()).collect();
        let addresses: Vec<_> = sockets.into_iter().map(|socket| socket.local_addr().unwrap()).collect();
        let member =
            |pair: &[SocketAddr]| Member { client: pair[0], peer: pair[1], process: None, frozen: false };
        let mut etcd = Self {
            members: addresses.chunks(2).map(member).collect(),
            tls,
            quota,
            directory: TempDir::new().unwrap(),
        };
        if tls {
            etcd.issue_certificates(host);
        }
        etcd.restart_all();
        etcd
    }

    pub fn url(&self, member: usize) -> String {
        format!("{}://{}", if self.tls { "https" } else { "http" }, self.members[member].client)
    }

    /// As `--etcd` takes them.
    pub fn urls(&self) -> String {
        (0..self.members.len()).map(|member| self.url(member)).collect::<Vec<_>>().join(",")
    }

    /// A path in the cluster's directory. With TLS, clients find `ca.pem`, `client.pem` and `client.key` there.
    pub fn file(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Waits until the members that run and are not frozen have a leader among them.
    pub fn leader(&self) -> usize {
        wait_for("etcd's leader", || {
            self.awake().find(|&member| {
                self.status(member).is_some_and(|status| status["leader"] == status["header"]["member_id"])
            })
        })
    }

    /// It rises with every write.
    pub fn revision(&self) -> u64 {
        wait_for("etcd's revision", || self.status(self.leader())?["header"]["revision"].as_u64())
    }

    /// The sum of the first member's own series whose lines hold all of `words`.
    pub fn metric(&self, words: &[&str]) -> f64 {
        let url = format!("{}/metrics", self.url(0));
        let text =
            crate::run(Command::new("curl").args(["--silent", "--fail", "--noproxy", "*", &url])).success();
        let lines = Vec::from_iter(text.lines().filter(|line| words.iter().all(|word| line.contains(word))));
        assert!(!lines.is_empty(), "etcd has no series with {words:?}");
        lines.iter().filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
    }

    pub fn kill(&mut self, member: usize) {
        self.members[member].process = None;
        self.members[member].frozen = false;
    }

    pub fn kill_all(&mut self) {
        (0..self.members.len()).for_each(|member| self.kill(member));
    }

    /// Starts every member that is dead, and waits until each knows a leader.
    pub fn restart_all(&mut self) {
        for member in 0..self.members.len() {
            if self.members[member].process.is_none() {
                self.members[member].process = Some(self.spawn(member));
            }
        }
        for member in self.awake() {
            wait_for("etcd's election", || self.status(member)?["leader"].as_u64());
        }
    }

    pub fn freeze(&mut self, member: usize) {
        self.signal(member, libc::SIGSTOP);
        self.members[member].frozen = true;
    }

    pub fn thaw(&mut self, member: usize) {
        self.signal(member, libc::SIGCONT);
        self.members[member].frozen = false;
    }

    /// Replaces the cluster with an empty one on the same addresses.
    pub fn wipe(&mut self) {
        self.remove_data();
        self.restart_all();
    }

    /// Overwrites the last one.
    pub fn snapshot(&self) -> PathBuf {
        let snapshot = self.file("snapshot.db");
        self.control(&["snapshot", "save", snapshot.to_str().unwrap()]);
        snapshot
    }

    /// Replaces the cluster with one made from a snapshot, on the same addresses.
    pub fn restore(&mut self, snapshot: &Path) {
        self.remove_data();
        for member in 0..self.members.len() {
            let mut command = Command::new("etcdctl");
            command.args(["snapshot", "restore"]).arg(snapshot).args(self.identity(member));
            run(&mut command).success();
        }
        self.restart_all();
    }

    /// Of the subnet with the default name.
    pub fn delete_master_key(&self) {
        self.control(&["del", "/weft/default/master"]);
    }

    /// Restarts all members with a quota that is used up, or with the usual one.
    pub fn set_full(&mut self, is_full: bool) {
        self.quota = is_full.into();
        self.kill_all();
        self.restart_all();
        if !is_full {
            self.control(&["alarm", "disarm"]);
        }
    }

    /// Runs `etcdctl` until it succeeds, and returns what it printed.
    pub fn control(&self, arguments: &[&str]) -> String {
        let attempt = || self.awake().find_map(|member| self.try_control(member, arguments));
        wait_for(&format!("etcdctl {arguments:?}"), attempt)
    }

    /// A way to all members that can be cut for the clients that use it.
    pub fn proxy(&self) -> Proxy {
        let state = Arc::new(ProxyState::default());
        let addresses = self.members.iter().map(|member| state.listen(member.client)).collect();
        Proxy { addresses, state }
    }

    fn awake(&self) -> impl Iterator<Item = usize> {
        (0..self.members.len())
            .filter(|&index| self.members[index].process.is_some() && !self.members[index].frozen)
    }

    fn status(&self, member: usize) -> Option<serde_json::Value> {
        let text = self.try_control(member, &["endpoint", "status", "--write-out=json"])?;
        Some(serde_json::from_str::<serde_json::Value>(&text).ok()?[0]["Status"].take())
    }

    fn try_control(&self, member: usize, arguments: &[&str]) -> Option<String> {
        // etcdctl would pause for a second before it dialled again.
        TcpStream::connect(self.members[member].client).ok()?;
        let mut command = Command::new("etcdctl");
        command.current_dir(self.directory.path()).env("no_proxy", "*").env("NO_PROXY", "*");
        if self.tls {
            command.args(["--cacert=ca.pem", "--cert=client.pem", "--key=client.key"]);
        }
        let outcome = run(command.args(["--endpoints", &self.url(member)]).args(arguments));
        outcome.status.success().then_some(outcome.stdout)
    }

    fn identity(&self, member: usize) -> [String; 4] {
        let peers =
            self.members.iter().enumerate().map(|(index, member)| format!("m{index}=http://{}", member.peer));
        [
            format!("--name=m{member}"),
            format!("--data-dir={}", self.file(&format!("data/m{member}")).display()),
            format!("--initial-advertise-peer-urls=http://{}", self.members[member].peer),
            format!("--initial-cluster={}", peers.collect::<Vec<_>>().join(",")),
        ]
    }

    fn spawn(&self, member: usize) -> Process {
        let mut command = Command::new("etcd");
        command.current_dir(self.directory.path()).env("no_proxy", "*").env("NO_PROXY", "*");
        command.args(self.identity(member)).args(["--listen-client-urls", &self.url(member)]);
        command.args(["--advertise-client-urls", &self.url(member)]);
        command.arg(format!("--listen-peer-urls=http://{}", self.members[member].peer));
        command.args(["--heartbeat-interval=50", "--election-timeout=500", "--pre-vote", "--bcrypt-cost=4"]);
        command.arg(format!("--quota-backend-bytes={}", self.quota));
        if self.tls {
            command.args(["--cert-file=server.pem", "--key-file=server.key"]);
            command.args(["--trusted-ca-file=ca.pem", "--client-cert-auth"]);
        }
        Process::spawn(&mut command)
    }

    fn signal(&self, member: usize, signal: i32) {
        self.members[member].process.as_ref().expect("the member runs").signal(signal);
    }

    fn remove_data(&mut self) {
        self.kill_all();
        std::fs::remove_dir_all(self.file("data")).unwrap();
    }

    fn issue_certificates(&self, host: Ipv4Addr) {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        std::fs::write(self.file("ca.pem"), authority.pem()).unwrap();
        for name in ["server", "client"] {
            let (mut parameters, key) =
                (CertificateParams::new([host.to_string()]).unwrap(), KeyPair::generate().unwrap());
            parameters.distinguished_name.push(DnType::CommonName, name);
            let certificate = parameters.signed_by(&key, &authority).unwrap();
            std::fs::write(self.file(&format!("{name}.pem")), certificate.pem()).unwrap();
            std::fs::write(self.file(&format!("{name}.key")), key.serialize_pem()).unwrap();
        }
    }
}

/// While it is cut, connections stay open and bytes are held back, as in a network partition. They arrive, late,
/// when it heals.
pub struct Proxy {
    addresses: Vec<SocketAddr>,
    state: Arc<ProxyState>,
}

#[derive(Default)]
struct ProxyState {
    cut: AtomicBool,
    closed: AtomicBool,
}

impl Proxy {
    /// As `--etcd` takes them.
    pub fn urls(&self) -> String {
        self.addresses.iter().map(|address| format!("http://{address}")).collect::<Vec<_>>().join(",")
    }

    pub fn cut(&self) {
        self.state.cut.store(true, Ordering::SeqCst);
    }

    pub fn heal(&self) {
        self.state.cut.store(false, Ordering::SeqCst);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.closed.store(true, Ordering::SeqCst);
        self.heal();
        // Wakes each listener, so that it sees the flag.
        self.addresses.iter().for_each(|address| drop(TcpStream::connect(address)));
    }
}

impl ProxyState {
    fn listen(self: &Arc<Self>, target: SocketAddr) -> SocketAddr {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let (address, state) = (listener.local_addr().unwrap(), self.clone());
        spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.closed.load(Ordering::SeqCst)) {
                let Ok(server) = TcpStream::connect(target) else { continue };
                for (from, to) in
                    [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
                {
                    let state = state.clone();
                    spawn(move || state.relay(from, to));
                }
            }
        });
        address
    }

    fn relay(&self, mut from: TcpStream, mut to: TcpStream) {
        let mut buffer = vec![0; 1 << 16];
        to.set_nodelay(true).ok();
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            while self.cut.load(Ordering::SeqCst) {
                sleep(POLL);
            }
            if length == 0 || to.write_all(&buffer[..length]).is_err() {
                to.shutdown(Shutdown::Write).ok();
                return;
            }
        }
    }
}
