//! The other subnet managers, in words. One that only waits would still reconfigure the fabric if Weft stopped.

use weft_fabric::{Fabric, PortId};
use weft_mad::{SmInfo, SmState};
use weft_port::Failure;

use crate::values::report::{Problem, ProblemKind};

pub const DISABLED: &str =
    "another subnet manager sent DISABLE; have it send STANDBY, or run `weft failover`";

/// `is_trusted`: it has our SM_Key. `None` for one that takes no part, as Weft's own standbys do not.
pub fn problem(
    fabric: &Fabric,
    port: PortId,
    answer: &Result<SmInfo, Failure>,
    is_trusted: bool,
) -> Option<Problem> {
    let trouble = match answer {
        Err(Failure::Silent) => {
            "does not answer SMInfo, so its priority is unknown; stop it, or give it Weft's M_Key".to_owned()
        }
        Err(_) => return None,
        Ok(other) if other.state() == SmState::NOT_ACTIVE => return None,
        Ok(_) if !is_trusted => "has another SM_Key; give both the same one, or stop it".to_owned(),
        Ok(other) if other.state() == SmState::MASTER => format!(
            "is master, with priority {}, so Weft writes nothing; stop it, or give Weft the higher priority",
            other.priority()
        ),
        Ok(other) => format!(
            "waits with priority {}, and would take over with its own configuration; stop it, or run \
             `weft health --accept`",
            other.priority()
        ),
    };
    let message = format!("the subnet manager at {} {trouble}", fabric.describe(port));
    Some(Problem::at(fabric, port, ProblemKind::OtherManager, message))
}

/// For one that has no vote. `is_followed`: it ran the fabric before Weft came.
pub fn barred(
    fabric: &Fabric,
    port: PortId,
    answer: &Result<SmInfo, Failure>,
    is_followed: bool,
) -> Option<Problem> {
    let trouble = match answer {
        Ok(other) if other.state() == SmState::NOT_ACTIVE => return None,
        _ if is_followed => "runs the fabric, so Weft writes nothing; stop it",
        _ => {
            "is ignored, since it is a tenant's or each port has its own M_Key; stop it, or disable its port"
        }
    };
    let message = format!("the subnet manager at {} {trouble}", fabric.describe(port));
    Some(Problem::at(fabric, port, ProblemKind::OtherManager, message))
}
