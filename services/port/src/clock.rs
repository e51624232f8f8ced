//! The time on which write deadlines run.

use std::time::Duration;

use tokio::time::Instant;

#[derive(Clone, Copy, Debug)]
pub struct Clock(Option<Instant>);

impl Clock {
    /// CLOCK_BOOTTIME. Unlike the clock behind `Instant`, it runs on while the machine is suspended, as a lease does.
    pub const fn boot_time() -> Self {
        Self(None)
    }

    /// Tokio's clock, which a simulation pauses.
    pub fn tokio() -> Self {
        Self(Some(Instant::now()))
    }

    /// The time since this clock's origin.
    pub fn now(&self) -> Duration {
        self.0.map_or_else(since_boot, |origin| origin.elapsed())
    }
}

#[allow(unsafe_code)]
fn since_boot() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid timespec for the length of the call.
    let result = unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    assert_eq!(result, 0, "Linux has had CLOCK_BOOTTIME since 2.6.39");
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
