//! A strict simulated InfiniBand fabric.
