//! The list of members, and handing over on purpose.

use std::convert::Infallible;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use weft_fabric::Subnet;

use super::{Call, Manager, Worker};
use crate::cluster::records::{self, Card};
use crate::cluster::{PeerError, Roster, Vitals};
use crate::values::{Concern, Handover, Leader, Member, OperationError, Role, Status, Successor};

const PROBE_LIMIT: Duration = Duration::from_secs(1);
/// A standby that lags for longer takes over with what it has.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(3);
const FAILOVER_LIMIT: Duration = Duration::from_secs(60);
/// Well within the 30 s that service managers allow.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(25);

impl Manager {
    /// How long a planned failover waits for the calls that have begun.
    pub const DRAIN_LIMIT: Duration = Duration::from_secs(5);

    /// `None` while this master makes way: the call should wait, and go to its successor.
    pub fn begin_call(&self) -> Option<Call> {
        self.worker.calls.begin()
    }

    /// The workers that hold a port and a lease, in order of name. Each is asked how it is.
    pub async fn members(&self) -> Result<Vec<Member>, OperationError> {
        let listed = self
            .worker
            .store
            .mastership()
            .members()
            .await
            .map_err(|error| OperationError::Store(error.to_string()))?;
        let cards = listed
            .into_iter()
            .filter_map(|member| Some((member.name, records::decode::<Card>(&member.value)?)));
        let answers = join_all(cards.map(|(name, card)| async {
            let vitals = self.probe(&name, &card.address).await;
            (name, card, vitals)
        }))
        .await;
        let vitals = answers.iter().filter_map(|(.., vitals)| *vitals);
        let newest = vitals.filter(|vitals| vitals.role.holds_lease()).find_map(|vitals| vitals.position);
        let members = answers.into_iter().map(|(name, Card { node, address, device, port, .. }, vitals)| {
            let held = vitals.and_then(|vitals| vitals.position);
            let positions = newest.zip(held).filter(|(newest, held)| newest.epoch == held.epoch);
            let lag = positions.map(|(newest, held)| newest.sequence.saturating_sub(held.sequence));
            Member { name, node, address, device, port, role: vitals.map(|vitals| vitals.role), lag }
        });
        Ok(members.collect())
    }

    /// Returns once the new master serves. If none could, it refuses, and nothing changes.
    pub async fn failover(&self, successor: Successor) -> Result<Handover, OperationError> {
        let from = self.worker.config.name.clone();
        let status = self.status();
        let own = status.leader.filter(|leader| status.role.holds_lease() && leader.name == from);
        let own = own.ok_or(OperationError::NotMaster)?;
        let Some(chosen) =
            choose(&self.members().await?, &from, &successor, &self.snapshot().subnet).transpose()
        else {
            return Ok(Handover { from, to: own });
        };
        // A successor has to write the master key and load the state, and so would this worker, to come back.
        let store = &self.worker.store;
        if !store.is_exclusive()
            && let Err(error) = futures::try_join!(store.check_room(), store.load())
        {
            return Err(OperationError::Refused(format!(
                "no worker could take over, so {from} stays: {error}"
            )));
        }
        let chosen = chosen?;
        if self.snapshot().subnet.policy.paused {
            let reason =
                "writes are paused, so hosts could not be told of a new master; run `weft resume` first";
            return Err(OperationError::Refused(reason.to_owned()));
        }
        let barrier = self.worker.calls.drain(Self::DRAIN_LIMIT).await;
        let _ = timeout(CATCH_UP_LIMIT, self.catch_up(&chosen)).await;
        if self.status().leader.as_ref() != Some(&own) {
            return Err(OperationError::NotMaster);
        }
        self.worker.successor.send_replace(Some((own.epoch, chosen.name.clone())));
        let has_left = |status: &Status| !status.role.holds_lease() || status.leader.as_ref() != Some(&own);
        let _ = timeout(CATCH_UP_LIMIT, self.worker.board.until(has_left)).await;
        drop(barrier);
        let to = timeout(FAILOVER_LIMIT, self.next_master(&own)).await.map_err(|_| {
            let reason =
                format!("{from} has made way, but no master serves yet; see the status of {}", chosen.name);
            OperationError::Refused(reason)
        })?;
        if to.name != chosen.name && (successor != Successor::Any || to.name == from) {
            let reason = format!("{} did not take over, and {} leads; see its status", chosen.name, to.name);
            return Err(OperationError::Refused(reason));
        }
        Ok(Handover { from, to })
    }

    /// Has a takeover go on that waits for proof of the last master's end. Returns once this worker serves.
    pub async fn force_takeover(&self) -> Result<Handover, OperationError> {
        if !self.status().has(Concern::Predecessor) {
            let reason =
                "no takeover waits for proof that the last master has stopped, so there is nothing to force";
            return Err(OperationError::Refused(reason.to_owned()));
        }
        let last = self.worker.masters.force().ok_or(OperationError::NotMaster)?;
        let to = timeout(FAILOVER_LIMIT, self.next_master(&last)).await.map_err(|_| {
            OperationError::Refused(
                "the takeover goes on, but no master serves yet; see `weft status`".to_owned(),
            )
        })?;
        Ok(Handover { from: last.name, to })
    }

    /// Hands over if it can, answering hosts meanwhile, and then gives up the lease and the port.
    pub async fn shutdown(&self) {
        let (is_clustered, start) = (!self.store().is_exclusive(), Instant::now());
        self.worker.board.update(|status| status.is_leaving = true);
        if matches!(self.status().role, Role::Master | Role::Deferring) && is_clustered {
            let unmanaged = "stopping without a successor, so the fabric may have no subnet manager";
            match timeout(SHUTDOWN_LIMIT, self.failover(Successor::Any)).await {
                Ok(Ok(handover)) => tracing::info!("{} has taken over", handover.to.name),
                Ok(Err(error)) => tracing::warn!("{unmanaged}: {error}"),
                Err(_) => tracing::warn!("{unmanaged}: none serves yet"),
            }
        }
        if self.worker.attendance.lock().has_spare() {
            // The others are to read that this is no crash.
            sleep_until(start + Roster::POLL * 3 / 2).await;
        }
        self.worker.stop.cancel();
        self.stopped().await;
    }

    async fn probe(&self, name: &str, address: &str) -> Option<Vitals> {
        if name == self.worker.config.name {
            return Some(self.vitals());
        }
        timeout(PROBE_LIMIT, self.worker.peers.probe(address)).await.ok()?.ok()
    }

    async fn catch_up(&self, standby: &Member) {
        let own = || self.vitals().position;
        while self.probe(&standby.name, &standby.address).await.is_some_and(|vitals| vitals.position != own())
        {
            sleep(POLL).await;
        }
    }

    async fn next_master(&self, former: &Leader) -> Leader {
        loop {
            if let Some(leader) = self.status().leader.filter(|leader| leader != former)
                && let Some(vitals) = self.probe(&leader.name, &leader.address).await
                && (vitals.serving || vitals.role == Role::Deferring)
            {
                return leader;
            }
            sleep(POLL).await;
        }
    }
}

impl Worker {
    /// Passes on what hosts ask of this worker after it has made way.
    pub(super) async fn relay_requests(&self) -> Infallible {
        loop {
            let relayed = self.administration.next_diverted().await;
            let deliver = async {
                while Instant::now() < relayed.until {
                    let former = self.successor.borrow().as_ref().map(|&(epoch, _)| epoch);
                    if let Some(leader) =
                        self.board.status().leader.filter(|leader| Some(leader.epoch) != former)
                        && self.peers.relay(&leader.address, relayed.frame.clone()).await.is_ok()
                    {
                        return;
                    }
                    sleep(POLL).await;
                }
            };
            let _ = timeout_at(relayed.until, deliver).await;
        }
    }

    pub(super) fn take_relayed(&self, frame: &[u8]) -> Result<(), PeerError> {
        self.administration.take_relayed(frame).map_err(|reason| PeerError(reason.to_owned()))
    }
}

/// `None` if `master` is already what was asked for.
fn choose(
    members: &[Member],
    master: &str,
    wanted: &Successor,
    subnet: &Subnet,
) -> Result<Option<Member>, OperationError> {
    let suits = |member: &Member| match wanted {
        Successor::Any => member.name != master,
        Successor::Named(name) => member.name == *name,
        Successor::AwayFrom(node) => !depends_on(member, node, subnet),
    };
    let suitable: Vec<_> = members.iter().filter(|member| suits(member)).collect();
    if suitable.iter().any(|member| member.name == master) {
        return Ok(None);
    }
    let healthy = suitable.iter().filter(|member| member.role == Some(Role::Standby));
    if let Some(&best) = healthy.min_by_key(|member| member.lag.unwrap_or(u64::MAX)) {
        return Ok(Some(best.clone()));
    }
    let describe =
        |member: &Member| format!("{} ({})", member.name, member.role.map_or("silent", Role::name));
    let listed = members.iter().map(describe).collect::<Vec<_>>().join(", ");
    Err(match wanted {
        Successor::Named(name) if suitable.is_empty() => {
            OperationError::NotFound(format!("no worker named {name:?} holds a port; there are {listed}"))
        }
        Successor::AwayFrom(node) if suitable.is_empty() => OperationError::Refused(format!(
            "every worker runs on {node} or uses its port, so {master} stays; start one elsewhere"
        )),
        _ => OperationError::Refused(format!(
            "no healthy standby can take over, so {master} stays; there are {listed}"
        )),
    })
}

/// Behind an agent, a worker depends on a second machine. Its adapter's description starts with its host name.
fn depends_on(member: &Member, node: &str, subnet: &Subnet) -> bool {
    let short = |name: &str| name.split([' ', '.']).next().unwrap_or_default().to_ascii_lowercase();
    let adapter = subnet.port_by_guid(member.port).map(|port| subnet.fabric().node(port.node));
    let host = adapter.map(|adapter| adapter.description.to_string());
    // An address is no name: its first part is the same on every machine.
    let is_name = node.parse::<std::net::IpAddr>().is_err();
    member.node == node
        || node.parse() == Ok(member.port)
        || is_name && host.iter().chain([&member.node]).any(|name| short(name) == short(node))
}
