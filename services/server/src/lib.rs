//! gRPC and HTTP services, and the network side of agents and peers.
