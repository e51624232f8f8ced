//! Tunes the C library's allocator.

/// glibc gives each thread an arena of its own, and memory that is free in one serves no other. Tasks move between
/// threads, so every arena would grow to hold the largest job. With fewer than one for each core, threads wait.
#[cfg(target_env = "gnu")]
#[allow(unsafe_code)]
pub fn limit_arenas() {
    let arenas = std::thread::available_parallelism().map_or(1, usize::from);
    // SAFETY: the call takes two numbers, and is made before any other thread runs.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, arenas as libc::c_int) };
}

#[cfg(not(target_env = "gnu"))]
pub fn limit_arenas() {}
