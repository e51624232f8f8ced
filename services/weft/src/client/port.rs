//! `port`, `drain` and `undrain`.

use clap::{ArgGroup, Args, Subcommand};
use weft_api::v1::{self, PortSettings};

use super::change::Care;
use super::output::{self, fields, list, unless_zero, when, word};
use super::{connect, report_change};
use crate::Global;

const EXAMPLES: &str = "\
A port is named by its GUID or LID, or by its node's GUID, LID or description with /NUMBER.

Examples:
  weft port show leaf-3/7
  weft port disable leaf-3/19 --dry-run
  weft port set 0x0002c90300001200/7 --mtu 2048 --speeds HDR,EDR
  weft port set leaf-3/7 --mtu any";

#[derive(Subcommand)]
pub enum Command {
    /// Show, enable, disable, reset or limit one port
    #[command(subcommand, after_help = EXAMPLES)]
    Port(Action),
    /// Move routes away from a link or a whole switch
    #[command(after_help = "Examples:\n  weft drain leaf-3/19\n  weft drain spine-2 --dry-run")]
    Drain(Target),
    /// Let routes use a drained link or switch again
    #[command(after_help = "Example:\n  weft undrain spine-2")]
    Undrain(Target),
}

#[derive(Subcommand)]
pub enum Action {
    /// Show all that is known of a port
    Show {
        /// A GUID, a LID, or NODE/NUMBER
        port: String,
    },
    /// Turn a port on
    Enable(Target),
    /// Turn a port off, and keep it so
    Disable(Target),
    /// Take a link down, so that it trains again
    Reset(Target),
    /// Limit a link's MTU, lanes, widths or speeds; `any` lifts a limit
    Set {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        limits: Limits,
    },
    /// Forget all settings of a port; a disabled one stays off until it is enabled
    Clear(Target),
}

#[derive(Args)]
pub struct Target {
    /// A GUID, a LID, or NODE/NUMBER
    port: String,
    #[command(flatten)]
    care: Care,
}

#[derive(Args)]
#[group(skip)]
#[command(group = ArgGroup::new("limits").required(true).multiple(true).args(["mtu", "vls", "widths", "speeds"]))]
pub struct Limits {
    /// The largest MTU: 256, 512, 1024, 2048 or 4096
    #[arg(long, value_name = "BYTES", value_parser = limit)]
    mtu: Option<u32>,
    /// The most data lanes: 1, 2, 4, 8 or 15
    #[arg(long, value_name = "COUNT", value_parser = limit)]
    vls: Option<u32>,
    /// The widths to train to, of 1x, 2x, 4x, 8x and 12x
    #[arg(long, value_delimiter = ',', value_parser = limit)]
    widths: Vec<u32>,
    /// The speeds to train to, of SDR, DDR, QDR, FDR, EDR, HDR, NDR and XDR
    #[arg(long, value_delimiter = ',')]
    speeds: Vec<String>,
}

/// The API writes "no limit" as 0.
fn limit(text: &str) -> Result<u32, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "any" => Ok(0),
        text => text
            .trim_end_matches('x')
            .parse()
            .ok()
            .filter(|&number| number > 0)
            .ok_or("give a number, or `any`"),
    }
}

impl Limits {
    fn into_update(self) -> (PortSettings, Vec<&'static str>) {
        let given = [
            ("settings.mtu_bytes", self.mtu.is_some()),
            ("settings.operational_vls", self.vls.is_some()),
            ("settings.widths", !self.widths.is_empty()),
            ("settings.speeds", !self.speeds.is_empty()),
        ];
        let any_speed = self.speeds.iter().any(|speed| speed.eq_ignore_ascii_case("any"));
        let settings = PortSettings {
            mtu_bytes: self.mtu.unwrap_or(0),
            operational_vls: self.vls.unwrap_or(0),
            widths: if self.widths.contains(&0) { Vec::new() } else { self.widths },
            speeds: if any_speed { Vec::new() } else { self.speeds },
            ..PortSettings::default()
        };
        (settings, given.into_iter().filter_map(|(path, is_given)| is_given.then_some(path)).collect())
    }
}

impl Command {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let mut fabric = connect(global).await?.fabric();
        let drained =
            |drained| (PortSettings { drained, ..PortSettings::default() }, vec!["settings.drained"]);
        let enabled = |is_on| {
            (PortSettings { enabled: Some(is_on), ..PortSettings::default() }, vec!["settings.enabled"])
        };
        // A host that is disabled leaves the fabric, and its name with it.
        let mut switch_port = None;
        let (Target { port: name, care }, (settings, paths)) = match self {
            Self::Port(Action::Show { port: name }) => {
                let found = fabric.get_port(v1::GetPortRequest { name }).await?.into_inner();
                return global.show(&found.port.unwrap_or_default(), describe);
            }
            Self::Port(Action::Reset(Target { port: name, care })) => {
                let request = v1::ResetPortRequest { name, validate_only: care.dry_run, force: care.force };
                let change = fabric.reset_port(request).await?.into_inner().change;
                return report_change(global, &change.unwrap_or_default(), care.dry_run);
            }
            Self::Drain(target) => (target, drained(true)),
            Self::Undrain(target) => (target, drained(false)),
            Self::Port(Action::Enable(target)) => (target, enabled(true)),
            Self::Port(Action::Disable(target)) => {
                let found = fabric.get_port(v1::GetPortRequest { name: target.port.clone() }).await;
                let port = found.ok().and_then(|found| found.into_inner().port).unwrap_or_default();
                switch_port = port.peer.clone().filter(|_| port.node_kind() != v1::NodeKind::Switch);
                (target, enabled(false))
            }
            Self::Port(Action::Set { target, limits }) => (target, limits.into_update()),
            Self::Port(Action::Clear(target)) => (target, (PortSettings::default(), vec!["settings"])),
        };
        let mut request = v1::UpdatePortRequest {
            port: Some(v1::Port { name, settings: Some(settings), ..Default::default() }),
            update_mask: None,
            validate_only: care.dry_run,
            force: care.force,
        };
        request.update_mask.get_or_insert_default().paths.extend(paths.into_iter().map(str::to_owned));
        report_change(
            global,
            &fabric.update_port(request).await?.into_inner().change.unwrap_or_default(),
            care.dry_run,
        )?;
        match switch_port.filter(|_| !care.dry_run && !global.json) {
            Some(port) => {
                global.print(format_args!("To undo it: weft port enable {}/{}", port.node_guid, port.number))
            }
            None => Ok(()),
        }
    }
}

/// Without a link, the physical state says more.
pub fn state(port: &v1::Port) -> String {
    if port.state() == v1::PortState::Down { word(port.physical_state()) } else { word(port.state()) }
}

pub fn settings(port: &v1::Port) -> String {
    let settings = port.settings.clone().unwrap_or_default();
    let parts = [
        when(settings.enabled == Some(true), "enabled"),
        when(settings.enabled == Some(false), "disabled"),
        when(settings.drained, "drained"),
        when(settings.mtu_bytes != 0, &format!("MTU {}", settings.mtu_bytes)),
        when(settings.operational_vls != 0, &output::count(settings.operational_vls, "VL")),
        widths(&settings.widths).replace(", ", " or "),
        settings.speeds.join(" or "),
    ];
    list(parts.iter().filter(|part| !part.is_empty()))
}

fn widths(lanes: &[u32]) -> String {
    list(lanes.iter().map(|lanes| format!("{lanes}x")))
}

fn describe(port: &v1::Port) -> String {
    fields([
        ("Port", output::port_name(&port.node_display_name, &port.node_guid, port.number)),
        ("Node GUID", port.node_guid.clone()),
        ("Port GUID", port.guid.clone()),
        ("LID", unless_zero(port.lid)),
        ("LMC", unless_zero(port.lmc)),
        ("State", word(port.state())),
        ("Physical state", word(port.physical_state())),
        ("Peer", output::reference(&port.peer)),
        ("Link", output::signalling(port.width, &port.speed, port.rate_mbps)),
        ("MTU", unless_zero(port.mtu_bytes)),
        ("VLs", unless_zero(port.operational_vls)),
        ("Supported widths", widths(&port.supported_widths)),
        ("Enabled widths", widths(&port.enabled_widths)),
        ("Supported speeds", list(&port.supported_speeds)),
        ("Enabled speeds", list(&port.enabled_speeds)),
        ("P_Keys", list(&port.pkeys)),
        ("Settings", settings(port)),
    ])
}
