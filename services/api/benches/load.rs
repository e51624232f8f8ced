//! What a tenant change costs on a large fabric, and how much API clients delay the repair of a link.
//!
//! `cargo build --release -p weft && cargo bench -p weft-api --bench load [-- HOSTS]`
//!
//! It runs the `weft` of the same profile, or `$WEFT`, on a simulated tree with the embedded store. It fails if
//! either figure misses its limit.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use tokio::task::JoinSet;
use tokio::time::sleep;
use weft_api::v1::event::Detail;
use weft_api::{Client, Connector, v1};

const CLIENTS: usize = 200;
/// One client in this many is an orchestrator, which also changes a partition in each round.
const CLIENTS_PER_WRITER: usize = 10;
const TENANTS: usize = 32;
const REPAIRS: usize = 15;
const SMP_LIMIT: u64 = 20;
const DELAY_LIMIT: f64 = 1.5;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let hosts = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(11_664_usize);
    let state = tempfile::TempDir::new()?;
    let address = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
    let beside = std::env::current_exe()?.ancestors().nth(2).context("no build folder")?.join("weft");
    let _worker = tokio::process::Command::new(std::env::var_os("WEFT").map_or(beside, PathBuf::from))
        .args(["serve", "--listen", &address, "--simulate", &format!("tree-{hosts}"), "--log", "warn"])
        // No timer's sweep is to be counted with a change, or taken for a repair.
        .args(["--sweep-interval", "1h", "--state-dir"])
        .arg(state.path())
        .kill_on_drop(true)
        .spawn()
        .context("cannot start weft; build it first")?;
    let connector = Connector::new(&format!("http://{address}"))?;
    let client = start(&connector).await?;
    let guids = Arc::new(host_guids(&client).await?);

    let smps = cost_of_one_member(&client, &guids).await?;
    println!("{hosts} hosts in {TENANTS} partitions; adding one to a partition: {smps} SMPs");

    let leaf = client.fabric().get_node(v1::GetNodeRequest { name: "leaf-0".into() }).await?.into_inner();
    let last_port = leaf.node.context("no leaf")?.port_count;
    let uplink = |leaf| format!("leaf-{leaf}/{last_port}");
    let mut connections = Vec::new();
    for _ in 0..CLIENTS {
        connections.push(Client::new(connector.clone().connect().await?));
    }
    let (mut idle, mut busy, mut statuses) = (Vec::new(), Vec::new(), Vec::new());
    let (calls, mut loaded) = (Arc::new(AtomicU64::new(0)), Duration::ZERO);
    // The two kinds take turns, so that whatever else the machine does falls on both.
    for round in 0..REPAIRS {
        idle.push(repair(&client, uplink(2 * round)).await?);
        let (mut clients, began) = (JoinSet::new(), Instant::now());
        for (number, own) in connections.iter().cloned().enumerate() {
            clients.spawn(follow_events(own.clone()));
            clients.spawn(keep_calling(own, number, guids.clone(), calls.clone()));
        }
        sleep(Duration::from_secs(2)).await;
        let asked = Instant::now();
        status(&client).await?;
        statuses.push(asked.elapsed());
        busy.push(repair(&client, uplink(2 * round + 1)).await?);
        eprintln!("round {round}: {:.1?} without clients, {:.1?} with", idle[round], busy[round]);
        if let Some(ended) = clients.try_join_next() {
            ended?.context("a client failed")?;
        }
        clients.shutdown().await;
        loaded += began.elapsed();
    }
    let ratio = median(&mut busy).div_duration_f64(median(&mut idle));
    for (name, times) in [("no clients", &mut idle), (&format!("{CLIENTS} clients"), &mut busy)] {
        let (median, best, worst) = (median(times), times[0], times[REPAIRS - 1]);
        println!("link repair with {name}: median {median:.1?} of {REPAIRS}, from {best:.1?} to {worst:.1?}");
    }
    let rate = calls.load(Ordering::Relaxed) as f64 / loaded.as_secs_f64();
    println!(
        "ratio {ratio:.2}, at {rate:.0} calls/s; GetStatus meanwhile: median {:.1?}",
        median(&mut statuses)
    );
    ensure!(smps < SMP_LIMIT, "a member must cost under {SMP_LIMIT} SMPs");
    ensure!(ratio <= DELAY_LIMIT, "clients may make a repair {DELAY_LIMIT} times as long at most");
    Ok(())
}

fn median(times: &mut [Duration]) -> Duration {
    times.sort_unstable();
    times[times.len() / 2]
}

async fn status(client: &Client) -> Result<v1::WorkerStatus> {
    client.workers().get_status(v1::GetStatusRequest {}).await?.into_inner().status.context("no status")
}

async fn start(connector: &Connector) -> Result<Client> {
    let began = Instant::now();
    loop {
        if let Ok(client) = connector.clone().connect().await.map(Client::new)
            && status(&client).await?.settled
        {
            return Ok(client);
        }
        ensure!(began.elapsed() < Duration::from_secs(600), "the fabric did not settle");
        sleep(Duration::from_millis(200)).await;
    }
}

async fn host_guids(client: &Client) -> Result<Vec<String>> {
    let mut request = v1::ListPortsRequest { node_kind: v1::NodeKind::Adapter.into(), ..Default::default() };
    let mut guids = Vec::new();
    loop {
        let page = client.fabric().list_ports(request.clone()).await?.into_inner();
        guids.extend(page.ports.into_iter().map(|port| port.guid));
        if page.next_page_token.is_empty() {
            return Ok(guids);
        }
        request.page_token = page.next_page_token;
    }
}

fn tenant(number: usize) -> String {
    format!("{:#x}", 1 + number % TENANTS)
}

fn addition(name: String, guids: &[String], wait: bool) -> v1::AddMembersRequest {
    let member = |guid: &String| v1::PartitionMember { port: guid.clone(), ..Default::default() };
    let (members, create_as) = (guids.iter().map(member).collect(), Some(v1::Partition::default()));
    v1::AddMembersRequest { name, members, create_as, wait, ..Default::default() }
}

/// Shares the hosts out among tenants, then gives a host of the second tenant to the first too.
async fn cost_of_one_member(client: &Client, guids: &[String]) -> Result<u64> {
    for number in 0..TENANTS {
        let share: Vec<_> = guids.iter().skip(number).step_by(TENANTS).cloned().collect();
        client.partitions().add_members(addition(tenant(number), &share, true)).await?;
    }
    let before = status(client).await?.smps_sent;
    let added = client.partitions().add_members(addition(tenant(0), &guids[1..2], true)).await?;
    ensure!(added.into_inner().change.is_some_and(|change| change.changed && change.applied), "not applied");
    Ok(status(client).await?.smps_sent - before)
}

async fn follow_events(client: Client) -> Result<()> {
    let request = v1::WatchEventsRequest { tail: 1, follow: true, ..Default::default() };
    let mut events = client.events().watch_events(request).await?.into_inner();
    while events.message().await?.is_some() {}
    anyhow::bail!("the event stream ended")
}

/// Calls with no pause, until it is dropped.
async fn keep_calling(
    client: Client,
    number: usize,
    guids: Arc<Vec<String>>,
    calls: Arc<AtomicU64>,
) -> Result<()> {
    let (mut fabric, mut partitions) = (client.fabric(), client.partitions());
    let (name, guid) = (tenant(number + 1), &guids[number % guids.len()..][..1]);
    let steps = if number.is_multiple_of(CLIENTS_PER_WRITER) { 7 } else { 5 };
    for step in (0..steps).cycle().skip(number / CLIENTS_PER_WRITER) {
        match step {
            0 => _ = status(&client).await?,
            1 => _ = fabric.get_port(v1::GetPortRequest { name: format!("host-{number}") }).await?,
            2 => _ = fabric.list_nodes(v1::ListNodesRequest::default()).await?,
            3 => _ = fabric.list_ports(v1::ListPortsRequest::default()).await?,
            4 => _ = partitions.get_partition(v1::GetPartitionRequest { name: name.clone() }).await?,
            5 => _ = partitions.add_members(addition(name.clone(), guid, false)).await?,
            _ => {
                let request =
                    v1::RemoveMembersRequest { name: name.clone(), ports: guid.into(), ..Default::default() };
                partitions.remove_members(request).await?;
            }
        }
        calls.fetch_add(1, Ordering::Relaxed);
    }
    Ok(())
}

/// Pulls a cable between a leaf and a spine. The time is the worker's own, from the trap to the end of the sweep
/// that it set off, so it includes any wait behind clients' changes. The cable is then put back.
async fn repair(client: &Client, port: String) -> Result<Duration> {
    // An empty change that waits lets the last round's work end first.
    client.partitions().add_members(addition(tenant(0), &[], true)).await?;
    let request = v1::WatchEventsRequest { tail: 1, follow: true, ..Default::default() };
    let mut events = client.events().watch_events(request).await?.into_inner();

    client.simulator().pull_cable(v1::PullCableRequest { port: port.clone() }).await?;
    let took = until_swept(&mut events, v1::TopologyChange::LinkDown).await?;
    client.simulator().restore_cable(v1::RestoreCableRequest { port }).await?;
    until_swept(&mut events, v1::TopologyChange::LinkUp).await?;
    Ok(took)
}

async fn until_swept(
    events: &mut tonic::Streaming<v1::WatchEventsResponse>,
    change: v1::TopologyChange,
) -> Result<Duration> {
    let (mut trapped, mut is_noticed) = (None, false);
    loop {
        let page = tokio::time::timeout(Duration::from_secs(120), events.message()).await??;
        for event in page.context("the event stream ended")?.events {
            let time = SystemTime::try_from(event.time.context("no time")?)?;
            match event.detail {
                Some(Detail::Trap(_)) => trapped = trapped.or(Some(time)),
                Some(Detail::Topology(cable)) => is_noticed |= cable.change() == change,
                Some(Detail::Sweep(_)) if is_noticed => {
                    return Ok(time.duration_since(trapped.context("no trap")?)?);
                }
                _ => {}
            }
        }
    }
}
