//! What a caller sees and may change: everything or, for a tenant, its own ports and partitions.

use std::sync::Arc;

use tonic::{Code, Request, Status};
use weft_api::v1;
use weft_fabric::policy::Selector;
use weft_fabric::{Fabric, Policy, Port, Subnet};
use weft_mad::PKey;

use super::error::status;
use crate::Caller;
use crate::security::Scope;

#[derive(Clone)]
pub struct View(pub Option<Arc<Scope>>);

impl View {
    pub fn of<T>(request: &Request<T>) -> Self {
        Self(request.extensions().get::<Caller>().and_then(|caller| caller.scope.clone()))
    }

    pub fn is_limited(&self) -> bool {
        self.0.is_some()
    }

    pub fn has_key(&self, key: PKey) -> bool {
        self.0.as_ref().is_none_or(|scope| scope.has_key(key))
    }

    pub fn has_member(&self, selector: Selector) -> bool {
        self.0.as_ref().is_none_or(|scope| matches!(selector, Selector::Port(guid) if scope.has_port(guid)))
    }

    /// The refusal is the same whether or not the partition and the ports exist.
    pub fn check(&self, key: PKey, members: impl IntoIterator<Item = Selector>) -> Result<(), Status> {
        let foreign = match members.into_iter().find(|&selector| !self.has_member(selector)) {
            _ if !self.has_key(key) => format!("partition {key}"),
            Some(selector) => format!("the member {selector}"),
            None => return Ok(()),
        };
        Err(status(
            Code::PermissionDenied,
            "OUT_OF_SCOPE",
            format_args!("{foreign} is not among this tenant's"),
        ))
    }

    /// A tenant gets a subnet of its own adapters, without cables. So no name that it gives can find anything else.
    pub fn subnet(&self, whole: Arc<Subnet>) -> Arc<Subnet> {
        let Some(scope) = &self.0 else { return whole };
        let is_own = |port: &Port| port.guid.is_some_and(|guid| scope.has_port(guid));
        let mut fabric = Fabric::default();
        for (_, node) in
            whole.fabric().nodes().filter(|(_, node)| !node.is_switch() && node.ports.iter().any(is_own))
        {
            let mut node = node.clone();
            for port in &mut node.ports {
                let own_keys =
                    port.held_pkeys().filter(|&key| scope.has_key(key) || key.base() == PKey::DEFAULT);
                let pkeys = Some(own_keys.collect());
                *port =
                    if is_own(port) { Port { peer: None, pkeys, ..port.clone() } } else { Port::default() };
            }
            fabric.insert(node);
        }
        let Policy { node_names, cabling, .. } = &*whole.policy;
        let policy = Policy { node_names: node_names.clone(), cabling: cabling.clone(), ..Policy::default() };
        Arc::new(Subnet::new(fabric, Arc::new(policy), Vec::new()))
    }

    /// Plans and reasons name switches and other ports.
    pub fn change(&self, change: v1::Change) -> Option<v1::Change> {
        let reason = "a port does not show it yet; an admin sees why in `weft health`";
        Some(match self.is_limited() {
            true => {
                let unmet = Vec::from_iter(change.unmet.first().map(|_| reason.to_owned()));
                v1::Change { unmet, plan: Some(v1::Plan::default()), sweep: None, ..change }
            }
            false => change,
        })
    }
}
