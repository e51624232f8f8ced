//! `hosts` and `paths`, and hosts as members of partitions.

use anyhow::ensure;
use itertools::Itertools;
use weft_api::{Client, v1};

use super::output::{count, gigabits, list, sorted, table, unless_zero, when, word};
use super::{all_pages, connect};
use crate::Global;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List machines, each with its adapters' ports
    #[command(after_help = "Examples:\n  weft hosts\n  weft hosts gpu07 --json")]
    Hosts {
        /// Only the hosts with these names
        names: Vec<String>,
    },
    /// List the hosts whose routes cross a cable or a switch
    #[command(after_help = "Examples:
  weft paths --through leaf-3/19
  squeue --nodelist \"$(weft paths --through spine-2 --hostlist)\"")]
    Paths {
        /// The port at either end of the cable, or the switch
        #[arg(long, value_name = "PORT-OR-SWITCH")]
        through: String,
        /// Print them as Slurm writes a list, such as gpu[01-04]
        #[arg(long)]
        hostlist: bool,
    },
}

impl Command {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let client = connect(global).await?;
        match self {
            Self::Hosts { names } => {
                let found = named(&client, &names).await?;
                if let Some(name) = names.iter().find(|&name| found.iter().all(|host| host.name != *name)) {
                    anyhow::bail!("no host on the fabric is called {name:?}; see `weft hosts`");
                }
                global.show(&found, |hosts| {
                    let hosts = || sorted(hosts, |host| host.name.clone());
                    let (all, functions) =
                        (hosts().map(row), Vec::from_iter(hosts().flat_map(function_rows)));
                    let functions = (!functions.is_empty())
                        .then(|| table(["Host", "Port", "Virtual function", "LID"], functions));
                    [table(["Host", "Active", "Rate", "Switches", "Problem"], all)]
                        .into_iter()
                        .chain(functions)
                        .join("\n\n")
                })
            }
            Self::Paths { through, hostlist } => {
                let found =
                    client.hosts().get_crossing_hosts(v1::GetCrossingHostsRequest { through }).await?;
                global.show(
                    found.get_ref(),
                    |found| if hostlist { found.hostlist.clone() } else { crossing(found) },
                )
            }
        }
    }
}

async fn named(client: &Client, names: &[String]) -> anyhow::Result<Vec<v1::Host>> {
    let request = v1::ListHostsRequest { names: names.to_vec(), ..Default::default() };
    Ok(all_pages!(client.hosts(), list_hosts(request).hosts))
}

/// With the GUIDs of each host's ports in place of its name.
pub async fn members(client: &Client, given: Vec<String>) -> anyhow::Result<Vec<String>> {
    let is_name = |text: &&String| weft_server::member_selector(text).is_err();
    let names = Vec::from_iter(given.iter().filter(is_name).cloned());
    let hosts = if names.is_empty() { Vec::new() } else { named(client, &names).await? };
    let mut members =
        Vec::from_iter(given.into_iter().filter(|text| hosts.iter().all(|host| host.name != *text)));
    for host in hosts {
        members.extend(host.member_ports(true).map_err(anyhow::Error::msg)?);
        let (name, missing) = (&host.name, count(host.missing_adapter_count, "adapter"));
        ensure!(
            host.missing_adapter_count == 0,
            "{name:?} lacks {missing}, which this would leave out; give the GUIDs"
        );
    }
    Ok(members)
}

fn row(host: &v1::Host) -> [String; 5] {
    let active = || host.ports.iter().filter(|port| port.state() == v1::PortState::Active);
    let unnamed = || host.ports.first().map(|port| port.node_guid.clone()).unwrap_or_default();
    let problems = host.ports.iter().map(|port| word(port.problem())).filter(|kind| !kind.is_empty());
    [
        if host.name.is_empty() { unnamed() } else { host.name.clone() },
        format!("{}/{}", active().count(), host.ports.len() + host.missing_adapter_count as usize),
        gigabits(active().map(|port| port.rate_mbps).fold(0, u32::saturating_add)),
        list(host.ports.iter().filter_map(|port| Some(&port.peer.as_ref()?.node_display_name)).unique()),
        list(problems.unique()),
    ]
}

fn function_rows(host: &v1::Host) -> impl Iterator<Item = [String; 4]> {
    host.ports.iter().flat_map(|port| {
        let virtual_ports =
            port.virtualization.iter().flat_map(|it| &it.ports).map(|it| (it.guid.as_str(), it.lid));
        let unread =
            port.virtualization.iter().filter(|it| !it.believable).map(|_| ("in use, and unreadable", 0));
        let all = port.alias_guids.iter().map(|guid| (guid.as_str(), 0)).chain(virtual_ports).chain(unread);
        all.map(|(guid, lid)| [host.name.clone(), port.guid.clone(), guid.to_owned(), unless_zero(lid)])
    })
}

fn crossing(found: &v1::GetCrossingHostsResponse) -> String {
    if found.hosts.is_empty() {
        return "No route between hosts crosses it".to_owned();
    }
    let row =
        |host: &v1::CrossingHost| [host.name.clone(), when(host.sends, "yes"), when(host.receives, "yes")];
    let rows = sorted(&found.hosts, |host| host.name.clone()).map(row);
    format!("{}\n\n{} in all", table(["Host", "Sends", "Receives"], rows), count(found.route_count, "route"))
}
