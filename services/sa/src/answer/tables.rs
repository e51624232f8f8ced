//! The tables of switches and ports: from the model where it holds them, and else from the port itself.

use weft_fabric::{PortId, Switch};
use weft_mad::sa::{
    GuidInfoRecord, LinearRecord, MulticastRecord, PKeyRecord, Query, Record, SlToVlRecord,
    VlArbitrationRecord,
};
use weft_mad::{
    Attribute, Capabilities, GuidBlock, Lid, LinearBlock, MulticastBlock, PKeyBlock, PortNumber, SlToVlTable,
    Status, VirtualLanes, VlArbitrationBlock,
};

use super::{Answer, Outcome, Question, Read};
use crate::directory::EndPort;
use crate::limits;

/// A record that still lacks its block, and where to find that.
struct Slot<R, T> {
    record: R,
    known: Option<T>,
    port: PortId,
    modifier: u32,
}

impl<'a> Question<'a> {
    fn switches(&self, owners: &'a [EndPort]) -> impl Iterator<Item = (Lid, &'a Switch, u8)> {
        self.visible(owners).filter_map(|port| {
            let node = self.directory.fabric().node(port.id.node);
            Some((port.lids.base, node.switch.as_ref()?, node.info.port_count()))
        })
    }

    pub(super) fn linear_tables(&self) -> Outcome {
        let (owners, query) = self.by_lid::<LinearRecord>()?;
        let records = self.switches(owners).flat_map(|(lid, switch, _)| {
            let top = switch.info.map_or(0, |info| info.linear_fdb_top().0);
            (0..=top / LinearBlock::LIDS as u16).filter_map(move |block| {
                Some(
                    LinearRecord::default()
                        .with_lid(lid)
                        .with_block(block)
                        .with_table(switch.linear.block(block)?),
                )
            })
        });
        self.found(records.filter(query.filter()))
    }

    pub(super) fn multicast_tables(&self) -> Outcome {
        let (owners, query) = self.by_lid::<MulticastRecord>()?;
        let records = self.switches(owners).flat_map(|(lid, switch, port_count)| {
            let in_use = switch.multicast.iter().rfind(|(_, table)| **table != MulticastBlock::default());
            let last = in_use.map(|(&(block, _), _)| block);
            let is_listed = move |(block, position)| {
                Some(block) <= last
                    && usize::from(position) <= usize::from(port_count) / MulticastBlock::PORTS
            };
            switch.multicast.iter().filter(move |(at, _)| is_listed(**at)).map(move |(at, table)| {
                MulticastRecord::default()
                    .with_lid(lid)
                    .with_block(at.0)
                    .with_position(at.1)
                    .with_table(*table)
            })
        });
        self.found(records.filter(query.filter()))
    }

    pub(super) fn pkey_tables(&self) -> Outcome {
        if !self.requester.is_trusted {
            return Err(Status::INVALID_REQUEST);
        }
        let (owners, query) = self.by_lid::<PKeyRecord>()?;
        let fabric = self.directory.fabric();
        let slots = self.physical(owners).flat_map(|(lid, port)| {
            let node = fabric.node(port.node);
            let switch_port = if node.is_switch() { port.number } else { PortNumber::MANAGEMENT };
            (0..node.pkey_capacity(port.number).div_ceil(PKeyBlock::KEYS)).map(move |block| Slot {
                record: PKeyRecord::default().with_lid(lid).with_port(port.number).with_block(block as u16),
                known: (fabric.port(port).pkeys.as_ref())
                    .and_then(|keys| keys.chunks(PKeyBlock::KEYS).nth(block))
                    .map(PKeyBlock::new),
                port,
                modifier: PKeyBlock::modifier(switch_port, block as u16),
            })
        });
        // saquery sends the block number in network order, but reads it as OpenSM on x86 answers: little-endian.
        self.filled(query, slots, |record, table| {
            record.with_table(table).with_block(record.block().swap_bytes())
        })
    }

    pub(super) fn sl_to_vl_tables(&self) -> Outcome {
        let (owners, query) = self.by_lid::<SlToVlRecord>()?;
        let fabric = self.directory.fabric();
        let maps_levels = |port: PortId| {
            let is_external = fabric.port(port).guid.is_none();
            is_external || fabric.port(port).has(Capabilities::SL_MAPPING)
        };
        let slots = self.physical(owners).filter(|&(_, port)| maps_levels(port)).flat_map(|(lid, port)| {
            let node = fabric.node(port.node);
            // An adapter's port has one table, whose record names no ports.
            let (output, last_input) =
                if node.is_switch() { (port.number, node.info.port_count()) } else { (PortNumber(0), 0) };
            (0..=last_input).map(PortNumber).map(move |input| Slot {
                record: SlToVlRecord::default().with_lid(lid).with_input(input).with_output(output),
                known: fabric.port(port).sl_to_vl,
                port,
                modifier: SlToVlTable::modifier(input, output),
            })
        });
        self.filled(query, slots, SlToVlRecord::with_table)
    }

    pub(super) fn arbitration_tables(&self) -> Outcome {
        let (owners, query) = self.by_lid::<VlArbitrationRecord>()?;
        let slots = self.physical(owners).flat_map(|(lid, port)| {
            let model = self.directory.fabric().port(port);
            let info = model.info.filter(|info| info.vl_cap() > VirtualLanes::ONE).unwrap_or_default();
            let (low, high) = (info.vl_arbitration_low_cap(), info.vl_arbitration_high_cap());
            let blocks = [(1, low > 0), (2, low > 32), (3, high > 0), (4, high > 32)];
            blocks.into_iter().map(move |(block, exists)| Slot {
                record: VlArbitrationRecord::default().with_lid(lid).with_port(port.number).with_block(block),
                // Clients expect all four blocks, whatever the port has room for.
                known: if exists {
                    model.vl_arbitration.get(&block).copied()
                } else {
                    Some(Default::default())
                },
                port,
                modifier: VlArbitrationBlock::modifier(block, port.number),
            })
        });
        self.filled(query, slots, VlArbitrationRecord::with_table)
    }

    pub(super) fn guid_tables(&self) -> Outcome {
        let (owners, query) = self.by_lid::<GuidInfoRecord>()?;
        let slots = self.visible(owners).flat_map(|port| {
            let capacity = self.directory.fabric().port(port.id).info.map_or(0, |info| info.guid_cap());
            (0..capacity.div_ceil(8)).map(|block| Slot {
                record: GuidInfoRecord::default().with_lid(port.lids.base).with_block(block),
                known: None::<GuidBlock>,
                port: port.id,
                modifier: block.into(),
            })
        });
        self.filled(query, slots, GuidInfoRecord::with_table)
    }

    /// Answers with the slots that match, or asks for the blocks that they lack.
    fn filled<R: Record, T: Attribute>(
        &self,
        query: Query<R>,
        slots: impl Iterator<Item = Slot<R, T>>,
        fill: fn(R, T) -> R,
    ) -> Outcome {
        // The block is the last field, and the ones before it say which block.
        let naming = &R::FIELDS[..R::FIELDS.len() - 1];
        let is_wanted = query.only(naming).filter();
        let (mut records, mut missing) = (Vec::new(), Vec::new());
        for slot in slots.filter(|slot| is_wanted(&slot.record)) {
            let read = Read { port: slot.port, attribute: T::ID.0, modifier: slot.modifier };
            match (slot.known, self.sources.readings.get(&read)) {
                (Some(block), _) => records.push(fill(slot.record, block)),
                (None, Some(reading)) => records.extend(reading.map(|data| fill(slot.record, data.read()))),
                (None, None) => missing.push(read),
            }
            if missing.len() > limits::READS || records.len() > limits::RECORDS {
                return Err(Status::NO_RESOURCES);
            }
        }
        if missing.is_empty() {
            self.found(records.into_iter().filter(query.without(naming).filter()))
        } else {
            Ok(Answer::Needs(missing))
        }
    }
}
