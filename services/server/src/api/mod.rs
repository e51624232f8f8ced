//! The public API: the services of `weft.v1` over a manager, with health and reflection.

mod cabling;
mod copies;
mod counters;
mod denials;
pub(crate) mod error;
mod events;
mod fabric;
mod filter;
mod forward;
mod hosts;
mod lids;
mod limits;
mod map;
mod mask;
mod multicast;
pub(crate) mod names;
pub(crate) mod outcome;
mod page;
mod partitions;
mod policy;
mod selection;
mod service;
mod settings;
mod show;
mod simulator;
mod subnet;
mod view;
mod workers;

use axum::middleware::from_fn_with_state;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use weft_api::v1;
use weft_manager::{Manager, Role};
use weft_sim::Simulator;

use self::forward::Forwarder;
use self::limits::Limits;
pub use self::partitions::member_selector;
use self::service::Service;
pub use self::simulator::simulator_service;
use crate::{Credentials, Listener, SecurityError, ufm};

/// For a policy and a cabling plan. Other requests keep gRPC's usual 4 MiB.
const LARGEST_POLICY_BYTES: usize = 16 << 20;
const LARGEST_PLAN_BYTES: usize = 64 << 20;

/// Everything that a worker serves.
pub struct Api {
    pub manager: Manager,
    /// For the calls that are forwarded to the master.
    pub credentials: Credentials,
    pub listener: Listener,
    /// For the REST calls of UFM's clients.
    pub ufm: Option<Listener>,
    /// The fabric, if it is simulated in this process.
    pub simulator: Option<Simulator>,
    /// The URLs or the directory of the store; empty for one in memory.
    pub store: String,
    /// Further services for `listener`. They are neither forwarded nor counted against the API's limits.
    pub others: Routes,
}

impl Api {
    /// Serves until `stop`, on threads of its own, so that no number of clients queues ahead of a repair.
    pub async fn serve(self, stop: CancellationToken) -> Result<(), SecurityError> {
        let threads = std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 4).clamp(1, 4));
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(threads).thread_name("weft-api").enable_all().build();
        let runtime = runtime.map_err(SecurityError::Threads)?;
        let stop = stop.child_token();
        let _stop_when_dropped = stop.clone().drop_guard();
        let handle = runtime.handle().clone();
        let served = handle.spawn(async move {
            let served = self.run(stop).await;
            runtime.shutdown_background();
            served
        });
        served.await.expect("the listeners do not panic")
    }

    async fn run(self, stop: CancellationToken) -> Result<(), SecurityError> {
        let Self { manager, credentials, listener, ufm, simulator, store, mut others } = self;
        let witness = denials::witness(manager.clone());
        let (listener, ufm) =
            (listener.with_console().with_witness(witness.clone()), ufm.map(|ufm| ufm.with_witness(witness)));
        let services = services(Service::new(manager.clone(), store, simulator.is_some()), credentials);
        if let Some(simulator) = simulator {
            others = others.add_service(simulator_service(simulator));
        }
        let (reporter, health) = tonic_health::server::health_reporter();
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(v1::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let others = others
            .add_service(health)
            .add_service(reflection().build_v1().expect("protoc made the descriptors"))
            .add_service(reflection().build_v1alpha().expect("protoc made the descriptors"));
        let all = others.into_axum_router().fallback_service(services.clone());
        let rest = async {
            match ufm {
                Some(listener) => {
                    listener.serve_http(ufm::router(services.into()), ufm::rule, stop.clone()).await
                }
                None => Ok(()),
            }
        };
        tokio::spawn(report_health(manager, reporter));
        tokio::try_join!(listener.serve(all.into(), stop.clone()), rest).map(drop)
    }
}

fn services(service: Service, credentials: Credentials) -> axum::Router {
    let forwarder = Forwarder::new(service.manager.clone(), credentials);
    let subnet = v1::subnet_service_server::SubnetServiceServer::new(service.clone());
    let cabling = v1::cabling_service_server::CablingServiceServer::new(service.clone());
    Routes::new(subnet.max_decoding_message_size(LARGEST_POLICY_BYTES))
        .add_service(cabling.max_decoding_message_size(LARGEST_PLAN_BYTES))
        .add_service(v1::counter_service_server::CounterServiceServer::new(service.clone()))
        .add_service(v1::host_service_server::HostServiceServer::new(service.clone()))
        .add_service(v1::event_service_server::EventServiceServer::new(service.clone()))
        .add_service(v1::fabric_service_server::FabricServiceServer::new(service.clone()))
        .add_service(v1::lid_service_server::LidServiceServer::new(service.clone()))
        .add_service(v1::map_service_server::MapServiceServer::new(service.clone()))
        .add_service(v1::multicast_service_server::MulticastServiceServer::new(service.clone()))
        .add_service(v1::partition_service_server::PartitionServiceServer::new(service.clone()))
        .add_service(v1::worker_service_server::WorkerServiceServer::new(service))
        .into_axum_router()
        .route_layer(from_fn_with_state(forwarder, Forwarder::intercept))
        .route_layer(from_fn_with_state(Limits::default(), Limits::intercept))
        .with_state(())
}

/// The empty name says whether the worker is of use; `master` says whether it serves the fabric.
async fn report_health(manager: Manager, reporter: HealthReporter) {
    let mut statuses = manager.watch_status();
    loop {
        let status = statuses.borrow_and_update().clone();
        for (name, is_serving) in [("", status.role != Role::Offline), ("master", status.serving)] {
            let state = if is_serving { ServingStatus::Serving } else { ServingStatus::NotServing };
            reporter.set_service_status(name, state).await;
        }
        if statuses.changed().await.is_err() {
            return;
        }
    }
}
