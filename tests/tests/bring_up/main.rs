//! `weft serve` on ibsim through the real libibumad, judged by what the diagnostic tools read back.

mod fabrics;
mod refusals;
