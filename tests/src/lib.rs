//! What the end-to-end tests share. Internal to Weft.

pub mod etcd;
mod host;
mod ibsim;
mod process;
pub mod table;
mod weft;

pub use host::Host;
pub use ibsim::Ibsim;
pub use process::{Outcome, Process, free_address, run, wait_for, wait_until};
pub use weft::{Worker, binary, weft};
