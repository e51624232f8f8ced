//! SwitchInfo, and the tables of switches and ports.

use weft_fabric::{PortId, Switch};
use weft_mad::{
    Capabilities, Lid, LinearBlock, MulticastBlock, PKeyBlock, PortNumber, SlToVlTable, SmpData, SwitchInfo,
    VirtualLanes, VlArbitrationBlock,
};

use super::{Answer, Refused, Request, require};
use crate::state::State;

impl State {
    fn switch(&mut self, request: &Request) -> &mut Switch {
        self.live.node_mut(request.port.node).switch.as_mut().expect("only switches are asked")
    }

    /// The port that a table's modifier names on a switch. An adapter has only the one that the SMP came in by.
    fn table_port(&self, request: &Request, number: u32) -> Result<PortId, Refused> {
        let node = self.live.node(request.port.node);
        require(!node.is_switch() || number <= node.info.port_count().into(), "no such port")?;
        Ok(if node.is_switch() { request.port.node.port(PortNumber(number as u8)) } else { request.port })
    }

    pub(super) fn switch_info(&mut self, request: &Request) -> Answer {
        let has_top =
            self.live.port(self.live.end_port_of(request.port)).has(Capabilities::MULTICAST_FDB_TOP);
        let info = self.switch(request).info.get_or_insert_default();
        if let Some(asked) = request.set.map(|data| data.read::<SwitchInfo>()) {
            let top = asked.linear_fdb_top();
            let rule = "LinearFDBTop is below LinearFDBCap, and at most 0xBFFF";
            require(top.0 < info.linear_fdb_cap() && top <= Lid::LAST_UNICAST, rule)?;
            if has_top {
                let top = asked.multicast_fdb_top();
                let groups = top.0.checked_sub(Lid::LAST_UNICAST.0);
                let fits = top == Lid::NONE || groups.is_some_and(|count| count <= info.multicast_fdb_cap());
                require(fits, "MulticastFDBTop is 0xBFFF, or an MLID within MulticastFDBCap")?;
                info.set_multicast_fdb_top(top);
            }
            info.set_linear_fdb_top(asked.linear_fdb_top());
            info.set_life_time(asked.life_time());
            info.set_port_state_change(info.port_state_change() && !asked.port_state_change());
        }
        Ok(SmpData::of(info))
    }

    pub(super) fn linear_table(&mut self, request: &Request) -> Answer {
        let switch = self.switch(request);
        let blocks = switch.info.map_or(0, |info| info.linear_fdb_cap().div_ceil(LinearBlock::LIDS as u16));
        require(request.modifier < blocks.into(), "the block is beyond LinearFDBCap")?;
        let block = request.modifier as u16;
        if let Some(data) = request.set {
            for skipped in switch.linear.block_count()..block {
                switch.linear.set_block(skipped, &LinearBlock::UNROUTED);
            }
            switch.linear.set_block(block, &data.read());
        }
        let in_use = switch.linear.block(block).unwrap_or(LinearBlock::UNROUTED);
        let unused = &mut self.device(request.port.node).unused_blocks;
        if request.set.is_some() {
            unused.remove(&block);
        }
        Ok(SmpData::of(unused.get(&block).unwrap_or(&in_use)))
    }

    pub(super) fn multicast_table(&mut self, request: &Request) -> Answer {
        let (block, position) = (request.modifier & 0x0FFF_FFFF, (request.modifier >> 28) as u8);
        let port_count = self.live.node(request.port.node).info.port_count();
        let switch = self.switch(request);
        let blocks =
            switch.info.map_or(0, |info| info.multicast_fdb_cap().div_ceil(MulticastBlock::MLIDS as u16));
        require(block < blocks.into(), "the block is beyond MulticastFDBCap")?;
        require(
            position <= port_count / MulticastBlock::PORTS as u8,
            "the position is beyond the last port",
        )?;
        let key = (block as u16, position);
        if let Some(data) = request.set {
            switch.multicast.insert(key, data.read());
        }
        Ok(SmpData::of(&switch.multicast.get(&key).copied().unwrap_or_default()))
    }

    pub(super) fn pkey_table(&mut self, request: &Request) -> Answer {
        let port = self.table_port(request, request.modifier >> 16)?;
        let keys = self.live.port_mut(port).pkeys.as_deref_mut().unwrap_or_default();
        let start = (request.modifier & 0xFFFF) as usize * PKeyBlock::KEYS;
        require(start < keys.len(), "the block is beyond the port's P_Key table")?;
        if let Some(data) = request.set {
            keys[start..].iter_mut().zip(data.read::<PKeyBlock>().keys()).for_each(|(slot, key)| *slot = key);
        }
        Ok(SmpData::of(&PKeyBlock::new(&keys[start..])))
    }

    pub(super) fn sl_to_vl_table(&mut self, request: &Request) -> Answer {
        let (id, node) = (request.port.node, self.live.node(request.port.node));
        let can_map = self.live.port(self.live.end_port_of(request.port)).has(Capabilities::SL_MAPPING);
        require(can_map, "the port has no SL-to-VL mapping")?;
        let [all_inputs, all_outputs] =
            [SlToVlTable::ALL_INPUTS, SlToVlTable::ALL_OUTPUTS].map(|bit| request.modifier & bit != 0);
        let is_optimized = node.switch_info().is_some_and(|info| info.optimized_sl_to_vl() & 1 != 0);
        require(
            is_optimized || !(all_inputs || all_outputs),
            "only an optimized switch takes all ports at once",
        )?;
        let input = self.table_port(request, request.modifier >> 8 & 0xFF)?.number;
        let output = self.table_port(request, request.modifier & 0xFF)?;
        let is_whole = all_inputs || !node.is_switch();
        if let Some(data) = request.set {
            for number in node.port_numbers().filter(|&number| all_outputs || number == output.number) {
                if is_whole {
                    self.live.port_mut(id.port(number)).sl_to_vl = Some(data.read());
                    self.device(id).sl_to_vl.retain(|(output, _), _| *output != number);
                } else {
                    self.device(id).sl_to_vl.insert((number, input), data.read());
                }
            }
        }
        let own = self.device(id).sl_to_vl.get(&(output.number, input)).copied();
        Ok(SmpData::of(&own.or(self.live.port(output).sl_to_vl).unwrap_or_default()))
    }

    pub(super) fn vl_arbitration_table(&mut self, request: &Request) -> Answer {
        let port = self.table_port(request, request.modifier & 0xFFFF)?;
        let info = self.info(port);
        require(info.vl_cap() > VirtualLanes::ONE, "a port with one lane has no arbitration table")?;
        let block = request.modifier >> 16;
        let entries = usize::from(match block {
            1 => info.vl_arbitration_low_cap(),
            2 => info.vl_arbitration_low_cap().saturating_sub(VlArbitrationBlock::ENTRIES as u8),
            3 => info.vl_arbitration_high_cap(),
            4 => info.vl_arbitration_high_cap().saturating_sub(VlArbitrationBlock::ENTRIES as u8),
            _ => 0,
        });
        require(entries > 0, "the block is beyond the arbitration table")?;
        let tables = &mut self.live.port_mut(port).vl_arbitration;
        if let Some(mut table) = request.set.map(|data| data.read::<VlArbitrationBlock>()) {
            table.0[2 * entries.min(VlArbitrationBlock::ENTRIES)..].fill(0);
            tables.insert(block as u8, table);
        }
        Ok(SmpData::of(&tables.get(&(block as u8)).copied().unwrap_or_default()))
    }
}
