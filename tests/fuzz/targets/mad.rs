//! Any bytes, read as every layout that comes from the wire, and everything that is derived from its fields.

#![no_main]

use std::fmt::Debug;
use std::hint::black_box;

use libfuzzer_sys::fuzz_target;
use weft_mad::sa::*;
use weft_mad::*;

fn read<L: Layout + Debug>(bytes: &[u8]) -> Option<L> {
    let layout = L::decode(bytes).inspect_err(|_| assert!(bytes.len() < L::SIZE)).ok()?;
    assert_eq!(layout.bytes(), &bytes[..L::SIZE]);
    black_box(format!("{layout:?}"));
    Some(layout)
}

fn query<R: Record + Debug + PartialEq>(message: &[u8]) {
    let Ok(query) = Query::<R>::decode(message) else { return };
    read::<R>(query.record.bytes());
    assert!(query.filter()(&query.record));
    let records = SaHeader::records::<R>(message);
    assert_eq!(SaHeader::records::<R>(&SaHeader::default().table(&records)), records);
}

fn port(info: PortInfo) {
    let speed = info.active_speed(&info);
    black_box((info.supported_speeds(&info).count(), info.enabled_speeds(&info).count()));
    black_box((info.unchanged(), info.has_link(), info.capabilities2(), info.lmc().lid_count()));
    black_box((info.mtu_cap().bytes(), info.vl_cap().count(), info.link_width_active().lanes()));
    black_box(speed.and_then(|speed| Rate::of_link(info.link_width_active(), speed)).map(Rate::megabits));
}

fn attributes(data: SmpData) {
    read::<NodeInfo>(&data.0);
    read::<SwitchInfo>(&data.0);
    read::<SmInfo>(&data.0);
    read::<PortInfo>(&data.0);
    port(data.read());
    black_box(format!("{:?} {:?}", data.read::<Notice>(), data.read::<Notice>().local_changes()));
    assert!(!data.read::<NodeDescription>().to_string().contains(char::is_control));
    assert_eq!(PKeyBlock::new(&data.read::<PKeyBlock>().keys()), data.read());
    assert_eq!(MulticastBlock::new(data.read::<MulticastBlock>().masks()), data.read());
    assert_eq!(SlToVlTable::new(data.read::<SlToVlTable>().lanes()), data.read());
}

fn counters(mad: PerformanceMad) {
    let (wide, narrow) = (mad.capabilities().wide(), mad.capabilities().narrow());
    assert!(wide.iter().all(|counter| !narrow.contains(counter)));
    black_box(mad.selected().iter().count());
    let mut rewritten = mad;
    for counter in Counter::all() {
        rewritten.set_counter(counter, mad.counter(counter));
    }
    assert_eq!(rewritten, mad);
}

fuzz_target!(|bytes: &[u8]| {
    let Some(header) = read::<Header>(bytes) else { return };
    assert_eq!(header.reply(Status::BUSY).transaction(), header.transaction());
    if header.class().is_smp() {
        let Some(smp) = read::<Smp>(bytes) else { return };
        assert!(smp.route().is_none_or(|route| route.hops().len() <= DirectedRoute::MAX_HOPS));
        return attributes(smp.data());
    }
    if header.class() == Class::PERFORMANCE {
        return read(bytes).map_or((), counters);
    }
    macro_rules! by_attribute {
        ($($record:ty),*) => { $(if header.attribute() == <$record as Attribute>::ID { query::<$record>(bytes) })* };
    }
    read::<SaHeader>(bytes);
    by_attribute!(NodeRecord, PortInfoRecord, SwitchInfoRecord, SmInfoRecord, LinkRecord, LinearRecord);
    by_attribute!(MulticastRecord, PKeyRecord, SlToVlRecord, VlArbitrationRecord, GuidInfoRecord);
    by_attribute!(PathRecord, MultiPathRecord, MemberRecord, ServiceRecord, InformInfoRecord);
});
