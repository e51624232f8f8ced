//! The HTTP endpoint for Prometheus and for probes.

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use weft_server::{Listener, Role, SecurityError};

pub(super) async fn serve(
    listener: Listener,
    registry: Registry,
    readiness: impl Fn() -> Result<(), String> + Clone + Send + Sync + 'static,
    stop: CancellationToken,
) -> Result<(), SecurityError> {
    tracing::info!("metrics and probes are at {}", listener.url());
    let registry = Arc::new(Mutex::new(registry));
    // One scrape at a time and off the runtime, which this listener shares with the manager.
    let metrics = move || async move {
        let registry = registry.lock_owned().await;
        let text =
            tokio::task::spawn_blocking(move || TextEncoder::new().encode_to_string(&registry.gather()));
        let failed = |cause: String| (StatusCode::INTERNAL_SERVER_ERROR, cause);
        let text = text.await.map_err(|error| failed(error.to_string()))?;
        text.map(|text| ([(header::CONTENT_TYPE, TEXT_FORMAT)], text))
            .map_err(|error| failed(error.to_string()))
    };
    let ready = move || async move {
        readiness().map(|()| "ready\n").map_err(|reason| (StatusCode::SERVICE_UNAVAILABLE, reason + "\n"))
    };
    let router = Router::new()
        .route("/metrics", get(metrics))
        .route("/livez", get(|| async { "alive\n" }))
        .route("/readyz", get(ready));
    listener
        .serve_http(router, |_, path| (!matches!(path, "/livez" | "/readyz")).then_some(Role::Reader), stop)
        .await
}
