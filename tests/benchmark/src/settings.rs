//! What puts the two managers on equal terms: as many SMPs in flight, and no periodic sweep.

const IN_FLIGHT: &str = "32";

pub const WEFT: [&str; 4] = ["--max-outstanding", IN_FLIGHT, "--sweep-interval", "1h"];
pub const TREE_ENGINES: &str = "ftree,updn,nue";

pub fn opensm(engines: &str) -> String {
    format!(
        "routing_engine {engines}\nconnect_roots TRUE\nsweep_interval 0\n\
         max_wire_smps {IN_FLIGHT}\nmax_wire_smps2 {IN_FLIGHT}"
    )
}
