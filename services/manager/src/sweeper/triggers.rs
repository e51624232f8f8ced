//! Turns traps and timers into things to read.

use tokio::time::Instant;
use weft_fabric::PortId;
use weft_mad::{Lid, PortNumber};

use super::view::{Obstacle, Recent};
use super::{Stage, Sweeper};
use crate::hub::Triggers;

/// How many silent links are tried again at once. Each may cost a timeout, for which repairs would wait.
const SILENT_RETRIES: usize = 8;

impl Sweeper {
    pub(super) fn take_timers(&mut self, now: Instant) {
        if self.schedule.take_light(now) {
            self.ask_every_switch("light sweep");
        }
        if self.schedule.take_retry(now) {
            self.causes.insert("retry");
            self.retry_obstacles();
        }
        if self.flaps.release(now) {
            self.causes.insert("link calmed down");
            (self.is_dirty, self.is_report_stale) = (true, true);
        }
        let fabric = &self.view.fabric;
        let relays = || fabric.switches().map(|(id, _)| id).chain(fabric.local.map(|local| local.node));
        for guid in self.schedule.take_audit(now, || relays().map(|id| fabric.node(id).guid()).collect()) {
            let fabric = &self.view.fabric;
            let port = fabric
                .find(guid)
                .map(|id| fabric.local.filter(|it| it.node == id).unwrap_or(id.port(PortNumber(0))));
            if let Some(port) = port.filter(|_| self.stage == Stage::Leading) {
                self.causes.insert("full sweep");
                self.view.need(port).audit = true;
            }
        }
    }

    pub(super) fn take_triggers(&mut self, now: Instant) {
        let Triggers { full, light, switches, ports, descriptions, managers, failing, groups, causes } =
            self.hub.inbox.take();
        self.causes.extend(causes);
        self.groups.stale.extend(groups);
        self.needs_review |= managers;
        if !switches.is_empty() {
            // What was read before this change says nothing about it.
            self.view.recent = Recent::default();
        }
        let mut has_stranger = false;
        for lid in switches.iter().chain(&ports).chain(&descriptions).copied() {
            let Some(port) = self.port_with(lid) else {
                has_stranger = true;
                continue;
            };
            let need = self.view.need(port);
            need.scan |= switches.contains(&lid);
            need.description |= descriptions.contains(&lid);
            if ports.contains(&lid) {
                self.view.recent.confirmed.remove(&port);
                self.view.read_again(port);
            }
        }
        for (lid, number) in failing {
            let fabric = &self.view.fabric;
            let port = self.port_with(lid).filter(|port| fabric.node(port.node).port(number).is_some());
            if let Some(port) = port.filter(|_| number != PortNumber::MANAGEMENT) {
                self.view.changes.any |= self.flaps.reports_errors(fabric.key(port.node.port(number)), now);
            }
        }
        if full {
            self.read_everything("full sweep");
        } else if light || has_stranger {
            self.ask_every_switch("light sweep");
        }
    }

    fn port_with(&self, lid: Lid) -> Option<PortId> {
        let key = self.published.fabric().key(self.published.port_by_lid(lid)?);
        self.view.fabric.find_port(key).filter(|&port| self.view.fabric.port(port).guid.is_some())
    }

    pub(super) fn ask_every_switch(&mut self, cause: &'static str) {
        self.causes.insert(cause);
        self.needs_review = true;
        self.view.need_everywhere(|need| need.check = true);
        self.retry_obstacles();
    }

    pub(super) fn read_everything(&mut self, cause: &'static str) {
        self.causes.insert(cause);
        self.needs_review = true;
        self.view.recent = Recent::default();
        self.view.need_everywhere(|need| need.audit = true);
    }

    /// Takes turns where there are more silent links than are tried at once.
    fn retry_obstacles(&mut self) {
        let obstacles = self.view.obstacles.iter().filter(|(_, obstacle)| **obstacle != Obstacle::TooFar);
        let exits: Vec<PortId> = obstacles.filter_map(|(&key, _)| self.view.fabric.find_port(key)).collect();
        self.obstacle_turn += SILENT_RETRIES;
        let turn = exits.iter().cycle().skip(self.obstacle_turn % exits.len().max(1));
        turn.take(SILENT_RETRIES.min(exits.len())).for_each(|&exit| self.view.probe_again(exit));
    }
}
