//! The gRPC types and client of the Weft subnet manager.
