//! Unicast and multicast tables, their repair and their verifier.
