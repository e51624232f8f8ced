//! The verdict on a partition's isolation, as messages.

use tonic::Status;
use weft_api::v1;
use weft_fabric::tables::pkeys::isolation::{Flaw, Hole, Survey};
use weft_mad::{PKey, printable};

use super::layer;
use crate::api::error::failed;
use crate::api::names;
use crate::api::service::Service;
use crate::api::view::View;

impl Service {
    pub(super) async fn isolation(&self, view: &View, key: PKey) -> Result<v1::GetIsolationResponse, Status> {
        // Without the list, a standby counts as an outsider, which errs on the safe side.
        let workers =
            Vec::from_iter(self.manager.members().await.unwrap_or_default().iter().map(|member| member.port));
        let subnet = self.subnet_in_turn().await;
        let (fabric, survey) = (subnet.fabric(), Survey::new(subnet.fabric(), &subnet.policy, &workers));
        if !layer::exists(&subnet.policy, key) && survey.members(key).next().is_none() {
            return Err(failed(layer::missing(key)));
        }
        let show = |hole: Hole| {
            let (kind, shared) = match hole.flaw {
                Flaw::SharedKey(shared) => (v1::HoleKind::SharedKey, shared.to_string()),
                Flaw::Unenforced => (v1::HoleKind::Unenforced, String::new()),
                Flaw::Unread => (v1::HoleKind::Unread, String::new()),
                Flaw::NoPortKeys => (v1::HoleKind::NoPortKeys, String::new()),
                Flaw::Unprotected => (v1::HoleKind::Unprotected, String::new()),
                Flaw::KnownSaKey => (v1::HoleKind::KnownSaKey, String::new()),
            };
            match view.is_limited() {
                true => v1::Hole {
                    kind: kind.into(),
                    cause: "others may be able to reach the members".to_owned(),
                    remedy: format!("ask an admin to run `weft isolation {key}`"),
                    ..Default::default()
                },
                false => v1::Hole {
                    kind: kind.into(),
                    pkey: shared,
                    ports: hole.ports.iter().map(|&port| names::of_port(fabric.key(port))).collect(),
                    cause: printable(&hole.cause(fabric)),
                    remedy: hole.flaw.remedy(key),
                },
            }
        };
        let holes = Vec::from_iter(survey.holes(key).into_iter().map(show));
        Ok(v1::GetIsolationResponse {
            isolated: holes.is_empty(),
            member_count: survey.members(key).count() as u32,
            holes,
        })
    }
}
