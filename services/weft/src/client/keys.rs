//! `weft keys`: the subnet's secrets, for an admin.

use weft_api::v1;

use super::connect;
use super::output::table;
use crate::Global;

pub const EXAMPLES: &str = "\
Examples:
  weft keys
  (umask 077; weft keys sa > sa-key)    The SA_Key alone, in the form of a key file
  weft keys m --port leaf-3             What `smpquery -y` needs for that switch";

#[derive(clap::Args)]
pub struct Arguments {
    /// Print only this key's value
    key: Option<Key>,
    /// Show the M_Key that this port or switch holds, where each has its own
    #[arg(long)]
    port: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Key {
    M,
    Sm,
    Sa,
}

/// As text, since many readers of JSON would round a number of 64 bits.
#[derive(serde::Serialize)]
struct Keys {
    m_key: String,
    sm_key: String,
    sa_key: String,
}

impl Arguments {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let keys = connect(global)
            .await?
            .subnet()
            .reveal_keys(v1::RevealKeysRequest { port: self.port.unwrap_or_default() })
            .await?
            .into_inner();
        let [m_key, sm_key, sa_key] =
            [keys.m_key, keys.sm_key, keys.sa_key].map(|key| format!("{key:#018x}"));
        match self.key {
            Some(Key::M) => global.show(&m_key, String::clone),
            Some(Key::Sm) => global.show(&sm_key, String::clone),
            Some(Key::Sa) => global.show(&sa_key, String::clone),
            None => global.show(&Keys { m_key, sm_key, sa_key }, |keys| {
                let rows = [("M_Key", &keys.m_key), ("SM_Key", &keys.sm_key), ("SA_Key", &keys.sa_key)];
                table(["Key", "Value"], rows.map(|(name, value)| [name.to_owned(), value.clone()]))
            }),
        }
    }
}
