//! The SA of a whole manager, asked by hosts of the simulator.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{sleep, timeout};
use weft_mad::sa::{
    GuidInfoRecord, InformInfo, JoinState, MemberRecord, NodeRecord, PathRecord, Query, Record, SaHeader,
};
use weft_mad::{Attribute, Gid, Layout, Lid, Method, Notice, PortGuid, Status, TrapNumber};
use weft_manager::SaCounts;
use weft_sim::{Host, check};

use crate::harness::{BROADCAST, Cluster, WORKER, config};

const SETTLE: Duration = Duration::from_secs(15);

struct Client {
    host: Host,
    gid: Gid,
}

async fn stored_members(cluster: &Cluster) -> Vec<PortGuid> {
    weft_store::load(&cluster.store).await.unwrap().registry.members().map(|member| member.port).collect()
}

/// How many ports get a broadcast from a host.
fn reach(cluster: &Cluster, number: usize) -> usize {
    let sender = cluster.sim.port(&format!("host-{number}"));
    check::multicast_receivers(&cluster.sim.fabric(), sender, Lid::FIRST_MULTICAST).unwrap().len()
}

impl Client {
    fn on(cluster: &Cluster, number: usize) -> Self {
        let name = format!("host-{number}");
        Self { host: cluster.sim.host(cluster.sim.port(&name)), gid: cluster.gid(&name) }
    }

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
    let cluster = Cluster::up("tree-32").await;
    cluster.store_of(WORKER).set_latency(Duration::from_millis(100));
    let (clients, before): (Vec<_>, _) =
        ((1..32).map(|number| Client::on(&cluster, number)).collect(), cluster.store.revision());
    join_all(clients.iter().map(async |client| {
        assert!(client.membership(Method::SET).await);
        assert!(stored_members(&cluster).await.contains(&client.gid.guid()));
    }))
    .await;
    assert!(cluster.store.revision() - before <= 3, "the joins were not committed together");
    sleep(Duration::from_secs(1)).await;
    assert_eq!(reach(&cluster, 1), 30);

    assert!(clients[20].membership(Method::DELETE).await);
    sleep(Duration::from_secs(1)).await;
    assert_eq!(reach(&cluster, 1), 29);
}

#[tokio::test(start_paused = true)]
async fn without_the_store_reads_are_answered_and_joins_wait() {
    let cluster = Cluster::up("tree-32").await;
    let (client, other) = (Client::on(&cluster, 5), Client::on(&cluster, 20));
    cluster.store_of(WORKER).set_reachable(false);
    for _ in 0..20 {
        assert!(!client.membership(Method::SET).await);
        assert!(client.finds_path_to(&other).await);
    }
    assert_eq!(
        client.count(Query::<NodeRecord>::default()).await,
        Some(Ok(cluster.sim.layout().node_count()))
    );
    assert_eq!(stored_members(&cluster).await, []);

    cluster.store_of(WORKER).set_reachable(true);
    sleep(SETTLE).await;
    assert!(client.membership(Method::SET).await);
}

#[tokio::test(start_paused = true)]
async fn a_new_master_keeps_members_and_subscriptions_and_drops_those_of_a_port_that_goes() {
    let cluster = Cluster::up("tree-32").await;
    let clients = [5, 12, 20].map(|number| Client::on(&cluster, number));
    for client in &clients {
        assert!(client.membership(Method::SET).await);
    }
    clients[0].subscribe().await;
    let before = cluster.master().registry();
    cluster.crash(WORKER).await;
    cluster.start(config("second"), "host-30").await;
    sleep(SETTLE).await;
    assert_eq!((cluster.master().registry(), reach(&cluster, 5)), (before, 2));

    // A master without a snapshot announces the ports that it finds.
    while let Some((number, _)) = clients[0].hear().await {
        assert_eq!(number, TrapNumber::PORT_REACHABLE);
    }
    cluster.sim.power_off(cluster.sim.node("host-20"));
    assert_eq!(clients[0].hear().await, Some((TrapNumber::PORT_GONE, clients[2].gid)));
    assert_eq!(stored_members(&cluster).await.len(), 2);
    cluster.sim.power_on(cluster.sim.node("host-20"));
    assert_eq!(clients[0].hear().await, Some((TrapNumber::PORT_REACHABLE, clients[2].gid)));
    assert_eq!(reach(&cluster, 5), 1);
}

#[tokio::test(start_paused = true)]
async fn reports_are_sent_again_until_they_are_answered_and_stay_in_order() {
    let cluster = Cluster::up("tree-32").await;
    let (subscriber, member) = (Client::on(&cluster, 5), Client::on(&cluster, 20));
    subscriber.subscribe().await;
    let sent = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&sent);
    cluster.sim.filter(move |_, packet| {
        packet.header().unwrap().method() == Method::REPORT && counter.fetch_add(1, Ordering::Relaxed) < 10
    });
    assert!(member.membership(Method::SET).await && member.membership(Method::DELETE).await);
    assert_eq!(subscriber.hear().await, Some((TrapNumber::GROUP_CREATED, BROADCAST)));
    assert_eq!(subscriber.hear().await, Some((TrapNumber::GROUP_DELETED, BROADCAST)));
    assert_eq!((subscriber.hear().await, sent.load(Ordering::Relaxed)), (None, 12));
}

#[tokio::test(start_paused = true)]
async fn a_table_is_read_from_the_ports_and_a_silent_one_delays_no_other_search() {
    let cluster = Cluster::up("tree-32").await;
    let client = Client::on(&cluster, 5);
    let records = client.ask(Method::GET_TABLE, 0, GuidInfoRecord::default()).await.unwrap().unwrap();
    assert_eq!(records.len(), cluster.sim.layout().node_count());
    assert!(records.iter().any(|record| record.table().first() == client.gid.guid()));

    cluster.sim.set_silent(cluster.sim.node("host-20"), true);
    let search = async {
        sleep(Duration::from_millis(10)).await;
        timeout(Duration::from_millis(10), client.count(Query::<NodeRecord>::default())).await
    };
    let (guids, nodes) = tokio::join!(client.count(Query::<GuidInfoRecord>::default()), search);
    assert_eq!((guids, nodes), (Some(Err(Status::BUSY)), Ok(Some(Ok(records.len())))));
}

#[tokio::test(start_paused = true)]
async fn a_refused_join_is_logged_once_with_the_ports_name() {
    let cluster = Cluster::up("tree-32").await;
    let (client, before) = (Client::on(&cluster, 5), cluster.master().events().latest());
    let record = MemberRecord::default().with_mgid(BROADCAST).with_port_gid(client.gid).with_q_key(7);
    for _ in 0..3 {
        let answer = client.ask(Method::SET, 0x10007, record.with_join_state(JoinState::FULL)).await;
        assert_eq!(answer, Some(Err(Status::INVALID_REQUEST)));
    }
    let events = cluster.master().events().after(before).events;
    assert_eq!(events.len(), 1);
    assert!(events[0].message.starts_with("\"host-5\" port 1"), "{}", events[0].message);
    assert!(
        events[0]
            .message
            .ends_with("cannot join ff12:401b:ffff::ffff:ffff: it asks for Q_Key 0x7, group has 0xb1b")
    );
    assert_eq!(cluster.master().sa_counts(), SaCounts { received: 3, answered: 0, refused: 3 });
}
