//! The agents that a worker may use.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use weft_api::ConnectError;
use weft_port::{MadPort, PortError, PortSource};

use super::remote::RemotePort;
use crate::{Credentials, SecurityError, connect};

/// A frozen agent's kernel still accepts connections.
const ATTACH_TIMEOUT: Duration = Duration::from_secs(3);

/// Opens a session with the first agent that answers. After that it starts from the next one, since a worker comes
/// back only when its agent, or that agent's link, has failed.
pub struct RemoteAgents {
    urls: Vec<String>,
    credentials: Credentials,
    next: AtomicUsize,
}

impl RemoteAgents {
    pub fn new(urls: Vec<String>, credentials: Credentials) -> Self {
        Self { urls, credentials, next: AtomicUsize::new(0) }
    }

    async fn attach(&self, url: &str) -> Result<RemotePort, PortError> {
        let attach = async {
            let connection = connect(url, &self.credentials).await.map_err(|error| match error {
                SecurityError::Connect(ConnectError::Unreachable { .. }) => {
                    PortError::Lost(error.to_string())
                }
                _ => PortError::Unusable(error.to_string()),
            })?;
            RemotePort::attach(url, connection).await
        };
        tokio::time::timeout(ATTACH_TIMEOUT, attach).await.unwrap_or_else(|_| {
            Err(PortError::Lost(format!(
                "the agent at {url} does not answer; check that node and the network"
            )))
        })
    }
}

#[async_trait]
impl PortSource for RemoteAgents {
    async fn open(&self) -> Result<Arc<dyn MadPort>, PortError> {
        let (first, count) = (self.next.load(Ordering::Relaxed), self.urls.len());
        let mut errors = Vec::new();
        for (index, url) in self.urls.iter().enumerate().cycle().skip(first).take(count) {
            match self.attach(url).await {
                Ok(port) => {
                    for error in errors {
                        tracing::warn!("using the agent at {url}, since {error}");
                    }
                    self.next.store(index + 1, Ordering::Relaxed);
                    return Ok(Arc::new(port));
                }
                Err(error) => errors.push(error),
            }
        }
        let reasons = errors.iter().map(PortError::to_string).collect::<Vec<_>>().join(". Also, ");
        let hopeless = errors.iter().all(|error| matches!(error, PortError::Unusable(_)));
        Err(if hopeless { PortError::Unusable(reasons) } else { PortError::Lost(reasons) })
    }
}
