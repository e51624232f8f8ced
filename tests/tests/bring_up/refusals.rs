//! A worker that cannot start says why in one line, and changes nothing. All run on ibsim, so that none can find a
//! real adapter.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use weft_tests::{Ibsim, run, weft};

const NODE: &str = "host-0";

struct Scene {
    ibsim: Ibsim,
    state: PathBuf,
}

impl Scene {
    fn new() -> Self {
        let ibsim = Ibsim::start("tree-8");
        Self { state: ibsim.folder().join("state"), ibsim }
    }

    fn serve(&self) -> Command {
        let mut command = weft(&["serve", "--listen", "127.0.0.1:0", "--state-dir"]);
        self.ibsim.attach(NODE, &mut command).arg(&self.state);
        command
    }

    /// See `obstacle.c`.
    fn serve_with_obstacle(&self, path: &str, (key, value): (&str, &str)) -> Command {
        let library = self.ibsim.folder().join("obstacle.so");
        if !library.exists() {
            let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bring_up/obstacle.c");
            run(Command::new("cc")
                .args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", source, "-o"])
                .arg(&library))
            .success();
        }
        let mut command = self.serve();
        let ibsim =
            command.get_envs().find_map(|(key, value)| value.filter(|_| key == "LD_PRELOAD")).unwrap();
        let both = format!("{}:{}", library.display(), ibsim.display());
        command.env("LD_PRELOAD", both).env("OBSTACLE_PATH", path).env(key, value);
        command
    }

    #[track_caller]
    fn assert_refused(&self, command: &mut Command, cause: &str, remedy: &str) {
        let snapshot = || {
            let files = fs::read_dir(&self.state)
                .into_iter()
                .flatten()
                .map(|entry| fs::read(entry.unwrap().path()).ok());
            let own_port = self.ibsim.tool(NODE, &["smpquery", "-D", "portinfo", "0"]).success();
            (self.state.exists(), Vec::from_iter(files), own_port)
        };
        let before = snapshot();
        let line = run(command).refusal();
        let (said_first, said_last) = line.rsplit_once("; ").expect(&line);
        assert!(said_first.contains(cause) && said_last.contains(remedy), "{line}");
        assert!(snapshot() == before, "something changed: {line}");
    }
}

#[test]
fn a_port_that_cannot_be_used() {
    let scene = Scene::new();
    for (path, errno, cause, remedy) in [
        ("/sys/class/infiniband/", libc::ENOENT, "no InfiniBand adapter", "driver"),
        ("/dev/infiniband/umad", libc::ENOENT, "no umad or issm file", "modprobe ib_umad"),
        ("/dev/infiniband/umad", libc::EACCES, "no permission", "run as root"),
        ("/dev/infiniband/issm", libc::EACCES, "no permission", "run as root"),
        ("/dev/infiniband/issm", libc::EAGAIN, "held by another subnet manager", "stop that one"),
    ] {
        scene.assert_refused(
            &mut scene.serve_with_obstacle(path, ("OBSTACLE_ERRNO", &errno.to_string())),
            cause,
            remedy,
        );
    }
    let file = scene.ibsim.folder().join("replacement");
    for (path, content, cause) in
        [("link_layer", "Ethernet\n", "runs Ethernet"), ("cap_mask", "0x00000400\n", "IsSMdisabled")]
    {
        fs::write(&file, content).unwrap();
        scene.assert_refused(
            &mut scene.serve_with_obstacle(path, ("OBSTACLE_FILE", file.to_str().unwrap())),
            cause,
            "choose",
        );
    }
    let present = scene.ibsim.port_guid(NODE).to_string();
    scene.assert_refused(scene.serve().args(["--device", "mlx5_9"]), "no port has", &present);
}

#[test]
fn a_store_that_cannot_be_used() {
    let scene = Scene::new();
    let path = scene.state.to_str().unwrap();
    fs::write(&scene.state, "a file").unwrap();
    scene.assert_refused(&mut scene.serve(), path, "choose");
    fs::remove_file(&scene.state).unwrap();

    let holder = weft_tests::Worker::start(&["--simulate", "tree-8", "--state-dir", path]);
    holder.wait_until_settled();
    holder.process.signal(libc::SIGSTOP);
    scene.assert_refused(&mut scene.serve(), path, "stop");
    holder.process.signal(libc::SIGCONT);
    holder.process.stop().success();

    for file in fs::read_dir(&scene.state).unwrap() {
        fs::write(file.unwrap().path(), b"not a database".repeat(100)).unwrap();
    }
    scene.assert_refused(&mut scene.serve(), path, "restore");
}

#[test]
fn a_topology_that_cannot_be_read() {
    let scene = Scene::new();
    for (text, cause, remedy) in [
        (
            "Switch 8 \"s\"\n[1] \"gone\"[1]\n",
            "bad.topo:2: this cable leads to \"gone\"",
            "check that the file is whole",
        ),
        ("Ca 1 \"h\"\n\nSwitch 300 \"s\"\n", "bad.topo:3: a node has 1 to 254 ports", "correct the count"),
        ("", "bad.topo: describes no nodes", "ibnetdiscover"),
    ] {
        fs::write(scene.ibsim.folder().join("bad.topo"), text).unwrap();
        scene.assert_refused(scene.serve().args(["--simulate", "bad.topo"]), cause, remedy);
    }
    scene.assert_refused(scene.serve().args(["--simulate", "absent.topo"]), "no such file", "tree-HOSTS");
}

#[test]
fn an_address_that_is_taken() {
    let (scene, taken) = (Scene::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap().to_string();
    let mut command = weft(&["serve", "--state-dir", "state", "--listen", &address]);
    scene.assert_refused(scene.ibsim.attach(NODE, &mut command), &address, "address");
}
