//! Fabrics that are no trees: routing on several lanes beside OpenSM's `dfsssp`, and repairs beside a cold start.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, ensure};
use weft_fabric::{PortId, topology};
use weft_tests::table::{Table, seconds};
use weft_tests::{Ibsim, Process};

use crate::compare::merits;
use crate::settings;
use crate::usage::{peak_megabytes, processor_time};
use crate::wire::Watch;

/// Every generated fabric has it.
const MANAGER: &str = "host-0";
const CABLES: usize = 10;
/// In OpenSM's log, when `dfsssp` needs more lanes than the links have.
const OUT_OF_LANES: &str = "ERR AD25";

#[derive(clap::Args)]
pub struct Lanes {
    /// Generated fabrics
    #[arg(value_name = "TOPOLOGY", default_values = ["torus-432", "dragonfly-1056", "irregular-512"])]
    topologies: Vec<String>,
}

#[derive(clap::Args)]
pub struct Repairs {
    /// Generated fabrics
    #[arg(value_name = "TOPOLOGY", default_values = ["torus-4320"])]
    topologies: Vec<String>,
    /// Weft's engine
    #[arg(long, value_name = "ENGINE", default_value = "auto")]
    routing: String,
}

impl Lanes {
    pub fn run(self) -> anyhow::Result<()> {
        let heads = ["Fabric", "Manager", "Seconds", "Longest pause", "CPU seconds", "Peak MB", "Bandwidth"];
        let mut table = Table::new("A cold start on several lanes", heads);
        for spec in &self.topologies {
            let fabric = topology::load(spec)?;
            let mut add = |name: &str, ibsim: &Ibsim, manager: &Process, watch: Watch| {
                let work = watch.until_rest(manager)?;
                let (processor, peak) = (seconds(processor_time(manager)?), peak_megabytes(manager)?);
                let bandwidth = if manager.log().contains(OUT_OF_LANES) {
                    "no routes: too few lanes".to_owned()
                } else {
                    ensure!(ibsim.is_active(MANAGER), "{name} left links of {spec} inactive");
                    let [bandwidth, ..] = merits(&ibsim.read_back(MANAGER))?;
                    bandwidth
                };
                let [time, pause] = [work.time, work.longest_pause].map(seconds);
                table.push([spec.clone(), name.into(), time, pause, processor, peak, bandwidth]);
                Ok(())
            };

            let ibsim = Ibsim::of(fabric.clone());
            let watch = Watch::start(&ibsim)?;
            let weft = ibsim.worker(MANAGER, &[settings::WEFT, ["--routing", "multi-lane"]].concat());
            add("Weft (multi-lane)", &ibsim, &weft.process, watch)?;
            let routing = &weft.status()["routing"];
            ensure!(routing["engine"] == "multi-lane", "another engine routed {spec}: {routing}");
            drop((weft, ibsim));

            let ibsim = Ibsim::of(fabric);
            let watch = Watch::start(&ibsim)?;
            let opensm = ibsim.opensm(MANAGER, &[&settings::opensm("dfsssp,no_fallback"), "qos TRUE"]);
            add("OpenSM (dfsssp)", &ibsim, &opensm, watch)?;
        }
        print!("{table}");
        Ok(())
    }
}

impl Repairs {
    /// No cable is put back, so each repair starts from the one before.
    pub fn run(self) -> anyhow::Result<()> {
        let heads =
            ["Fabric", "Cold start", "Median repair", "Longest repair", "Median's share", "Bandwidth after"];
        let mut table = Table::new("Ten cables are pulled, one after another", heads);
        for spec in &self.topologies {
            let fabric = topology::load(spec)?;
            let is_switch = |port: &PortId| fabric.node(port.node).is_switch();
            let trunks =
                Vec::from_iter(fabric.links().filter(|(one, other)| is_switch(one) && is_switch(other)));
            let stride = Some(trunks.len() / CABLES).filter(|&stride| stride > 1);
            let stride = stride.with_context(|| format!("{spec} has too few cables between switches"))?;

            let ibsim = Ibsim::of(fabric.clone());
            let watch = Watch::start(&ibsim)?;
            let weft = ibsim.worker(MANAGER, &[settings::WEFT, ["--routing", &self.routing]].concat());
            let cold = watch.until_rest(&weft.process)?.time;
            let mut times = Vec::<Duration>::new();
            for index in 0..CABLES {
                // Even steps could all land in one dimension of a torus.
                let (end, _) = trunks[index * stride + index % stride];
                let (switch, watch) =
                    (ibsim.id(&fabric.node(end.node).description.to_string()), Watch::start(&ibsim)?);
                writeln!(ibsim.process.stdin(), "Unlink \"{switch}\"[{}]", end.number)?;
                times.push(watch.until_rest(&weft.process)?.time);
                eprintln!("{}: {} s", fabric.describe(end), seconds(times[index]));
            }
            let [bandwidth, _, credit_loop] = merits(&ibsim.read_back(MANAGER))?;
            let is_on_lanes = weft.status()["routing"]["engine"] == "multi-lane";
            ensure!(is_on_lanes || credit_loop == "no", "the repairs of {spec} left a credit loop");

            times.sort_unstable();
            let median = (times[CABLES / 2 - 1] + times[CABLES / 2]) / 2;
            let share = format!("{:.1}%", 100.0 * median.div_duration_f64(cold));
            let [cold, median, longest] = [cold, median, times[CABLES - 1]].map(seconds);
            table.push([spec.clone(), cold, median, longest, share, bandwidth]);
        }
        print!("{table}");
        Ok(())
    }
}
