//! The expected fabric, and hardware that replaces other hardware.

use tonic::{Request, Status};
use weft_api::v1::cabling_service_server::CablingService;
use weft_api::v1::*;
use weft_fabric::cabling::{self, Cabling, Deviation};
use weft_fabric::policy::{Member, Membership, Replacement, Selector};
use weft_fabric::{Policy, Subnet};
use weft_mad::{NodeGuid, PortGuid, printable};
use weft_manager::{ChangeOptions, OperationError, Subject};

use super::error::invalid;
use super::page::Page;
use super::service::{Reply, Service, asked, reply};
use super::{names, partitions};

const DIFFERENCES_IN_A_REPLY: usize = 1000;

impl Service {
    pub(super) fn expected(&self, subnet: &Subnet) -> Cabling {
        if subnet.policy.cabling.is_empty() {
            self.manager.seen_cabling()
        } else {
            subnet.policy.cabling.clone()
        }
    }

    /// A plan writes nothing to the fabric.
    async fn store_plan(
        &self,
        plan: Cabling,
        summary: String,
        change: ChangeOptions,
    ) -> Result<Option<Change>, Status> {
        let edit = move |policy: &mut Policy| {
            policy.cabling = plan;
            Ok(())
        };
        self.change_policy(ChangeOptions { summary, subject: Subject::Nothing, ..change }, edit)
            .await
            .map(Some)
    }
}

#[tonic::async_trait]
impl CablingService for Service {
    async fn accept_cabling(&self, request: Request<AcceptCablingRequest>) -> Reply<AcceptCablingResponse> {
        let (request, change) = asked(request);
        let plan = Cabling::of(&*self.subnet_in_turn().await);
        let summary = format!("take the present {} cables as the plan", plan.cables().count());
        let change = self
            .store_plan(plan, summary, ChangeOptions { dry_run: request.validate_only, ..change })
            .await?;
        reply(AcceptCablingResponse { change })
    }

    async fn import_cabling(&self, request: Request<ImportCablingRequest>) -> Reply<ImportCablingResponse> {
        let ((ImportCablingRequest { text, validate_only: dry_run }, change), subnet) =
            (asked(request), self.subnet());
        let reading = tokio::task::spawn_blocking(move || {
            let plan = cabling::parse(&text).map_err(|error| invalid("text", error))?.completed(&subnet);
            Ok::<_, Status>((plan.compare(&subnet), plan))
        });
        let (differences, plan) = reading.await.map_err(|_| Status::internal("the plan was not read"))??;
        let summary = format!("import a plan of {} cables", plan.cables().count());
        reply(ImportCablingResponse {
            change: self.store_plan(plan, summary, ChangeOptions { dry_run, ..change }).await?,
            differences: differences.iter().take(DIFFERENCES_IN_A_REPLY).map(show).collect(),
            difference_count: differences.len() as u32,
        })
    }

    async fn clear_cabling(&self, request: Request<ClearCablingRequest>) -> Reply<ClearCablingResponse> {
        let summary = "expect only the cables that are seen from now on".to_owned();
        let change = self.store_plan(Cabling::default(), summary, asked(request).1).await?;
        let (subnet, before) = (self.subnet(), self.manager.seen_cabling());
        self.manager.edit_seen_cabling(|_| Cabling::default().having_seen(&subnet));
        let has_forgotten = !before.missing(&subnet).is_empty();
        reply(ClearCablingResponse {
            change: change.map(|it| Change { changed: it.changed || has_forgotten, ..it }),
        })
    }

    async fn export_cabling(&self, _: Request<ExportCablingRequest>) -> Reply<ExportCablingResponse> {
        reply(ExportCablingResponse { csv: self.expected(&*self.subnet_in_turn().await).to_csv() })
    }

    async fn list_differences(
        &self,
        request: Request<ListDifferencesRequest>,
    ) -> Reply<ListDifferencesResponse> {
        let (request, subnet) = (request.into_inner(), self.subnet_in_turn().await);
        let all = cabling::differences(&subnet, &self.manager.seen_cabling());
        let (differences, next_page_token) =
            Page::new(request.page_size, &request.page_token)?.fill((0..).zip(&all), show);
        reply(ListDifferencesResponse { differences, next_page_token })
    }

    async fn replace_hardware(
        &self,
        request: Request<ReplaceHardwareRequest>,
    ) -> Reply<ReplaceHardwareResponse> {
        let ((request, change), snapshot) = (asked(request), self.manager.snapshot());
        let guids @ [old, new] = [guid("old_guid", &request.old_guid)?, guid("new_guid", &request.new_guid)?];
        if old == new {
            return Err(invalid(
                "new_guid",
                "the two GUIDs are the same; give the old one, and then the new one",
            ));
        }
        let replacement = Replacement::new(guids, &self.expected(&snapshot.subnet), &snapshot.subnet);
        let edit = move |policy: &mut Policy| {
            let (subnet, fabric) = (&snapshot.subnet, snapshot.subnet.fabric());
            if subnet.port_by_guid(old).is_some() || fabric.find(NodeGuid(old.0)).is_some() {
                return Err(OperationError::Refused(format!(
                    "{old} is still on the fabric; take it out first"
                )));
            }
            partitions::no_node_guids(subnet, &[Member::new(Selector::Port(new), Membership::Full)])?;
            let inherited = replacement.apply(policy, &snapshot.lids);
            let unknown =
                format!("no port had the GUID {old}, or it has been replaced already; see `weft lids`");
            if inherited.is_empty() { Err(OperationError::NotFound(unknown)) } else { Ok(inherited) }
        };
        let (summary, dry_run, force) =
            (format!("replace {old} with {new}"), request.validate_only, request.force);
        let change = ChangeOptions { summary, subject: Subject::Lid(new), dry_run, force, ..change };
        let (change, inherited) = self.change_policy_and_get(change, edit).await?;
        if !dry_run {
            self.manager.edit_seen_cabling(|seen| replacement.in_cabling(seen));
        }
        reply(ReplaceHardwareResponse { change: Some(change), inherited })
    }
}

fn guid(field: &str, text: &str) -> Result<PortGuid, Status> {
    let guid = names::guid(text.trim()).filter(|guid| guid.0 != 0);
    guid.ok_or_else(|| {
        invalid(field, format_args!("{text:?} is not a GUID; write it like 0x0002c90300001235"))
    })
}

fn show(difference: &cabling::Difference) -> Difference {
    let kind = match difference.kind {
        Deviation::MissingSwitch => DifferenceKind::MissingSwitch,
        Deviation::MissingCable => DifferenceKind::MissingCable,
        Deviation::MissingHost => DifferenceKind::MissingHost,
        Deviation::Swapped => DifferenceKind::Swapped,
        Deviation::WrongPort => DifferenceKind::WrongPort,
        Deviation::Replaced => DifferenceKind::Replaced,
        Deviation::Unclear => DifferenceKind::Unclear,
        Deviation::Slower => DifferenceKind::Slower,
        Deviation::Extra => DifferenceKind::Extra,
    };
    Difference {
        kind: kind.into(),
        message: printable(&format!("{} {}", difference.subject, difference.trouble)),
        ports: difference.ports.iter().copied().map(names::of_port).collect(),
    }
}
