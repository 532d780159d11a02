//! An origin's clock, as seen from the edge.

use std::cell::Cell;

/// For how long a reading is trusted.
const TRUSTED_MS: u64 = 10 * 60_000;

#[derive(Clone, Copy)]
struct Reading {
    ahead_ms: i64,
    taken_ms: u64,
}

/// It errs on the early side, so a deadline by this clock has passed at the origin when the edge stops waiting.
#[derive(Default)]
pub struct Clock(Cell<Option<Reading>>);

impl Clock {
    /// The origin's clock showed `origin_ms` at some moment between `sent_ms` and `received_ms`.
    pub fn learn(&self, origin_ms: u64, sent_ms: u64, received_ms: u64) {
        let ahead_of = |edge_ms: u64| origin_ms.wrapping_sub(edge_ms).cast_signed();
        let possible = ahead_of(received_ms)..=ahead_of(sent_ms);
        // A slow call says little, and must not spoil what a quick one showed.
        let kept = self.0.get().map(|reading| reading.ahead_ms).filter(|ahead_ms| possible.contains(ahead_ms));
        self.0.set(Some(Reading { ahead_ms: kept.unwrap_or(*possible.start()), taken_ms: received_ms }));
    }

    /// What the origin's clock shows, at least, when the edge's shows `edge_ms`.
    pub fn at(&self, edge_ms: u64) -> Option<u64> {
        let reading = self.0.get().filter(|reading| edge_ms < reading.taken_ms + TRUSTED_MS)?;
        Some(edge_ms.saturating_add_signed(reading.ahead_ms))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_sharpest_reading_and_follows_a_step() {
        let clock = Clock::default();
        assert_eq!(clock.at(0), None);
        clock.learn(5_005, 1_000, 1_010);
        assert_eq!(clock.at(2_000), Some(5_995));
        clock.learn(6_005, 2_000, 4_000);
        assert_eq!(clock.at(4_000), Some(7_995));
        clock.learn(105, 5_000, 5_010);
        assert_eq!(clock.at(6_000), Some(1_095));
        assert_eq!(clock.at(5_010 + TRUSTED_MS), None);
    }
}
