//! `partition`.

use clap::{Args, Subcommand};
use weft_api::{Client, v1};

use super::output::{fields, gigabits, table, when, word};
use super::{all_pages, connect, describe_change, hosts, partition_file, report_change};
use crate::Global;

pub const EXAMPLES: &str = "\
The API adds to the partition file, and changes or removes only what it made itself.

Examples:
  weft partition create 0x10 --name red --ipoib --mtu 4096
  weft partition add 0x10 0x0002c90300001235 0x0002c90300001237 --index0 --wait
  weft partition add 0x7fff 0x0002c90300001239    Let every tenant reach this port
  weft partition remove 0x10 0x0002c90300001237";

#[derive(Subcommand)]
pub enum Command {
    /// List partitions
    List,
    /// Show a partition and its members
    Show {
        /// Its key, from 0x0001 to 0x7fff
        pkey: String,
    },
    /// Create a partition
    Create {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        settings: Settings,
        #[command(flatten)]
        members: Members,
    },
    /// Change a partition's name, IPoIB group or quality of service
    Set {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        settings: Settings,
    },
    /// Delete a partition; it is no error if there is none
    Delete(Target),
    /// Add members, or change their membership
    #[command(mut_arg("ports", |ports| ports.required(true)))]
    Add {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        members: Members,
    },
    /// Remove members
    Remove {
        #[command(flatten)]
        target: Target,
        /// Port GUIDs, hosts, or all, adapters, switches, routers or manager
        #[arg(required = true, value_delimiter = ',')]
        ports: Vec<String>,
    },
    /// Print what the API has made, as a file for `weft partition apply`
    Export,
    /// Make the partitions in such a file exactly as it says
    Apply(partition_file::Apply),
}

#[derive(Args)]
pub struct Target {
    /// The partition's key, from 0x0001 to 0x7fff
    pkey: String,
    /// Show what would be written, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Return when the ports show the change, and not once it is stored
    #[arg(long)]
    wait: bool,
}

#[derive(Args)]
pub struct Settings {
    /// A name for people
    #[arg(long)]
    name: Option<String>,
    /// Give it an IPoIB broadcast group
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    ipoib: Option<bool>,
    /// The group's MTU; 2048 in a new partition
    #[arg(long, value_name = "BYTES")]
    mtu: Option<u32>,
    /// The group's rate in Gb/s; 10 in a new partition
    #[arg(long, value_name = "GBPS")]
    rate: Option<f64>,
    /// The service level of its group and paths, which takes effect where QoS is on
    #[arg(long, value_name = "0-15")]
    service_level: Option<u32>,
}

#[derive(Args)]
pub struct Members {
    /// Port GUIDs, which need not be on the fabric yet; hosts; or all, adapters, switches, routers or manager
    #[arg(value_delimiter = ',')]
    ports: Vec<String>,
    /// Limited members can talk only to full ones
    #[arg(long, default_value = "full")]
    membership: Membership,
    /// Make the ports tenants: the key takes index 0, and they become limited members of the default partition
    #[arg(long)]
    index0: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Membership {
    Full = v1::Membership::Full as isize,
    Limited = v1::Membership::Limited as isize,
    Both = v1::Membership::Both as isize,
}

impl Members {
    async fn messages(self, client: &Client) -> anyhow::Result<Vec<v1::PartitionMember>> {
        let member =
            |port| v1::PartitionMember { port, membership: self.membership as i32, index0: self.index0 };
        Ok(hosts::members(client, self.ports).await?.into_iter().map(member).collect())
    }
}

impl Settings {
    fn message(&self, pkey: &str) -> v1::Partition {
        v1::Partition {
            name: pkey.to_owned(),
            pkey: pkey.to_owned(),
            display_name: self.name.clone().unwrap_or_default(),
            ipoib: self.ipoib.unwrap_or(false),
            qos: Some(v1::PartitionQos {
                mtu_bytes: self.mtu.unwrap_or(0),
                rate_mbps: self.rate.map_or(0, |rate| ((rate * 1000.0).round() as u32).max(1)),
                service_level: self.service_level.unwrap_or(0),
            }),
            ..Default::default()
        }
    }

    fn paths(&self) -> Vec<String> {
        let given = [
            ("display_name", self.name.is_some()),
            ("ipoib", self.ipoib.is_some()),
            ("qos.mtu_bytes", self.mtu.is_some()),
            ("qos.rate_mbps", self.rate.is_some()),
            ("qos.service_level", self.service_level.is_some()),
        ];
        given.into_iter().filter(|&(_, is_given)| is_given).map(|(path, _)| path.to_owned()).collect()
    }
}

impl Command {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let client = connect(global).await?;
        let mut service = client.partitions();
        let (change, Target { dry_run, wait, .. }) = match self {
            Self::List => {
                let all =
                    all_pages!(service, list_partitions(v1::ListPartitionsRequest::default()).partitions);
                return global.show(&all, |all| table(HEADINGS, all.iter().map(row)));
            }
            Self::Export => return partition_file::export(global, &client).await,
            Self::Apply(apply) => return apply.run(global, &client).await,
            Self::Show { pkey: name } => {
                let found = service.get_partition(v1::GetPartitionRequest { name }).await?.into_inner();
                return global.show(&found.partition.unwrap_or_default(), describe);
            }
            Self::Create { target, settings, members } => {
                let partition = Some(v1::Partition {
                    members: members.messages(&client).await?,
                    ..settings.message(&target.pkey)
                });
                let request = v1::CreatePartitionRequest {
                    partition,
                    validate_only: target.dry_run,
                    wait: target.wait,
                };
                (service.create_partition(request).await?.into_inner().change, target)
            }
            Self::Set { target, settings } => {
                anyhow::ensure!(
                    !settings.paths().is_empty(),
                    "nothing to set; see `weft partition set --help`"
                );
                let mut request = v1::UpdatePartitionRequest {
                    partition: Some(settings.message(&target.pkey)),
                    update_mask: None,
                    validate_only: target.dry_run,
                    wait: target.wait,
                };
                request.update_mask.get_or_insert_default().paths = settings.paths();
                (service.update_partition(request).await?.into_inner().change, target)
            }
            Self::Delete(target @ Target { dry_run: validate_only, wait, .. }) => {
                let request = v1::DeletePartitionRequest {
                    name: target.pkey.clone(),
                    allow_missing: true,
                    validate_only,
                    wait,
                };
                (service.delete_partition(request).await?.into_inner().change, target)
            }
            Self::Add { target: target @ Target { dry_run: validate_only, wait, .. }, members } => {
                let (name, members) = (target.pkey.clone(), members.messages(&client).await?);
                let request =
                    v1::AddMembersRequest { name, members, validate_only, wait, ..Default::default() };
                (service.add_members(request).await?.into_inner().change, target)
            }
            Self::Remove { target: target @ Target { dry_run: validate_only, wait, .. }, ports } => {
                let request = v1::RemoveMembersRequest {
                    name: target.pkey.clone(),
                    ports: hosts::members(&client, ports).await?,
                    allow_missing: false,
                    delete_if_empty: false,
                    validate_only,
                    wait,
                };
                (service.remove_members(request).await?.into_inner().change, target)
            }
        };
        match wait {
            true => report_change(global, &change.unwrap_or_default(), dry_run),
            false => global.show(&change.unwrap_or_default(), |change| describe_change(change, dry_run)),
        }
    }
}

const HEADINGS: [&str; 8] = ["P_Key", "Name", "Source", "IPoIB", "MTU", "Rate", "SL", "Members"];

fn row(partition: &v1::Partition) -> [String; 8] {
    let qos = partition.qos.unwrap_or_default();
    let source = match (partition.policy_defined, partition.api_defined) {
        (true, true) => "policy and API",
        (true, false) => "policy",
        (false, _) => "API",
    };
    [
        partition.pkey.clone(),
        partition.display_name.clone(),
        source.to_owned(),
        if partition.ipoib { "yes" } else { "no" }.to_owned(),
        qos.mtu_bytes.to_string(),
        gigabits(qos.rate_mbps),
        qos.service_level.to_string(),
        partition.members.len().to_string(),
    ]
}

fn describe(partition: &v1::Partition) -> String {
    let member = |member: &v1::PartitionMember| {
        [member.port.clone(), word(member.membership()), when(member.index0, "yes")]
    };
    let members = table(["Member", "Membership", "Index 0"], partition.members.iter().map(member));
    format!("{}\n\n{members}", fields(HEADINGS.into_iter().zip(row(partition))))
}
