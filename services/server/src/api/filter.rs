//! Chooses ports and cables by their state, speed and problems.

use std::collections::BTreeMap;

use tonic::Status;
use weft_api::v1;
use weft_fabric::{PortId, PortKey, Subnet};
use weft_mad::Speed;
use weft_manager::report::Problem;

use super::error::invalid;
use super::{outcome, show};

pub struct Filter<'a> {
    subnet: &'a Subnet,
    wanted: v1::LinkFilter,
    problems: BTreeMap<PortKey, v1::ProblemKind>,
    /// The cables that are a problem because they have gone, with the lower end first.
    lost: BTreeMap<PortKey, PortKey>,
}

impl<'a> Filter<'a> {
    pub fn new(
        subnet: &'a Subnet,
        wanted: Option<v1::LinkFilter>,
        problems: &[Problem],
    ) -> Result<Self, Status> {
        let wanted = wanted.unwrap_or_default();
        if !wanted.speed.is_empty() && !wanted.speed.eq_ignore_ascii_case("FDR10") {
            wanted.speed.parse::<Speed>().map_err(|cause| invalid("filter.speed", cause))?;
        }
        let lost = problems.iter().filter_map(|it| it.port.zip(it.lost_peer));
        let lost = lost.map(|(one, other)| (one.min(other), one.max(other))).collect();
        let problems = problems.iter().rev().flat_map(|it| {
            it.port.into_iter().chain(it.lost_peer).map(|end| (end, outcome::problem_kind(it.kind)))
        });
        Ok(Self { subnet, wanted, problems: problems.collect(), lost })
    }

    /// They are listed only for a caller who asks for problems, or for cables that are down.
    pub fn lost_links(&self) -> impl Iterator<Item = (PortKey, PortKey)> {
        let v1::LinkFilter { state, speed, with_problem_only } = &self.wanted;
        let is_wanted = *state == i32::from(v1::PortState::Down) || *state == 0 && *with_problem_only;
        self.lost.iter().map(|(&one, &other)| (one, other)).filter(move |_| is_wanted && speed.is_empty())
    }

    fn ends(&self, port: PortKey) -> impl Iterator<Item = PortId> {
        let (fabric, own) = (self.subnet.fabric(), self.subnet.fabric().find_port(port));
        own.into_iter().chain(own.and_then(|own| fabric.port(own).peer))
    }

    /// The first that is about either end of the cable at `port`.
    pub fn problem(&self, port: PortKey) -> v1::ProblemKind {
        let mut ends = [port].into_iter().chain(self.ends(port).map(|end| self.subnet.fabric().key(end)));
        ends.find_map(|end| self.problems.get(&end).copied()).unwrap_or_default()
    }

    pub fn admits_port(&self, port: PortKey) -> bool {
        self.admits(port, || {
            self.ends(port).take(1).min_by_key(|&end| self.subnet.fabric().port(end).state())
        })
    }

    /// A cable has the lesser of its ends' states.
    pub fn admits_link(&self, port: PortKey) -> bool {
        self.admits(port, || self.ends(port).min_by_key(|&end| self.subnet.fabric().port(end).state()))
    }

    fn admits(&self, port: PortKey, deciding_end: impl Fn() -> Option<PortId>) -> bool {
        let v1::LinkFilter { state, speed, with_problem_only } = &self.wanted;
        let has_state = |end| i32::from(show::state(self.subnet.fabric().port(end).state())) == *state;
        let has_speed = |end| show::signalling(self.subnet, end).1.eq_ignore_ascii_case(speed);
        (*state == 0 || deciding_end().is_some_and(has_state))
            && (speed.is_empty() || deciding_end().is_some_and(has_speed))
            && (!with_problem_only || self.problem(port) != v1::ProblemKind::Unspecified)
    }
}
