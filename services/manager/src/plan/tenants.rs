//! What keeps tenants from being apart, and what virtual ports lack.

use std::collections::BTreeMap;

use weft_fabric::tables::pkeys::isolation::{Flaw, Survey};
use weft_fabric::{Fabric, Policy};
use weft_mad::PKey;

use crate::values::name_some;
use crate::values::report::{Problem, ProblemKind};

/// More partitions through which tenants are reached are not listed.
const LISTED_KEYS: usize = 20;

pub fn problems(fabric: &Fabric, policy: &Policy) -> Vec<Problem> {
    let mut problems = Vec::from_iter(virtual_ports(fabric));
    if policy.keys.has_short_secret() {
        let message = "the secret behind the ports' M_Keys is small enough for a host to find it from its own key; \
                       apply one of 16 random digits with `weft apply --m-key-file`";
        problems.push(Problem::general(ProblemKind::WeakKey, message));
    }
    if policy.has_tenants() {
        problems.extend(holes(&Survey::new(fabric, policy, &[])));
    }
    problems
}

/// One for each flaw. It names no port and no tenant, so that it stays the same while tenants come and go.
fn holes(survey: &Survey) -> Vec<Problem> {
    let mut flaws = BTreeMap::<Flaw, PKey>::new();
    for &partition in &survey.tenancies {
        for (key, mut outsiders) in survey.outsiders(partition) {
            if flaws.len() < LISTED_KEYS && outsiders.next().is_some() {
                flaws.entry(Flaw::SharedKey(key)).or_insert(partition);
            }
        }
    }
    // A known SA_Key is a problem of its own.
    let common = survey.common.iter().map(|hole| hole.flaw).filter(|&flaw| flaw != Flaw::KnownSaKey);
    flaws.extend(common.filter_map(|flaw| Some((flaw, *survey.tenancies.first()?))));
    let problem = |(flaw, partition): (Flaw, PKey)| {
        let (cause, remedy) = (flaw.cause(), flaw.remedy(partition));
        Problem::general(
            ProblemKind::Isolation,
            format!("tenants are not isolated: {cause}; {remedy}. See `weft isolation`"),
        )
    };
    flaws.into_iter().map(problem).collect()
}

fn virtual_ports(fabric: &Fabric) -> Option<Problem> {
    let ports = fabric.addressed_ports().filter(|(_, port)| port.virtualization().is_some());
    let names = Vec::from_iter(ports.map(|(id, _)| fabric.describe(id)));
    let message = format!(
        "virtual ports are in use on {}. They keep their LIDs, but Weft brings no new one up and changes none of their \
         partitions; if you need that, go back to the subnet manager that enabled them",
        name_some(&names)
    );
    (!names.is_empty()).then(|| Problem::general(ProblemKind::VirtualPorts, message))
}
