//! Logs, traces, metrics and probes. Only the log is on unless it is asked for.

mod collector;
mod endpoint;
mod log;
mod metrics;
mod ports;
mod repeats;

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::FutureExt;
use opentelemetry::KeyValue;
use opentelemetry::metrics::MeterProvider;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{
    ExporterBuildError, MetricExporter, SpanExporter, WithExportConfig, WithTonicConfig,
};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tokio_util::sync::CancellationToken;
use tracing::Level;
use tracing_subscriber::filter::{FilterExt, Targets, filter_fn};
use tracing_subscriber::prelude::*;
use weft_manager::Manager;
use weft_server::{Listener, Security};

use self::log::Log;
pub use self::log::{FlushOnPanic, finish};
use self::ports::PortSeries;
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
    /// Send traces and metrics to this collector over OTLP/gRPC, like http://127.0.0.1:4317 [default:
    /// $OTEL_EXPORTER_OTLP_ENDPOINT]
    #[arg(long, value_name = "URL", value_parser = collector::url)]
    otlp_endpoint: Option<String>,
    /// Serve /metrics for Prometheus, and the probes /livez and /readyz, at this address
    #[arg(long, value_name = "ADDR")]
    metrics_listen: Option<SocketAddr>,
    /// The ports whose counters have series of their own
    #[arg(long, value_name = "WHICH", default_value = "troubled")]
    port_metrics: PortSeries,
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

pub struct Telemetry {
    port_metrics: PortSeries,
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
        let given_name = std::env::var("OTEL_SERVICE_NAME").ok().filter(|name| !name.is_empty());
        let resource = Resource::builder()
            .with_service_name(given_name.unwrap_or_else(|| service.to_owned()))
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
            .with_attribute(KeyValue::new("service.instance.id", instance.to_owned()))
            .build();
        let mut metrics = SdkMeterProvider::builder().with_resource(resource.clone()).with_view(ports::view);
        let mut warnings = Vec::new();
        let spans =
            self.exporter("TRACES", &mut warnings, SpanExporter::builder().with_tonic(), |it| it.build());
        let traces = spans.map(|spans| {
            SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(spans).build()
        });
        let series =
            self.exporter("METRICS", &mut warnings, MetricExporter::builder().with_tonic(), |it| it.build());
        let is_exported = series.is_some();
        if let Some(series) = series {
            metrics = metrics.with_periodic_exporter(series);
        }
        let log = log::start().context("cannot start the log")?;
        let repeats = self.install_subscriber(log.clone(), traces.as_ref())?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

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
        let metrics = (is_exported || endpoint.is_some()).then(|| metrics.build());
        metrics.iter().for_each(|provider| metrics::observe_log(&provider.meter("weft"), log.clone()));
        // The listeners count their calls through it.
        metrics.iter().cloned().for_each(opentelemetry::global::set_meter_provider);
        Ok(Telemetry { port_metrics: self.port_metrics, repeats, traces, metrics, endpoint })
    }

    /// OpenTelemetry's variables may be set for a whole machine, so one that Weft cannot follow does not stop it.
    fn exporter<B: WithExportConfig + WithTonicConfig, T>(
        &self,
        signal: &str,
        warnings: &mut Vec<String>,
        builder: B,
        build: impl FnOnce(B) -> Result<T, ExporterBuildError>,
    ) -> Option<T> {
        let url = match &self.otlp_endpoint {
            Some(url) => Ok(Some(url.clone())),
            None => collector::from_environment(signal, |name| std::env::var(name).ok()),
        };
        let connect = |url: String| {
            let builder = if url.starts_with("https") {
                builder.with_tls_config(collector::tls(signal)?)
            } else {
                builder
            };
            build(builder.with_endpoint(url)).map_err(|error| error.to_string())
        };
        let built = url.and_then(|url| url.map(connect).transpose());
        built.unwrap_or_else(|cause| {
            warnings.push(format!("no {} are exported: {cause}", signal.to_lowercase()));
            None
        })
    }

    fn install_subscriber(
        &self,
        log: Arc<Log>,
        traces: Option<&SdkTracerProvider>,
    ) -> anyhow::Result<Repeats> {
        let log = tracing_subscriber::fmt::layer().with_writer(log).log_internal_errors(false);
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
            ports::observe(&provider.meter("weft"), manager, self.port_metrics);
        }
    }

    /// Runs until `stop`, then sends what is left. `readiness` gives the reason why the process cannot do its job.
    pub async fn run(
        self,
        readiness: impl Fn() -> Result<(), String> + Clone + Send + Sync + 'static,
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        let Self { repeats, traces, metrics, endpoint, .. } = self;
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
