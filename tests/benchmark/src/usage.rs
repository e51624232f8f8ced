//! What the kernel has counted for a process.

use std::time::Duration;

use anyhow::{Context, ensure};
use weft_tests::Process;

/// Linux gives processor time in hundredths of a second, whatever its own tick.
const TICK: Duration = Duration::from_millis(10);

pub fn processor_time(process: &Process) -> anyhow::Result<Duration> {
    let text = read(process, "stat")?;
    let (_, after_name) = text.rsplit_once(") ").context("a process's stat has no name")?;
    let user_and_system = after_name.split(' ').skip(11).take(2);
    Ok(TICK * user_and_system.map(str::parse::<u32>).sum::<Result<u32, _>>()?)
}

pub fn peak_bytes(process: &Process) -> anyhow::Result<u64> {
    Ok(1024 * field(process, "status", "VmHWM:")?)
}

pub fn peak_megabytes(process: &Process) -> anyhow::Result<String> {
    Ok(format!("{:.0}", peak_bytes(process)? as f64 / 1e6))
}

pub fn read_calls(process: &Process) -> anyhow::Result<u64> {
    field(process, "io", "syscr:")
}

pub fn ensure_running(process: &Process) -> anyhow::Result<()> {
    ensure!(process.is_running(), "a program ended early, saying:\n{}", process.log());
    Ok(())
}

fn field(process: &Process, file: &str, name: &str) -> anyhow::Result<u64> {
    let text = read(process, file)?;
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    Ok(value.with_context(|| format!("/proc/{}/{file} has no {name}", process.id()))?.parse()?)
}

fn read(process: &Process, file: &str) -> anyhow::Result<String> {
    let path = format!("/proc/{}/{file}", process.id());
    std::fs::read_to_string(&path).context(path)
}
