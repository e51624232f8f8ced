//! Each scenario starts from hosts that have just booted.

mod cold_start;
mod faults;
mod partitions;
mod strangers;
mod takeovers;

use crate::manager::Kind;
use crate::rig::Rig;
use crate::sabotage::Sabotage;

type Play = fn(&mut Rig, Kind) -> anyhow::Result<()>;

pub struct Scenario {
    pub name: String,
    pub manager: Kind,
    pub play: Play,
    /// With one, the scenario must fail for want of traffic.
    pub sabotage: Option<Sabotage>,
    pub is_quick: bool,
    pub is_measured: bool,
}

/// OpenSM is the control: what it passes too is no mere agreement between Weft and its simulator.
const FOR_BOTH: [(&str, Play); 7] = [
    ("cold-start", cold_start::play),
    ("partitions", partitions::children),
    ("handover", takeovers::handover),
    ("crash", takeovers::crash),
    ("restart", takeovers::restart),
    ("pulled-cable", faults::pulled_cable),
    ("reboots", faults::reboots),
];

const FOR_WEFT: [(&str, Play); 7] = [
    ("strangers", strangers::play),
    ("tenants", partitions::tenants),
    ("from-opensm-on-the-same-port", takeovers::same_port),
    ("from-opensm-on-another-port", takeovers::another_port),
    ("drain", faults::drain),
    ("prefix", faults::prefix),
    ("m-key", faults::m_key),
];

const SABOTAGED: [(&str, Play, Sabotage); 2] = [
    ("no-client-reregister", takeovers::same_port, Sabotage::NoClientReregister),
    ("no-multicast-trees", cold_start::play, Sabotage::NoMulticastTrees),
];

const QUICK: [&str; 5] = [
    "opensm/cold-start",
    "weft/cold-start",
    "weft/partitions",
    "weft/handover",
    "weft/from-opensm-on-the-same-port",
];
const MEASURED: [&str; 5] = ["handover", "crash", "restart", "pulled-cable", "from-opensm"];

pub fn all() -> Vec<Scenario> {
    let scenario = |group: &str, own_name: &str, manager, play, sabotage| {
        let name = format!("{group}/{own_name}");
        let is_measured = MEASURED.iter().any(|start| own_name.starts_with(start));
        Scenario { is_quick: QUICK.contains(&name.as_str()), is_measured, name, manager, play, sabotage }
    };
    let mut all = Vec::new();
    for (name, play) in FOR_BOTH {
        all.push(scenario("weft", name, Kind::Weft, play, None));
        all.push(scenario("opensm", name, Kind::OpenSm, play, None));
    }
    all.extend(FOR_WEFT.map(|(name, play)| scenario("weft", name, Kind::Weft, play, None)));
    all.extend(
        SABOTAGED.map(|(name, play, sabotage)| scenario("sabotage", name, Kind::Weft, play, Some(sabotage))),
    );
    all
}
