//! Ways to call a worker: by typed client, by method name, and by curl.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use prost::Message;
use prost::bytes::{Buf, BufMut};
use serde_json::Value;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::{Request, Status};
use tonic_types::StatusExt;
use weft_api::{Client, Connection, Connector, v1};
use weft_tests::{Worker, run};

const PATIENCE: Duration = Duration::from_secs(90);

pub async fn eventually<T>(what: &str, mut found: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = found().await {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "waited {PATIENCE:?} in vain for {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

pub async fn connect(url: &str, token: Option<&str>) -> Connection {
    let connector = Connector::new(url).unwrap();
    let connector = token.into_iter().fold(connector, |connector, token| connector.token(token).unwrap());
    eventually("a connection", async || connector.clone().connect().await.ok()).await
}

pub async fn status(client: &Client) -> Result<v1::WorkerStatus, Status> {
    Ok(client.workers().get_status(v1::GetStatusRequest {}).await?.into_inner().status.unwrap())
}

pub async fn settle(client: &Client) {
    let settled = async || status(client).await.ok().filter(|status| status.serving && status.settled);
    eventually("a settled fabric", settled).await;
}

/// A worker with no protection, once it has brought up `tree-32`.
pub async fn simulation(arguments: &[&str]) -> (Worker, Client) {
    let worker = Worker::start(&[&["--simulate", "tree-32"], arguments].concat());
    let client = Client::new(connect(&worker.url, None).await);
    settle(&client).await;
    (worker, client)
}

pub async fn port(client: &Client, name: &str) -> v1::Port {
    let request = v1::GetPortRequest { name: name.into() };
    client.fabric().get_port(request).await.unwrap().into_inner().port.unwrap()
}

pub fn members<S: ToString>(ports: &[S]) -> Vec<v1::PartitionMember> {
    ports.iter().map(|port| v1::PartitionMember { port: port.to_string(), ..Default::default() }).collect()
}

pub fn creation<S: ToString>(pkey: &str, ports: &[S]) -> v1::CreatePartitionRequest {
    let partition = v1::Partition { pkey: pkey.into(), members: members(ports), ..Default::default() };
    v1::CreatePartitionRequest { partition: Some(partition), wait: true, ..Default::default() }
}

/// The caller and the message of each change in the event stream.
pub async fn changes(client: &Client) -> Vec<(String, String)> {
    let request = v1::WatchEventsRequest::default();
    let (mut stream, mut all) =
        (client.events().watch_events(request).await.unwrap().into_inner(), Vec::new());
    while let Some(page) = stream.message().await.unwrap() {
        all.extend(page.events.into_iter().filter_map(|event| match event.detail {
            Some(v1::event::Detail::Change(change)) => Some((change.caller, event.message)),
            _ => None,
        }));
    }
    all
}

pub fn reason(status: &Status) -> String {
    status.get_details_error_info().unwrap_or_else(|| panic!("no ErrorInfo in {status:?}")).reason
}

pub fn repository() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// `protoc` with every file under `proto`, those of peers and agents too.
pub fn protoc() -> Command {
    fn files(path: PathBuf) -> Vec<PathBuf> {
        match path.read_dir() {
            Ok(entries) => entries.flat_map(|entry| files(entry.unwrap().path())).collect(),
            Err(_) => vec![path],
        }
    }
    let (root, mut command) = (repository().join("proto"), Command::new("protoc"));
    command.arg("-I").arg(&root).args(files(root.join("weft")));
    command
}

/// Every method that there is, like `weft.v1.FabricService/GetNode`.
pub fn methods() -> Vec<String> {
    let output = tempfile::NamedTempFile::new().unwrap();
    run(protoc().arg("-o").arg(output.path())).success();
    let set = prost_types::FileDescriptorSet::decode(&std::fs::read(output.path()).unwrap()[..]).unwrap();
    let mut all = Vec::new();
    for file in &set.file {
        for service in &file.service {
            let path = |method: &prost_types::MethodDescriptorProto| {
                format!("{}.{}/{}", file.package(), service.name(), method.name())
            };
            all.extend(service.method.iter().map(path));
        }
    }
    all
}

/// Sends one encoded message to a method of any kind, and joins the encoded replies.
pub async fn call(connection: &Connection, method: &str, message: Vec<u8>) -> Result<Vec<u8>, Status> {
    let mut grpc = tonic::client::Grpc::new(connection.clone());
    grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
    let path = format!("/{method}").parse().unwrap();
    let mut replies = grpc.server_streaming(Request::new(message), path, Verbatim).await?.into_inner();
    let mut all = Vec::new();
    while let Some(reply) = replies.message().await? {
        all.extend(reply);
    }
    Ok(all)
}

struct Verbatim;

impl Codec for Verbatim {
    type Encode = Vec<u8>;
    type Decode = Vec<u8>;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Verbatim {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, item: Vec<u8>, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&item);
        Ok(())
    }
}

impl Decoder for Verbatim {
    type Item = Vec<u8>;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Vec<u8>>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining()).into()))
    }
}

/// The HTTP status, which is 0 if nobody answered, and the body: as JSON, or else as a string.
pub fn curl(method: &str, url: &str, arguments: &[&str]) -> (u16, Value) {
    let mut command = Command::new("curl");
    command.args(["--silent", "--noproxy", "*", "--write-out", "\n%{http_code}", "--request", method, url]);
    let output = run(command.args(arguments)).stdout;
    let (body, code) = output.rsplit_once('\n').unwrap();
    (code.parse().unwrap(), serde_json::from_str(body).unwrap_or_else(|_| body.into()))
}
