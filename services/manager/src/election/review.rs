//! Asking the other subnet managers, and acting on the machine's decision.

use std::time::Duration;

use futures::future::join_all;
use weft_fabric::{Fabric, Policy, PortId, model::Routes};
use weft_mad::{Attribute, Capabilities, DirectedRoute, Lid, PortGuid, PortInfo, SmControl, SmInfo, SmState};
use weft_port::{Failure, Request};

use super::machine::{Decision, Incumbent};
use super::{Election, Review, Standing, Verdict, others};
use crate::values::report::{Problem, ProblemKind};

/// A frozen worker's port still shows IsSM, and a takeover must not wait long for it, nor a repair for a rogue.
const COLLEAGUE_TIMEOUT: Duration = Duration::from_millis(50);
const STRANGER_TIMEOUT: Duration = Duration::from_millis(100);

/// A port that may have an SM.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Contact {
    pub guid: PortGuid,
    pub lid: Lid,
    /// In the fabric that was reviewed.
    port: PortId,
    pub route: DirectedRoute,
    /// Whether our own port's MasterSMLID is this port's.
    is_named: bool,
    is_colleague: bool,
    /// A tenant knows the default SM_Key. And with a key for each port, no other SM could run the fabric.
    is_barred: bool,
    runs_sm: bool,
}

impl Contact {
    pub fn ask(&self) -> Request {
        let (timeout, retries) = if self.is_colleague || self.is_barred && !self.is_named {
            (COLLEAGUE_TIMEOUT, 0)
        } else {
            (STRANGER_TIMEOUT, 2)
        };
        self.get::<SmInfo>(0).with_timeout(timeout).with_retries(retries)
    }

    fn get<A: Attribute>(&self, modifier: u32) -> Request {
        Request::get::<A>(self.route.clone(), None, modifier).for_port(Some(self.guid))
    }
}

/// A port with IsSMdisabled may discard every SMInfo, whatever its IsSM says.
fn runs_sm(port: &PortInfo) -> bool {
    let capabilities = port.capabilities();
    capabilities.contains(Capabilities::IS_SM) && !capabilities.contains(Capabilities::SM_DISABLED)
}

impl Election {
    /// Says whether this worker may write. It hands over to a higher SM, if there is one.
    pub async fn review(&self, fabric: &Fabric, policy: &Policy) -> Review {
        self.configure(policy);
        let was_leading = self.standing.borrow().leads == Some(true);
        let named = if was_leading { None } else { self.own_port().await.map(|own| own.master_sm_lid()) };
        let contacts = self.contacts(fabric, policy, named);
        let answers = join_all(contacts.iter().map(|contact| self.poll(contact))).await;
        let managers: Vec<_> = answers.iter().flatten().copied().collect();

        let incumbent = self.incumbent(&contacts, &answers).await;
        let decision = {
            let mut state = self.state.lock();
            state.machine.bar(contacts.iter().filter(|it| it.is_barred).map(|it| it.guid).collect());
            if contacts.iter().any(|contact| contact.is_named && !contact.is_colleague) {
                state.machine.note_foreign_master();
            }
            state.given_up.take_if(|guid| managers.iter().any(|manager| manager.guid() == *guid));
            state.machine.decide(&managers, incumbent)
        };
        let contact = |guid| contacts.iter().find(|contact| contact.guid == guid);
        let manager = |guid| managers.iter().copied().find(|manager| manager.guid() == guid);
        let followed = match decision {
            Decision::Lead | Decision::Rest => None,
            Decision::Follow(guid) => contact(guid),
            Decision::HandOver(guid) => {
                let is_master = manager(guid).is_some_and(|other| other.state() == SmState::MASTER);
                match contact(guid) {
                    Some(successor) if self.hand_over(successor).await || is_master => Some(successor),
                    _ => None,
                }
            }
        };
        let leads = followed.is_none() && decision != Decision::Rest;

        let mut state = self.state.lock();
        let has_vote = |other: &&SmInfo| contact(other.guid()).is_some_and(|it| !it.is_barred);
        let newcomer = managers.iter().filter(has_vote).find(|other| other.state() == SmState::DISCOVERING);
        state.watched = followed.or(newcomer.and_then(|other| contact(other.guid()))).cloned();
        let (mut problems, mut concern) = (Vec::new(), None);
        for (contact, answer) in contacts.iter().zip(&answers) {
            let is_trusted = answer.as_ref().map_or(true, |other| state.machine.trusts(other));
            // A colleague that falls silent is missed as a standby. A port that only had an SM is no SM.
            let counts = answer.is_ok() || contact.runs_sm && !contact.is_colleague;
            let is_followed = followed.is_some_and(|followed| followed.guid == contact.guid);
            if contact.is_barred && counts {
                problems.extend(others::barred(fabric, contact.port, answer, is_followed));
            } else if let Some(problem) =
                others::problem(fabric, contact.port, answer, is_trusted).filter(|_| counts)
            {
                concern = concern.or((!is_trusted).then(|| problem.message.clone()));
                problems.push(problem);
            }
        }
        if decision == Decision::Rest {
            problems.push(Problem::general(ProblemKind::Worker, others::DISABLED));
            concern = Some(others::DISABLED.to_owned());
        }
        self.standing.send_replace(Standing {
            leads: Some(leads),
            foreign_master: followed.map(|followed| {
                manager(followed.guid)
                    .unwrap_or(SmInfo::default().with_guid(followed.guid).with_state(SmState::MASTER))
            }),
            has_rivals: managers.iter().any(|other| other.state() != SmState::NOT_ACTIVE),
            concern,
            problems,
        });
        let verdict = match leads {
            true => Verdict::Lead { after_foreign_master: state.machine.take_foreign_master() },
            false => Verdict::Defer,
        };
        Review { verdict, managers }
    }

    pub(super) async fn own_port(&self) -> Option<PortInfo> {
        let request = Request::get::<PortInfo>(DirectedRoute::LOCAL, None, self.port.number.0.into());
        Some(self.transactor.request(request).await.ok()?.read())
    }

    /// An answer in another port's name counts as a refusal.
    pub(super) async fn poll(&self, contact: &Contact) -> Result<SmInfo, Failure> {
        let answer: SmInfo = self.transactor.request(contact.ask()).await?.read();
        (answer.guid() == contact.guid)
            .then_some(answer)
            .ok_or(Failure::Refused(weft_mad::Status::INVALID_FIELD))
    }

    /// Whether the port shows IsSM, if it answers.
    pub(super) async fn shows_sm(&self, contact: &Contact) -> Option<bool> {
        let request = contact.get::<PortInfo>(contact.port.number.0.into());
        let info: PortInfo = self.transactor.request(request).await.ok()?.read();
        Some(runs_sm(&info))
    }

    fn contacts(&self, fabric: &Fabric, policy: &Policy, named: Option<Lid>) -> Vec<Contact> {
        let mut routes = None;
        let colleagues = self.state.lock().colleagues.clone();
        let others = fabric.end_ports().filter(|(id, _)| fabric.local != Some(*id));
        others
            .filter_map(|(id, port)| {
                let (guid, info) = (port.guid?, port.info.as_ref()?);
                let lid = info.lid();
                let is_named = lid.is_unicast() && named == Some(lid);
                (is_named || runs_sm(info)).then_some(())?;
                let (is_keyed, is_tenant) = (policy.keys.m_key_per_port, policy.names_as_tenant(guid));
                // A tenant can have pointed our port at itself while that had no key, as after a reboot.
                let is_named = is_named && !(is_keyed && is_tenant);
                let route = routes.get_or_insert_with(|| Routes::new(fabric)).to(fabric, id)?;
                let is_colleague = colleagues.contains(&guid);
                let is_barred = !is_colleague && (is_keyed || is_tenant);
                Some(Contact {
                    guid,
                    lid,
                    port: id,
                    route,
                    is_named,
                    is_colleague,
                    is_barred,
                    runs_sm: runs_sm(info),
                })
            })
            .collect()
    }

    async fn incumbent(
        &self,
        contacts: &[Contact],
        answers: &[Result<SmInfo, Failure>],
    ) -> Option<Incumbent> {
        let (named, answer) = contacts.iter().zip(answers).find(|(contact, _)| contact.is_named)?;
        let is_given_up = self.state.lock().given_up == Some(named.guid);
        let may_be_busy = *answer == Err(Failure::Silent) && !named.is_colleague && !is_given_up;
        Some(Incumbent {
            guid: named.guid,
            is_silent: may_be_busy && self.shows_sm(named).await == Some(true),
        })
    }

    /// Whether to stop writing. A HANDOVER whose answer was lost may have arrived.
    async fn hand_over(&self, successor: &Contact) -> bool {
        let own = self.state.lock().machine.own();
        let request = Request::set(successor.route.clone(), None, SmControl::HANDOVER.0, &own);
        match self.transactor.request(request.for_port(Some(successor.guid))).await {
            Ok(_) | Err(Failure::Silent) => {
                tracing::info!("handed over to the higher subnet manager at {}", successor.guid);
                self.state.lock().machine.handed_over();
                true
            }
            Err(Failure::Fenced | Failure::PortLost) => true,
            Err(Failure::Refused(status)) => {
                tracing::warn!("the higher subnet manager at {} refused HANDOVER: {status}", successor.guid);
                false
            }
        }
    }
}
