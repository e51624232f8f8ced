//! Generates the services that only Weft's own processes use.

use std::io;
use std::path::{Path, PathBuf};

const ROOT: &str = "../../proto";

fn main() -> io::Result<()> {
    // A release embeds the console, and the compiler notices no file that is new.
    if std::env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_none() {
        println!("cargo::rerun-if-changed=../../console/site");
    }
    let mut files = Vec::new();
    for package in ["weft/agent", "weft/peer"] {
        let directory = Path::new(ROOT).join(package);
        println!("cargo::rerun-if-changed={}", directory.display());
        collect(&directory, &mut files)?;
    }
    if files.is_empty() {
        return Ok(());
    }
    tonic_prost_build::configure().emit_rerun_if_changed(false).compile_protos(&files, &[ROOT.into()])
}

fn collect(directory: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in directory.read_dir()? {
        let path = entry?.path();
        if path.is_dir() {
            collect(&path, files)?;
        } else if path.extension().is_some_and(|extension| extension == "proto") {
            files.push(path);
        }
    }
    Ok(())
}
