//! What a tenant caller is limited to.

use weft_fabric::opensm::number;
use weft_fabric::policy::Ranges;
use weft_mad::{PKey, PortGuid};

pub const FORM: &str = "end a tenant's line with its limits, like `pkeys=0x100-0x1ff ports=0x0002c90300001235,0x0002c90300001237`";

/// The calls that show and change nothing outside a scope. REST calls are made of them.
const CALLS: &[&str] = &[
    "EventService/WatchEvents",
    "FabricService/GetNode",
    "FabricService/GetPort",
    "FabricService/ListNodes",
    "FabricService/ListPorts",
    "HostService/ListHosts",
    "PartitionService/AddMembers",
    "PartitionService/ApplyPartitions",
    "PartitionService/CreatePartition",
    "PartitionService/DeletePartition",
    "PartitionService/GetIsolation",
    "PartitionService/GetPartition",
    "PartitionService/ListPartitions",
    "PartitionService/RemoveMembers",
    "PartitionService/UpdatePartition",
    "WorkerService/GetCaller",
];
const REST_CALLS: &[&str] = &[
    "/resources/pkeys",
    "/resources/ports",
    "/resources/systems",
    "/actions/remove_guids_from_pkey",
    "/app/events",
    "/app/ufm_version",
];

pub fn admits_tenants(path: &str) -> bool {
    path.strip_prefix("/weft.v1.").is_some_and(|call| CALLS.contains(&call))
        || path.starts_with("/grpc.reflection.")
        || crate::ufm::call(path).is_some_and(|call| REST_CALLS.iter().any(|start| call.starts_with(start)))
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scope {
    /// The caller's name in the access file.
    pub tenant: String,
    pkeys: Ranges,
    ports: Ranges,
}

impl Scope {
    /// No error quotes a word, since a token may be among them by mistake.
    pub(super) fn parse(tenant: &str, words: &[&str]) -> Result<Self, String> {
        let text = words.join(" ").to_ascii_lowercase().replace(", ", ",");
        let (mut pkeys, mut ports) = (Vec::new(), Vec::new());
        for word in text.split(' ') {
            let (list, items) = match word.split_once('=') {
                Some(("pkeys", items)) => (&mut pkeys, items),
                Some(("ports", items)) => (&mut ports, items),
                _ => return Err(FORM.to_owned()),
            };
            for item in items.split(',') {
                let (first, last) = item.split_once('-').unwrap_or((item, item));
                let [first, last] =
                    [first, last].map(|it| number::<u64>(it).filter(|_| it.starts_with("0x")));
                list.push(
                    first.zip(last).ok_or("write each P_Key and GUID with 0x, and a range as FIRST-LAST")?,
                );
            }
        }
        if pkeys.is_empty() || ports.is_empty() {
            return Err(FORM.to_owned());
        } else if pkeys.iter().flat_map(|&(first, last)| [first, last]).any(|key| !(1..0x7FFF).contains(&key))
        {
            return Err(
                "a tenant's P_Keys are from 0x0001 to 0x7ffe; the default partition is everyone's".to_owned()
            );
        }
        Ok(Self { tenant: tenant.to_owned(), pkeys: pkeys.into(), ports: ports.into() })
    }

    pub fn has_key(&self, key: PKey) -> bool {
        self.pkeys.contains(key.base().0.into())
    }

    pub fn has_port(&self, port: PortGuid) -> bool {
        self.ports.contains(port.0)
    }
}
