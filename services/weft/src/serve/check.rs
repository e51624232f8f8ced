//! `weft check-config`: reads the files that a worker would, and changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::bail;
use serde::Serialize;
use weft_fabric::Policy;
use weft_fabric::opensm::conf::{Setting, Verdict};
use weft_fabric::opensm::guid2lid;
use weft_fabric::policy::Partition;
use weft_mad::{Lid, NodeGuid, PKey, PortGuid};

use crate::Global;
use crate::config::{FileArgs, PolicyArgs};

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    file: FileArgs,
    /// A guid2lid file of OpenSM's
    #[arg(long, value_name = "FILE")]
    guid2lid: Option<PathBuf>,
    /// Fail if one of the files has a setting that is not supported
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    policy: PolicyArgs,
}

#[derive(Serialize)]
struct Findings {
    /// Those of opensm.conf.
    settings: Vec<Setting>,
    /// What the partitions file and the QoS policy ask for and will not get.
    remarks: Vec<String>,
    #[serde(skip)]
    has_qos: bool,
    /// From the default policy.
    differences: Vec<String>,
    /// Those of the file.
    partitions: BTreeMap<PKey, Partition>,
    /// The first and last LID of each port.
    lids: BTreeMap<PortGuid, (Lid, Lid)>,
    /// How many rules the QoS policy has, with its default.
    qos_rules: usize,
    roots: BTreeSet<NodeGuid>,
    node_names: BTreeMap<NodeGuid, String>,
}

impl Check {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        let configured = self.policy.load()?;
        let lids = self.guid2lid.as_deref().map(guid2lid::read).transpose()?.unwrap_or_default();
        let mut policy = configured.policy;
        let partitions = policy.file_partitions.take().unwrap_or_default();
        let findings = Findings {
            settings: configured.opensm.settings,
            remarks: configured.remarks,
            has_qos: policy.qos.is_some(),
            partitions: partitions.iter().map(|(&key, partition)| (key, partition.clone())).collect(),
            qos_rules: policy.qos_policy.as_ref().map_or(0, |policy| policy.rules.len()),
            roots: std::mem::take(&mut policy.routing.roots),
            node_names: std::mem::take(&mut *policy.node_names),
            differences: Policy::default().differences(&policy),
            lids: lids.iter().map(|(owner, range)| (owner.port, (range.base, range.last()))).collect(),
        };
        global.show(&findings, Findings::describe)?;
        if self.strict && !findings.is_all_supported() {
            bail!("some settings are not supported; remove those that the fabric can do without");
        }
        Ok(())
    }
}

impl Findings {
    fn is_all_supported(&self) -> bool {
        self.remarks.is_empty() && self.settings.iter().all(|setting| setting.verdict != Verdict::Unsupported)
    }

    /// What needs a decision comes last, where a terminal leaves it in view.
    fn describe(&self) -> String {
        let settings = |verdict| {
            self.settings
                .iter()
                .filter(move |setting| setting.verdict == verdict)
                .map(describe_setting)
                .collect()
        };
        let sections: [(&str, Vec<String>); 6] = [
            ("Irrelevant settings of opensm.conf", settings(Verdict::Irrelevant)),
            ("Applied settings of opensm.conf", settings(Verdict::Applied)),
            ("Policy that differs from the default", self.differences.clone()),
            (
                "Partitions",
                self.partitions.iter().map(|entry| describe_partition(entry, self.has_qos)).collect(),
            ),
            ("Unsupported settings of opensm.conf", settings(Verdict::Unsupported)),
            ("Unsupported in the other files", self.remarks.clone()),
        ];
        let mut text = String::new();
        for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
            text += &format!("{title} ({}):\n  {}\n\n", lines.len(), lines.join("\n  "));
        }
        if let Some(highest) = self.lids.values().map(|&(_, last)| last).max() {
            text += &format!("guid2lid has {} ports, with LIDs up to {highest}.\n\n", self.lids.len());
        }
        for (count, what) in [
            (self.qos_rules, "QoS rules"),
            (self.roots.len(), "Root switches"),
            (self.node_names.len(), "Named nodes"),
        ] {
            text.extend((count > 0).then(|| format!("{what}: {count}\n\n")));
        }
        text + match self.is_all_supported() {
            true => "The configuration is valid.",
            false => {
                "The configuration is valid, but the fabric would lack what the unsupported settings give."
            }
        }
    }
}

fn describe_setting(Setting { line, key, reason, .. }: &Setting) -> String {
    let place = line.map_or_else(|| "implied".to_owned(), |line| format!("line {line}"));
    format!("{place:<10} {key}{}{reason}", if reason.is_empty() { "" } else { ": " })
}

fn describe_partition((key, partition): (&PKey, &Partition), has_qos: bool) -> String {
    let Partition { name, members, parameters, groups, .. } = partition;
    let mut parts = vec![format!("members listed: {}", members.len())];
    parts
        .extend(partition.ipoib.then(|| format!("IPoIB with MTU {} at {}", parameters.mtu, parameters.rate)));
    parts.extend(match parameters.service_level {
        0 => None,
        level if has_qos => Some(format!("SL {level}")),
        level => Some(format!("SL 0 (its sl={level} counts only with --qos)")),
    });
    parts.extend((!groups.is_empty()).then(|| format!("further groups: {}", groups.len())));
    format!("{key} {name:?}, {}", parts.join(", "))
}
