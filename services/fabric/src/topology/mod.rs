//! Topology files, generated fabrics and exports.
