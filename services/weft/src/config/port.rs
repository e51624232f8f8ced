//! Which of this machine's ports to use.

use weft_mad::PortGuid;
use weft_port::umad::Selector;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Port")]
pub struct PortArgs {
    /// The adapter, such as mlx5_0 [default: the first with a usable port]
    #[arg(long, value_name = "NAME")]
    pub device: Option<String>,
    // Not `--port`: Kubernetes sets WEFT_PORT in every pod beside a Service named weft.
    /// The port's number on the adapter
    #[arg(long, value_name = "N")]
    pub port_number: Option<u8>,
    /// The port with this GUID
    #[arg(long, value_name = "GUID")]
    pub port_guid: Option<PortGuid>,
}

impl PortArgs {
    pub fn selector(&self) -> Selector {
        Selector { device: self.device.clone(), port: self.port_number, guid: self.port_guid }
    }
}
