//! Logs, traces, metrics and probes. Only the log is on unless it is asked for.

mod endpoint;
mod metrics;
mod repeats;

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use futures::FutureExt;
use opentelemetry::KeyValue;
use opentelemetry::metrics::MeterProvider;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{MetricExporter, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tokio_util::sync::CancellationToken;
use tracing::Level;
use tracing_subscriber::filter::{FilterExt, Targets, filter_fn};
use tracing_subscriber::prelude::*;
use weft_manager::Manager;
use weft_server::{Listener, Security};

use self::repeats::Repeats;

/// How long a collector may hold up the exit.
const FLUSH_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, clap::Args)]
#[group(id = "telemetry")]
#[command(next_help_heading = "Telemetry")]
pub struct Args {
    /// What to log: a level, or levels by module, like warn,weft_manager=debug
    #[arg(long, value_name = "FILTER", default_value = "warn,weft=info", value_parser = filter)]
    log: Targets,
    /// The form of the log, which goes to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// Send traces and metrics to this collector over OTLP/gRPC, like http://127.0.0.1:4317
    #[arg(long, value_name = "URL", value_parser = collector)]
    otlp_endpoint: Option<String>,
    /// Serve /metrics for Prometheus, and the probes /livez and /readyz, at this address
    #[arg(long, value_name = "ADDR")]
    metrics_listen: Option<SocketAddr>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

/// `Targets` takes any bare word for a module, so a misspelt level would silence the log.
fn filter(text: &str) -> Result<Targets, &'static str> {
    let is_sound =
        |part: &str| part.contains('=') || part.parse::<tracing::level_filters::LevelFilter>().is_ok();
    let targets = text.parse().ok().filter(|_| text.split(',').all(is_sound));
    targets.ok_or("expected error, warn, info, debug or trace, alone or as MODULE=LEVEL")
}

fn collector(url: &str) -> Result<String, &'static str> {
    let uri = url.parse::<tonic::transport::Uri>().ok();
    uri.filter(|uri| uri.scheme_str() == Some("http") && uri.host().is_some_and(|host| !host.is_empty()))
        .map(|_| url.to_owned())
        .ok_or("expected a URL like http://127.0.0.1:4317; for TLS, run a collector beside Weft")
}

pub struct Telemetry {
    repeats: Repeats,
    traces: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
    endpoint: Option<(Listener, prometheus::Registry)>,
}

impl Args {
    /// Starts the log, and takes the endpoint's address. A process calls it once.
    pub async fn start(
        &self,
        service: &'static str,
        instance: &str,
        security: &Security,
    ) -> anyhow::Result<Telemetry> {
        let resource = Resource::builder()
            .with_service_name(service)
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
            .with_attribute(KeyValue::new("service.instance.id", instance.to_owned()))
            .build();
        let mut metrics = SdkMeterProvider::builder().with_resource(resource.clone());
        let mut traces = None;
        if let Some(url) = &self.otlp_endpoint {
            let spans = SpanExporter::builder().with_tonic().with_endpoint(url).build()?;
            traces =
                Some(SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(spans).build());
            metrics = metrics
                .with_periodic_exporter(MetricExporter::builder().with_tonic().with_endpoint(url).build()?);
        }
        let repeats = self.install_subscriber(traces.as_ref())?;

        let mut endpoint = None;
        if let Some(address) = self.metrics_listen {
            // A kubelet has no certificate to show. The access file still guards /metrics.
            let require_client_cert = security.require_client_cert && security.access_file.is_none();
            let listener =
                Listener::bind(address, &Security { require_client_cert, ..security.clone() }).await?;
            let registry = prometheus::Registry::new();
            let exporter = opentelemetry_prometheus::exporter().with_registry(registry.clone());
            metrics = metrics.with_reader(exporter.scope_info_enabled(false).build()?);
            endpoint = Some((listener, registry));
        }
        let metrics = (traces.is_some() || endpoint.is_some()).then(|| metrics.build());
        // The listeners count their calls through it.
        metrics.iter().cloned().for_each(opentelemetry::global::set_meter_provider);
        Ok(Telemetry { repeats, traces, metrics, endpoint })
    }

    fn install_subscriber(&self, traces: Option<&SdkTracerProvider>) -> anyhow::Result<Repeats> {
        let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
        let log = match self.log_format {
            LogFormat::Text => log.with_target(false).with_ansi(std::io::stderr().is_terminal()).boxed(),
            LogFormat::Json => {
                log.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed()
            }
        };
        let spans = traces.map(|provider| {
            let ours = Targets::new().with_target("weft", Level::INFO);
            tracing_opentelemetry::layer().with_tracer(provider.tracer("weft")).with_filter(ours)
        });
        let repeats = Repeats::default();
        // Spans are for the collector alone, so without one they are never made.
        let log = log.with_filter(filter_fn(|it| it.is_event()).and(self.log.clone()).and(repeats.clone()));
        tracing_subscriber::registry().with(log).with(spans).try_init().context("cannot start the log")?;
        Ok(repeats)
    }
}

impl Telemetry {
    /// Adds the metrics of a worker.
    pub fn observe(&self, manager: &Manager) {
        if let Some(provider) = &self.metrics {
            metrics::observe(&provider.meter("weft"), manager);
        }
    }

    /// Runs until `stop`, then sends what is left. `readiness` gives the reason why the process cannot do its job.
    pub async fn run(
        self,
        readiness: impl Fn() -> Result<(), String> + Clone + Send + Sync + 'static,
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        let Self { repeats, traces, metrics, endpoint } = self;
        let serving = async {
            match endpoint {
                Some((listener, registry)) => {
                    endpoint::serve(listener, registry, readiness, stop.clone()).await
                }
                None => Ok(()),
            }
        };
        tokio::try_join!(serving, repeats.report_until(&stop).map(Ok))?;

        let flushes = [
            tokio::task::spawn_blocking(move || traces.map(|provider| provider.shutdown())),
            tokio::task::spawn_blocking(move || metrics.map(|provider| provider.shutdown())),
        ];
        tokio::time::timeout(FLUSH_TIME, futures::future::join_all(flushes)).await.ok();
        Ok(())
    }
}
