//! The SMInfo state machine. It is told what other subnet managers said, and decides.

use std::collections::BTreeSet;

use weft_mad::{PortGuid, Priority, SmControl, SmInfo, SmKey, SmState, Status};

/// What to do about the other subnet managers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Lead,
    /// Write nothing for as long as this one leads, or is about to.
    Follow(PortGuid),
    /// Send HANDOVER, and report success to `Machine::handed_over`.
    HandOver(PortGuid),
    /// A master sent DISABLE.
    Rest,
}

/// The SM that our own port names as its master, and so the one that really runs the fabric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Incumbent {
    pub guid: PortGuid,
    /// Its port shows IsSM, but it did not answer. A busy master looks like that.
    pub is_silent: bool,
}

#[derive(Clone, Debug)]
pub struct Machine {
    own: SmInfo,
    /// A worker of this cluster was master until now, so a higher standby is not about to take over by itself.
    is_heir: bool,
    /// Whether another SM may have configured ports since this one last led.
    saw_foreign_master: bool,
    /// The ports whose SMs have no vote, whatever their key.
    barred: BTreeSet<PortGuid>,
}

impl Machine {
    pub fn new(guid: PortGuid) -> Self {
        let own = SmInfo::default().with_guid(guid).with_state(SmState::DISCOVERING);
        Self { own, is_heir: false, saw_foreign_master: false, barred: BTreeSet::new() }
    }

    /// Starts afresh, for a new term.
    pub fn restart(&mut self, is_heir: bool) {
        (self.own, self.is_heir, self.saw_foreign_master) =
            (self.own.with_state(SmState::DISCOVERING), is_heir, false);
    }

    pub fn bar(&mut self, ports: BTreeSet<PortGuid>) {
        self.barred = ports;
    }

    pub fn configure(&mut self, priority: Priority, key: SmKey) {
        self.own = self.own.with_priority(priority).with_key(key);
    }

    pub fn own(&self) -> SmInfo {
        self.own
    }

    /// With no key of our own, any will do.
    pub fn trusts(&self, other: &SmInfo) -> bool {
        !self.barred.contains(&other.guid())
            && (self.own.key() == SmKey::NONE || other.key() == self.own.key())
    }

    /// Whether `other` is a reason to go on writing nothing.
    pub fn waits_for(&self, other: &SmInfo) -> bool {
        other.state() == SmState::MASTER
            || is_active(other) && self.own.state() != SmState::MASTER && other.outranks(&self.own)
    }

    pub fn decide(&mut self, others: &[SmInfo], incumbent: Option<Incumbent>) -> Decision {
        let state = self.own.state();
        if state == SmState::NOT_ACTIVE {
            return Decision::Rest;
        }
        // An SM with another key has no vote. Still, one that runs the fabric is not fought for it.
        let runs_the_fabric = |other: &SmInfo| {
            let is_named = incumbent.is_some_and(|named| named.guid == other.guid());
            is_named && other.state() == SmState::MASTER && state != SmState::MASTER
        };
        let best = |is_wanted: &dyn Fn(&SmInfo) -> bool| {
            let rivals = others.iter().filter(|other| other.guid() != self.own.guid() && is_active(other));
            rivals
                .filter(|other| (self.trusts(other) || runs_the_fabric(other)) && is_wanted(other))
                .reduce(|best, other| if other.outranks(best) { other } else { best })
                .map(SmInfo::guid)
        };
        let master = best(&|other| other.state() == SmState::MASTER)
            .or(incumbent.filter(|named| named.is_silent).map(|named| named.guid));
        let higher = best(&|other| other.outranks(&self.own));
        // One that is still discovering would drop a HANDOVER. It will find us, and stand by.
        let successor = best(&|other| other.outranks(&self.own) && other.state() != SmState::DISCOVERING);
        self.saw_foreign_master |= master.is_some();

        let (state, decision) = match (state, master, higher, successor) {
            (SmState::MASTER, _, _, Some(successor)) => (state, Decision::HandOver(successor)),
            (SmState::MASTER, Some(lower), ..) => (state, Decision::Follow(lower)),
            (SmState::MASTER, ..) | (_, None, None, _) => (SmState::MASTER, Decision::Lead),
            (_, None, _, Some(successor)) if self.is_heir => (SmState::MASTER, Decision::HandOver(successor)),
            (_, Some(other), ..) | (_, _, Some(other), _) => (SmState::STANDBY, Decision::Follow(other)),
        };
        self.own.set_state(state);
        self.is_heir = false;
        decision
    }

    pub fn handed_over(&mut self) {
        self.own.set_state(SmState::STANDBY);
        self.saw_foreign_master = true;
    }

    pub fn note_foreign_master(&mut self) {
        self.saw_foreign_master = true;
    }

    /// True once for each time that another SM had the fabric.
    pub fn take_foreign_master(&mut self) -> bool {
        std::mem::take(&mut self.saw_foreign_master)
    }

    /// Takes a Set of SMInfo, and returns the status of the answer.
    pub fn control(&mut self, control: SmControl, sender: &SmInfo) -> Status {
        let due_state = if control == SmControl::ACKNOWLEDGE { SmState::STANDBY } else { SmState::MASTER };
        if sender.state() != due_state || !self.trusts(sender) {
            return Status::INVALID_FIELD;
        }
        let next = match (control, self.own.state()) {
            (SmControl::HANDOVER, SmState::DISCOVERING | SmState::STANDBY | SmState::MASTER) => {
                self.saw_foreign_master = true;
                SmState::MASTER
            }
            (SmControl::ACKNOWLEDGE, state @ (SmState::STANDBY | SmState::MASTER)) => state,
            (SmControl::DISABLE, SmState::STANDBY) => SmState::NOT_ACTIVE,
            (SmControl::STANDBY, SmState::NOT_ACTIVE) => SmState::STANDBY,
            (SmControl::DISCOVER, SmState::STANDBY) => SmState::DISCOVERING,
            _ => return Status::INVALID_FIELD,
        };
        self.own.set_state(next);
        Status::SUCCESS
    }
}

fn is_active(manager: &SmInfo) -> bool {
    [SmState::DISCOVERING, SmState::STANDBY, SmState::MASTER].contains(&manager.state())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const OTHER: PortGuid = PortGuid(9);

    fn machine(guid: u64, priority: u8, state: SmState) -> Machine {
        let mut machine = Machine::new(PortGuid(guid));
        machine.configure(Priority(priority), SmKey(1));
        machine.own.set_state(state);
        machine
    }

    fn other(priority: u8, state: SmState) -> SmInfo {
        machine(OTHER.0, priority, state).own()
    }

    #[test]
    fn a_newcomer_follows_any_master_and_any_higher_candidate() {
        for (met, decision) in [
            (other(0, SmState::MASTER), Decision::Follow(OTHER)),
            (other(6, SmState::STANDBY), Decision::Follow(OTHER)),
            (other(6, SmState::DISCOVERING), Decision::Follow(OTHER)),
            (other(5, SmState::STANDBY), Decision::Lead),
            (other(15, SmState::NOT_ACTIVE), Decision::Lead),
            (other(15, SmState(7)), Decision::Lead),
        ] {
            assert_eq!(machine(1, 5, SmState::DISCOVERING).decide(&[met], None), decision, "{met:?}");
        }
    }

    #[test]
    fn a_master_hands_over_upwards_and_waits_out_a_lower_master() {
        for (met, decision) in [
            (other(6, SmState::STANDBY), Decision::HandOver(OTHER)),
            (other(6, SmState::MASTER), Decision::HandOver(OTHER)),
            (other(6, SmState::DISCOVERING), Decision::Lead),
            (other(4, SmState::MASTER), Decision::Follow(OTHER)),
            (other(4, SmState::STANDBY), Decision::Lead),
        ] {
            let mut master = machine(1, 5, SmState::MASTER);
            assert_eq!(master.decide(&[met], None), decision, "{met:?}");
            assert_eq!(master.own().state(), SmState::MASTER);
        }
    }

    #[test]
    fn the_heir_of_a_dead_worker_wakes_a_higher_standby() {
        let mut heir = machine(10, 5, SmState::MASTER);
        heir.restart(true);
        assert_eq!(heir.decide(&[other(5, SmState::STANDBY)], None), Decision::HandOver(OTHER));
    }

    #[test]
    fn an_sm_with_another_key_counts_only_while_it_runs_the_fabric() {
        let stranger = other(15, SmState::MASTER).with_key(SmKey(2));
        let named = Some(Incumbent { guid: OTHER, is_silent: false });
        assert_eq!(machine(1, 5, SmState::DISCOVERING).decide(&[stranger], None), Decision::Lead);
        assert_eq!(machine(1, 5, SmState::DISCOVERING).decide(&[stranger], named), Decision::Follow(OTHER));
        assert_eq!(machine(1, 5, SmState::MASTER).decide(&[stranger], named), Decision::Lead);
        assert_eq!(
            machine(1, 5, SmState::STANDBY).control(SmControl::DISABLE, &stranger),
            Status::INVALID_FIELD
        );
    }

    #[test]
    fn a_silent_incumbent_is_taken_to_be_busy() {
        let mut newcomer = machine(1, 5, SmState::DISCOVERING);
        assert_eq!(
            newcomer.decide(&[], Some(Incumbent { guid: OTHER, is_silent: true })),
            Decision::Follow(OTHER)
        );
        assert_eq!(newcomer.decide(&[], None), Decision::Lead);
        assert_eq!([newcomer.take_foreign_master(), newcomer.take_foreign_master()], [true, false]);
    }

    #[test]
    fn a_master_steers_a_standby_through_its_states() {
        let (mut standby, master) = (machine(1, 5, SmState::STANDBY), other(9, SmState::MASTER));
        for (control, status, state) in [
            (SmControl::STANDBY, Status::INVALID_FIELD, SmState::STANDBY),
            (SmControl::ACKNOWLEDGE, Status::INVALID_FIELD, SmState::STANDBY),
            (SmControl::DISABLE, Status::SUCCESS, SmState::NOT_ACTIVE),
            (SmControl::HANDOVER, Status::INVALID_FIELD, SmState::NOT_ACTIVE),
            (SmControl::STANDBY, Status::SUCCESS, SmState::STANDBY),
            (SmControl(6), Status::INVALID_FIELD, SmState::STANDBY),
            (SmControl::DISCOVER, Status::SUCCESS, SmState::DISCOVERING),
            (SmControl::HANDOVER, Status::SUCCESS, SmState::MASTER),
            (SmControl::DISABLE, Status::INVALID_FIELD, SmState::MASTER),
        ] {
            assert_eq!(
                (standby.control(control, &master), standby.own().state()),
                (status, state),
                "{control}"
            );
        }
        assert_eq!(machine(1, 5, SmState::NOT_ACTIVE).decide(&[], None), Decision::Rest);
    }

    proptest! {
        #[test]
        fn from_any_states_the_highest_ends_as_the_only_master(
            starts in prop::collection::vec((0..3u8, 1..=3u8), 1..6), first in 0..5usize,
        ) {
            let mut machines: Vec<_> =
                (1..).zip(starts).map(|(guid, (priority, state))| machine(guid, priority, SmState(state))).collect();
            let count = machines.len();
            for turn in (first..first + 4 * count).map(|turn| turn % count) {
                let all: Vec<_> = machines.iter().map(Machine::own).collect();
                match machines[turn].decide(&all, None) {
                    Decision::Lead => {
                        let masters = machines.iter().filter(|each| each.own().state() == SmState::MASTER);
                        prop_assert_eq!(masters.count(), 1);
                    }
                    Decision::HandOver(to) => {
                        let sender = machines[turn].own();
                        prop_assert_eq!(machines[to.0 as usize - 1].control(SmControl::HANDOVER, &sender), Status::SUCCESS);
                        machines[turn].handed_over();
                    }
                    Decision::Follow(_) | Decision::Rest => {}
                }
            }
            let all: Vec<_> = machines.iter().map(Machine::own).collect();
            for each in &all {
                prop_assert_eq!(each.state() == SmState::MASTER, !all.iter().any(|rival| rival.outranks(each)));
            }
        }
    }
}
