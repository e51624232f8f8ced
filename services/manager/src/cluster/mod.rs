//! A worker among others: who may write, who takes over, and what a standby keeps for that moment.
//!
//! Each part owns its state and is given the parts that it uses. `worker` puts them together.
//!
//! | Lasts as long as | Parts |
//! |---|---|
//! | the worker | `StatusBoard`, `CheckedStore`, `Policies`, `MasterWatch`, `Replica`, `Attendance`, `Leaks` |
//! | its hold on a port | `Link`, `Belonging`, `Sentry`, `Campaign`, `GateKeeper` |
//! | a lease | `Roster` |
//! | a term | `Takeover`, `Backing` |
//!
//! The rules of who may write are pure: `permit` has the master's, and `succession` everyone else's.

mod attendance;
mod backing;
mod belonging;
mod board;
mod campaign;
mod config;
mod gate;
mod link;
mod master_watch;
mod mirror;
#[cfg(test)]
mod model_check;
mod outwait;
mod peers;
mod permit;
mod policies;
pub mod records;
mod replica;
mod roster;
mod sentry;
mod store;
mod succession;
mod takeover;

use std::time::Duration;

pub(crate) use self::attendance::Attendance;
pub(crate) use self::backing::Backing;
pub(crate) use self::belonging::Belonging;
pub(crate) use self::board::StatusBoard;
pub(crate) use self::campaign::Campaign;
pub use self::config::Config;
pub(crate) use self::gate::GateKeeper;
pub(crate) use self::link::{Leaks, Link};
pub(crate) use self::master_watch::MasterWatch;
pub use self::peers::{Feed, PeerError, Peers, Plea, Position, Promise, Vitals};
pub(crate) use self::policies::Policies;
pub(crate) use self::replica::Replica;
pub use self::replica::SNAPSHOT_FORMAT;
pub(crate) use self::roster::Roster;
pub(crate) use self::sentry::Sentry;
pub(crate) use self::store::CheckedStore;
pub(crate) use self::takeover::{Prepared, Takeover};

/// Between attempts at something that failed.
pub(crate) const RETRY: Duration = Duration::from_millis(200);
/// How long a worker that is letting go waits for the store or an agent.
const RELEASE_LIMIT: Duration = Duration::from_secs(1);

/// Why a term or a lease ends.
pub(crate) type Reason = String;

pub(crate) const DEPOSED: &str = "the master key is no longer its own";
