//! Between reviews: polling the subnet manager that we wait for.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use weft_mad::{LocalChanges, Method, NodeType, Notice, SmInfo, SmState, Smp, SmpData, TrapNumber};
use weft_port::Packet;

use super::Election;
use super::review::Contact;

const POLL: Duration = Duration::from_millis(250);
/// For a master whose port no longer answers: its host or its cable has failed.
const UNREACHABLE_LIMIT: Duration = Duration::from_secs(2);
/// For one whose port still shows IsSM. OpenSM can be this busy on a large fabric.
const SILENCE_LIMIT: Duration = Duration::from_secs(40);
/// Each reminder costs the lower master a sweep.
const REMINDER: Duration = Duration::from_secs(5);

impl Election {
    /// Wakes `changed` when the watched SM has gone or has changed its mind.
    pub async fn watch(&self) -> Infallible {
        let (mut heard, mut reached, mut reminder_due) = (Instant::now(), Instant::now(), Instant::now());
        loop {
            sleep(POLL).await;
            let watched = {
                let state = self.state.lock();
                state.watched.clone().filter(|_| state.is_active())
            };
            let Some(contact) = watched else {
                (heard, reached) = (Instant::now(), Instant::now());
                continue;
            };
            let is_settled = match self.poll(&contact).await {
                Ok(other) => {
                    (heard, reached) = (Instant::now(), Instant::now());
                    if self.should_remind(&other) && reminder_due <= heard {
                        reminder_due = heard + REMINDER;
                        self.remind(&contact).await;
                    }
                    self.is_as_reviewed(&other)
                }
                Err(_) => {
                    let is_alive = match self.shows_sm(&contact).await {
                        Some(shows_sm) => {
                            reached = Instant::now();
                            shows_sm && heard.elapsed() < SILENCE_LIMIT
                        }
                        None => reached.elapsed() < UNREACHABLE_LIMIT,
                    };
                    if !is_alive {
                        tracing::info!("the subnet manager at {} is gone", contact.guid);
                        self.state.lock().given_up = Some(contact.guid);
                    }
                    is_alive
                }
            };
            if !is_settled {
                self.state.lock().watched.take_if(|watched| *watched == contact);
                self.changed.notify_one();
            }
        }
    }

    fn is_as_reviewed(&self, other: &SmInfo) -> bool {
        if self.standing.borrow().leads == Some(true) {
            return other.state() == SmState::DISCOVERING;
        }
        self.standing.send_if_modified(|standing| {
            let shown = standing.foreign_master.replace(*other);
            shown.is_none_or(|shown| (shown.state(), shown.priority()) != (other.state(), other.priority()))
        });
        self.state.lock().machine.waits_for(other)
    }

    fn should_remind(&self, other: &SmInfo) -> bool {
        other.state() == SmState::MASTER && self.state.lock().machine.own().outranks(other)
    }

    /// Trap 144 makes a lower master look at our priority, and so hand over.
    async fn remind(&self, master: &Contact) {
        let Some(own) = self.own_port().await.filter(|own| own.lid().is_unicast()) else { return };
        let producer = if self.port.number.0 == 0 { NodeType::SWITCH } else { NodeType::ADAPTER };
        let notice = Notice::default()
            .with_is_generic(true)
            .with_notice_type(4)
            .with_producer(producer.0.into())
            .with_trap_number(TrapNumber::LOCAL_CHANGE)
            .with_issuer_lid(own.lid())
            .with_subject_lid(own.lid())
            .with_capabilities(own.capabilities())
            .with_other_local_changes(true)
            .with_change_flags(LocalChanges::SM_PRIORITY);
        let trap =
            Smp::lid_routed(Method::TRAP, weft_mad::AttributeId::NOTICE, 0).with_data(SmpData::of(&notice));
        self.transactor.respond(Packet::smp(master.lid, &trap));
    }
}
