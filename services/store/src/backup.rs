//! All of a subnet's state as one JSON document, which any store can take back.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use weft_fabric::cabling::Cabling;
use weft_fabric::text::TextError;
use weft_fabric::{LaneMap, LidMap, LidOwner, LidRange, Policy};
use weft_mad::{Lid, Lmc, PortGuid};
use weft_sa::Record;

use crate::{
    Change, Entry, Mastership, Result, SCHEMA_VERSION, Seen, Store, StoreError, Stored, Writer, keys, records,
};

/// What the master key holds during a restore.
const RESTORER: &[u8] = b"restore";
const RESTORER_TTL: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
struct Header {
    weft_backup: u32,
}

#[derive(Serialize, Deserialize)]
struct Document {
    /// The schema's version, since the records are those of the store.
    weft_backup: u32,
    #[serde(deserialize_with = "Option::deserialize")]
    policy: Option<Policy>,
    lids: Vec<Assignment>,
    registry: Vec<Record>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lanes: Option<LaneMap>,
    #[serde(default, skip_serializing_if = "Cabling::is_empty")]
    cables: Cabling,
}

#[derive(Serialize, Deserialize)]
struct Assignment {
    port: PortGuid,
    virtual_port: u16,
    base: Lid,
    lmc: Lmc,
}

/// All that a backup holds.
pub async fn load(store: &dyn Store) -> Result<Stored> {
    let mut stored = crate::load(store).await?;
    if stored.policy.as_ref().is_some_and(|policy| policy.keys.m_key_per_port) {
        stored.cables = crate::load_seen(store).await?.cabling;
    }
    Ok(stored)
}

/// The text holds the fabric's keys.
pub fn format(stored: &Stored) -> Vec<u8> {
    let lids = stored.lids.iter().map(|(&LidOwner { port, virtual_port }, &LidRange { base, lmc })| {
        Assignment { port, virtual_port, base, lmc }
    });
    let mut text = records::encode(&Document {
        weft_backup: SCHEMA_VERSION,
        policy: stored.policy.clone(),
        lids: lids.collect(),
        registry: stored.registry.records().collect(),
        lanes: (!stored.lanes.rows().is_empty()).then(|| stored.lanes.clone()),
        cables: stored.cables.clone(),
    });
    text.push(b'\n');
    text
}

/// Checks everything, so that a bad file is refused before a store is touched.
pub fn parse(text: &str) -> Result<Stored, TextError> {
    let Header { weft_backup: version } =
        serde_json::from_str(text).map_err(|error| malformed(&error, "this is no backup"))?;
    keys::check_version(version).map_err(|error| TextError::whole(error.to_string()))?;
    let document = document(text)?;
    if let Some(policy) = &document.policy {
        policy.validate().map_err(|error| TextError::whole(format!("its policy is invalid: {error}")))?;
    }
    for record in &document.registry {
        records::check_registration(record).map_err(|fault| {
            TextError::whole(format!("{} is wrong: {fault}; correct or remove that entry", record.key()))
        })?;
    }
    Ok(Stored {
        lids: lid_map(document.lids)?,
        policy: document.policy,
        registry: document.registry.into_iter().collect(),
        lanes: document.lanes.unwrap_or_default(),
        cables: document.cables,
        adopt_live_lids: true,
        ..Stored::default()
    })
}

/// A field that is not known, be it misspelt or from a later release, would be lost in silence.
fn document(text: &str) -> Result<Document, TextError> {
    let (mut json, mut unknown) = (serde_json::Deserializer::from_str(text), None);
    let mut note = |path: serde_ignored::Path<'_>| {
        unknown.get_or_insert_with(|| path.to_string().replace(".?", ""));
    };
    let document = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&mut json, &mut note));
    if let Some(path) = unknown {
        return Err(TextError::whole(format!(
            "this weft knows no field {path:.200}; use the release that wrote the backup, or correct that field"
        )));
    }
    document.map_err(|error| {
        let path = error.path().to_string();
        let place = if path == "." { "the backup" } else { &path };
        malformed(error.inner(), &format!("{place:.200} is incomplete or has a wrong value"))
    })
}

/// Unless it is about syntax, the parser's own message may quote a value, which could be a key.
fn malformed(error: &serde_json::Error, fault: &str) -> TextError {
    let cause = if error.is_eof() {
        "the backup ends too early; use a complete copy".into()
    } else if error.is_syntax() {
        format!("this is no backup, since it is not JSON ({error}); use a file as `weft backup` wrote it")
    } else {
        format!("{fault} (column {}); use a file as `weft backup` wrote it", error.column())
    };
    TextError::at(error.line().max(1), cause)
}

fn lid_map(mut assignments: Vec<Assignment>) -> Result<LidMap, TextError> {
    assignments.sort_by_key(|assignment| assignment.base);
    let (mut lids, mut highest) = (LidMap::new(), Lid::NONE);
    for Assignment { port, virtual_port, base, lmc } in assignments {
        let range = LidRange { base, lmc };
        let fault = if !range.is_valid() {
            "starts no range of unicast LIDs"
        } else if base <= highest {
            "belongs to another port too"
        } else if lids.insert(LidOwner { port, virtual_port }, range).is_some() {
            "is that port's second"
        } else {
            highest = range.last();
            continue;
        };
        return Err(TextError::whole(format!("LID {base} of {port} {fault}; correct or remove that entry")));
    }
    Ok(lids)
}

/// Puts `state` into a store that no worker uses, and which is empty unless `replace` is set. Until it has
/// finished, the store cannot be loaded. Returns what [`differences`] gives for the state that was replaced.
pub async fn restore(store: Arc<dyn Store>, state: &Stored, replace: bool) -> Result<Vec<String>> {
    let mastership = Mastership::new(store.clone());
    let workers: Vec<_> = mastership.members().await?.into_iter().map(|member| member.name).collect();
    if !workers.is_empty() {
        return Err(StoreError::Refused(format!("workers use this store: {workers:?}; stop them first")));
    }
    let lease = store.grant(RESTORER_TTL).await?;
    let work = async {
        let master = mastership.campaign(lease.id, RESTORER.to_vec()).await?;
        if master.lease != lease.id {
            let cause =
                "a master or another restore holds this store; stop it, and wait for its lease to end";
            return Err(StoreError::Refused(cause.into()));
        }
        let entries = store.list(keys::STATE).await?.entries;
        if !replace && holds_state(&entries) {
            let cause = "this store already holds a subnet's state; back that up, then add --replace";
            return Err(StoreError::Refused(cause.into()));
        }
        let mut policy = state.policy.clone();
        if let (Some(policy), Ok(Some(replaced))) = (&mut policy, records::policy::read_settings(&entries)) {
            // The ports hold that state's M_Key.
            policy.keys.remember(&replaced.keys);
        }
        write(&mastership.writer(&master), policy.as_ref(), state).await?;
        Ok(compare(&entries, state))
    };
    let renew = async {
        // Whether the lease has lasted is for the guarded writes to find out.
        loop {
            tokio::time::sleep(lease.ttl / 4).await;
            store.keep_alive(lease.id).await.ok();
        }
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        never = renew => never,
    };
    // Failing that, it runs out.
    store.revoke(lease.id).await.ok();
    outcome.map_err(|error| if error == StoreError::Deposed { StoreError::Restoring } else { error })
}

/// What restoring `state` would change in a store, a line each. Keys are named, but never shown.
pub async fn differences(store: &dyn Store, state: &Stored) -> Result<Vec<String>> {
    let (_, listing) = futures::try_join!(keys::check_schema(store), store.list(keys::STATE))?;
    Ok(compare(&listing.entries, state))
}

fn compare(entries: &[Entry], state: &Stored) -> Vec<String> {
    let mut lines = match (records::policy::read(entries), &state.policy) {
        (Ok(None), _) => Vec::new(),
        (Ok(Some((old, _))), Some(new)) => [old.differences(new), old.member_differences(new)].concat(),
        (Ok(Some(_)), None) => vec!["policy: removed with its keys, since the backup has none".to_owned()],
        (Err(_), _) => vec!["policy: the stored one is damaged, and cannot be compared".to_owned()],
    };
    let lids = entries.iter().filter(|entry| entry.key.starts_with(keys::LIDS)).flat_map(records::lids::read);
    let moved = lids.filter(|(owner, range)| state.lids.get(owner) != Some(range)).count();
    lines.extend((moved > 0).then(|| format!("stored LIDs: {moved} changed or removed")));
    lines
}

fn holds_state(entries: &[Entry]) -> bool {
    entries.iter().all(|entry| entry.key != keys::RESTORING)
        && entries.iter().any(|entry| entry.key != keys::ADOPT_LIVE_LIDS)
}

/// The old policy stays until the new one is whole, so that a restore which is run again still finds its M_Keys.
async fn write(writer: &Writer, policy: Option<&Policy>, state: &Stored) -> Result<()> {
    let cleared = [keys::LIDS, keys::REGISTRY].into_iter().chain(policy.is_none().then_some(keys::POLICY));
    let mut begin: Vec<_> = cleared.map(|key| Change::DeletePrefix(key.into())).collect();
    begin.extend([keys::RESTORING, keys::ADOPT_LIVE_LIDS].map(|key| Change::put(key, "true")));
    writer.commit(&begin).await?;
    writer
        .put_lids(&state.lids.iter().map(|(&owner, &range)| (owner, Some(range))).collect::<Vec<_>>())
        .await?;
    if let Some(policy) = policy {
        writer.put_policy(None, policy).await?;
    }
    writer.put_lanes(None, &state.lanes).await?;
    writer.put_seen(&Seen::default(), &Seen { cabling: state.cables.clone(), ..Seen::default() }).await?;
    writer.put_registry(&state.registry.records().map(weft_sa::Change::Put).collect::<Vec<_>>()).await?;
    writer
        .commit(&[keys::RESTORING, keys::UNWRITTEN, keys::GIVEN].map(|key| Change::Delete(key.into())))
        .await
}
