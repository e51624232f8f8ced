//! Hosts as members of partitions.

use crate::v1::Host;

impl Host {
    /// The GUIDs of its ports, or why its name cannot stand for them. Any host can give itself any description, so
    /// set `needs_trust` wherever a stranger must not get in.
    pub fn member_ports(&self, needs_trust: bool) -> Result<impl Iterator<Item = String>, String> {
        let (name, remedy) = (&self.name, "fix the names with `weft expected accept` or a node-name map");
        if self.name_contested {
            Err(format!("two hosts call themselves {name:?}; check `weft ports {name}`, and {remedy}"))
        } else if needs_trust && !self.name_trusted {
            Err(format!(
                "any host can call itself {name:?}; check `weft ports {name}` and give the GUIDs, or {remedy}"
            ))
        } else {
            Ok(self.ports.iter().map(|port| port.guid.clone()))
        }
    }
}
