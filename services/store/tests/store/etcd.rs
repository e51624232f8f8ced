//! What only etcd can do, and do wrong.

use futures::StreamExt;
use weft_mad::Lid;
use weft_store::{Change, EtcdConfig, EtcdStore, Mastership, StoreError, load};
use weft_tests::etcd::Etcd;

use crate::{LONG, assert_refused, config, connect, lead, patiently, samples, soon};

#[tokio::test]
async fn a_term_and_a_watch_outlast_a_frozen_leader_and_a_killed_member() {
    let mut etcd = Etcd::start(3);
    let leader = etcd.leader();
    let order = [leader, (leader + 1) % 3, (leader + 2) % 3];
    let urls = order.map(|member| etcd.url(member)).join(",");
    let store = connect(config(&urls));
    let term = lead(&store).await;
    let mut watch = Mastership::new(connect(config(&urls))).watch();
    assert_eq!(soon(watch.next()).await, Some(Some(term.master.clone())));

    etcd.freeze(leader);
    patiently(async || term.writer.put_lids(&[samples::lid(1, 1)]).await).await.unwrap();
    assert_eq!(patiently(async || store.keep_alive(term.master.lease).await).await, Ok(true));
    patiently(async || term.mastership.resign(&term.master).await).await.unwrap();
    assert_eq!(soon(watch.next()).await, Some(None));

    etcd.thaw(leader);
    for (port, member) in (2..).zip(order) {
        etcd.kill(member);
        let term = lead(&store).await;
        patiently(async || term.writer.put_lids(&[samples::lid(port.into(), port)]).await).await.unwrap();
        while soon(watch.next()).await != Some(Some(term.master.clone())) {}
        patiently(async || store.revoke(term.master.lease).await).await.unwrap();
        etcd.restart_all();
    }
    assert_eq!(patiently(async || load(&*store).await).await.unwrap().lids.len(), 4);
}

#[tokio::test]
async fn a_write_that_was_held_up_cannot_undo_a_later_one() {
    let etcd = Etcd::start(1);
    let proxy = etcd.proxy();
    let store = connect(config(&format!("{},{}", proxy.urls(), etcd.urls())));
    let writer = lead(&store).await.writer;
    proxy.cut();
    writer.put_lids(&[samples::lid(1, 1)]).await.unwrap();
    writer.put_lids(&[samples::lid(1, 2)]).await.unwrap();
    let revision = etcd.revision();

    proxy.heal();
    let stored = load(&*connect(config(&proxy.urls()))).await.unwrap();
    assert_eq!((stored.lids.into_values().next().unwrap().base, etcd.revision()), (Lid(2), revision));
}

#[tokio::test]
async fn a_master_that_is_cut_off_is_not_deposed_until_etcd_says_so() {
    let etcd = Etcd::start(1);
    let proxy = etcd.proxy();
    let term = lead(&connect(config(&proxy.urls()))).await;
    let mut watch = term.mastership.watch();
    assert_eq!(watch.next().await, Some(Some(term.master.clone())));

    proxy.cut();
    etcd.delete_master_key();
    etcd.control(&["compact", &etcd.revision().to_string()]);
    let error = term.writer.put_lids(&samples::lids(1)).await.unwrap_err();
    assert!(matches!(&error, StoreError::Unreachable(cause) if cause.contains(&proxy.urls())), "{error}");
    proxy.heal();
    assert_eq!(soon(watch.next()).await, Some(None));
    assert_eq!(term.writer.put_lids(&samples::lids(1)).await, Err(StoreError::Deposed));
}

#[tokio::test]
async fn a_snapshot_or_a_wipe_ends_the_term_and_marks_live_lids_as_the_truth() {
    let mut etcd = Etcd::start(1);
    let store = connect(config(&etcd.urls()));
    let term = lead(&store).await;
    term.writer.put_lids(&[samples::lid(1, 1)]).await.unwrap();
    let snapshot = etcd.snapshot();
    term.writer.put_lids(&[samples::lid(2, 2)]).await.unwrap();
    let mut watch = term.mastership.watch();
    assert_eq!(watch.next().await, Some(Some(term.master.clone())));

    etcd.restore(&snapshot);
    assert_eq!(patiently(async || term.writer.put_term(Vec::new()).await).await, Err(StoreError::Deposed));
    assert_eq!(soon(watch.next()).await, Some(None));
    let stored = load(&*store).await.unwrap();
    assert!(stored.adopt_live_lids && stored.lids.len() == 1);

    let term = lead(&store).await;
    etcd.wipe();
    assert_eq!(patiently(async || store.keep_alive(term.master.lease).await).await, Ok(false));
    assert_eq!(term.writer.put_lids(&samples::lids(1)).await, Err(StoreError::Deposed));
}

#[tokio::test]
async fn a_full_etcd_says_so_and_still_serves_reads_and_leases() {
    let etcd = Etcd::start_with_quota(1 << 20);
    let store = connect(config(&etcd.urls()));
    let term = lead(&store).await;
    term.writer.put_policy(None, &samples::policy(1, 1)).await.unwrap();
    let ballast = [Change::put("ballast", vec![0; 200_000])];
    while patiently(async || store.transact(&[], &ballast).await).await.is_ok() {}

    assert_refused(term.writer.put_lids(&samples::lids(1)).await, "out of space");
    assert_refused(term.writer.put_lids(&samples::lids(500)).await, "out of space");
    assert_refused(store.grant(LONG).await, "alarm disarm");
    assert_eq!(load(&*store).await.unwrap().policy, Some(samples::policy(1, 1)));
    assert_eq!(term.writer.is_intact().await, Ok(true));
    assert_eq!(store.keep_alive(term.master.lease).await, Ok(true));
    let mut watch = term.mastership.watch();
    assert_eq!(soon(watch.next()).await, Some(Some(term.master.clone())));
    store.revoke(term.master.lease).await.unwrap();
    assert_eq!(soon(watch.next()).await, Some(None));
}

#[tokio::test]
async fn subnets_in_one_etcd_do_not_see_each_other() {
    let etcd = Etcd::start(1);
    let subnet = |name: &str| connect(EtcdConfig { subnet: name.into(), ..config(&etcd.urls()) });
    for (name, count) in [("rail", 1), ("rail-2", 2)] {
        lead(&subnet(name)).await.writer.put_lids(&samples::lids(count)).await.unwrap();
    }
    assert_eq!(load(&*subnet("rail")).await.unwrap().lids.len(), 1);
    assert_eq!(etcd.control(&["get", "/weft/rail-2/schema", "--print-value-only"]), "2\n");
}

#[tokio::test]
async fn tls_needs_both_sides_to_know_each_other() {
    let etcd = Etcd::start_with_tls();
    let anonymous = EtcdConfig { ca_file: Some(etcd.file("ca.pem")), ..config(&etcd.urls()) };
    let identity = |key| Some((etcd.file("client.pem"), etcd.file(key)));
    let known = EtcdConfig { identity_files: identity("client.key"), ..anonymous.clone() };
    lead(&connect(known.clone())).await.writer.put_lids(&samples::lids(1)).await.unwrap();

    let mismatched = EtcdConfig { identity_files: identity("server.key"), ..known.clone() };
    assert_refused(EtcdStore::open(mismatched), "the key is the certificate's");
    assert_refused(
        EtcdStore::open(EtcdConfig { ca_file: Some(etcd.file("client.key")), ..known.clone() }),
        "no certificate",
    );
    let (anonymous, distrustful) =
        (connect(anonymous), connect(EtcdConfig { ca_file: Some(etcd.file("client.pem")), ..known }));
    let (anonymous, distrustful) = tokio::join!(load(&*anonymous), load(&*distrustful));
    assert!(anonymous.is_err());
    assert!(distrustful.unwrap_err().to_string().contains("certificate"));
}

#[tokio::test]
async fn a_user_keeps_to_its_subnet_and_logs_in_again_after_a_restart() {
    let mut etcd = Etcd::start(1);
    for command in [
        "user add root:root",
        "user add weft:open-sesame",
        "role add weft",
        "role grant-permission weft --prefix readwrite /weft/default/",
        "user grant-role weft weft",
        "auth enable",
    ] {
        etcd.control(&command.split(' ').collect::<Vec<_>>());
    }
    let user = |password: &str| {
        let file = etcd.file(password.trim());
        std::fs::write(&file, password).unwrap();
        EtcdConfig { user: Some(("weft".into(), file)), ..config(&etcd.urls()) }
    };
    let logins = || etcd.metric(&["grpc_server_started_total", "\"Authenticate\""]);
    let before = logins();
    let store = connect(user("open-sesame\r\n"));
    let term = lead(&store).await;
    term.writer.put_lids(&samples::lids(500)).await.unwrap();
    for _ in 0..10 {
        assert_eq!(store.keep_alive(term.master.lease).await, Ok(true));
        load(&*store).await.unwrap();
    }
    assert_eq!(logins() - before, 1.0);
    let renewals = |code| etcd.metric(&["grpc_server_handled_total", "\"LeaseKeepAlive\"", code]);
    assert_eq!(renewals("\"Unavailable\""), 0.0, "etcd's stock alerts count these as failures");
    assert_refused(load(&*connect(user("wrong"))).await, "the right password");
    assert_refused(load(&*connect(config(&etcd.urls()))).await, "give a user");
    assert_refused(
        load(&*connect(EtcdConfig { subnet: "other".into(), ..user("open-sesame") })).await,
        "let the user",
    );

    etcd.kill_all();
    etcd.restart_all();
    patiently(async || term.writer.put_lids(&samples::lids(501)).await).await.unwrap();
    assert_eq!(load(&*store).await.unwrap().lids.len(), 501);
    assert_eq!(store.keep_alive(term.master.lease).await, Ok(true));
    store.revoke(term.master.lease).await.unwrap();
    assert_eq!(term.mastership.watch().next().await, Some(None));
}

#[test]
fn settings_that_cannot_work_are_refused_at_once() {
    let plain = config("http://127.0.0.1:2379");
    for (config, words) in [
        (config("127.0.0.1:2379"), "write it like"),
        (config("http://127.0.0.1"), "write it like"),
        (config("http://weft:secret@127.0.0.1:2379"), "password file"),
        (config("https://127.0.0.1:2379"), "authority"),
        (EtcdConfig::new(Vec::new()), "no etcd endpoint"),
        (EtcdConfig { subnet: "a/b".into(), ..plain.clone() }, "cannot name a subnet"),
        (EtcdConfig { ca_file: Some("ca.pem".into()), ..plain.clone() }, "write https://"),
        (EtcdConfig { user: Some(("weft".into(), "missing".into())), ..plain }, "missing: cannot be read"),
    ] {
        assert_refused(EtcdStore::open(config), words);
    }
}
