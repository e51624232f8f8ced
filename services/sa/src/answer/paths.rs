//! Paths, from the routes that are really programmed.

use std::cell::Cell;
use std::slice;

use weft_fabric::LidRange;
use weft_fabric::policy::QosLevel;
use weft_mad::field::Value;
use weft_mad::sa::{MultiPathRecord, PathRecord, Query, Selector};
use weft_mad::{Field, Gid, Layout, Lid, Method, PKey, Status};

use super::terms::Terms;
use super::{Answer, Outcome, Question};
use crate::directory::{Directory, EndPort, NoRoute};
use crate::limits;
use crate::wish::{Wishes, rates_from};

/// The most paths that a request can count.
const MOST_PATHS: usize = 127;

impl<'a> Question<'a> {
    pub(super) fn paths(&self) -> Outcome {
        let query = self.request.query::<PathRecord>()?;
        let finder = Finder::new(self.directory, self.requester.port, query)?;
        let (sgid, dgid) = (
            query.given(&PathRecord::SGID, PathRecord::sgid),
            query.given(&PathRecord::DGID, PathRecord::dgid),
        );
        let sources = self.ends(sgid, finder.slid)?;
        if let Some(mgid) = dgid.filter(|gid| gid.is_multicast()) {
            return self.found(self.group_path(&finder, mgid, sources).into_iter());
        }
        let destinations = self.ends(dgid, finder.dlid)?;
        if sources.len() * destinations.len() > limits::RECORDS {
            return Err(Status::NO_RESOURCES);
        }
        // A Get has no count: IPoIB refreshes a path with one of 0, and still expects a path.
        if self.request.method() == Method::GET {
            let from = |source| {
                destinations.iter().find_map(|destination| finder.between(source, destination).next())
            };
            return finder.unless_cut_short(match sources.iter().find_map(from) {
                Some(path) => Ok(Answer::Reply(self.request.single(&path))),
                None if finder.is_too_early.get() => Ok(Answer::Silence),
                None => Err(Status::NO_RECORDS),
            });
        }
        let count = query.given(&PathRecord::PATH_COUNT, |path| path.path_count().into());
        let paths = (sources.iter())
            .flat_map(|source| destinations.iter().map(move |destination| (source, destination)))
            .flat_map(|(source, destination)| {
                finder.between(source, destination).take(count.unwrap_or(usize::MAX))
            });
        finder.unless_cut_short(self.found(paths))
    }

    /// One end is nearly always the requester, which is at hand.
    fn by_gid(&self, gid: Gid) -> Option<&'a EndPort> {
        let is_own = gid.guid() == self.requester.port.guid && self.directory.is_local(gid);
        if is_own { Some(self.requester.port) } else { self.directory.by_any_gid(self.sources.registry, gid) }
    }

    /// The ports that one end of a path can be.
    #[inline]
    fn ends(&self, gid: Option<Gid>, lid: Option<Lid>) -> Result<&'a [EndPort], Status> {
        let port = match (gid.map(|gid| self.by_gid(gid)), lid.map(|lid| self.directory.by_lid(lid))) {
            (None, None) => return Ok(self.directory.ports()),
            (Some(Some(one)), Some(Some(other))) if one.id != other.id => {
                // Another answer than for ports that do not exist would tell that these do.
                let are_seen = self.requester.port.sees(one) && self.requester.port.sees(other);
                return if are_seen { Err(Status::INVALID_REQUEST) } else { Ok(&[]) };
            }
            (Some(port), Some(other)) => port.and(other),
            (Some(port), None) | (None, Some(port)) => port,
        };
        Ok(port.map(slice::from_ref).unwrap_or_default())
    }

    fn group_path(&self, finder: &Finder<'_>, mgid: Gid, sources: &[EndPort]) -> Option<PathRecord> {
        let (registry, query) = (self.sources.registry, finder.query);
        let group = registry.group(mgid).filter(|group| self.requester.port.keys.holds(group.pkey))?;
        let mut path = exact_path()
            .with_dgid(mgid)
            .with_dlid(group.mlid)
            .with_flow_label(group.flow_label)
            .with_hop_limit(group.hop_limit)
            .with_traffic_class(group.traffic_class)
            .with_path_count(1)
            .with_pkey(group.pkey)
            .with_service_level(group.service_level)
            .with_mtu(group.mtu)
            .with_rate(group.rate)
            .with_packet_life(group.packet_life);
        if query.has(&PathRecord::SGID) || query.has(&PathRecord::SLID) {
            let source = sources.first().filter(|source| self.requester.port.sees(source))?;
            registry.member(mgid, source.guid)?;
            path = path
                .with_sgid(self.directory.gid(source.guid))
                .with_slid(finder.slid.unwrap_or(source.lids.base));
        }
        let compared =
            [PathRecord::DLID, PathRecord::PKEY, PathRecord::SERVICE_LEVEL, PathRecord::FLOW_LABEL];
        (query.only(&compared).filter()(&path) && group.objection(&finder.wishes).is_none()).then_some(path)
    }

    pub(super) fn multiple_paths(&self) -> Outcome {
        let query = self.request.query::<MultiPathRecord>()?;
        if !query.has(&MultiPathRecord::SOURCE_COUNT) || !query.has(&MultiPathRecord::DESTINATION_COUNT) {
            return Err(Status::TOO_FEW_COMPONENTS);
        }
        let counts = [query.record.source_count(), query.record.destination_count()].map(usize::from);
        let (gids, _) = self.request.payload()[MultiPathRecord::SIZE..].as_chunks();
        let gids = gids
            .get(..counts[0] + counts[1])
            .filter(|_| !counts.contains(&0))
            .ok_or(Status::INVALID_REQUEST)?;
        let ports = gids.iter().map(|gid| {
            let port = self.by_gid(Gid(u128::from_be_bytes(*gid)));
            port.filter(|port| self.requester.port.sees(port)).ok_or(Status::INVALID_GID)
        });
        let ports = ports.collect::<Result<Vec<_>, _>>()?;
        let (sources, destinations) = ports.split_at(counts[0]);

        let finder = Finder::new(self.directory, self.requester.port, as_path_query(&query))?;
        let count = query.given(&MultiPathRecord::PATH_COUNT, |record| record.path_count().into());
        let mut pairs: Vec<_> = matched_first(counts[0], counts[1])
            .map(|(source, destination)| finder.between(sources[source], destinations[destination]))
            .collect();
        // Every pair gives one path before any gives a second, so that the paths share as little as they can.
        let (mut paths, wanted) = (Vec::new(), count.unwrap_or(MOST_PATHS));
        while paths.len() < wanted && !pairs.is_empty() {
            pairs.retain_mut(|pair| {
                paths.len() < wanted && pair.next().map(|path| paths.push(path)).is_some()
            });
        }
        finder.unless_cut_short(self.found(paths.into_iter()))
    }
}

/// The two records give the same names to the fields that they share.
fn as_path_query(query: &Query<MultiPathRecord>) -> Query<PathRecord> {
    let (mut record, mut given) = (PathRecord::default(), Vec::<Field>::new());
    for field in query.fields() {
        if let Some(twin) = PathRecord::FIELDS.iter().find(|twin| twin.name == field.name) {
            let value: u64 = Value::read(query.record.bytes(), field.bits);
            Value::write(value, record.bytes_mut(), twin.bits.clone());
            given.push(twin.clone());
        }
    }
    Query::new(record, &given)
}

/// All pairs of indexes, starting with those that share no index with each other.
fn matched_first(rows: usize, columns: usize) -> impl Iterator<Item = (usize, usize)> {
    let matched = rows.min(columns);
    (0..matched + rows * columns).filter_map(move |index| match index.checked_sub(matched) {
        None => Some((index, index)),
        Some(other) => Some((other / columns, other % columns)).filter(|(row, column)| row != column),
    })
}

fn exact_path() -> PathRecord {
    PathRecord::default()
        .with_mtu_selector(Selector::EXACTLY)
        .with_rate_selector(Selector::EXACTLY)
        .with_packet_life_selector(Selector::EXACTLY)
}

/// Finds the paths that suit one query.
pub(super) struct Finder<'a> {
    directory: &'a Directory,
    requester: &'a EndPort,
    query: Query<PathRecord>,
    wishes: Wishes,
    slid: Option<Lid>,
    dlid: Option<Lid>,
    /// Whether a path was missed only because the sweep has not got that far.
    is_too_early: Cell<bool>,
    /// Pairs of LIDs. With an LMC, a query that no path suits tries thousands for each pair of ports.
    tried: Cell<usize>,
}

impl<'a> Finder<'a> {
    pub fn new(
        directory: &'a Directory,
        requester: &'a EndPort,
        query: Query<PathRecord>,
    ) -> Result<Self, Status> {
        if query.has(&PathRecord::SERVICE_ID_HIGH) != query.has(&PathRecord::SERVICE_ID_LOW) {
            return Err(Status::TOO_FEW_COMPONENTS);
        }
        Ok(Self {
            directory,
            requester,
            query,
            wishes: Wishes::try_from(&query)?,
            slid: query.given(&PathRecord::SLID, PathRecord::slid),
            dlid: query.given(&PathRecord::DLID, PathRecord::dlid),
            is_too_early: Cell::new(false),
            tried: Cell::new(0),
        })
    }

    fn may_try_another(&self) -> bool {
        self.tried.replace(self.tried.get() + 1) < limits::RECORDS
    }

    fn unless_cut_short(&self, outcome: Outcome) -> Outcome {
        if self.tried.get() > limits::RECORDS { Err(Status::NO_RESOURCES) } else { outcome }
    }

    pub fn between(&self, source: &EndPort, destination: &EndPort) -> impl Iterator<Item = PathRecord> {
        let terms = Terms::new(self.directory, &self.query, [source, destination]);
        let (shared, level) = (self.shared_by_all(source, destination, terms), terms.level());
        let slids = self.slid.map_or(source.lids, LidRange::single);
        let dlids = self.dlid.map_or(destination.lids, LidRange::single);
        let count = |range: LidRange| usize::from(shared.is_some()) << range.lmc.0;
        let pairs = matched_first(count(slids), count(dlids)).take_while(|_| self.may_try_another());
        pairs.filter_map(move |(row, column)| {
            let path = shared?
                .with_slid(Lid(slids.base.0 + row as u16))
                .with_dlid(Lid(dlids.base.0 + column as u16))
                .with_preference(if row == column { 0 } else { 2 });
            self.routed(path, source, destination, level)
        })
    }

    #[inline]
    pub fn pkey(&self, source: &EndPort, destination: &EndPort, terms: Terms) -> Option<PKey> {
        let is_allowed = |key: PKey| terms.level().is_none_or(|level| level.pkeys.admits(Some(key.base().0)));
        match self.query.given(&PathRecord::PKEY, PathRecord::pkey) {
            Some(pkey) => (source.keys.talk_in(&destination.keys, pkey) && is_allowed(pkey)).then_some(pkey),
            None => source.keys.shared_among(&destination.keys, is_allowed),
        }
    }

    /// The fields that do not depend on the LIDs; `None` where partitions or `terms` forbid any path.
    fn shared_by_all(&self, source: &EndPort, destination: &EndPort, terms: Terms) -> Option<PathRecord> {
        let query = &self.query;
        if !self.requester.sees(source) || !self.requester.sees(destination) {
            return None;
        }
        let pkey = self.pkey(source, destination, terms)?;
        let level =
            match (terms.service_level(), query.given(&PathRecord::SERVICE_LEVEL, PathRecord::service_level))
            {
                (Some(fixed), Some(asked)) if fixed != asked => return None,
                (fixed, asked) => fixed.or(asked),
            };
        let life = terms.level().and_then(|level| level.packet_life);
        let life = life.unwrap_or(self.directory.policy().link.subnet_timeout);
        let life = if source.id == destination.id { 0 } else { life };
        let sgid =
            query.given(&PathRecord::SGID, PathRecord::sgid).unwrap_or(self.directory.gid(source.guid));
        let guid = query.given(&PathRecord::DGID, |path| path.dgid().guid()).unwrap_or(destination.guid);
        // Only a global route header says which function of a port is meant, and a hop limit makes hosts add one.
        let has_alias = sgid.guid() != source.guid || guid != destination.guid;
        let path = exact_path()
            .with_sgid(sgid)
            .with_dgid(self.directory.gid(guid))
            .with_hop_limit(has_alias.into())
            .with_pkey(pkey)
            .with_service_level(level.unwrap_or_else(|| self.directory.service_level(pkey)))
            .with_packet_life(self.wishes.packet_life.within(life)?);
        Some(path)
    }

    fn routed(
        &self,
        path: PathRecord,
        source: &EndPort,
        destination: &EndPort,
        level: Option<&QosLevel>,
    ) -> Option<PathRecord> {
        let follow = |from, to, lid| {
            let route = self.directory.route(from, to, lid);
            self.is_too_early.set(self.is_too_early.get() || matches!(route, Err(NoRoute::Unknown)));
            route.ok().filter(|capacity| capacity.dropped_levels >> path.service_level() & 1 == 0)
        };
        let there = follow(source, destination, path.dlid())?;
        let back = follow(destination, source, path.slid());
        if back.is_none() && self.query.given(&PathRecord::REVERSIBLE, PathRecord::reversible) == Some(true) {
            return None;
        }
        let mut capacity = there.and(source.capacity).and(destination.capacity);
        if let Some(level) = level {
            capacity.mtu = level.mtu.map_or(capacity.mtu, |limit| capacity.mtu.min(limit));
            capacity.rate = level.rate.map_or(capacity.rate, |limit| capacity.rate.slower(limit));
        }
        // A connection uses one MTU both ways, and the way back may take other links.
        let mtu = back.map_or(capacity.mtu, |back| capacity.mtu.min(back.mtu));
        // No packet is slowed to suit a wish for an exact rate.
        let tries = if self.wishes.rate.selector == Selector::EXACTLY { 1 } else { usize::MAX };
        let rates = rates_from(capacity.rate, self.directory.policy())
            .filter(|&rate| source.knows(rate) && destination.knows(rate));
        let rate = rates.take(tries).find(|&rate| self.wishes.rate.admits(rate))?;
        Some(path.with_reversible(back.is_some()).with_mtu(self.wishes.mtu.within(mtu)?).with_rate(rate))
    }
}
