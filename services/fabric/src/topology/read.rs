//! Builds a fabric from the lines of an ibnetdiscover dump or an ibsim file.

use rustc_hash::FxHashMap;
use weft_mad::{Lid, Lmc, NodeDescription, NodeGuid, NodeType, PortGuid, PortNumber, printable};

use super::hardware::{self, Hardware};
use super::limits::{self, Census};
use super::line::{self, CableLine, Line, NodeLine};
use crate::text::TextError;
use crate::{Fabric, NodeId, PortId};

/// Reads a dump or an ibsim file, skipping whatever a terminal logged around it. Links are in Init, and ports
/// have the LIDs that the text gives them.
pub fn parse(text: &str) -> Result<Fabric, TextError> {
    // Mail and web pages turn tabs into no-break spaces.
    let text = text.replace('\u{a0}', " ");
    let mut reader = Reader::default();
    for (text, number) in text.split(if text.contains('\n') { '\n' } else { '\r' }).zip(1..) {
        reader.take(line::read(text), number).map_err(|cause| TextError::at(number, cause))?;
    }
    reader.finish()
}

/// Whether the text is meant for `parse`.
pub(crate) fn describes_nodes(text: &str) -> bool {
    text.split(['\n', '\r']).any(|text| matches!(line::read(&text.replace('\u{a0}', " ")), Line::Node(_)))
}

/// What the lines before a node's own say about it.
#[derive(Default)]
struct Preamble {
    vendor: u32,
    device: u16,
    system_image: Option<NodeGuid>,
    guid: Option<NodeGuid>,
    port_guid: Option<PortGuid>,
}

#[derive(Default)]
struct Reader<'a> {
    fabric: Fabric,
    origin: Option<PortGuid>,
    preamble: Preamble,
    census: Census,
    /// As in ibsim, a node without a GUID follows the last of its kind: switches, then the others.
    next_guids: [Option<u64>; 2],
    names: FxHashMap<&'a str, NodeId>,
    /// By `NodeId`, where each node is described.
    lines: Vec<usize>,
    cables: Vec<(usize, NodeId, CableLine<'a>)>,
    addresses: Vec<(PortId, (Lid, Lmc))>,
}

impl<'a> Reader<'a> {
    fn take(&mut self, line: Line<'a>, number: usize) -> Result<(), String> {
        let current = self.lines.len().checked_sub(1).map(|index| NodeId(index as u32));
        match line {
            Line::Origin(guid) => self.origin = Some(guid),
            Line::Setting { key: "vendid", value, .. } => self.preamble.vendor = value as u32 & 0xFF_FFFF,
            Line::Setting { key: "devid", value, .. } => self.preamble.device = value as u16,
            Line::Setting { key: "sysimgguid", value, .. } => {
                self.preamble.system_image = Some(NodeGuid(value))
            }
            Line::Setting { value, port_guid, .. } => {
                self.preamble.guid = Some(NodeGuid(value));
                self.preamble.port_guid = port_guid;
            }
            Line::Node(node) => self.add_node(&node, number)?,
            Line::Cable(cable) => {
                let node =
                    current.ok_or("this cable comes before any node; restore the start of the file")?;
                self.census.add_cable_end()?;
                self.cables.push((number, node, cable));
            }
            Line::Damaged(form) if current.is_some() || self.preamble.guid.is_some() => {
                return Err(format!("this line is damaged; write it like {form}"));
            }
            Line::Unsupported(what) => {
                return Err(format!(
                    "Weft does not read ibsim's {what}; load the file in ibsim and dump it with ibnetdiscover"
                ));
            }
            Line::Damaged(_) | Line::Other => {}
        }
        Ok(())
    }

    fn add_node(&mut self, line: &NodeLine<'a>, number: usize) -> Result<(), String> {
        let port_count = u8::try_from(line.port_count).ok().filter(|count| (1..=254).contains(count));
        let port_count = port_count.ok_or_else(|| {
            format!("a node has 1 to 254 ports, not {}; correct the count", line.port_count)
        })?;
        let is_switch = line.kind == NodeType::SWITCH;
        self.census.add_node(is_switch, port_count)?;
        let next = &mut self.next_guids[usize::from(!is_switch)];
        let counted = NodeGuid(next.unwrap_or(if is_switch { 0x20_0000 } else { 0x10_0000 }));
        let guid = self.preamble.guid.take().or_else(|| guid_in_name(line.name)).unwrap_or(counted);
        *next = Some(guid.0.wrapping_add(if is_switch { 1 } else { u64::from(port_count) + 1 }));
        if let Some(twin) = self.names.get(line.name).copied().or(self.fabric.find(guid)) {
            return Err(format!(
                "{} has the name or GUID of the node on line {}; keep one dump in the file, and each node once",
                shown(line.name),
                self.lines[twin.index()]
            ));
        }

        let mut node = hardware::node(line.kind, guid, port_count, line.enhanced_port0);
        node.description = NodeDescription::new(line.description.unwrap_or(line.name));
        node.info.set_vendor_id(self.preamble.vendor);
        node.info.set_device_id(self.preamble.device);
        node.info.set_system_image_guid(self.preamble.system_image.take().unwrap_or(guid));
        node.ports[0].guid = self.preamble.port_guid.take().filter(|_| is_switch).or(node.ports[0].guid);
        let id = self.fabric.insert(node);
        self.names.insert(line.name, id);
        self.lines.push(number);
        if is_switch {
            self.addresses.push((id.port(PortNumber::MANAGEMENT), line.address));
        }
        Ok(())
    }

    /// Each cable is usually listed at both of its ends, but one is enough.
    fn add_cable(&mut self, node: NodeId, cable: &CableLine) -> Result<(PortId, PortId), String> {
        let peer = *self.names.get(cable.peer).ok_or_else(|| {
            format!(
                "this cable leads to {}, which no line describes; check that the file is whole",
                shown(cable.peer)
            )
        })?;
        let (near, far) = (node.port(cable.port), peer.port(cable.peer_port));
        if near == far {
            return Err("this cable joins a port to itself; correct one of its port numbers".to_owned());
        }
        for (end, other, guid) in [(near, far, cable.guid), (far, near, cable.peer_guid)] {
            let node = self.fabric.node_mut(end.node);
            let (count, is_switch) = (node.info.port_count(), node.is_switch());
            if !(1..=count).contains(&end.number.0) {
                let name = node.description;
                return Err(format!(
                    "\"{name}\" has ports 1 to {count}, not {}; correct the number",
                    end.number
                ));
            }
            let port = &mut node.ports[end.number.index()];
            port.guid = port.guid.or(guid.filter(|_| !is_switch));
            if let Some(taken) = port.peer.filter(|&taken| taken != other) {
                let [end, taken] = [end, taken].map(|port| self.fabric.describe(port));
                return Err(format!("{end} already has a cable to {taken}; remove one of the two"));
            }
        }
        self.fabric.connect(near, far);
        if !self.fabric.node(node).is_switch() {
            self.addresses.push((near, cable.address));
        }
        Ok((near, far))
    }

    fn finish(mut self) -> Result<Fabric, TextError> {
        if self.lines.is_empty() {
            return Err(TextError::whole(
                "describes no nodes; give an ibsim file, or the output of ibnetdiscover without -p, -l or another \
                 flag that makes a list of it",
            ));
        }
        let mut ports = FxHashMap::<PortId, Hardware>::default();
        for (number, node, cable) in std::mem::take(&mut self.cables) {
            let (near, far) = self.add_cable(node, &cable).map_err(|cause| TextError::at(number, cause))?;
            if let Some(hardware) = cable.hardware {
                ports.insert(near, hardware);
                ports.entry(far).or_insert(hardware);
            }
        }
        let Self { mut fabric, origin, addresses, lines, .. } = self;
        limits::check_depth(&fabric).map_err(TextError::whole)?;
        let named = fabric.end_ports().find(|(_, port)| port.guid == origin).map(|(id, _)| id);
        fabric.local = named.or(Some(super::first_end_port(&fabric, NodeId(0))));
        hardware::equip(&mut fabric, |port| ports.get(&port).copied());
        for (id, (lid, lmc)) in addresses {
            let port = fabric.port_mut(id);
            port.info = port.info.map(|info| info.with_lid(lid).with_lmc(lmc));
        }

        let mut owners = FxHashMap::default();
        for (id, port) in fabric.addressed_ports() {
            if let Some(twin) = owners.insert(port.guid, id) {
                let [one, other] = [id, twin].map(|port| fabric.describe(port));
                let cause = format!("{one} has the same port GUID as {other}; give each its own");
                return Err(TextError::at(lines[id.node.index()], cause));
            }
        }
        Ok(fabric)
    }
}

/// Dumps name a node `S-0002c90300001200`.
fn guid_in_name(name: &str) -> Option<NodeGuid> {
    let (kind, digits) = name.split_once('-')?;
    (matches!(kind, "S" | "H" | "R") && digits.len() == 16).then(|| digits.parse().ok())?
}

fn shown(name: &str) -> String {
    format!("\"{}\"", printable(&name[..name.floor_char_boundary(64)]))
}
