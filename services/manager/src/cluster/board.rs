//! The worker's status. A new role is an event, and a concern is a problem for as long as it lasts.

use std::sync::Arc;

use tokio::sync::watch;

use crate::hub::Hub;
use crate::values::events::EventKind;
use crate::values::report::Problem;
use crate::values::{Concern, Role, Status};

pub struct StatusBoard {
    hub: Arc<Hub>,
    status: watch::Sender<Status>,
}

impl StatusBoard {
    pub fn new(name: &str, hub: Arc<Hub>) -> Self {
        Self { hub, status: watch::Sender::new(Status { name: name.to_owned(), ..Status::default() }) }
    }

    pub fn status(&self) -> Status {
        self.status.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    pub async fn until(&self, holds: impl Fn(&Status) -> bool) {
        let _ = self.subscribe().wait_for(holds).await;
    }

    pub fn role(&self) -> Role {
        self.status.borrow().role
    }

    pub fn has(&self, concern: Concern) -> bool {
        self.status.borrow().has(concern)
    }

    pub fn update(&self, change: impl FnOnce(&mut Status)) {
        self.status.send_if_modified(|status| {
            let before = status.clone();
            change(status);
            *status != before
        });
    }

    pub fn set_role(&self, role: Role, reason: &str) {
        if self.role() != role {
            let message = format!("{} is {role}: {reason}", self.status.borrow().name);
            self.hub.events.record(EventKind::Mastership { role: role.name().to_owned() }, message);
            self.update(|status| {
                status.role = role;
                status.serving &= role == Role::Master;
            });
        }
    }

    pub fn set_concern(&self, concern: Concern, message: Option<String>) {
        // Posted under the status's lock, so that an older list cannot overtake a newer one.
        self.status.send_if_modified(|status| {
            if status.concerns.get(&concern) == message.as_ref() {
                return false;
            }
            match message {
                Some(message) => status.concerns.insert(concern, message),
                None => status.concerns.remove(&concern),
            };
            let concerns = status.concerns.iter();
            self.hub
                .post("worker", concerns.filter_map(|(it, text)| Some(Problem::general(it.kind()?, text))));
            true
        });
    }
}
