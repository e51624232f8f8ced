//! Neither manager makes a periodic sweep, or reads counters. Otherwise Weft runs at its defaults, and OpenSM is tuned.

const IN_FLIGHT: &str = "32";

pub const WEFT: [&str; 2] = ["--sweep-interval=1h", "--counter-interval=off"];
pub const TREE_ENGINES: &str = "ftree,updn,nue";

pub fn opensm(engines: &str) -> String {
    format!(
        "routing_engine {engines}\nconnect_roots TRUE\nsweep_interval 0\n\
         max_wire_smps {IN_FLIGHT}\nmax_wire_smps2 {IN_FLIGHT}"
    )
}
