//! How many calls run at once, and for how long.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use tokio::sync::Semaphore;
use tonic::Code;

use super::error::status;
use crate::{Caller, Role};

const CALLS_AT_ONCE: usize = 1024;
const DEADLINE: Duration = Duration::from_secs(300);

/// Each role is counted apart, so that no number of readers shuts an admin out.
#[derive(Clone)]
pub struct Limits {
    readers: Arc<Semaphore>,
    admins: Arc<Semaphore>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { readers: Semaphore::new(CALLS_AT_ONCE).into(), admins: Semaphore::new(CALLS_AT_ONCE).into() }
    }
}

impl Limits {
    pub async fn intercept(State(limits): State<Self>, request: Request, next: Next) -> Response {
        let is_admin = request.extensions().get::<Caller>().is_some_and(|caller| caller.role == Role::Admin);
        let running = if is_admin { limits.admins } else { limits.readers };
        let Ok(_running) = running.try_acquire() else {
            let message = format!("{CALLS_AT_ONCE} calls are already running; try again");
            return status(Code::ResourceExhausted, "BUSY", message).into_http();
        };
        tokio::time::timeout(DEADLINE, next.run(request)).await.unwrap_or_else(|_| {
            let seconds = DEADLINE.as_secs();
            let message =
                format!("the call took over {seconds} s, and may yet take effect; see `weft events`");
            status(Code::DeadlineExceeded, "DEADLINE", message).into_http()
        })
    }
}
