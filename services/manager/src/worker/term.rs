//! Holding the master key: the takeover, and then the sweeper and the SA behind an open gate.

use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use weft_port::Epoch;
use weft_store::{Lease, Master, Stored, Writer};

use super::Worker;
use super::open_port::OpenPort;
use crate::cluster::records::Term;
use crate::cluster::{Backing, DEPOSED, Link, Prepared, Reason, Roster, StatusBoard, Takeover};
use crate::election::{Election, Standing};
use crate::hub::Hub;
use crate::monitor;
use crate::sweeper::{self, Beginning, SweeperParts};
use crate::values::{Concern, Role};

pub(super) async fn run(
    open: &OpenPort,
    lease: Lease,
    master: &Master,
    term: &Term,
    roster: &Roster,
) -> Reason {
    let OpenPort { worker, link, belonging, sentry, campaign, gate } = open;
    let Worker { config, hub, board, store, policies, masters, replica, peers, .. } = &**worker;
    let (election, writer) = (link.election(), store.mastership().writer(master));
    board.set_role(Role::TakingOver, &format!("it holds the master key, at epoch {}", term.epoch));
    election.add_colleagues(roster.ports());
    let is_first = !worker.has_led.load(Ordering::Relaxed);
    let takeover = Takeover {
        config,
        hub,
        board,
        store,
        policies,
        masters,
        replica,
        link,
        belonging,
        sentry,
        campaign,
        gate,
        roster,
        is_first,
    };
    let prepared = tokio::select! {
        biased;
        () = campaign.keep_lease(lease) => Err(DEPOSED.to_owned()),
        prepared = takeover.prepare(term, master, &writer) => prepared,
    };
    let prepared = match prepared {
        Ok(prepared) => prepared,
        Err(reason) => return reason,
    };
    worker.has_led.store(true, Ordering::Relaxed);
    let Prepared { stored, is_new_subnet, has_held_port } = prepared;
    let is_restart = is_first && store.is_exclusive();
    let beginning = Beginning { own: policies.own(), is_restart, is_new_subnet, has_held_port };

    let (deadline, serving) = (watch::Sender::new(None), watch::Sender::new(false));
    // An agent sends hosts' requests here from the moment that the gate opens.
    worker.administration.load(stored.registry.clone());
    let registrar = worker.administration.clone().run(link.transactor().clone(), writer.clone());
    let lead = async {
        let _ = deadline.subscribe().wait_for(Option::is_some).await;
        lead(worker, link, (registrar, writer.clone()), (stored, beginning), serving.clone()).await;
    };
    let backing = Backing { term, master, writer: &writer, store, peers: &**peers, roster };
    let successor = tokio::select! {
        biased;
        reason = gate.keep_open(&backing, config.renewal_interval(), &deadline) => return reason,
        name = asked_to_make_way(worker, term.epoch) => name,
        name = roster.heed(term.epoch, election) => name,
        () = lead => return DEPOSED.to_owned(),
        never = election.watch() => match never {},
        never = show_standing(hub, board, election, &deadline, &serving) => match never {},
    };
    let reason = format!("it makes way for {successor}");
    gate.name_successor(successor);
    reason
}

async fn asked_to_make_way(worker: &Worker, epoch: Epoch) -> String {
    let mut requests = worker.successor.subscribe();
    loop {
        let request = requests.borrow_and_update().clone();
        if let Some((_, name)) = request.filter(|(asked, _)| *asked == epoch) {
            worker.administration.divert().await;
            return name;
        }
        let _ = requests.changed().await;
    }
}

/// Each runs as a task of its own, so that none can hold up a keep-alive or another.
async fn lead(
    worker: &Worker,
    link: &Link,
    (registrar, writer): (impl Future<Output = ()> + Send + 'static, Writer),
    (stored, beginning): (Stored, Beginning),
    serving: watch::Sender<bool>,
) {
    let Worker { config, hub, administration, replica, .. } = worker;
    let (own, epoch) = (link.identity().guid, writer.epoch());
    let inherited = replica.inheritance().filter(|snapshot| snapshot.subnet.port_by_guid(own).is_some());
    let registrar = AbortOnDropHandle::new(tokio::spawn(registrar));
    // The sweeper must not go by what an earlier term has seen.
    hub.seen.send_replace(None);
    let memory = monitor::remember(hub.clone(), writer.clone(), config.timing.compute);
    let counters = monitor::read_counters(
        hub.clone(),
        link.transactor().clone(),
        config.monitoring,
        serving.subscribe(),
    );
    let monitor = AbortOnDropHandle::new(tokio::spawn(futures::future::join(memory, counters)));
    let sweeper = AbortOnDropHandle::new(tokio::spawn(sweeper::run(SweeperParts {
        hub: hub.clone(),
        transactor: link.transactor().clone(),
        writer,
        election: link.election().clone(),
        administration: administration.clone(),
        timing: config.timing,
        stored,
        beginning,
        inherited,
        serving,
    })));
    let ended = tokio::select! {
        biased;
        never = replica.publish_feeds(epoch) => match never {},
        ended = registrar => ended.err(),
        ended = sweeper => ended.err(),
        ended = monitor => ended.err(),
    };
    if let Some(error) = ended {
        tracing::error!("this worker resigns after a fault of its own: {error}");
        replica.forget();
        // The lease is given back late, so that a fault that comes back does not spin.
        sleep(Duration::from_secs(1)).await;
    }
}

async fn show_standing(
    hub: &Hub,
    board: &StatusBoard,
    election: &Election,
    deadline: &watch::Sender<Option<Instant>>,
    serving: &watch::Sender<bool>,
) -> Infallible {
    let (mut deadlines, mut servings) = (deadline.subscribe(), serving.subscribe());
    let mut standings = election.standings();
    loop {
        let (deadline, standing) = (*deadlines.borrow_and_update(), standings.borrow_and_update().clone());
        let running = deadline.filter(|&deadline| Instant::now() < deadline);
        match (standing.leads, standing.foreign_master) {
            _ if deadline != running => {
                board.set_role(
                    Role::Fenced,
                    "it cannot prove that it is the only master, so it writes nothing",
                );
            }
            (None, _) => board.set_role(Role::TakingOver, "its lease is renewed"),
            (Some(true), _) => board.set_role(Role::Master, "it holds the lease, and no other SM leads"),
            (Some(false), Some(other)) => {
                let reason =
                    format!("the SM at {}, of priority {}, has the fabric", other.guid(), other.priority());
                board.set_role(Role::Deferring, &reason);
            }
            (Some(false), None) => board.set_role(Role::Deferring, "another SM has disabled it"),
        }
        let is_serving = *servings.borrow_and_update();
        board.update(|status| status.serving = is_serving && status.role == Role::Master);
        show_other_managers(hub, board, &standing);
        tokio::select! {
            biased;
            _ = deadlines.changed() => {}
            _ = standings.changed() => {}
            _ = servings.changed() => {}
            () = sleep_until(running.unwrap_or_else(Instant::now)), if running.is_some() => {}
        }
    }
}

pub(super) fn show_other_managers(hub: &Hub, board: &StatusBoard, standing: &Standing) {
    let foreign_master = standing.foreign_master.map(|other| other.with_key(Default::default()));
    board.update(|status| status.foreign_master = foreign_master);
    board.set_concern(Concern::OtherManager, standing.concern.clone());
    hub.post("election", standing.problems.clone());
}
