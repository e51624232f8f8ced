//! One handle for all services.

use crate::{Connection, v1};

/// A list of problems or of hosts cut off has no pages, and on a large fabric can pass gRPC's usual 4 MiB.
const LARGEST_RESPONSE: usize = 64 << 20;

/// Gives the client of each service. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Client(Connection);

macro_rules! services {
    ($($(#[$meta:meta])* $name:ident: $module:ident::$client:ident,)*) => {$(
        $(#[$meta])*
        pub fn $name(&self) -> v1::$module::$client<Connection> {
            v1::$module::$client::new(self.0.clone()).max_decoding_message_size(LARGEST_RESPONSE)
        }
    )*};
}

impl Client {
    /// Uses a connection from a [`Connector`](crate::Connector).
    pub fn new(connection: Connection) -> Self {
        Self(connection)
    }

    services! {
        /// The expected fabric.
        cabling: cabling_service_client::CablingServiceClient,
        /// What the ports have counted.
        counters: counter_service_client::CounterServiceClient,
        /// What happened.
        events: event_service_client::EventServiceClient,
        /// Nodes, ports, cables and routes.
        fabric: fabric_service_client::FabricServiceClient,
        /// Machines, and whose routes cross what.
        hosts: host_service_client::HostServiceClient,
        /// The GUID-to-LID map.
        lids: lid_service_client::LidServiceClient,
        /// The whole fabric in few bytes.
        map: map_service_client::MapServiceClient,
        /// Multicast groups.
        multicast: multicast_service_client::MulticastServiceClient,
        /// Partitions.
        partitions: partition_service_client::PartitionServiceClient,
        /// The controls of a simulated fabric.
        simulator: simulator_service_client::SimulatorServiceClient,
        /// Health, sweeps and policy.
        subnet: subnet_service_client::SubnetServiceClient,
        /// Status, members and failover.
        workers: worker_service_client::WorkerServiceClient,
    }
}
