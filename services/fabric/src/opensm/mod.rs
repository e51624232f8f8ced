//! The files that OpenSM's users already have.
