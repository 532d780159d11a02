//! Wall-clock time, and the versions that are drawn from it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub fn now_us() -> u64 {
    #[cfg(test)]
    if let Some(now_us) = super::simulation::host_time_us() {
        return now_us;
    }
    machine_us()
}

/// The same, except in a simulation, where each origin's clock is off from this one.
pub fn machine_us() -> u64 {
    #[cfg(test)]
    if let Some(now_us) = super::simulation::true_time_us() {
        return now_us;
    }
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as u64)
}

pub fn now_ms() -> u64 {
    now_us() / 1_000
}

pub fn now_seconds() -> u64 {
    now_us() / 1_000_000
}

pub fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

pub fn timestamp(unix_us: u64) -> jiff::Timestamp {
    jiff::Timestamp::from_microsecond(unix_us as i64).unwrap_or_default()
}

/// The time in microseconds, but higher at every call, even when the clock is set back.
pub fn next_version() -> u64 {
    #[cfg(test)]
    if let Some(version) = super::simulation::next_version() {
        return version;
    }
    static LAST: AtomicU64 = AtomicU64::new(0);
    let now = now_us();
    let next = |last: u64| now.max(last + 1);
    next(LAST.update(Relaxed, Relaxed, next))
}
