//! The records that describe the fabric.

use std::sync::Arc;

use weft_fabric::{Subnet, topology};
use weft_mad::sa::*;
use weft_mad::{
    AttributeId, Capabilities, Layout, Method, MulticastBlock, NodeInfo, NodeType, PortInfo, SlToVlTable,
    SmInfo, SmKey, SmState, SmpData, Status,
};
use weft_sa::{Answer, Directory};

use crate::fixture::{Sa, subnet};

#[test]
fn nodes_are_found_by_any_of_their_fields() {
    let (mut sa, [_, host, ..]) = subnet();
    let record =
        sa.get(host, Query::new(NodeRecord::default().with_lid(host.lid), &[NodeRecord::LID])).unwrap();
    assert_eq!(
        (record.info().port_guid(), record.description()),
        (host.guid, sa.fabric().node(host.id.node).description)
    );
    for field in [NodeRecord::INFO.inner(&NodeInfo::PORT_GUID), NodeRecord::DESCRIPTION] {
        assert_eq!(sa.get(host, Query::new(record, &[field])), Ok(record));
    }
    let switch = NodeRecord::default().with_info(NodeInfo::default().with_node_type(NodeType::SWITCH));
    assert_eq!(
        sa.table(host, Query::new(switch, &[NodeRecord::INFO.inner(&NodeInfo::NODE_TYPE)])).unwrap().len(),
        2
    );
}

#[test]
fn every_port_cable_and_switch_has_its_record() {
    let (mut sa, [_, host, ..]) = subnet();
    assert_eq!(sa.all::<PortInfoRecord>(host).len(), 6 + 2 * 9);
    assert_eq!(sa.all::<LinkRecord>(host).len(), 2 * 7);
    assert_eq!(sa.all::<SwitchInfoRecord>(host).len(), 2);
    let far = sa.fabric().port(host.id).peer.unwrap();
    let link =
        sa.get(host, Query::new(LinkRecord::default().with_to_lid(host.lid), &[LinkRecord::TO_LID])).unwrap();
    assert_eq!((Some(link.from_lid()), link.from_port()), (sa.directory.subnet().lid(far), far.number));
}

#[test]
fn a_capability_mask_matches_by_its_bits_only_on_request() {
    let (mut sa, [manager, host, ..]) = subnet();
    sa.change(|fabric, _| {
        let info = fabric.port_mut(manager.id).info.as_mut().unwrap();
        info.set_capabilities(info.capabilities() | Capabilities::IS_SM);
    });
    let record =
        PortInfoRecord::default().with_info(PortInfo::default().with_capabilities(Capabilities::IS_SM));
    let query = Query::new(record, &[PortInfoRecord::INFO.inner(&PortInfo::CAPABILITIES)]);
    assert_eq!(sa.table(host, query), Ok(vec![]));
    let header = SaHeader::new::<PortInfoRecord>(Method::GET, query.mask);
    let header = header.with_common(header.common().with_modifier(PortInfoRecord::CAPABILITY_MATCH_MODIFIER));
    assert_eq!(sa.exchange::<PortInfoRecord>(host, header.single(&record)).unwrap()[0].lid(), manager.lid);
}

#[test]
fn managers_are_listed_without_their_keys() {
    let (mut sa, [manager, host, ..]) = subnet();
    let standby = SmInfo::default().with_guid(host.guid).with_key(SmKey(5)).with_state(SmState::STANDBY);
    let policy = Arc::clone(&sa.directory.subnet().policy);
    sa.directory =
        Arc::new(Directory::new(Arc::new(Subnet::new(sa.fabric().clone(), policy, vec![standby]))));
    let own = SmInfo::default().with_guid(manager.guid).with_activity_count(42).with_state(SmState::MASTER);
    let listed: Vec<_> =
        sa.all::<SmInfoRecord>(host.trusted()).iter().map(|record| (record.lid(), record.info())).collect();
    assert_eq!(listed, [(manager.lid, own), (host.lid, standby.with_key(SmKey::NONE))]);
}

#[test]
fn forwarding_records_hold_the_switches_tables() {
    let (mut sa, [_, host, ..]) = subnet();
    let (far, masks) = (sa.fabric().port(host.id).peer.unwrap(), MulticastBlock::new([6; 32]));
    sa.change(|fabric, _| {
        fabric.node_mut(far.node).switch.as_mut().unwrap().multicast =
            [((3, 0), masks), ((4, 0), MulticastBlock::default())].into()
    });
    let lid = sa.directory.subnet().lid(far).unwrap();
    let linear =
        sa.get(host, Query::new(LinearRecord::default().with_lid(lid), &[LinearRecord::LID])).unwrap();
    assert_eq!(linear.table().0[host.lid.index()], far.number.0);
    assert_eq!(
        sa.all::<MulticastRecord>(host),
        [MulticastRecord::default().with_lid(lid).with_block(3).with_table(masks)]
    );
}

#[test]
fn a_table_that_the_model_lacks_is_read_from_the_port() {
    let (mut sa, [_, host, ..]) = subnet();
    let query = Query::new(SlToVlRecord::default().with_lid(host.lid), &[SlToVlRecord::LID]);
    let Answer::Needs(reads) = sa.answer(host, Method::GET, query.mask, &query.record) else {
        panic!("no read")
    };
    assert_eq!((reads.len(), reads[0].port, reads[0].attribute()), (1, host.id, AttributeId::SL_TO_VL_TABLE));

    sa.readings.insert(reads[0], None);
    assert_eq!(sa.get(host, query), Err(Status::NO_RECORDS));
    let (read, modelled) = (SlToVlTable::new([1; 16]), SlToVlTable::new([2; 16]));
    sa.readings.insert(reads[0], Some(SmpData::of(&read)));
    assert_eq!(sa.get(host, query).unwrap().table(), read);
    sa.readings.clear();
    sa.change(|fabric, _| fabric.port_mut(host.id).sl_to_vl = Some(modelled));
    assert_eq!(sa.get(host, query).unwrap().table(), modelled);
}

#[test]
fn a_pkey_block_is_asked_for_in_network_order_and_named_as_saquery_reads_it() {
    let (mut sa, [_, host, ..]) = subnet();
    sa.give_keys(host, &[[0xFFFF; 32], [0x8010; 32]].concat());
    let record = PKeyRecord::default().with_lid(host.lid).with_block(1);
    let found = sa.get(host.trusted(), Query::new(record, &[PKeyRecord::LID, PKeyRecord::BLOCK])).unwrap();
    assert_eq!((&found.0[2..4], found.table().keys()[0].0), (&[1, 0][..], 0x8010));
}

#[test]
fn only_the_blocks_that_a_query_names_are_read() {
    let (mut sa, [_, host, ..]) = subnet();
    let far = sa.fabric().port(host.id).peer.unwrap();
    let record = VlArbitrationRecord::default().with_lid(sa.directory.subnet().lid(far).unwrap());
    let query = Query::new(record.with_port(far.number).with_block(3), &VlArbitrationRecord::FIELDS[..3]);
    let Answer::Needs(reads) = sa.answer(host, Method::GET, query.mask, &query.record) else {
        panic!("no read")
    };
    assert_eq!(
        reads.iter().map(|read| read.modifier).collect::<Vec<_>>(),
        [3 << 16 | u32::from(far.number.0)]
    );
    let Answer::Needs(reads) = sa.answer(host, Method::GET_TABLE, 0, &GuidInfoRecord::default()) else {
        panic!("no read")
    };
    assert_eq!(reads.len(), 8);
}

#[test]
fn a_query_that_would_flood_the_fabric_with_smps_is_refused() {
    let mut fabric = topology::generate::tree(648);
    topology::activate(&mut fabric);
    let mut sa = Sa::new(fabric);
    let host = sa.host(sa.fabric().local.unwrap());
    assert_eq!(sa.table(host, Query::<SlToVlRecord>::default()), Err(Status::NO_RESOURCES));
}
