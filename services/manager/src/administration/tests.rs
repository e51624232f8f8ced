//! The SA of a whole manager, asked by hosts of the simulator.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{sleep, timeout};
use weft_fabric::topology;
use weft_mad::sa::{
    GuidInfoRecord, InformInfo, JoinState, MemberRecord, NodeRecord, PathRecord, Query, Record, SaHeader,
};
use weft_mad::{Attribute, Gid, Layout, Lid, Method, Notice, PortGuid, Status, TrapNumber};
use weft_sim::{Host, Options, Simulator, check};
use weft_store::MemoryStore;

use crate::{Compute, Config, LocalPeers, Manager, Parts};

const BROADCAST: Gid = Gid(0xFF12_401B_FFFF_0000_0000_0000_FFFF_FFFF);
const SETTLE: Duration = Duration::from_secs(15);

struct Site {
    simulator: Simulator,
    store: MemoryStore,
}

struct Client {
    host: Host,
    gid: Gid,
}

impl Site {
    async fn start() -> (Self, Manager, Arc<MemoryStore>) {
        let simulator = Simulator::start(topology::load("tree-32").unwrap(), Options::default());
        let site = Self { simulator, store: MemoryStore::new() };
        let (manager, connection) = site.manager("host-0").await;
        (site, manager, connection)
    }

    async fn manager(&self, host: &str) -> (Manager, Arc<MemoryStore>) {
        let mut config = Config::named(host);
        config.timing.compute = Compute::Inline;
        let (store, ports) =
            (Arc::new(self.store.client()), self.simulator.source(self.simulator.port(host)));
        let parts =
            Parts { store: store.clone(), ports: Arc::new(ports), peers: Arc::new(LocalPeers::default()) };
        let manager = Manager::start(config, parts).await.unwrap();
        sleep(SETTLE).await;
        assert!(manager.status().serving, "{:?}", manager.status());
        (manager, store)
    }

    fn client(&self, number: usize) -> Client {
        let port = self.simulator.port(&format!("host-{number}"));
        let gid =
            Gid::new(weft_mad::SubnetPrefix::LINK_LOCAL, self.simulator.layout().port(port).guid.unwrap());
        Client { host: self.simulator.host(port), gid }
    }

    async fn stored_members(&self) -> Vec<PortGuid> {
        weft_store::load(&self.store).await.unwrap().registry.members().map(|member| member.port).collect()
    }

    /// How many ports get a broadcast from a host.
    fn reach(&self, number: usize) -> usize {
        let sender = self.simulator.port(&format!("host-{number}"));
        check::multicast_receivers(&self.simulator.fabric(), sender, Lid::FIRST_MULTICAST).unwrap().len()
    }
}

impl Client {
    /// `None` for silence.
    async fn ask<A: Attribute>(
        &self,
        method: Method,
        mask: u64,
        record: A,
    ) -> Option<Result<Vec<A>, Status>> {
        let reply = self.host.ask(SaHeader::new::<A>(method, mask).single(&record)).await.ok()?;
        let status = SaHeader::decode(&reply).unwrap().common().status();
        Some(if status == Status::SUCCESS { Ok(SaHeader::records(&reply)) } else { Err(status) })
    }

    async fn count<R: Record>(&self, query: Query<R>) -> Option<Result<usize, Status>> {
        Some(self.ask(Method::GET_TABLE, query.mask, query.record).await?.map(|records| records.len()))
    }

    async fn membership(&self, method: Method) -> bool {
        let record = MemberRecord::default().with_mgid(BROADCAST).with_port_gid(self.gid);
        matches!(self.ask(method, 0x10003, record.with_join_state(JoinState::FULL)).await, Some(Ok(_)))
    }

    async fn finds_path_to(&self, other: &Self) -> bool {
        let record = PathRecord::default().with_sgid(self.gid).with_dgid(other.gid);
        matches!(self.ask(Method::GET, 0xC, record).await, Some(Ok(_)))
    }

    async fn subscribe(&self) {
        let filter = InformInfo::default()
            .with_first_lid(Lid::PERMISSIVE)
            .with_is_generic(1)
            .with_subscribe(1)
            .with_notice_type(3)
            .with_trap_number(InformInfo::ANY_TRAP)
            .with_producer(InformInfo::ANY_PRODUCER);
        self.ask(Method::SET, 0, filter).await.unwrap().unwrap();
    }

    async fn hear(&self) -> Option<(TrapNumber, Gid)> {
        let report = timeout(8 * SETTLE, self.host.report()).await.ok()??;
        let notice = SaHeader::records::<Notice>(&report.bytes)[0];
        Some((notice.trap_number(), notice.subject_gid()))
    }
}

#[tokio::test(start_paused = true)]
async fn joins_are_stored_together_before_their_answers_and_then_reach_the_switches() {
    let (site, _manager, connection) = Site::start().await;
    connection.set_latency(Duration::from_millis(100));
    let (clients, before): (Vec<_>, _) =
        ((1..32).map(|number| site.client(number)).collect(), site.store.revision());
    join_all(clients.iter().map(async |client| {
        assert!(client.membership(Method::SET).await);
        assert!(site.stored_members().await.contains(&client.gid.guid()));
    }))
    .await;
    assert!(site.store.revision() - before <= 3, "the joins were not committed together");
    sleep(Duration::from_secs(1)).await;
    assert_eq!(site.reach(1), 30);

    assert!(clients[20].membership(Method::DELETE).await);
    sleep(Duration::from_secs(1)).await;
    assert_eq!(site.reach(1), 29);
}

#[tokio::test(start_paused = true)]
async fn without_the_store_reads_are_answered_and_joins_wait() {
    let (site, _manager, connection) = Site::start().await;
    let (client, other) = (site.client(5), site.client(20));
    connection.set_reachable(false);
    for _ in 0..20 {
        assert!(!client.membership(Method::SET).await);
        assert!(client.finds_path_to(&other).await);
    }
    assert_eq!(
        client.count(Query::<NodeRecord>::default()).await,
        Some(Ok(site.simulator.layout().node_count()))
    );
    assert_eq!(site.stored_members().await, []);

    connection.set_reachable(true);
    sleep(SETTLE).await;
    assert!(client.membership(Method::SET).await);
}

#[tokio::test(start_paused = true)]
async fn a_new_master_keeps_members_and_subscriptions_and_drops_those_of_a_port_that_goes() {
    let (site, first, _) = Site::start().await;
    let clients = [5, 12, 20].map(|number| site.client(number));
    for client in &clients {
        assert!(client.membership(Method::SET).await);
    }
    clients[0].subscribe().await;
    let before = first.registry();
    drop(first);
    let (second, _) = site.manager("host-30").await;
    assert_eq!((second.registry(), site.reach(5)), (before, 2));

    // A master without a snapshot announces the ports that it finds.
    while let Some((number, _)) = clients[0].hear().await {
        assert_eq!(number, TrapNumber::PORT_REACHABLE);
    }
    site.simulator.power_off(site.simulator.node("host-20"));
    assert_eq!(clients[0].hear().await, Some((TrapNumber::PORT_GONE, clients[2].gid)));
    assert_eq!(site.stored_members().await.len(), 2);
    site.simulator.power_on(site.simulator.node("host-20"));
    assert_eq!(clients[0].hear().await, Some((TrapNumber::PORT_REACHABLE, clients[2].gid)));
    assert_eq!(site.reach(5), 1);
}

#[tokio::test(start_paused = true)]
async fn reports_are_sent_again_until_they_are_answered_and_stay_in_order() {
    let (site, _manager, _) = Site::start().await;
    let (subscriber, member) = (site.client(5), site.client(20));
    subscriber.subscribe().await;
    let sent = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&sent);
    site.simulator.filter(move |_, packet| {
        packet.header().unwrap().method() == Method::REPORT && counter.fetch_add(1, Ordering::Relaxed) < 10
    });
    assert!(member.membership(Method::SET).await && member.membership(Method::DELETE).await);
    assert_eq!(subscriber.hear().await, Some((TrapNumber::GROUP_CREATED, BROADCAST)));
    assert_eq!(subscriber.hear().await, Some((TrapNumber::GROUP_DELETED, BROADCAST)));
    assert_eq!((subscriber.hear().await, sent.load(Ordering::Relaxed)), (None, 12));
}

#[tokio::test(start_paused = true)]
async fn a_table_is_read_from_the_ports_and_a_silent_one_delays_no_other_search() {
    let (site, _manager, _) = Site::start().await;
    let client = site.client(5);
    let records = client.ask(Method::GET_TABLE, 0, GuidInfoRecord::default()).await.unwrap().unwrap();
    assert_eq!(records.len(), site.simulator.layout().node_count());
    assert!(records.iter().any(|record| record.table().first() == client.gid.guid()));

    site.simulator.set_silent(site.simulator.node("host-20"), true);
    let search = async {
        sleep(Duration::from_millis(10)).await;
        timeout(Duration::from_millis(10), client.count(Query::<NodeRecord>::default())).await
    };
    let (guids, nodes) = tokio::join!(client.count(Query::<GuidInfoRecord>::default()), search);
    assert_eq!((guids, nodes), (Some(Err(Status::BUSY)), Ok(Some(Ok(records.len())))));
}

#[tokio::test(start_paused = true)]
async fn a_refused_join_is_logged_once_with_the_ports_name() {
    let (site, manager, _) = Site::start().await;
    let (client, before) = (site.client(5), manager.hub.events.latest());
    let record = MemberRecord::default().with_mgid(BROADCAST).with_port_gid(client.gid).with_q_key(7);
    for _ in 0..3 {
        let answer = client.ask(Method::SET, 0x10007, record.with_join_state(JoinState::FULL)).await;
        assert_eq!(answer, Some(Err(Status::INVALID_REQUEST)));
    }
    let events = manager.hub.events.after(before).events;
    assert_eq!(events.len(), 1);
    assert!(events[0].message.starts_with("\"host-5\" port 1"), "{}", events[0].message);
    assert!(
        events[0]
            .message
            .ends_with("cannot join ff12:401b:ffff::ffff:ffff: it asks for Q_Key 0x7, group has 0xb1b")
    );
    assert_eq!(manager.sa_counts(), super::SaCounts { received: 3, answered: 0, refused: 3 });
}
