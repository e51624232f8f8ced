//! The API's partitions as a TOML file, for review and for git.

use std::path::PathBuf;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use weft_api::{Client, v1};
use weft_fabric::text::{TextError, parse_file};

use super::{all_pages, describe_change, require_applied};
use crate::Global;

const VERSION: u32 = 1;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    weft_partitions: u32,
    #[serde(default, rename = "partition", skip_serializing_if = "Vec::is_empty")]
    partitions: Vec<Partition>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Partition {
    pkey: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    name: String,
    #[serde(default)]
    ipoib: bool,
    #[serde(default)]
    mtu: u32,
    /// In Gb/s.
    #[serde(default)]
    rate: f64,
    #[serde(default)]
    service_level: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    members: Vec<Members>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Members {
    #[serde(default)]
    membership: Membership,
    #[serde(default)]
    index0: bool,
    ports: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Membership {
    #[default]
    #[serde(alias = "Full", alias = "FULL")]
    Full = v1::Membership::Full as isize,
    #[serde(alias = "Limited", alias = "LIMITED")]
    Limited = v1::Membership::Limited as isize,
    #[serde(alias = "Both", alias = "BOTH")]
    Both = v1::Membership::Both as isize,
}

impl From<v1::Partition> for Partition {
    fn from(partition: v1::Partition) -> Self {
        let terms = |member: &v1::PartitionMember| match member.membership() {
            v1::Membership::Limited => (Membership::Limited, member.index0),
            v1::Membership::Both => (Membership::Both, member.index0),
            _ => (Membership::Full, member.index0),
        };
        let groups = partition.members.into_iter().sorted_by_key(terms).chunk_by(terms);
        let members = groups.into_iter().map(|((membership, index0), members)| Members {
            membership,
            index0,
            ports: members.map(|member| member.port).collect(),
        });
        let qos = partition.qos.unwrap_or_default();
        Self {
            pkey: partition.pkey,
            name: partition.display_name,
            ipoib: partition.ipoib,
            mtu: qos.mtu_bytes,
            rate: f64::from(qos.rate_mbps) / 1000.0,
            service_level: qos.service_level,
            members: members.collect(),
        }
    }
}

impl From<Partition> for v1::Partition {
    fn from(Partition { pkey, name, ipoib, mtu, rate, service_level, members }: Partition) -> Self {
        let members = members.into_iter().flat_map(|Members { membership, index0, ports }| {
            ports.into_iter().map(move |port| v1::PartitionMember {
                port,
                membership: membership as i32,
                index0,
            })
        });
        // 0 asks for the default, and any other rate that is too low is to be refused.
        let rate_mbps = ((rate * 1000.0).round() as u32).max((rate != 0.0).into());
        let qos = Some(v1::PartitionQos { mtu_bytes: mtu, rate_mbps, service_level });
        Self { pkey, display_name: name, ipoib, qos, members: members.collect(), ..Self::default() }
    }
}

pub async fn export(global: &Global, client: &Client) -> anyhow::Result<()> {
    let request = v1::ListPartitionsRequest { api_only: true, ..Default::default() };
    let all = all_pages!(client.partitions(), list_partitions(request).partitions);
    let file = File { weft_partitions: VERSION, partitions: all.into_iter().map(Partition::from).collect() };
    let text = toml::to_string_pretty(&file)?;
    global.show(&file, |_| text.trim_end().to_owned())
}

#[derive(clap::Args)]
pub struct Apply {
    file: PathBuf,
    /// Also delete the partitions that the API has made, and that the file lacks
    #[arg(long)]
    prune: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

fn parse(text: &str) -> Result<File, TextError> {
    let file: File = toml::from_str(text).map_err(|error| {
        let line = error.span().map(|span| text[..span.start].matches('\n').count() + 1);
        TextError {
            line,
            cause: format!("{}; `weft partition export` shows the form", error.message().trim()),
        }
    })?;
    if file.weft_partitions != VERSION {
        return Err(TextError::whole(format!(
            "has version {}, and this weft reads {VERSION}",
            file.weft_partitions
        )));
    }
    for partition in &file.partitions {
        let mut ports = partition
            .members
            .iter()
            .flat_map(|members| &members.ports)
            .map(|port| port.to_lowercase())
            .duplicates();
        if let Some(port) = ports.next() {
            return Err(TextError::whole(format!(
                "partition {:.20} lists {port:.40?} twice; remove one",
                partition.pkey
            )));
        }
    }
    Ok(file)
}

impl Apply {
    pub async fn run(self, global: &Global, client: &Client) -> anyhow::Result<()> {
        let partitions = parse_file(&self.file, 8, parse)?.partitions.into_iter().map(Into::into).collect();
        let request = v1::ApplyPartitionsRequest {
            partitions,
            prune: self.prune,
            validate_only: self.dry_run,
            wait: true,
            own_only: false,
        };
        let response = client.partitions().apply_partitions(request).await?.into_inner();
        let change = response.change.clone().unwrap_or_default();
        global.show(&response, |it| {
            it.differences.iter().cloned().chain([describe_change(&change, self.dry_run)]).join("\n")
        })?;
        if self.dry_run { Ok(()) } else { require_applied(&change) }
    }
}
