//! Programs that a test starts, and waiting for what they do.

use std::fs::File;
use std::net::TcpListener;
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

/// Long enough for a machine that is busy with other tests.
const PATIENCE: Duration = Duration::from_secs(90);
/// Below those that the kernel gives to any socket, which could take one before its server has started.
const PORTS: Range<usize> = 10_000..32_000;

/// Polls until `found` gives something. Panics, naming `what`, if it never does.
#[track_caller]
pub fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = found() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "waited {PATIENCE:?} in vain for {what}");
        std::thread::sleep(
            (start.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_millis(250)),
        );
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// `127.0.0.1:PORT`, where nothing listens now. This process gets each port once.
pub fn free_address() -> String {
    static GIVEN: AtomicUsize = AtomicUsize::new(0);
    // Test programs that run side by side start far apart.
    let start = std::process::id() as usize * 251;
    let next = |_| {
        format!("127.0.0.1:{}", PORTS.start + (start + GIVEN.fetch_add(1, Ordering::Relaxed)) % PORTS.len())
    };
    PORTS.map(next).find(|address| TcpListener::bind(address).is_ok()).expect("a free port")
}

/// A running program. It is killed when dropped, or when the thread that started it ends. If the test is failing,
/// the end of its output is printed.
pub struct Process {
    name: String,
    child: Child,
    output: [NamedTempFile; 2],
}

/// How a program ended, and what it said.
#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a program to its end.
#[track_caller]
pub fn run(command: &mut Command) -> Outcome {
    let mut process = Process::spawn(command);
    drop(process.child.stdin.take());
    process.wait()
}

impl Outcome {
    /// The output of a program that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "{self:#?}");
        self.stdout
    }

    /// The one line of a program that must have refused, by an exit code and with no panic.
    #[track_caller]
    pub fn refusal(self) -> String {
        assert!(matches!(self.status.code(), Some(1..=100)), "{self:#?}");
        // ibsim's library announces itself.
        let lines = Vec::from_iter(self.stderr.lines().filter(|line| !line.contains("sim_connect")));
        assert_eq!(lines.len(), 1, "{self:#?}");
        format!("{}\n", lines[0])
    }
}

#[allow(unsafe_code)]
impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let name = command.get_program().display().to_string();
        let output = [(); 2].map(|()| NamedTempFile::new().expect("a temporary file"));
        let [stdout, stderr]: [File; 2] = output.each_ref().map(|file| file.reopen().expect("its own file"));
        // SAFETY: prctl is a bare system call, and so may run between fork and exec.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            })
        };
        match command.stdin(Stdio::piped()).stdout(stdout).stderr(stderr).spawn() {
            Ok(child) => Self { name, child, output },
            Err(error) => {
                panic!("cannot start {name}: {error}; `make test` installs and builds what tests need")
            }
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Such as `libc::SIGSTOP`.
    pub fn signal(&self, signal: i32) {
        // SAFETY: the child is not reaped before `self` is consumed, so the ID is still its own.
        assert_eq!(unsafe { libc::kill(self.id() as i32, signal) }, 0, "{} takes signals", self.name);
    }

    pub fn is_running(&self) -> bool {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.id())).unwrap_or_default();
        stat.rsplit_once(") ").is_some_and(|(_, fields)| !fields.starts_with('Z'))
    }

    pub fn stdin(&self) -> &ChildStdin {
        self.child.stdin.as_ref().expect("a pipe")
    }

    /// All of standard output so far, then all of standard error.
    pub fn log(&self) -> String {
        self.texts().concat()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        self.wait_until(&format!("{text:?} in the log"), || self.log().contains(text));
    }

    /// As the free function, but it fails at once if this program ends.
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        wait_until(what, || {
            let was_running = self.is_running();
            let holds = holds();
            assert!(holds || was_running, "{} ended before {what}", self.name);
            holds
        });
    }

    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let status =
            wait_for(&format!("the end of {}", self.name), || self.child.try_wait().expect("a child"));
        let [stdout, stderr] = self.texts();
        Outcome { status, stdout, stderr }
    }

    /// Sends SIGTERM, and waits.
    #[track_caller]
    pub fn stop(self) -> Outcome {
        self.signal(libc::SIGTERM);
        self.wait()
    }

    fn texts(&self) -> [String; 2] {
        self.output
            .each_ref()
            .map(|file| String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking()
            && let log = self.log()
            && !log.is_empty()
        {
            let lines: Vec<&str> = log.lines().collect();
            eprintln!(
                "--- {} ended its output with:\n{}",
                self.name,
                lines[lines.len().saturating_sub(30)..].join("\n")
            );
        }
    }
}
