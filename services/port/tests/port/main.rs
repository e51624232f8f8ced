//! The agent and the transactor over a scripted wire, on tokio's paused clock.

mod gate;
mod pacing;
mod sessions;
mod transactions;
mod wire;
