//! `weft isolation`.

use anyhow::ensure;
use weft_api::v1;

use super::connect;
use super::output::{count, table, word};
use crate::Global;

#[derive(clap::Args)]
#[command(after_help = "It exits with 1 if there is a hole.\n\nExample:\n  weft isolation 0x10")]
pub struct Arguments {
    /// The partition's key
    pkey: String,
}

impl Arguments {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let request = v1::GetIsolationRequest { name: self.pkey.clone() };
        let verdict = connect(global).await?.partitions().get_isolation(request).await?.into_inner();
        global.show(&verdict, |verdict| match verdict.isolated {
            true => format!(
                "Isolated: no host but its {} and Weft's workers can reach them.\n\
                 Every host's switch port enforces its keys, and every port hides an M_Key of its own.",
                count(verdict.member_count, "member")
            ),
            false => {
                let row = |hole: &v1::Hole| [word(hole.kind()), format!("{}; {}", hole.cause, hole.remedy)];
                table(["Hole", "Cause and remedy"], verdict.holes.iter().map(row))
            }
        })?;
        ensure!(verdict.isolated, "partition {} is not isolated", self.pkey);
        Ok(())
    }
}
