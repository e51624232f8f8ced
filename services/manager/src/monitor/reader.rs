//! Asks the ports for their counters, at a pace that leaves the wire to repairs.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use weft_fabric::{PortId, PortKey, Subnet};
use weft_mad::{
    Address, Counter, CounterCapabilities, CounterSet, CounterValues, Layout, Lid, PKey, PerformanceMad,
    PortNumber, PortState, Status,
};
use weft_port::{Failure, Packet, Transactor};

use crate::hub::Hub;
use crate::values::counters::PortCounts;

/// Between two ports. A large fabric goes faster, so as to be read in half of the interval.
const LONGEST_GAP: Duration = Duration::from_millis(1);
/// How long a port waits for repairs to end. A fabric that is always in repair needs its counters most.
const PATIENCE: Duration = Duration::from_secs(1);

/// A switch, which answers for all its ports, or one port of an adapter.
pub struct Agent {
    /// Its end port.
    pub key: PortKey,
    lid: Lid,
    /// The one on which the route to it is safe.
    service_level: u8,
    /// Those with an Active link.
    pub ports: Vec<PortNumber>,
}

#[derive(Default)]
pub struct Visit {
    pub ports_read: usize,
    pub rises: CounterValues,
    /// The ports that have counted errors or drops since their last reading.
    pub suspects: Vec<PortKey>,
}

pub struct Reader {
    hub: Arc<Hub>,
    transactor: Transactor,
    serving: watch::Receiver<bool>,
    origin: Instant,
    /// All but the LID and the service level.
    address: Address,
    gap: Duration,
    next_turn: Mutex<Instant>,
}

impl Agent {
    pub fn all(subnet: &Subnet) -> Vec<Self> {
        let fabric = subnet.fabric();
        let agent = |end: PortId| {
            let node = fabric.node(end.node);
            let is_own = |&number: &PortNumber| {
                (node.is_switch() != (number == end.number)) && !node.is_aggregation_node()
            };
            let is_active =
                |number: &PortNumber| node.ports[number.index()].state() == Some(PortState::ACTIVE);
            let ports = Vec::from_iter(node.port_numbers().filter(is_own).filter(is_active));
            let lane = fabric.local.and_then(|local| subnet.lane_between(local, end));
            let service_level = lane.unwrap_or(subnet.policy.sm_service_level);
            let lid = subnet.lid(end).filter(|_| !ports.is_empty())?;
            Some(Self { key: fabric.key(end), lid, service_level, ports })
        };
        fabric.addressed_ports().filter_map(|(end, _)| agent(end)).collect()
    }
}

impl Reader {
    pub fn new(hub: Arc<Hub>, transactor: Transactor, serving: watch::Receiver<bool>) -> Self {
        let (origin, address) = (Instant::now(), Address::general_services(Lid::NONE));
        Self { hub, transactor, serving, origin, address, gap: LONGEST_GAP, next_turn: Mutex::new(origin) }
    }

    pub fn begin_round(&mut self, subnet: &Subnet, ports: usize, interval: Duration) {
        // Every port is in the default partition, but only a full member reaches the limited ones.
        let own = subnet.fabric().local.and_then(|local| subnet.fabric().port(local).pkeys.as_deref());
        let index = own.and_then(|keys| keys.iter().position(|&key| key == PKey::DEFAULT.full()));
        self.address.pkey_index = index.unwrap_or(0) as u16;
        self.gap = LONGEST_GAP.min(interval / 2 / ports.max(1) as u32);
        *self.next_turn.get_mut() = Instant::now();
    }

    /// `capabilities` are asked for if they are not known, and forgotten if they may have changed.
    pub async fn visit(&self, agent: &Agent, capabilities: &mut Option<CounterCapabilities>) -> Visit {
        let mut visit = Visit::default();
        for &number in &agent.ports {
            self.wait_for_turn().await;
            match self.read(agent, PortKey { number, ..agent.key }, capabilities, &mut visit).await {
                Ok(()) => visit.ports_read += 1,
                Err(Failure::Refused(_)) => *capabilities = None,
                Err(_) => {
                    *capabilities = None;
                    break;
                }
            }
        }
        visit
    }

    async fn wait_for_turn(&self) {
        let turn = {
            let mut next = self.next_turn.lock();
            *next += self.gap;
            *next
        };
        if turn > Instant::now() {
            sleep_until(turn).await;
        }
        let _ = timeout(PATIENCE, self.hub.inbox.calm()).await;
    }

    async fn read(
        &self,
        agent: &Agent,
        port: PortKey,
        known: &mut Option<CounterCapabilities>,
        visit: &mut Visit,
    ) -> Result<(), Failure> {
        let capabilities = match *known {
            Some(capabilities) => capabilities,
            None => *known.insert(self.ask(agent, PerformanceMad::get_capabilities()).await?.capabilities()),
        };
        let (narrow, wide, mut shown) =
            (capabilities.narrow(), capabilities.wide(), CounterValues::default());
        for (counters, is_wide) in
            [(narrow, false), (wide, true)].into_iter().filter(|(set, _)| !set.is_empty())
        {
            let answer = self.ask(agent, PerformanceMad::get_counters(port.number, is_wide)).await?;
            counters.iter().for_each(|counter| shown[counter] = answer.counter(counter));
        }
        // The LID may have gone to another node since the round began.
        let subnet = self.hub.snapshot().subnet.clone();
        if subnet.port_by_lid(agent.lid).is_none_or(|end| subnet.fabric().node(end.node).guid() != port.node)
        {
            return Err(Failure::Silent);
        }

        let mut counts = self.hub.counters.borrow().get(port).unwrap_or_default();
        let now = self.origin.elapsed().as_millis() as u64;
        visit.rises = visit.rises.plus(&counts.take(shown, narrow.iter().chain(wide.iter()).collect(), now));
        if counts
            .samples
            .last()
            .is_some_and(|it| it.cable_errors() > 0 || it.rises[Counter::TransmitDiscards] > 0)
        {
            visit.suspects.push(port);
        }
        let stuck: CounterSet =
            narrow.iter().filter(|&counter| shown[counter] == counter.narrow_limit()).collect();
        counts.saturated = counts.saturated.iter().chain(stuck.iter()).collect();
        if !stuck.is_empty() && *self.serving.borrow() && !subnet.policy.paused {
            self.clear(agent, port.number, stuck, &mut counts).await;
        }
        self.hub.set_counts(port, Some(&counts));
        Ok(())
    }

    /// They are read again, since a port that ignores the Set would seem to fill them in every interval.
    async fn clear(&self, agent: &Agent, number: PortNumber, stuck: CounterSet, counts: &mut PortCounts) {
        let _ = self.ask(agent, PerformanceMad::clear(number, stuck)).await;
        if let Ok(after) = self.ask(agent, PerformanceMad::get_counters(number, false)).await {
            let cleared = stuck.iter().filter(|&counter| after.counter(counter) < counter.narrow_limit());
            cleared.for_each(|counter| counts.note_cleared(counter));
        }
    }

    async fn ask(&self, agent: &Agent, request: PerformanceMad) -> Result<PerformanceMad, Failure> {
        let address = Address { lid: agent.lid, service_level: agent.service_level, ..self.address };
        let packet = Packet { address, bytes: request.0.to_vec() };
        let packet = self.transactor.exchange(packet).await?;
        let answer = PerformanceMad::decode(&packet.bytes).map_err(|_| Failure::Silent)?;
        let [asked, answered] = [request, answer].map(|mad| mad.header());
        match answered.status() {
            _ if (answered.class(), answered.attribute()) != (asked.class(), asked.attribute()) => {
                Err(Failure::Silent)
            }
            Status::SUCCESS => Ok(answer),
            status => Err(Failure::Refused(status)),
        }
    }
}
