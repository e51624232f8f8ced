//! The commands that list what is on the fabric.

use anyhow::{bail, ensure};
use weft_api::v1;

use super::output::{self, list, reference, signalling, sorted, table, unless_zero, word};
use super::{all_pages, connect, port};
use crate::Global;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List switches, adapters and routers
    #[command(after_help = "Examples:\n  weft nodes --kind switch\n  weft nodes leaf-3 --json")]
    Nodes {
        /// Only this node: a GUID, LID or description; or the adapters of this host
        node: Option<String>,
        /// Only nodes of this kind
        #[arg(long, conflicts_with = "node")]
        kind: Option<Kind>,
    },
    /// List ports, with their states, links and settings
    #[command(after_help = "Examples:\n  weft ports leaf-3\n  weft ports --configured")]
    Ports {
        /// Only the ports of this node or host: a GUID, LID or name
        node: Option<String>,
        /// Only the ports of nodes of this kind
        #[arg(long)]
        kind: Option<Kind>,
        /// Only ports that are drained, or have other settings
        #[arg(long)]
        configured: bool,
        #[command(flatten)]
        filter: Filter,
    },
    /// List cables
    #[command(after_help = "Examples:\n  weft links --problem\n  weft links leaf-3 --speed EDR")]
    Links {
        /// Only the cables of this port, node or host
        node: Option<String>,
        #[command(flatten)]
        filter: Filter,
    },
    /// Print the topology for other tools
    #[command(
        after_help = "Examples:\n  weft topology > fabric.topo\n  weft topology --format slurm > topology.conf\n  weft topology --format graphviz | dot -Tsvg > fabric.svg"
    )]
    Topology {
        /// [default: ibnetdiscover, or json with --json]
        #[arg(long)]
        format: Option<Format>,
    },
    /// Show the hops from one port to another, and the path that the SA gives for them
    #[command(after_help = "Examples:\n  weft trace host-0 host-17\n  weft trace 12 345 --service-id 0x1234")]
    Trace {
        /// A GUID, LID or description
        source: String,
        /// A GUID, LID or description
        destination: String,
        /// Ask for the path of this service
        #[arg(long, value_name = "ID", value_parser = numeric::<u64>)]
        service_id: Option<u64>,
        /// Ask for the path of this QoS class
        #[arg(long, value_name = "CLASS", value_parser = numeric::<u32>)]
        qos_class: Option<u32>,
        /// Ask for a path in this partition, as IPoIB and the RDMA CM do
        #[arg(long, value_name = "KEY", value_parser = numeric::<u32>)]
        pkey: Option<u32>,
    },
    /// List multicast groups, or the members of one
    #[command(after_help = "Example:\n  weft groups ff12:401b:ffff::ffff:ffff")]
    Groups {
        /// The group whose members are to be listed
        mgid: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct Filter {
    /// Only those in this state
    #[arg(long, ignore_case = true)]
    state: Option<State>,
    /// Only those at this speed, such as HDR
    #[arg(long)]
    speed: Option<String>,
    /// Only those that `weft health` lists
    #[arg(long)]
    problem: bool,
}

impl From<Filter> for v1::LinkFilter {
    fn from(Filter { state, speed, problem }: Filter) -> Self {
        Self {
            state: state.map_or(0, |state| state as i32),
            speed: speed.unwrap_or_default(),
            with_problem_only: problem,
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum State {
    Down = v1::PortState::Down as isize,
    Init = v1::PortState::Init as isize,
    Armed = v1::PortState::Armed as isize,
    Active = v1::PortState::Active as isize,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Kind {
    Adapter = v1::NodeKind::Adapter as isize,
    Switch = v1::NodeKind::Switch as isize,
    Router = v1::NodeKind::Router as isize,
    Aggregation = v1::NodeKind::Aggregation as isize,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Ibnetdiscover = v1::TopologyFormat::Ibnetdiscover as isize,
    Json = v1::TopologyFormat::Json as isize,
    Graphviz = v1::TopologyFormat::Graphviz as isize,
    Slurm = v1::TopologyFormat::Slurm as isize,
    SlurmBlock = v1::TopologyFormat::SlurmBlock as isize,
    SlurmYaml = v1::TopologyFormat::SlurmYaml as isize,
}

impl Command {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let client = connect(global).await?;
        match self {
            Self::Nodes { node, kind } => {
                let (parent, kind) = (node.unwrap_or_default(), kind.map_or(0, |kind| kind as i32));
                let request = v1::ListNodesRequest { parent, kind, ..Default::default() };
                global.show(&all_pages!(client.fabric(), list_nodes(request).nodes), |found| nodes(found))
            }
            Self::Ports { node, kind, configured, filter } => {
                let request = v1::ListPortsRequest {
                    parent: node.unwrap_or_default(),
                    node_kind: kind.map_or(0, |kind| kind as i32),
                    with_settings_only: configured,
                    filter: Some(filter.into()),
                    ..Default::default()
                };
                global.show(&all_pages!(client.fabric(), list_ports(request).ports), |found| ports(found))
            }
            Self::Links { node, filter } => {
                let (parent, filter) = (node.unwrap_or_default(), Some(filter.into()));
                let request = v1::ListLinksRequest { parent, filter, ..Default::default() };
                global.show(&all_pages!(client.fabric(), list_links(request).links), |found| cables(found))
            }
            Self::Topology { format } => {
                let format = match (format, global.json) {
                    (None | Some(Format::Json), true) => Format::Json,
                    (Some(_), true) => bail!("--json and --format ask for different formats; give one"),
                    (format, false) => format.unwrap_or(Format::Ibnetdiscover),
                } as i32;
                let mut pieces =
                    client.fabric().export_topology(v1::ExportTopologyRequest { format }).await?.into_inner();
                let mut text = String::new();
                while let Some(piece) = pieces.message().await? {
                    text.push_str(&piece.text);
                }
                global.print_file(&text)
            }
            Self::Trace { source, destination, service_id, qos_class, pkey } => {
                let route = client
                    .fabric()
                    .trace_route(v1::TraceRouteRequest { source, destination, service_id, qos_class, pkey })
                    .await?
                    .into_inner();
                global.show(&route, trace)?;
                ensure!(
                    route.failure.is_empty(),
                    "LID {} is not reached: {}",
                    route.destination_lid,
                    route.failure
                );
                Ok(())
            }
            Self::Groups { mgid: None } => {
                let request = v1::ListMulticastGroupsRequest::default();
                let found = all_pages!(client.multicast(), list_multicast_groups(request).multicast_groups);
                global.show(&found, |found| groups(found))
            }
            Self::Groups { mgid: Some(parent) } => {
                let request = v1::ListMulticastMembersRequest { parent, ..Default::default() };
                let found = all_pages!(client.multicast(), list_multicast_members(request).multicast_members);
                global.show(&found, |found| members(found))
            }
        }
    }
}

fn nodes(nodes: &[v1::Node]) -> String {
    let row = |node: &v1::Node| {
        let ports = format!("{}/{}", node.active_port_count, node.port_count);
        [node.guid.clone(), word(node.kind()), list(&node.lids), ports, node.display_name.clone()]
    };
    table(["GUID", "Kind", "LID", "Active", "Name"], sorted(nodes, |node| node.display_name.clone()).map(row))
}

fn ports(ports: &[v1::Port]) -> String {
    let row = |port: &v1::Port| {
        [
            output::port_name(&port.node_display_name, &port.node_guid, port.number),
            port.guid.clone(),
            unless_zero(port.lid),
            port::state(port),
            signalling(port.width, &port.speed, port.rate_mbps),
            unless_zero(if port.state() > v1::PortState::Down { port.mtu_bytes } else { 0 }),
            reference(&port.peer),
            port::settings(port),
            word(port.problem()),
        ]
    };
    let ports = sorted(ports, |port| port.node_display_name.clone());
    table(["Port", "GUID", "LID", "State", "Link", "MTU", "Peer", "Settings", "Problem"], ports.map(row))
}

fn link(link: &v1::Link) -> [String; 4] {
    let signalling = signalling(link.width, &link.speed, link.rate_mbps);
    [reference(&link.one), reference(&link.other), word(link.state()), signalling]
}

fn cables(links: &[v1::Link]) -> String {
    let row = |cable: &v1::Link| {
        let [one, other, state, signalling] = link(cable);
        [one, other, state, signalling, word(cable.problem())]
    };
    table(["Port", "Peer", "State", "Link", "Problem"], sorted(links, |link| reference(&link.one)).map(row))
}

fn groups(groups: &[v1::MulticastGroup]) -> String {
    let row = |group: &v1::MulticastGroup| {
        [
            group.mgid.clone(),
            format!("{:#x}", group.mlid),
            group.pkey.clone(),
            group.mtu_bytes.to_string(),
            output::gigabits(group.rate_mbps),
            group.service_level.to_string(),
            group.member_count.to_string(),
        ]
    };
    table(["MGID", "MLID", "P_Key", "MTU", "Rate", "SL", "Members"], groups.iter().map(row))
}

fn members(members: &[v1::MulticastMember]) -> String {
    const STATES: [(u32, &str); 4] =
        [(1, "full"), (2, "non-member"), (4, "send-only"), (8, "send-only full")];
    let row = |member: &v1::MulticastMember| {
        let states = STATES.iter().filter(|(bit, _)| member.join_state & bit != 0).map(|(_, name)| name);
        [member.guid.clone(), list(states), reference(&member.port)]
    };
    table(["GUID", "Joined as", "Port"], members.iter().map(row))
}

fn numeric<T: TryFrom<u64>>(text: &str) -> Result<T, &'static str> {
    weft_fabric::opensm::number(text.trim()).ok_or("expected a number, like 12 or 0x7fff")
}

fn trace(route: &v1::TraceRouteResponse) -> String {
    let hops = table(["From", "To", "State", "Link"], route.hops.iter().map(link));
    let path = match &route.path {
        Some(path) => output::fields([
            ("Partition", path.pkey.clone()),
            ("Service level", format!("{}, from {}", path.service_level, path.service_level_reason)),
            ("MTU", format!("{}, from {}", path.mtu_bytes, path.mtu_reason)),
            ("Rate", format!("{}, from {}", output::gigabits(path.megabits), path.rate_reason)),
        ]),
        None if route.failure.is_empty() => format!("The SA gives no path: {}.", route.no_path_reason),
        None => return hops,
    };
    format!("{hops}\n\n{path}")
}
