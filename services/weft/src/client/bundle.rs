//! `support-bundle`. It makes only the calls that a reader may make, and those show no key.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, anyhow, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use futures::{FutureExt, TryStreamExt};
use serde::Serialize;
use weft_api::{Client, v1};
use weft_fabric::{Fabric, topology};

use super::{all_pages, connect};
use crate::Global;

const TOPOLOGY: &str = "weft-bundle/topology.topo";
const GZIP_MARK: [u8; 2] = [0x1F, 0x8B];
const VERSION: u32 = 1;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  weft support-bundle fabric.tar.gz
  weft serve --simulate fabric.tar.gz      On any machine")]
pub struct Arguments {
    /// The file to write, a tar archive packed with gzip; it must not exist
    file: PathBuf,
}

#[derive(Serialize)]
struct Manifest {
    weft_bundle: u32,
    client_version: &'static str,
    time: String,
    /// What could not be had, with the reason. A bundle is needed most when something is broken.
    left_out: Vec<String>,
}

impl Arguments {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        ensure!(!self.file.exists(), "{} exists; name another file", self.file.display());
        let (client, now) = (connect(global).await?, SystemTime::now());
        let status = json(client.workers().get_status(v1::GetStatusRequest::default()).await?.into_inner())?;
        let time = humantime::format_rfc3339_seconds(now).to_string();
        let mut manifest = Manifest {
            weft_bundle: VERSION,
            client_version: env!("CARGO_PKG_VERSION"),
            time,
            left_out: Vec::new(),
        };
        let mut parts = vec![("status.json", status)];
        for (name, part) in gather(&client).await {
            match part {
                Ok(text) => parts.push((name, text)),
                Err(error) => manifest.left_out.push(format!("{name}: {}", crate::one_line(&error))),
            }
        }
        parts.push(("manifest.json", json(&manifest)?));
        write(&self.file, &parts, now).with_context(|| format!("cannot write {}", self.file.display()))?;
        global.show(&manifest, |manifest| {
            let saved = format!(
                "Saved {}. It names hosts, ports and callers, and holds no key or token.",
                self.file.display()
            );
            manifest.left_out.iter().fold(saved, |text, part| format!("{text}\nLeft out: {part}"))
        })
    }
}

fn json(value: impl Serialize) -> anyhow::Result<String> {
    Ok(serde_json::to_string_pretty(&value)? + "\n")
}

async fn gather(client: &Client) -> Vec<(&'static str, anyhow::Result<String>)> {
    macro_rules! listed {
        ($service:ident.$method:ident($request:ident $(, $flag:ident)?).$items:ident) => {
            async { json(all_pages!(client.$service(), $method(v1::$request { $($flag: true,)? ..Default::default() }).$items)) }.boxed_local()
        };
    }
    macro_rules! answer {
        ($service:ident.$method:ident, $show:expr) => {
            async {
                $show(client.$service().$method(tonic::Request::new(Default::default())).await?.into_inner())
            }
            .boxed_local()
        };
    }
    let topology = async {
        let pieces =
            client.fabric().export_topology(v1::ExportTopologyRequest::default()).await?.into_inner();
        Ok(pieces.map_ok(|piece| piece.text).try_collect().await?)
    };
    let events = async {
        let pages = client.events().watch_events(v1::WatchEventsRequest::default()).await?.into_inner();
        json(pages.map_ok(|page| page.events).try_concat().await?)
    };
    let parts = [
        ("topology.topo", topology.boxed_local()),
        ("events.json", events.boxed_local()),
        ("health.json", answer!(subnet.get_health, json)),
        ("settings.json", answer!(subnet.get_settings, json)),
        ("workers.json", answer!(workers.list_workers, json)),
        ("expected.csv", answer!(cabling.export_cabling, |it: v1::ExportCablingResponse| Ok(it.csv))),
        ("differences.json", listed!(cabling.list_differences(ListDifferencesRequest).differences)),
        (
            "counters.json",
            listed!(counters.list_port_counters(ListPortCountersRequest, unranked).port_counters),
        ),
        ("nodes.json", listed!(fabric.list_nodes(ListNodesRequest).nodes)),
        ("ports.json", listed!(fabric.list_ports(ListPortsRequest).ports)),
        ("lids.json", listed!(lids.list_lid_assignments(ListLidAssignmentsRequest).lid_assignments)),
        ("partitions.json", listed!(partitions.list_partitions(ListPartitionsRequest).partitions)),
        (
            "groups.json",
            listed!(multicast.list_multicast_groups(ListMulticastGroupsRequest).multicast_groups),
        ),
    ];
    futures::future::join_all(parts.map(|(name, part)| part.map(move |result| (name, result)))).await
}

/// The file is whole or not there.
fn write(path: &Path, parts: &[(&str, String)], now: SystemTime) -> anyhow::Result<()> {
    let path = std::path::absolute(path)?;
    let draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))
        .map_err(|error| anyhow!(error.kind()))?;
    let mut archive = tar::Builder::new(GzEncoder::new(draft, Compression::default()));
    for (name, text) in parts {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(now.duration_since(SystemTime::UNIX_EPOCH)?.as_secs());
        archive.append_data(&mut header, format!("weft-bundle/{name}"), text.as_bytes())?;
    }
    archive
        .into_inner()?
        .finish()?
        .persist_noclobber(&path)
        .map_err(|failure| anyhow!(failure.error.kind()))?;
    Ok(())
}

/// A support bundle's topology, or whatever `topology::load` takes.
pub fn load_topology(spec: &str) -> anyhow::Result<Fabric> {
    let mut mark = [0; 2];
    // A pipe can be read only once.
    let is_packed = Path::new(spec).is_file()
        && File::open(spec).and_then(|mut file| file.read_exact(&mut mark)).is_ok()
        && mark == GZIP_MARK;
    if !is_packed {
        return Ok(topology::load(spec)?);
    }
    let read = || {
        let mut archive = tar::Archive::new(GzDecoder::new(File::open(spec)?));
        let mut entries = archive.entries()?;
        let entry = entries
            .find(|entry| entry.as_ref().map_or(true, |entry| *entry.path_bytes() == *TOPOLOGY.as_bytes()));
        let entry = entry.context("it has no topology")??;
        anyhow::ensure!(entry.size() <= topology::FILE_MEBIBYTES << 20, "its topology is too large");
        Ok(topology::parse(&std::io::read_to_string(entry)?)?)
    };
    read().with_context(|| format!("{spec} is packed, and cannot be read as a support bundle"))
}
