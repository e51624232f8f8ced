//! Nodes, ports, links and subnet managers.

use weft_fabric::PortId;
use weft_mad::sa::{LinkRecord, NodeRecord, PortInfoRecord, SmInfoRecord, SwitchInfoRecord};
use weft_mad::{MKey, PortInfo, SmInfo, SmKey, SmState, Speed};

use super::{Outcome, Question};

impl Question<'_> {
    pub(super) fn nodes(&self) -> Outcome {
        let (owners, query) = self.by_lid::<NodeRecord>()?;
        let records = self.visible(owners).map(|port| {
            let node = self.directory.fabric().node(port.id.node);
            NodeRecord::default()
                .with_lid(port.lids.base)
                .with_info(node.info.with_port_guid(port.guid).with_local_port(port.id.number))
                .with_description(node.description)
        });
        self.found(records.filter(query.filter()))
    }

    pub(super) fn port_infos(&self) -> Outcome {
        let (owners, mut query) = self.by_lid::<PortInfoRecord>()?;
        let options = query.given(&PortInfoRecord::OPTIONS, PortInfoRecord::options).unwrap_or(0);
        let mut required = PortInfo::default();
        if self.request.modifier() & PortInfoRecord::CAPABILITY_MATCH_MODIFIER != 0 {
            for field in [PortInfo::CAPABILITIES, PortInfo::RAW_CAPABILITIES2] {
                let component = PortInfoRecord::INFO.inner(&field);
                if query.has(&component) {
                    field.copy(&query.record.info().0, &mut required.0);
                }
                query = query.without(&[component]);
            }
        }
        let records = self.physical(owners).filter_map(|(lid, id)| {
            let info = self.shown_port_info(id, options & PortInfoRecord::EXTENDED_SPEEDS != 0)?;
            let is_capable = info.capabilities().contains(required.capabilities())
                && info.raw_capabilities2().contains(required.raw_capabilities2());
            let record = PortInfoRecord::default().with_lid(lid).with_port(id.number).with_options(options);
            is_capable.then(|| record.with_info(info))
        });
        self.found(records.filter(query.filter()))
    }

    fn shown_port_info(&self, id: PortId, knows_extended_speeds: bool) -> Option<PortInfo> {
        let mut info = self.directory.fabric().port(id).info?;
        // Everybody knows the default SA key, so it must not unlock the key that guards every port.
        if !self.requester.is_trusted || self.directory.policy().keys.has_well_known_sa_key() {
            info.set_m_key(MKey::NONE);
        }
        if !knows_extended_speeds && self.directory.fabric().speed(id) > Some(Speed::Qdr) {
            let [qdr, ..] = Speed::Qdr.bits();
            info.set_link_speed_supported(info.link_speed_supported() | qdr);
            info.set_link_speed_enabled(info.link_speed_enabled() | qdr);
            info.set_link_speed_active(qdr);
        }
        Some(info)
    }

    pub(super) fn switch_infos(&self) -> Outcome {
        let (owners, query) = self.by_lid::<SwitchInfoRecord>()?;
        let records = self.visible(owners).filter_map(|port| {
            let info = self.directory.fabric().node(port.id.node).switch_info()?;
            Some(SwitchInfoRecord::default().with_lid(port.lids.base).with_info(*info))
        });
        self.found(records.filter(query.filter()))
    }

    pub(super) fn links(&self) -> Outcome {
        let (owners, mut query) = self.by_lid::<LinkRecord>()?;
        if let Some(far) = self.directory.by_lid(query.record.to_lid()) {
            query.record.set_to_lid(far.lids.base);
        }
        let records = self.physical(owners).filter_map(|(lid, id)| {
            let peer = self.directory.fabric().port(id).peer?;
            let record = LinkRecord::default()
                .with_from_lid(lid)
                .with_from_port(id.number)
                .with_to_port(peer.number)
                .with_to_lid(self.directory.owner(peer)?.lids.base);
            self.directory.shows(self.requester.port, peer).then_some(record)
        });
        self.found(records.filter(query.filter()))
    }

    pub(super) fn managers(&self) -> Outcome {
        let (owners, query) = self.by_lid::<SmInfoRecord>()?;
        let records = self.visible(owners).filter_map(|port| {
            let info = if self.directory.fabric().local == Some(port.id) {
                SmInfo::default()
                    .with_guid(port.guid)
                    .with_activity_count(self.sources.activity_count)
                    .with_priority(self.directory.policy().priority)
                    .with_state(SmState::MASTER)
            } else {
                *self.directory.subnet().managers.iter().find(|manager| manager.guid() == port.guid)?
            };
            Some(SmInfoRecord::default().with_lid(port.lids.base).with_info(info.with_key(SmKey::NONE)))
        });
        self.found(records.filter(query.filter()))
    }
}
