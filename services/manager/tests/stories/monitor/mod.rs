//! What a master watches beside its sweeps, and what of it outlasts that master.

mod cabling;
mod counters;
mod history;
