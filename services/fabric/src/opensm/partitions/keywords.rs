//! The keywords of a partitions file. As in OpenSM, any prefix names one, and letter case counts.

use weft_mad::PortGuid;

use crate::opensm::words::{guid, miscased, nearest, quote};
use crate::policy::{Membership, Selector};

/// In the order in which OpenSM tries them.
pub(super) const FLAGS: [&str; 10] =
    ["mtu", "rate", "scope", "Q_Key", "TClass", "sl", "FlowLabel", "ipoib", "defmember", "indx0"];
pub(super) const GROUP_FLAGS: &[&str] = FLAGS.split_at(7).0;

/// What a word in the list of members stands for.
#[derive(Clone, Copy)]
pub(super) enum Named {
    Ports(Selector),
    /// Only NVIDIA's SM has these.
    VirtualPorts,
    Nobody,
}

const MEMBERS: [(&str, Named); 7] = [
    ("NONE", Named::Nobody),
    ("ALL", Named::Ports(Selector::All)),
    ("ALL_CAS", Named::Ports(Selector::Adapters)),
    ("ALL_SWITCHES", Named::Ports(Selector::Switches)),
    ("ALL_ROUTERS", Named::Ports(Selector::Routers)),
    ("ALL_VCAS", Named::VirtualPorts),
    ("SELF", Named::Ports(Selector::Manager)),
];

/// Whether `keyword` starts with `word`, in any letter case.
fn resembles(word: &str, keyword: &str) -> bool {
    !word.is_empty() && keyword.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
}

pub(super) fn is_group_flag(word: &str) -> bool {
    GROUP_FLAGS.iter().any(|flag| resembles(word, flag))
}

pub(super) fn flag(word: &str, known: &[&'static str]) -> Result<&'static str, String> {
    match known.iter().find(|flag| resembles(word, flag)) {
        Some(flag) if flag.starts_with(word) => Ok(flag),
        Some(flag) => Err(miscased(word, flag, "ignores this flag")),
        None => {
            let remedy = nearest(word, known.iter().copied()).map_or_else(
                || format!("use one of {}", known.join(", ")),
                |flag| format!("did you mean {flag}?"),
            );
            Err(format!("{} is not a flag; {remedy}", quote(word)))
        }
    }
}

pub(super) fn membership(word: &str) -> Result<Membership, String> {
    let known = [("full", Membership::Full), ("both", Membership::Both), ("limited", Membership::Limited)];
    match known.into_iter().find(|(name, _)| resembles(word, name)) {
        // What OpenSM does not know is limited anyway.
        Some((name, membership)) if name.starts_with(word) || membership == Membership::Limited => {
            Ok(membership)
        }
        Some((name, _)) => Err(miscased(word, name, "takes this membership for limited")),
        None => Err(format!("{} is not a membership; use full, limited or both", quote(word))),
    }
}

pub(super) fn member(word: &str) -> Result<Named, String> {
    const REJECTION: &str = "rejects the whole file for this word";
    if word.starts_with(|first: char| first.is_ascii_digit()) {
        return Ok(Named::Ports(Selector::Port(PortGuid(guid(word)?))));
    }
    let found = MEMBERS.into_iter().find(|(name, _)| resembles(word, name));
    // Shorter than this, it is more likely a file that was cut off than an abbreviation.
    match found.filter(|(name, _)| word.len() >= name.len().min("ALL_C".len())) {
        Some((name, named)) if name.starts_with(word) => Ok(named),
        Some((name, _)) => Err(miscased(word, name, REJECTION)),
        None if word != "mgid" && word.eq_ignore_ascii_case("mgid") => Err(miscased(word, "mgid", REJECTION)),
        None if FLAGS.iter().any(|flag| flag.eq_ignore_ascii_case(word)) => {
            Err(format!("{word} is a flag, not a member; put it before the ':'"))
        }
        None => Err(format!(
            "{} is not a member; use a port's GUID, ALL, ALL_CAS, ALL_SWITCHES, ALL_ROUTERS or SELF, or end the \
             partition above with ';'",
            quote(word)
        )),
    }
}
