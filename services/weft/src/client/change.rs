//! The flags and the output of the commands that change something.

use anyhow::ensure;
use weft_api::v1;
use weft_mad::printable;

use super::output::{self, count};
use crate::Global;

/// A plan for a terminal names this many writes and hosts. JSON has more.
const LINES: usize = 40;

#[derive(Clone, Copy, clap::Args)]
pub struct DryRun {
    /// Show what would be written, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Care {
    /// Show what would be written, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Go ahead even if hosts would be cut off or renumbered, or left with few uplinks
    #[arg(long)]
    pub force: bool,
}

/// For a call that waits: it fails unless the fabric shows the change, since a script may pull a cable next.
pub fn report_change(global: &Global, change: &v1::Change, dry_run: bool) -> anyhow::Result<()> {
    global.show(change, |change| describe_change(change, dry_run))?;
    if dry_run { Ok(()) } else { require_applied(change) }
}

pub fn require_applied(change: &v1::Change) -> anyhow::Result<()> {
    let reasons = printable(&change.unmet.join("; "));
    ensure!(change.applied, "the change is stored, but the fabric does not show it: {reasons}");
    Ok(())
}

pub fn describe_change(change: &v1::Change, dry_run: bool) -> String {
    let summary = printable(&change.summary);
    let plan = change.plan.clone().unwrap_or_default();
    if dry_run {
        return format!("Dry run: {summary}\n{}", describe_plan(&plan));
    }
    let verdict = match (change.changed, change.applied) {
        _ if !change.unmet.is_empty() => "Stored",
        (false, _) => "Already so",
        (true, true) => "Done",
        (true, false) => "Stored",
    };
    let sweep = change.sweep.as_ref().filter(|sweep| sweep.smps > 0);
    let cost = sweep.map(|sweep| format!(" ({})", output::sweep(sweep))).unwrap_or_default();
    let lines = [format!("{verdict}: {summary}{cost}")].into_iter().chain(some("Cut off:", &plan.cut_off));
    lines.chain(uplinks(&plan)).collect::<Vec<_>>().join("\n")
}

/// Of the leaf that is left with the smallest share.
fn uplinks(plan: &v1::Plan) -> Option<String> {
    let (v1::Uplinks { display_name, left, total, .. }, others) = plan.uplinks.split_first()?;
    let others =
        output::when(!others.is_empty(), &format!("; no less at the {} others that lose some", others.len()));
    let share = 100 * left / total.max(&1);
    Some(format!("Uplinks left: {left} of {total} ({share}%) at {}{others}", printable(display_name)))
}

pub fn describe_plan(plan: &v1::Plan) -> String {
    let totals = [
        (plan.port_writes, "port write"),
        (plan.pkey_blocks, "P_Key block"),
        (plan.lft_blocks, "forwarding block"),
        (plan.mft_blocks, "multicast block"),
        (plan.switch_writes, "switch write"),
        (plan.lids_changed, "changed LID"),
        (plan.links_reset, "link reset"),
    ];
    let totals = output::list(
        totals.iter().filter(|(number, _)| *number > 0).map(|&(number, noun)| count(number, noun)),
    );
    let lines = [format!("Plan: {}", if totals.is_empty() { "nothing to write" } else { &totals })]
        .into_iter()
        .chain(some(" ", plan.steps.iter().map(|step| &step.description)))
        .chain(some("Would cut off:", &plan.cut_off))
        .chain(uplinks(plan))
        .chain(some("Problem:", plan.problems.iter().map(|problem| &problem.message)));
    lines.collect::<Vec<_>>().join("\n")
}

fn some<'a>(label: &str, lines: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let mut lines: Vec<_> =
        lines.into_iter().take(LINES + 1).map(|line| format!("{label} {}", printable(line))).collect();
    if let Some(last) = lines.get_mut(LINES) {
        *last = format!("{label} and more, which --json lists");
    }
    lines
}
