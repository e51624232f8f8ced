//! What systemd is told. Without it, nothing is sent.

use sd_notify::NotifyState;

/// Says that the process has started, and feeds the watchdog for as long as the runtime turns and `probe` returns.
pub fn announce(probe: impl Fn() + Send + 'static) {
    let tell = |state| {
        sd_notify::notify(&[state]).inspect_err(|error| tracing::warn!("cannot tell systemd: {error}")).ok()
    };
    tell(NotifyState::Ready);
    if let Some(limit) = sd_notify::watchdog_enabled() {
        tokio::spawn(async move {
            loop {
                probe();
                tell(NotifyState::Watchdog);
                tokio::time::sleep(limit / 4).await;
            }
        });
    }
}
