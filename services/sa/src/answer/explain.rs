//! The path that a host would be given, with the reason for each of its parameters.

use weft_fabric::PortId;
use weft_fabric::policy::Purpose;
use weft_mad::Lid;
use weft_mad::sa::{PathRecord, Query};

use super::paths::Finder;
use super::terms::Terms;
use crate::Directory;

const LINKS: &str = "the links on the way";

#[derive(Clone, Debug, PartialEq)]
pub struct Explanation {
    pub path: PathRecord,
    pub service_level: String,
    pub mtu: String,
    pub rate: String,
}

impl Directory {
    /// As if the end port `source` asked for a path to `lid`. The error says why it would get none.
    pub fn explain(&self, source: PortId, lid: Lid, purpose: Purpose) -> Result<Explanation, String> {
        let (source, destination) = self.owner(source).zip(self.by_lid(lid)).ok_or("one end has no LID")?;
        let query = query(lid, purpose);
        let terms = Terms::new(self, &query, [source, destination]);
        let rule = terms.rule.map(|(rule, level)| match level.name.as_str() {
            "" => format!("line {} of the QoS policy", rule.line),
            name => format!("level {name}, by line {} of the QoS policy", rule.line),
        });
        let finder = Finder::new(self, source, query).map_err(|status| status.to_string())?;
        let Some(path) = finder.between(source, destination).next() else {
            let is_asked = |key: weft_mad::PKey| purpose.pkey.is_none_or(|asked| asked.base() == key.base());
            return Err(match (source.keys.shared_among(&destination.keys, is_asked), rule) {
                (None, _) if purpose.pkey.is_some() => "the two cannot talk in that partition".to_owned(),
                (None, _) => "the two share no partition".to_owned(),
                (_, Some(rule)) if finder.pkey(source, destination, terms).is_none() => {
                    format!("their partition is not allowed at {rule}")
                }
                _ => "the route is broken, or a port on it drops the path's service level".to_owned(),
            });
        };

        let links = self.route(source, destination, lid).ok();
        let links = links.map(|route| route.and(source.capacity).and(destination.capacity));
        let set_by_rule = |is_set: bool| rule.clone().filter(|_| is_set);
        let level = terms.level().cloned().unwrap_or_default();
        let service_level = match (terms.lane, set_by_rule(level.service_level.is_some())) {
            (Some(_), _) => "the lane of the route".to_owned(),
            (None, Some(rule)) => rule,
            (None, None) if path.service_level() == 0 => "the default".to_owned(),
            (None, None) => format!("partition {}", path.pkey().base()),
        };
        let is_lowered = links.is_some_and(|links| path.rate() != links.rate);
        let rate = match set_by_rule(is_lowered && level.rate == Some(path.rate())) {
            Some(rule) => rule,
            None if is_lowered => {
                "the highest rate code that the policy allows and both ports know".to_owned()
            }
            None => LINKS.to_owned(),
        };
        let is_lowered = links.is_some_and(|links| path.mtu() != links.mtu);
        let mtu = set_by_rule(is_lowered && level.mtu == Some(path.mtu())).unwrap_or(LINKS.to_owned());
        Ok(Explanation { path, service_level, mtu, rate })
    }
}

fn query(lid: Lid, Purpose { qos_class, service_id, pkey }: Purpose) -> Query<PathRecord> {
    let id = service_id.unwrap_or(0);
    let record = PathRecord::default()
        .with_dlid(lid)
        .with_service_id_high((id >> 56) as u8)
        .with_service_id_low(id & u64::MAX >> 8)
        .with_qos_class(qos_class.unwrap_or(0))
        .with_pkey(pkey.unwrap_or_default());
    let fields = [
        Some(PathRecord::DLID),
        service_id.and(Some(PathRecord::SERVICE_ID_HIGH)),
        service_id.and(Some(PathRecord::SERVICE_ID_LOW)),
        qos_class.and(Some(PathRecord::QOS_CLASS)),
        pkey.and(Some(PathRecord::PKEY)),
    ];
    Query::new(record, &Vec::from_iter(fields.into_iter().flatten()))
}
