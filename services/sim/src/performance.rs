//! The counters of each port, and the agent that answers for them.
//!
//! Both attributes show the same counters, as on the hardware where a clear of the narrow one loses the wide one too.

use std::collections::BTreeMap;

use tokio::time::Instant;
use weft_fabric::{NodeId, PortId};
use weft_mad::{
    AttributeId, Counter, CounterCapabilities, CounterValues, Layout, Method, PerformanceMad, Status,
};
use weft_port::Packet;

use crate::Simulator;
use crate::state::State;

/// A MAD on the wire, with its headers.
const MAD_WORDS: u64 = 72;
/// A bit error rate of 1e-9 at 200 Gb/s.
const SYMBOL_ERRORS_PER_SECOND: u64 = 200;

#[derive(Default)]
pub struct Meters {
    ports: BTreeMap<PortId, Meter>,
    /// Of the nodes that differ from the usual. `None` is a node that does not answer.
    capabilities: BTreeMap<NodeId, Option<CounterCapabilities>>,
}

#[derive(Default)]
struct Meter {
    values: CounterValues,
    /// What rises by itself while the link is up: by how much in a second, and since when.
    rates: Vec<(Counter, u64, Instant)>,
}

impl Simulator {
    /// Makes the cable at `port` collect symbol errors there until it is restored, and returns its other end.
    pub fn degrade(&self, port: PortId) -> Option<PortId> {
        let peer = self.read(|state| state.layout.port(port).peer)?;
        self.set_counter_rate(port, Counter::SymbolErrors, SYMBOL_ERRORS_PER_SECOND);
        Some(peer)
    }

    pub fn set_counter_rate(&self, port: PortId, counter: Counter, per_second: u64) {
        self.change(|state| {
            let now = state.now;
            let rates = &mut state.meter(port).rates;
            rates.retain(|&(other, ..)| other != counter);
            rates.extend((per_second > 0).then_some((counter, per_second, now)));
        });
    }

    /// Reads or changes the counters of a port, as another tool would. They are not limited to their widths.
    pub fn counters<T>(&self, port: PortId, visit: impl FnOnce(&mut CounterValues) -> T) -> T {
        self.change(|state| visit(&mut state.meter(port).values))
    }

    /// With `None`, the node answers no performance management.
    pub fn set_counter_capabilities(&self, node: NodeId, capabilities: Option<CounterCapabilities>) {
        self.change(|state| state.meters.capabilities.insert(node, capabilities));
    }
}

impl State {
    /// Brought up to date.
    fn meter(&mut self, port: PortId) -> &mut Meter {
        let (is_up, meter) =
            (self.live.port(port).peer.is_some(), self.meters.ports.entry(port).or_default());
        for (counter, per_second, since) in &mut meter.rates {
            let steps = ((self.now - *since).as_secs_f64() * *per_second as f64).floor();
            *since = self.now.min(*since + std::time::Duration::from_secs_f64(steps / *per_second as f64));
            meter.values[*counter] += if is_up { steps as u64 } else { 0 };
        }
        meter
    }

    /// Comes before the link at `port` goes down or comes up.
    pub fn count_link_change(&mut self, port: PortId) {
        let is_up = self.live.port(port).peer.is_some();
        self.meter(port).values[Counter::LinkDowns] += u64::from(is_up);
    }

    pub fn reset_counters(&mut self, node: NodeId) {
        for number in self.live.node(node).port_numbers() {
            self.meter(node.port(number)).values = CounterValues::default();
        }
    }

    /// Ends the symbol errors at `port`, and says whether there were any.
    pub fn mend_cable(&mut self, port: PortId) -> bool {
        self.meter(port).rates.extract_if(.., |(counter, ..)| *counter == Counter::SymbolErrors).count() > 0
    }

    /// Answers a request that came in by `entry`.
    pub fn serve_counters(&mut self, entry: PortId, mut packet: Packet) -> Option<()> {
        let usual = CounterCapabilities::WIDE_TRAFFIC | CounterCapabilities::TRANSMIT_WAIT;
        let capabilities = self.meters.capabilities.get(&entry.node).copied().unwrap_or(Some(usual))?;
        let mut mad =
            PerformanceMad::decode(&packet.bytes).ok().filter(|_| !self.device(entry.node).is_silent)?;
        let values = &mut self.meter(entry).values;
        [Counter::TransmitPackets, Counter::ReceivePackets]
            .into_iter()
            .for_each(|counter| values[counter] += 1);
        [Counter::TransmitData, Counter::ReceiveData]
            .into_iter()
            .for_each(|counter| values[counter] += MAD_WORDS);

        let status = self.fill_counters(entry, capabilities, &mut mad).err().unwrap_or(Status::SUCCESS);
        packet.bytes = mad.with_header(mad.header().reply(status)).0.to_vec();
        self.transmit(entry, packet);
        Some(())
    }

    fn fill_counters(
        &mut self,
        entry: PortId,
        capabilities: CounterCapabilities,
        mad: &mut PerformanceMad,
    ) -> Result<(), Status> {
        let (header, wide) = (mad.header(), capabilities.wide());
        match (header.method(), header.attribute()) {
            (Method::GET, AttributeId::CLASS_PORT_INFO) => {
                mad.set_capabilities(capabilities);
                return Ok(());
            }
            (_, AttributeId::PORT_COUNTERS) => {}
            (Method::GET, AttributeId::PORT_COUNTERS_EXTENDED) if !wide.is_empty() => {}
            _ => {
                self.refuse(entry, header, "the node's ClassPortInfo does not offer this");
                return Err(Status::UNSUPPORTED_ATTRIBUTE);
            }
        }
        let (node, port) = (self.live.node(entry.node), entry.node.port(mad.port()));
        if node.port(port.number).is_none() || !node.is_switch() && port != entry {
            self.refuse(
                entry,
                header,
                "an adapter's port answers for itself, and a switch for its own ports",
            );
            return Err(Status::INVALID_FIELD);
        }
        let is_clear = header.method() == Method::SET;
        *if is_clear { &mut self.counts.counter_clears } else { &mut self.counts.counter_reads } += 1;
        let values = &mut self.meter(port).values;
        mad.selected().iter().filter(|_| is_clear).for_each(|counter| values[counter] = 0);
        for counter in Counter::all() {
            let is_offered =
                wide.contains(counter) || !mad.is_wide() && capabilities.narrow().contains(counter);
            // What a reserved field holds means nothing.
            mad.set_counter(counter, if is_offered { values[counter] } else { 0x5A5A });
        }
        Ok(())
    }
}
