//! Logs, metrics, probes and traces of a running worker.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::metrics::v1::metrics_service_server::{
    MetricsService, MetricsServiceServer,
};
use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsServiceRequest, ExportMetricsServiceResponse,
};
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use serde_json::Value;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};
use weft_tests::{Process, Worker, binary, free_address, run, weft};

/// The status code and the body.
fn get(address: &str, path: &str) -> (String, String) {
    let url = format!("http://{address}{path}");
    let mut body =
        run(Command::new("curl").args(["--silent", "--noproxy", "*", "--write-out", "%{http_code}", &url]))
            .stdout;
    (body.split_off(body.len() - 3), body)
}

#[test]
fn metrics_describe_the_fabric_pass_promtool_and_are_documented() {
    let address = free_address();
    let worker = Worker::start(&["--simulate", "tree-32", "--metrics-listen", &address]);
    worker.wait_for_role("master");
    let expected =
        ["weft_master 1", "weft_settled 1", "weft_nodes{type=\"adapter\"} 32", "weft_unreachable_hosts 0"];
    worker.process.wait_until("the metrics of a settled fabric", || {
        let text = get(&address, "/metrics").1;
        expected.iter().all(|series| text.lines().any(|line| line == *series))
            && ["weft_sweep_duration", "weft_api_calls_total"].iter().all(|name| text.contains(name))
    });
    assert_eq!(get(&address, "/readyz").0, "200");

    let (text, file) = (get(&address, "/metrics").1, tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, &text).unwrap();
    let input = Stdio::from(File::open(&file).unwrap());
    let checked =
        Command::new("promtool").args(["check", "metrics"]).stdin(input).output().expect("promtool");
    assert!(checked.status.success(), "{checked:?}");
    for name in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert!(
            include_str!("../../docs/telemetry.md").contains(&format!("`{name}`")),
            "{name} is not documented"
        );
    }
}

#[test]
fn a_worker_without_its_store_is_alive_but_not_ready() {
    let (address, silent) = (free_address(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let etcd = format!("http://{}", silent.local_addr().unwrap());
    let worker = Worker::start(&["--simulate", "tree-32", "--metrics-listen", &address, "--etcd", &etcd]);
    worker
        .process
        .wait_until("the alert's metric", || get(&address, "/metrics").1.contains("weft_store_reachable 0"));
    assert_eq!([get(&address, "/livez").0, get(&address, "/readyz").0], ["200", "503"]);
}

#[test]
fn metrics_need_a_token_where_the_api_does_and_probes_never() {
    let (address, access) = (free_address(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&access, "reader prometheus token 0123456789abcdef0123\n").unwrap();
    let access = access.path().to_str().unwrap();
    let worker =
        Worker::start(&["--simulate", "tree-32", "--metrics-listen", &address, "--access-file", access]);
    worker.process.wait_until("readiness", || get(&address, "/readyz").0 == "200");
    assert_eq!(get(&address, "/metrics").0, "401");
}

#[test]
fn the_json_log_is_one_object_a_line_and_names_the_caller_of_a_change() {
    let worker = Worker::start(&["--simulate", "tree-32", "--log-format", "json"]);
    worker.wait_for_role("master");
    worker.cli(&["pause"]).success();
    let log = worker.process.stop().stderr;
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(
        lines.iter().all(|line| ["timestamp", "level", "message"].iter().all(|key| line[key].is_string()))
    );
    assert!(lines.iter().any(|line| line["caller"].is_string()), "{log}");
}

#[test]
fn a_line_that_keeps_coming_is_counted() {
    let worker = Worker::start(&["--simulate", "tree-32"]);
    worker.process.wait_until("a settled fabric", || worker.status()["settled"] == true);
    for _ in 0..7 {
        worker.cli(&["port", "reset", "leaf-0/6"]).success();
    }
    let log = worker.process.stop().stderr;
    let (counted, _) = log.lines().find_map(|line| line.split_once(" repeats=")).expect(&log);
    let (_, message) = counted.split_once("Z ").unwrap();
    assert_eq!(log.lines().filter(|line| line.ends_with(message)).count(), 5, "{log}");
}

#[test]
fn a_log_that_nobody_reads_holds_up_neither_a_change_nor_the_exit() {
    let (folder, address) = (tempfile::tempdir().unwrap(), free_address());
    let path = folder.path().join("log");
    run(Command::new("mkfifo").arg(&path)).success();
    let mut pipe = File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(&path).unwrap();
    while pipe.write(b"\n").is_ok() {}
    let serve = || {
        let script = r#"exec "$0" serve --simulate tree-32 --listen "$1" 2> "$2""#;
        Process::spawn(
            Command::new("/bin/sh").args(["-c", script]).arg(binary()).arg(&address).arg(&path).env_clear(),
        )
    };
    let worker = serve();
    for words in [&["status", "--wait"][..], &["partition", "create", "0x10", "all", "--wait"]] {
        run(weft(&["--server", &format!("http://{address}")]).args(words)).success();
    }
    assert_eq!(serve().wait().status.code(), Some(1), "a second worker finds the address taken");
    worker.stop().success();
}

/// Keeps the names of the spans and metrics that it is sent, and which span follows which.
#[derive(Clone, Default)]
struct Collector(Arc<Mutex<BTreeSet<String>>>);

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        let scopes =
            request.into_inner().resource_spans.into_iter().flat_map(|resource| resource.scope_spans);
        let mut seen = self.0.lock().unwrap();
        for span in scopes.flat_map(|scope| scope.spans) {
            seen.insert(format!("{} is {:?}", span.name, span.span_id));
            seen.extend(span.links.iter().map(|link| format!("{} follows {:?}", span.name, link.span_id)));
            seen.insert(span.name);
        }
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

#[tonic::async_trait]
impl MetricsService for Collector {
    async fn export(
        &self,
        request: Request<ExportMetricsServiceRequest>,
    ) -> Result<Response<ExportMetricsServiceResponse>, Status> {
        let scopes =
            request.into_inner().resource_metrics.into_iter().flat_map(|resource| resource.scope_metrics);
        self.0.lock().unwrap().extend(scopes.flat_map(|scope| scope.metrics).map(|metric| metric.name));
        Ok(Response::new(ExportMetricsServiceResponse::default()))
    }
}

#[test]
fn traces_and_metrics_reach_a_collector() {
    let (runtime, collector) = (tokio::runtime::Runtime::new().unwrap(), Collector::default());
    let _inside = runtime.enter();
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", incoming.local_addr().unwrap());
    let services = Server::builder()
        .add_service(TraceServiceServer::new(collector.clone()))
        .add_service(MetricsServiceServer::new(collector.clone()));
    runtime.spawn(services.serve_with_incoming(incoming));

    let (flag, variable) = (["WEFT_OTLP_ENDPOINT", &url], ["OTEL_EXPORTER_OTLP_ENDPOINT", &url]);
    for [setting, url] in [flag, variable] {
        let worker = Worker::start_with(&["--simulate", "tree-32"], |command| {
            command
                .env("OTEL_BSP_SCHEDULE_DELAY", "100")
                .env("OTEL_METRIC_EXPORT_INTERVAL", "100")
                .env(setting, url);
        });
        worker.wait_for_role("master");
        for name in
            ["rpc", "sweep", "observe", "routing", "write", "store.write", "weft.master", "weft.api.calls"]
        {
            worker.process.wait_until(name, || collector.0.lock().unwrap().contains(name));
        }
        worker.process.stop().success();
        collector.0.lock().unwrap().clear();
    }
}

#[test]
fn over_tls_a_sweep_is_linked_to_the_call_that_caused_it() {
    let (runtime, collector) = (tokio::runtime::Runtime::new().unwrap(), Collector::default());
    let (_inside, authority) = (runtime.enter(), tempfile::NamedTempFile::new().unwrap());
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    std::fs::write(&authority, made.cert.pem()).unwrap();
    let identity = tonic::transport::Identity::from_pem(made.cert.pem(), made.signing_key.serialize_pem());
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("https://{}", incoming.local_addr().unwrap());
    let mut server =
        Server::builder().tls_config(tonic::transport::ServerTlsConfig::new().identity(identity)).unwrap();
    runtime
        .spawn(server.add_service(TraceServiceServer::new(collector.clone())).serve_with_incoming(incoming));

    let worker = Worker::start_with(&["--simulate", "tree-32"], |command| {
        command.env("OTEL_BSP_SCHEDULE_DELAY", "100").env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &url);
        command.env("OTEL_EXPORTER_OTLP_CERTIFICATE", authority.path());
    });
    worker.wait_until_settled();
    worker.cli(&["drain", "leaf-2/6"]).success();
    worker.process.wait_until("a sweep that follows a call", || {
        let seen = collector.0.lock().unwrap();
        let mut causes = seen.iter().filter_map(|fact| fact.strip_prefix("sweep follows "));
        causes.any(|cause| seen.contains(&format!("rpc is {cause}")))
    });
}

#[test]
fn a_collector_that_never_answers_holds_up_neither_the_fabric_nor_the_exit() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let worker = Worker::start(&["--simulate", "tree-32", "--otlp-endpoint", &url]);
    worker.process.wait_until("a settled fabric", || worker.status()["settled"] == true);
    worker.process.stop().success();
}
