//! What single ports still lack. All of it goes by `PortKey`, since node numbers are used again.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use weft_fabric::PortKey;
use weft_mad::{PKey, PortNumber, Status};

use super::Block;

/// A write that has failed in this many passes in a row did not just lose a packet.
const ATTEMPTS: u8 = 3;

#[derive(Clone, Default)]
pub struct Pending {
    /// By either end.
    pub links: BTreeMap<PortKey, LinkChange>,
    /// End ports whose joins the SA may lack.
    pub reregister: BTreeSet<PortKey>,
    /// Running ports that are left as they are until an operator consents.
    pub holds: BTreeMap<PortKey, Hold>,
    unmet: BTreeMap<(PortKey, Part), Unmet>,
    pass: u64,
    /// The changes that no whole pass has run with yet.
    news: Option<Cause>,
}

/// What an operator's change asks of a link, once.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LinkChange {
    /// Without it, only the MTU changes, on the live link.
    pub goes_down: bool,
    /// A limit was lifted, so the port gets all that it supports back.
    pub frees_widths: bool,
    pub frees_speeds: bool,
    /// The Set that takes it down got no answer, so its next fall is that Set's doing.
    pub is_sent: bool,
}

impl LinkChange {
    pub const RESET: Self =
        Self { goes_down: true, frees_widths: false, frees_speeds: false, is_sent: false };
}

/// What a held port keeps.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hold {
    pub lids: bool,
    /// Its table, as it was found, less what has been revoked.
    pub pkeys: Option<Box<[PKey]>>,
    /// The partitions of which an operator has since taken a key from it.
    pub revoked: BTreeSet<PKey>,
    /// Its link, which policy disables.
    pub link: bool,
}

/// What one Set covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Settings,
    State,
    SwitchInfo,
    Guids(u8),
    Table(Block),
}

impl Part {
    pub fn is_pkeys(self) -> bool {
        matches!(self, Self::Table(Block::PKeys(_)))
    }

    pub fn is_forwarding(self) -> bool {
        matches!(self, Self::SwitchInfo | Self::Table(Block::Linear(_) | Block::Multicast(..)))
    }
}

impl fmt::Display for Part {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Settings => "its address and link settings",
            Self::State => "its link state",
            Self::SwitchInfo => "its switch settings",
            Self::Guids(_) => "its alias GUIDs",
            Self::Table(Block::PKeys(_)) => "its P_Keys",
            Self::Table(Block::SlToVl | Block::Arbitration(_)) => "its QoS tables",
            Self::Table(Block::Linear(_)) => "its routes",
            Self::Table(Block::Multicast(..)) => "its multicast trees",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Why {
    Silent,
    Refused(Status),
    /// A table could not be read.
    Unread,
    /// It was not sent, since a write that it depends on has failed.
    HeldBack,
    /// It was not sent, since this SM writes nothing at present.
    Unsent,
}

/// The operators' changes under which a write was first needed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cause {
    /// Of the last of them. They count from 1 in each term, whose start is 0.
    pub number: u64,
    /// Whether one of them concerned the whole subnet.
    pub is_subnet_wide: bool,
}

impl Cause {
    fn after(self, earlier: Option<Self>) -> Self {
        Self { is_subnet_wide: self.is_subnet_wide || earlier.is_some_and(|it| it.is_subnet_wide), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unmet {
    pub why: Why,
    /// `None` if only a change in the fabric called for it.
    pub cause: Option<Cause>,
    /// Tells this very write from another of the same part.
    fingerprint: u64,
    attempts: u8,
    pass: u64,
}

impl Unmet {
    pub fn is_persistent(&self) -> bool {
        self.attempts >= ATTEMPTS || self.why == Why::Unsent
    }
}

impl Pending {
    /// Whatever fails from now on, and did not before, is this change's doing.
    pub fn note_change(&mut self, cause: Cause) {
        self.news = Some(cause.after(self.news));
    }

    pub fn begin_pass(&mut self) {
        self.pass += 1;
    }

    /// What a whole pass did not fail at is met, or no longer needed.
    pub fn end_pass(&mut self) {
        self.unmet.retain(|_, unmet| unmet.pass == self.pass);
        self.news = None;
    }

    pub fn fail(&mut self, port: PortKey, part: Part, fingerprint: u64, why: Why) {
        let (pass, earlier) = (self.pass, self.unmet.get(&(port, part)).copied());
        let cause = earlier.and_then(|earlier| earlier.cause);
        let unmet = match earlier.filter(|earlier| earlier.fingerprint == fingerprint) {
            Some(same) => {
                let attempts = same.attempts.saturating_add(u8::from(same.pass != pass));
                Unmet { why, attempts, pass, ..same }
            }
            None => {
                let cause = self.news.map(|news| news.after(cause)).or(cause);
                Unmet { why, cause, fingerprint, attempts: 1, pass }
            }
        };
        self.unmet.insert((port, part), unmet);
    }

    pub fn meet(&mut self, port: PortKey, part: Part) {
        self.unmet.remove(&(port, part));
    }

    /// Counts a write as failed in this pass without trying it, if it keeps failing. Says whether it did so.
    pub fn rest(&mut self, port: PortKey, part: Part, fingerprint: impl FnOnce() -> u64) -> bool {
        let failing = self.unmet.get_mut(&(port, part)).filter(|unmet| unmet.is_persistent());
        let same = failing.filter(|unmet| {
            matches!(unmet.why, Why::Silent | Why::Refused(_)) && unmet.fingerprint == fingerprint()
        });
        same.map(|unmet| unmet.pass = self.pass).is_some()
    }

    /// Gives each write that keeps failing one more try.
    pub fn retry(&mut self) {
        self.unmet.values_mut().for_each(|unmet| unmet.attempts = unmet.attempts.min(ATTEMPTS - 1));
    }

    /// The link has fallen, so its ports may have started afresh.
    pub fn link_fell(&mut self, link: [PortKey; 2]) {
        for end in link {
            if self.links.get(&end).is_some_and(|change| change.is_sent) {
                self.links.remove(&end);
            }
            self.unmet.range_mut(parts_of(end)).for_each(|(_, unmet)| unmet.attempts = 0);
        }
    }

    pub fn unmet(&self) -> impl Iterator<Item = (PortKey, Part, &Unmet)> {
        self.unmet.iter().map(|(&(port, part), unmet)| (port, part, unmet))
    }

    /// What has failed at `port` in this pass.
    pub fn failures(&self, port: PortKey) -> impl Iterator<Item = (Part, &Unmet)> {
        let all = self.unmet.range(parts_of(port));
        all.filter(|(_, unmet)| unmet.pass == self.pass).map(|(&(_, part), unmet)| (part, unmet))
    }

    /// The blocks that a switch has not taken in this pass.
    pub fn failed_routes(&self, switch: weft_mad::NodeGuid) -> impl Iterator<Item = &Unmet> {
        let failures = self.failures(PortKey { node: switch, number: PortNumber::MANAGEMENT });
        failures.filter(|(part, _)| matches!(part, Part::Table(Block::Linear(_)))).map(|(_, unmet)| unmet)
    }

    pub fn unread(&self) -> impl Iterator<Item = (PortKey, Block)> {
        self.unmet().filter_map(|(port, part, unmet)| match part {
            Part::Table(block) if unmet.why == Why::Unread => Some((port, block)),
            _ => None,
        })
    }
}

fn parts_of(port: PortKey) -> std::ops::RangeInclusive<(PortKey, Part)> {
    (port, Part::Settings)..=(port, Part::Table(Block::Multicast(u16::MAX, u8::MAX)))
}

#[cfg(test)]
mod tests {
    use weft_mad::NodeGuid;

    use super::*;

    #[test]
    fn a_failure_is_blamed_on_the_change_under_which_that_very_write_was_first_needed() {
        let (mut pending, port) = (Pending::default(), PortKey { node: NodeGuid(1), number: PortNumber(1) });
        let mut pass = |change: Option<u64>, write: Option<u64>| {
            change
                .into_iter()
                .for_each(|number| pending.note_change(Cause { number, is_subnet_wide: false }));
            pending.begin_pass();
            write.into_iter().for_each(|write| pending.fail(port, Part::Settings, write, Why::Silent));
            pending.end_pass();
            pending.unmet().next().map(|(.., unmet)| (unmet.cause.map(|it| it.number), unmet.is_persistent()))
        };
        assert_eq!(pass(None, Some(7)), Some((None, false)));
        assert_eq!(pass(Some(1), Some(7)), Some((None, false)));
        assert_eq!(pass(None, Some(7)), Some((None, true)));
        assert_eq!(pass(Some(2), Some(8)), Some((Some(2), false)));
        assert_eq!(pass(None, Some(9)), Some((Some(2), false)));
        assert_eq!(pass(Some(3), None), None);
    }
}
