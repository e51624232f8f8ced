//! Whether a figure stays flat.

/// With fewer samples in a third of the run, its median means little.
const FEWEST_SAMPLES: usize = 3;

pub struct Reading {
    pub name: String,
    pub value: u64,
    /// How far the last third of the run may lie above the middle one. The first is for warming up.
    pub slack: u64,
}

#[derive(Default)]
pub struct Series(Vec<Vec<Reading>>);

impl Series {
    pub fn record(&mut self, readings: Vec<Reading>) {
        self.0.push(readings);
    }

    pub fn latest(&self) -> String {
        let readings = self.0.last().into_iter().flatten();
        Vec::from_iter(readings.map(|reading| format!("{} {}", reading.name, reading.value))).join(", ")
    }

    /// Prints each figure's median in each third of the run, and says whether all are flat.
    pub fn judge(&self) -> bool {
        let third = self.0.len() / 3;
        assert!(third >= FEWEST_SAMPLES, "{} rounds are too few to judge; run for longer", self.0.len());
        println!("{:24}{:>10}{:>10}{:>10}{:>10}", "", "first", "middle", "last", "slack");
        let mut is_flat = true;
        for (index, Reading { name, slack, .. }) in self.0[0].iter().enumerate() {
            let [last, middle, first] = [0, 1, 2].map(|from_end| {
                let samples = self.0.iter().rev().skip(from_end * third).take(third);
                let mut values = Vec::from_iter(samples.map(|readings| readings[index].value));
                *values.select_nth_unstable(third / 2).1
            });
            let grows = last > middle + slack;
            println!(
                "{name:24}{first:10}{middle:10}{last:10}{slack:10}  {}",
                if grows { "GROWS" } else { "flat" }
            );
            is_flat &= !grows;
        }
        is_flat
    }
}
