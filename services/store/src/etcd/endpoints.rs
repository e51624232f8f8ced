//! Failover between etcd's members, which etcd-client lacks.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use etcd_client::{Client, Error};
use futures::future::{BoxFuture, Shared};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tonic::Code;

use super::EtcdConfig;
use crate::{Result, StoreError};

const FULL: &str = "etcd is out of space";
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a member may be silent before the next is asked as well. A frozen one gives no other sign.
const PATIENCE: Duration = Duration::from_millis(300);
const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_millis(100);

/// Checking a password costs etcd a tenth of a second. So all calls share one login, which outlasts a caller that gives up.
type Login = Shared<BoxFuture<'static, Result<Client>>>;

pub(super) struct Endpoints {
    config: EtcdConfig,
    /// A client for each member, made on first use and again after a failure.
    clients: Vec<Mutex<Option<Login>>>,
    preferred: AtomicUsize,
}

impl Endpoints {
    pub fn new(config: EtcdConfig) -> Self {
        let clients = config.endpoints.iter().map(|_| Mutex::new(None)).collect();
        Self { config, clients, preferred: AtomicUsize::new(0) }
    }

    /// The member that is asked first.
    pub fn preferred(&self) -> usize {
        self.preferred.load(Ordering::Relaxed)
    }

    /// Asks one member after another, without giving up on the earlier ones, and takes the first answer.
    pub async fn call<T, F>(&self, request: impl Fn(Client) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let (first, count) = (self.preferred(), self.clients.len());
        let deadline = Instant::now() + CALL_TIMEOUT;
        let (mut next_attempt, mut patience, mut started) = (Instant::now(), PATIENCE, 0);
        let mut causes = vec![String::from("timed out"); count];
        let mut attempts = FuturesUnordered::new();
        loop {
            if Instant::now() >= next_attempt {
                let member = (first + started) % count;
                if started > 0 {
                    // Even if the caller gives up now, its next call starts with another member.
                    self.preferred.store(member, Ordering::Relaxed);
                }
                attempts.push(self.attempt(member, &request));
                started += 1;
                next_attempt = if count == 1 { deadline } else { Instant::now() + patience };
            }
            tokio::select! {
                biased;
                Some((member, outcome)) = attempts.next() => match outcome {
                    Err(StoreError::Unreachable(cause)) => {
                        causes[member] = cause;
                        let pause = if started % count == 0 { PAUSE_BETWEEN_ROUNDS } else { Duration::ZERO };
                        next_attempt = Instant::now() + pause;
                    }
                    answer => {
                        if started > 1 {
                            self.preferred.store(member, Ordering::Relaxed);
                        }
                        return answer;
                    }
                },
                () = sleep_until(next_attempt.min(deadline)) => {
                    if !attempts.is_empty() {
                        patience += PATIENCE / 2;
                    }
                }
            }
            if Instant::now() >= deadline {
                let causes = self.config.endpoints.iter().zip(causes);
                let causes: Vec<_> = causes.map(|(url, cause)| format!("etcd at {url}: {cause}")).collect();
                return Err(StoreError::Unreachable(causes.join("; ")));
            }
        }
    }

    async fn attempt<T, F>(&self, member: usize, request: &impl Fn(Client) -> F) -> (usize, Result<T>)
    where
        F: Future<Output = Result<T, Error>>,
    {
        let outcome = async {
            let login = self.login(member)?;
            let outcome = async { request(login.clone().await?).await.map_err(classify) }.await;
            // A new client logs in again, which also replaces a token that etcd has forgotten.
            if outcome.as_ref().is_err_and(|error| {
                !matches!(error, StoreError::LeaseEnded) && !error.to_string().contains(FULL)
            }) {
                self.clients[member].lock().take_if(|known| known.ptr_eq(&login));
            }
            outcome
        };
        (member, outcome.await)
    }

    fn login(&self, member: usize) -> Result<Login> {
        let mut known = self.clients[member].lock();
        if let Some(login) = &*known {
            return Ok(login.clone());
        }
        let url = self.config.endpoints[member].clone();
        let options = self.config.options(&url)?;
        let login = async { Client::connect([url], Some(options)).await.map_err(classify) };
        Ok(known.insert(login.boxed().shared()).clone())
    }
}

fn classify(error: Error) -> StoreError {
    let Error::GRpcStatus(status) = error else { return StoreError::Unreachable(error.to_string()) };
    let message = status.message();
    let remedy = match status.code() {
        Code::NotFound if message.contains("lease") => return StoreError::LeaseEnded,
        Code::ResourceExhausted if message.contains("space") => {
            return StoreError::Refused(format!(
                "{FULL}, and takes no changes; run `etcdctl compact` and `etcdctl defrag`, or raise its \
                 --quota-backend-bytes, and then run `etcdctl alarm disarm`"
            ));
        }
        Code::InvalidArgument if message.contains("too many operations") || message.contains("too large") => {
            "run it with --max-txn-ops and --max-request-bytes at their defaults or above"
        }
        Code::InvalidArgument if message.contains("authentication") || message.contains("user name") => {
            "give a user that it knows, and the right password"
        }
        Code::FailedPrecondition if message.contains("authentication") => "give no user, or turn that on",
        Code::PermissionDenied => "let the user read and write the keys under /weft/",
        _ => {
            let cause = std::error::Error::source(&status).map_or_else(|| message.to_owned(), root_cause);
            return StoreError::Unreachable(cause);
        }
    };
    StoreError::Refused(format!("etcd refused: {}; {remedy}", message.trim_start_matches("etcdserver: ")))
}

pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
