//! The GUID-to-LID map.

use tonic::{Request, Status};
use weft_api::v1::lid_service_server::LidService;
use weft_api::v1::*;
use weft_fabric::{LidRange, opensm};
use weft_mad::{Lid, PortGuid};
use weft_manager::{ChangeOptions, OperationError, Snapshot, Subject};

use super::error::{failed, invalid};
use super::page::Page;
use super::service::{Reply, Service, asked, reply};
use super::{names, outcome, show};

/// A port on the fabric by any name, or an absent one by its GUID or the LID that is kept for it.
fn owner(snapshot: &Snapshot, name: &str) -> Result<PortGuid, Status> {
    let fabric = snapshot.subnet.fabric();
    match names::port(&snapshot.subnet, name) {
        Ok(port) => fabric.port(fabric.end_port_of(port)).guid.ok_or_else(|| {
            OperationError::Refused(format!(
                "{} is not on this subnet; name it by its GUID",
                fabric.describe(port)
            ))
        }),
        Err(error) => {
            let holder =
                |lid| snapshot.lids.iter().find(|(_, range)| range.base == lid).map(|(owner, _)| owner.port);
            names::guid(name).filter(|guid| guid.0 != 0).or_else(|| holder(names::lid(name)?)).ok_or(error)
        }
    }
    .map_err(failed)
}

fn assignment(snapshot: &Snapshot, guid: PortGuid, range: LidRange) -> LidAssignment {
    let subnet = &snapshot.subnet;
    LidAssignment {
        guid: guid.to_string(),
        lid: range.base.0.into(),
        lmc: range.lmc.0.into(),
        pinned: subnet.policy.pinned_lids.contains_key(&guid),
        port: subnet.port_by_guid(guid).map(|port| show::reference_to(subnet, port)),
    }
}

#[tonic::async_trait]
impl LidService for Service {
    async fn list_lid_assignments(
        &self,
        request: Request<ListLidAssignmentsRequest>,
    ) -> Reply<ListLidAssignmentsResponse> {
        let (request, snapshot) = (request.into_inner(), self.snapshot_in_turn().await);
        // A pin for a port that was never seen is not in the map yet.
        let mut all = weft_fabric::LidMap::clone(&snapshot.lids);
        for (&guid, &lid) in &snapshot.subnet.policy.pinned_lids {
            all.entry(guid.into()).or_insert(LidRange::single(lid));
        }
        let keyed = all
            .iter()
            .map(|entry| (u128::from(entry.0.port.0) << 16 | u128::from(entry.0.virtual_port), entry));
        let (lid_assignments, next_page_token) = Page::new(request.page_size, &request.page_token)?
            .fill(keyed, |(owner, &range)| assignment(&snapshot, owner.port, range));
        reply(ListLidAssignmentsResponse { lid_assignments, next_page_token })
    }

    async fn pin_lid(&self, request: Request<PinLidRequest>) -> Reply<PinLidResponse> {
        let ((request, change), snapshot) = (asked(request), self.manager.snapshot());
        let guid = owner(&snapshot, &request.port)?;
        let held = snapshot.lids.get(&guid.into()).map(|range| range.base);
        let lid = match request.lid {
            0 => held.ok_or_else(|| {
                invalid("lid", format_args!("{guid} has no LID yet; say which it is to have"))
            })?,
            lid => (lid.try_into().ok().map(Lid).filter(|lid| lid.is_unicast()))
                .ok_or_else(|| invalid("lid", format_args!("{lid} is not a unicast LID; use 1 to 49151")))?,
        };
        let summary = format!("pin {guid} to LID {lid}");
        let subject = Subject::Lid(guid);
        let change = ChangeOptions {
            summary,
            subject,
            dry_run: request.validate_only,
            force: request.force,
            ..change
        };
        let pin = move |policy: &mut weft_fabric::Policy| {
            policy.pinned_lids.insert(guid, lid);
            Ok(())
        };
        reply(PinLidResponse { change: Some(self.change_policy(change, pin).await?) })
    }

    async fn release_lid(&self, request: Request<ReleaseLidRequest>) -> Reply<ReleaseLidResponse> {
        let (request, change) = asked(request);
        let guid = owner(&self.manager.snapshot(), &request.port)?;
        let summary = format!("release the LID of {guid}");
        let change = ChangeOptions { summary: summary.clone(), dry_run: request.validate_only, ..change };
        let outcome = self.manager.release_lid(change, guid).await.map_err(failed)?;
        reply(ReleaseLidResponse { change: Some(outcome::change(summary, outcome)) })
    }

    async fn export_lids(&self, _: Request<ExportLidsRequest>) -> Reply<ExportLidsResponse> {
        reply(ExportLidsResponse { guid2lid: opensm::guid2lid::write(&self.snapshot_in_turn().await.lids) })
    }
}
