//! Topology files, generated fabrics and exports.

mod builder;
pub mod export;
pub mod generate;
mod hardware;
mod limits;
mod line;
mod read;
#[cfg(test)]
mod tests;

use std::path::Path;

use weft_mad::{NodeDescription, PortNumber};

pub use self::builder::Builder;
pub use self::hardware::{Hardware, activate, trained};
pub use self::limits::FILE_MEBIBYTES;
pub(crate) use self::read::describes_nodes;
pub use self::read::parse;
use crate::text::{self, FileError, TextError};
use crate::{Fabric, NodeId, PortId};

/// Reads the file `spec` if there is one, and otherwise runs the generator that it names, such as `tree-648`.
pub fn load(spec: &str) -> Result<Fabric, FileError> {
    let path = Path::new(spec);
    if path.try_exists().unwrap_or(true) {
        return text::parse_file(path, FILE_MEBIBYTES, parse);
    }
    let unknown =
        || Err(format!("there is no such file; give a topology file, or one of {}", generate::FORMS));
    let generated = generate::from_spec(spec).unwrap_or_else(unknown);
    generated
        .and_then(|fabric| limits::check_depth(&fabric).map(|()| fabric))
        .map_err(|cause| TextError::whole(cause).in_file(path))
}

/// The node with the lowest GUID among those that have exactly this description.
pub fn named(fabric: &Fabric, description: &str) -> Option<NodeId> {
    let description = NodeDescription::new(description);
    fabric.nodes().find(|(_, node)| node.description == description).map(|(id, _)| id)
}

/// Where an SM on this node would run: a switch's port 0, or an adapter's first cabled port.
pub fn first_end_port(fabric: &Fabric, id: NodeId) -> PortId {
    let cabled = fabric.node(id).ports.iter().position(|port| port.peer.is_some());
    fabric.end_port_of(id.port(PortNumber(cabled.unwrap_or(1) as u8)))
}
