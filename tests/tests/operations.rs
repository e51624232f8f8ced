//! The everyday commands, as an operator types them, against a simulated fabric.

use serde_json::{Value, json};
use tempfile::TempDir;
use weft_fabric::topology;
use weft_tests::{Process, Worker, free_address, run, weft};

/// Four leaves, each with two hosts on ports 1 and 2, and a spine on ports 3 and 4. The SM is on `host-0`.
struct Operator(Worker);

impl Operator {
    fn start(arguments: &[&str]) -> Self {
        let worker = Worker::start(&[&["--simulate", "tree-8"], arguments].concat());
        worker.wait_until_settled();
        Self(worker)
    }

    #[track_caller]
    fn says(&self, line: &str) -> String {
        self.0.cli(&words(line)).success()
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        self.0.json(&words(line))
    }

    #[track_caller]
    fn assert_says(&self, line: &str, expected: &str) {
        let text = self.says(line);
        assert!(text.contains(expected), "weft {line}:\n{text}");
    }

    #[track_caller]
    fn assert_refuses(&self, line: &str, expected: &str) {
        let text = self.0.cli(&words(line)).refusal();
        assert!(text.contains(expected), "weft {line}: {text}");
    }

    #[track_caller]
    fn wait_for(&self, line: &str, expected: &str) {
        let holds = || self.0.cli(&words(line)).stdout.contains(expected);
        self.0.process.wait_until(&format!("{expected:?} from `weft {line}`"), holds);
    }

    /// The ways from `host-0` to each host on another leaf.
    fn traces(&self) -> String {
        (2..8).map(|host| self.says(&format!("trace host-0 host-{host}"))).collect()
    }
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

#[test]
fn tables_and_json_show_the_same_fabric() {
    let operator = Operator::start(&[]);
    for (line, rows) in [
        ("nodes", 14),
        ("nodes --kind switch", 6),
        ("nodes leaf-1", 1),
        ("ports", 38),
        ("ports leaf-1", 5),
        ("ports --configured", 0),
        ("links", 16),
        ("lids", 14),
        ("groups", 1),
        ("members", 1),
    ] {
        assert_eq!(operator.says(line).lines().count(), rows + 1, "{line}");
        assert_eq!(operator.json(line).as_array().unwrap().len(), rows, "{line}");
    }
    operator.assert_says("status", "16 of 16 active");
    operator.assert_says("health", "No problems");
    operator.assert_says("plan", "nothing to write");
    operator.assert_says("reroute --dry-run", "nothing to write");
    operator.assert_says("sweep --full", " 0 writes");

    let port = operator.json("port show host-5");
    for name in [port["lid"].to_string().as_str(), port["guid"].as_str().unwrap(), "host-5/1"] {
        assert_eq!(operator.json(&format!("port show {name}")), port);
    }
    let hops = operator.json("trace host-0 host-5")["hops"].take();
    assert_eq!((hops.as_array().unwrap().len(), &hops[3]["other"]["name"]), (4, &port["name"]));
}

#[test]
fn a_mistake_gets_one_line_and_changes_nothing() {
    let operator = Operator::start(&[]);
    let before = (operator.json("ports"), operator.json("lids"));
    for (line, expected) in [
        ("trace host-0 nobody", "see `weft nodes`"),
        ("port show leaf-0/9", "its last is 4"),
        ("port disable leaf-0", "add a port's number"),
        ("port set leaf-0/3 --mtu 300", "use 256"),
        ("port set leaf-0/3 --vls 3", "use 1, 2, 4"),
        ("port set leaf-0/3 --speeds warp", "SDR"),
        ("port set leaf-0/3 --speeds XDR", "leaf-0"),
        ("port set leaf-0/3 --widths 12x", "leaf-0"),
        ("port disable host-3", "cut off \"host-3\""),
        ("port reset leaf-1/1", "cut off \"host-2\""),
        ("port disable leaf-0/1", "cut off the subnet manager"),
        ("drain leaf-3", "\"host-7\""),
        ("lids pin host-3 100", "another LID"),
        ("lids pin 0x1234 1", "host-0"),
        ("lids export --json", "not JSON"),
        ("set-prefix 0", "cannot be a subnet prefix"),
        ("topology --format slurm --json", "give one"),
        ("sim pull nobody", "nobody"),
        ("failover", "no healthy standby"),
    ] {
        operator.assert_refuses(line, expected);
    }
    assert_eq!((operator.json("ports"), operator.json("lids")), before);
    assert!(
        run(&mut weft(&["status", "--wait", "--server", "mgmt1"])).refusal().contains("not a server's URL")
    );
    let nobody = format!("http://{}", free_address());
    assert!(run(&mut weft(&["nodes", "--server", &nobody])).refusal().contains("cannot reach"));
}

#[test]
fn port_settings_are_planned_applied_and_kept_through_reboots_and_restarts() {
    let state = TempDir::new().unwrap();
    let store = ["--state-dir", state.path().to_str().unwrap()];
    let operator = Operator::start(&store);
    let link = |operator: &Operator| {
        let port = operator.json("port show spine-0/2");
        json!([port["state"], port["mtu_bytes"], port["operational_vls"], port["width"], port["speed"]])
    };
    let (usual, limited) = (link(&operator), json!(["active", 2048, 2, 2, "EDR"]));
    let limit = "port set leaf-1/3 --mtu 2048 --vls 2 --widths 1x,2x --speeds edr";
    operator.assert_says(&format!("{limit} --dry-run"), "1 link reset");
    assert_eq!(link(&operator), usual);
    operator.assert_says(limit, "Done");
    assert_eq!(link(&operator), limited);
    operator.assert_says(limit, "Already so");
    operator.assert_says("ports --configured", "MTU 2048, 2 VLs, 1x or 2x, EDR");

    operator.assert_says("port disable host-7 --dry-run", "Would cut off: \"host-7\"");
    let disabled = operator.says("port disable host-7 --force");
    let undo = disabled.trim_end().split_once("To undo it: weft ").unwrap().1;

    let is_kept = |operator: &Operator| {
        let is_so = || {
            let limits = operator.0.cli(&words("ports leaf-1")).stdout.contains("active  2x EDR");
            limits
                && operator.0.cli(&words("port show leaf-3/2")).stdout.contains("Physical state    disabled")
        };
        operator.says("sweep");
        operator.0.process.wait_until("the stored settings", is_so);
        operator.0.wait_until_settled();
        assert_eq!(link(operator), limited);
    };
    operator.says("sim reboot leaf-1");
    operator.says("sim reboot leaf-3");
    is_kept(&operator);
    operator.0.process.stop().success();
    let operator = Operator::start(&store);
    is_kept(&operator);

    operator.says("port clear leaf-1/3");
    assert_eq!(link(&operator), usual);
    operator.assert_says("port reset leaf-1/3", "Done");
    operator.says(undo);
    operator.wait_for("status", "16 of 16 active");
}

#[test]
fn routes_leave_a_drained_switch_and_a_pulled_cable() {
    let operator = Operator::start(&[]);
    assert!(operator.traces().contains("spine-0"));
    operator.assert_says("drain spine-0 --dry-run", "forwarding blocks");
    operator.says("drain spine-0");
    assert!(!operator.traces().contains("spine-0"));
    operator.assert_refuses("drain leaf-0/4", "cut off");
    operator.says("undrain spine-0");
    assert!(operator.traces().contains("spine-0"));

    for _ in 0..3 {
        operator.says("sim pull leaf-0/3");
        operator.wait_for("status", "15 of 15 active");
        operator.0.wait_until_settled();
        assert!(!operator.traces().contains("spine-0"));
        operator.says("sim restore leaf-0/3");
        operator.wait_for("status", "16 of 16 active");
    }
    operator.assert_says("health", "link state change");
    operator.assert_says("events", "keeps going down");
}

#[test]
fn lids_are_pinned_and_released_and_the_prefix_is_changed() {
    let operator = Operator::start(&[]);
    operator.assert_says("lids pin host-3 0x64 --dry-run", "1 changed LID");
    operator.says("lids pin host-3 100 --force");
    operator.assert_says("trace host-0 100", "host-3/1");
    operator.assert_says("lids export", " 0x0064 0x0064\n\n");
    operator.says("sim pull host-3");
    operator.wait_for("lids", "(absent)");
    operator.says("lids release 100");
    assert!(!operator.says("lids").contains("(absent)"));

    operator.assert_says("set-prefix 0xfec0000000000001 --dry-run", "13 port writes");
    operator.assert_says("status", "0xfe80000000000000");
    operator.assert_says("set-prefix 0xfec0000000000001", "13 writes");
    operator.assert_says("status", "0xfec0000000000001");
}

#[test]
fn a_change_during_a_pause_is_stored_and_reported_as_not_applied() {
    let operator = Operator::start(&[]);
    operator.says("pause");
    operator.assert_refuses("port disable leaf-0/3", "writes are paused");
    assert_eq!(operator.json("port show leaf-0/3")["state"], "active");
    operator.assert_says("plan", "is disabled");
    operator.says("resume");
    assert_eq!(operator.json("port show leaf-0/3")["physical_state"], "disabled");
}

#[test]
fn a_description_stays_text_in_every_output() {
    let operator = Operator::start(&[]);
    operator.0.cli(&["sim", "rename", "host-3", "evil\n[1] \"x\"\x1b[2J\u{202e}\\"]).success();
    operator.wait_for("nodes", "evil");
    for line in [
        "nodes",
        "ports",
        "links",
        "lids",
        "events",
        "trace host-0 evil",
        "port show evil",
        "drain evil --dry-run",
        "topology",
        "topology --format graphviz",
        "topology --json",
    ] {
        let text = operator.says(line);
        assert!(text.contains("evil ") && !text.contains(['\x1b', '\u{202e}']), "{line}:\n{text}");
    }
    assert!(!operator.0.process.log().contains(['\x1b', '\u{202e}']));
    assert_eq!(topology::parse(&operator.says("topology")).unwrap().links().count(), 16);
    assert_eq!(operator.says("topology --format slurm").matches("SwitchName=").count(), 6);
}

#[test]
fn events_resume_by_number_and_are_followed_through_a_restart() {
    let address = free_address();
    let serve = || Process::spawn(&mut weft(&["serve", "--simulate", "tree-8", "--listen", &address]));
    let client = |line: &str| {
        let mut command = weft(&words(line));
        command.env("WEFT_SERVER", format!("http://{address}"));
        command
    };
    let says = |line: &str| run(&mut client(line)).success();
    let worker = serve();
    says("status --wait");
    let event = |line: &str| serde_json::from_str::<Value>(line).unwrap();
    let last = event(&says("events --tail 1 --json"))["sequence"].as_u64().unwrap();
    says("sim pull host-3");
    let follower = Process::spawn(&mut client(&format!("events --follow --json --after {last}")));
    follower.wait_for_log("node-removed");
    assert_eq!(event(follower.log().lines().next().unwrap())["sequence"], last + 1);

    worker.stop().success();
    let _worker = serve();
    follower.wait_for_log("sequence numbers start again");
    says("status --wait");
    says("sim rename host-4 after-the-restart");
    follower.wait_for_log("after-the-restart");
}
