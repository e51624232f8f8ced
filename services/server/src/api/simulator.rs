//! The controls of a simulated fabric.

use tonic::{Request, Status};
use weft_api::v1::simulator_service_server::{SimulatorService, SimulatorServiceServer};
use weft_api::v1::*;
use weft_fabric::{NodeId, PortId, Subnet};
use weft_mad::{PortNumber, SMP_DATA_SIZE};
use weft_manager::OperationError;
use weft_sim::Simulator;

use super::error::{failed, invalid};
use super::names;
use super::service::{Reply, asked, reply};

pub fn simulator_service(simulator: Simulator) -> SimulatorServiceServer<Controls> {
    SimulatorServiceServer::new(Controls(simulator))
}

pub struct Controls(Simulator);

impl Controls {
    /// Only what is in reach has LIDs; every other name is looked up among all nodes. Both have the same ids.
    fn scope(&self, name: &str) -> Subnet {
        let is_lid = names::lid(name.split('/').next().unwrap_or_default()).is_some();
        Subnet::new(if is_lid { self.0.fabric() } else { self.0.layout() }, Default::default(), Vec::new())
    }

    fn node(&self, name: &str) -> Result<(NodeId, String), Status> {
        let scope = self.scope(name);
        let id = names::node(&scope, name).map_err(failed)?;
        Ok((id, format!("\"{}\"", scope.fabric().node(id).description)))
    }

    /// Does `act` to the cable at a port, or to each cable of a switch, and says to which.
    fn each_cable(
        &self,
        name: &str,
        act: fn(&Simulator, PortId) -> Option<PortId>,
    ) -> Result<String, Status> {
        let port = names::port(&self.scope(name), name).map_err(failed)?;
        let layout = self.0.layout();
        if port.number == PortNumber::MANAGEMENT {
            let switch = layout.node(port.node);
            let count =
                switch.port_numbers().filter_map(|number| act(&self.0, port.node.port(number))).count();
            return Ok(format!("the {count} cables of \"{}\"", switch.description));
        }
        let near = layout.describe(port);
        let far = act(&self.0, port).ok_or_else(|| {
            failed(OperationError::Refused(format!("{near} has no cable; see `weft links`")))
        })?;
        Ok(format!("the cable between {near} and {}", layout.describe(far)))
    }
}

fn logged(caller: &str, summary: String) -> String {
    tracing::info!(caller, "simulator: {summary}");
    summary
}

#[tonic::async_trait]
impl SimulatorService for Controls {
    async fn pull_cable(&self, request: Request<PullCableRequest>) -> Reply<PullCableResponse> {
        let (request, change) = asked(request);
        let cables = self.each_cable(&request.port, Simulator::pull)?;
        reply(PullCableResponse { summary: logged(&change.caller, format!("pulled {cables}")) })
    }

    async fn degrade_cable(&self, request: Request<DegradeCableRequest>) -> Reply<DegradeCableResponse> {
        let (request, change) = asked(request);
        let cables = self.each_cable(&request.port, Simulator::degrade)?;
        reply(DegradeCableResponse { summary: logged(&change.caller, format!("degraded {cables}")) })
    }

    async fn restore_cable(&self, request: Request<RestoreCableRequest>) -> Reply<RestoreCableResponse> {
        let (request, change) = asked(request);
        let cables = self.each_cable(&request.port, Simulator::restore)?;
        reply(RestoreCableResponse { summary: logged(&change.caller, format!("restored {cables}")) })
    }

    async fn reboot_node(&self, request: Request<RebootNodeRequest>) -> Reply<RebootNodeResponse> {
        let (request, change) = asked(request);
        let (id, name) = self.node(&request.node)?;
        self.0.reboot(id);
        reply(RebootNodeResponse { summary: logged(&change.caller, format!("rebooted {name}")) })
    }

    async fn rename_node(&self, request: Request<RenameNodeRequest>) -> Reply<RenameNodeResponse> {
        let (request, change) = asked(request);
        if request.description.len() > SMP_DATA_SIZE {
            return Err(invalid(
                "description",
                format_args!("a description holds {SMP_DATA_SIZE} bytes; shorten it"),
            ));
        }
        let (id, name) = self.node(&request.node)?;
        self.0.rename(id, &request.description);
        let summary = format!("renamed {name} to {:?}", request.description);
        reply(RenameNodeResponse { summary: logged(&change.caller, summary) })
    }
}
