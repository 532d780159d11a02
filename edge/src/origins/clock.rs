//! An origin's clock, as seen from the edge.

use std::cell::Cell;

/// For how long a reading is trusted.
const TRUSTED_MS: u64 = 10 * 60_000;
/// Two clocks drift apart by less than 1 ms in this time.
const MS_PER_DRIFT: u64 = 10_000;
/// Added to the latest time, so that drift, small steps and the way to the origin never date a prompt batch back.
const MARGIN_MS: u64 = 100;

/// By how much the origin's clock is ahead of the edge's.
#[derive(Clone, Copy)]
struct Reading {
    least_ms: i64,
    taken_ms: u64,
    most_ms: i64,
    most_taken_ms: u64,
}

impl Reading {
    fn most_at(&self, edge_ms: u64) -> i64 {
        self.most_ms.saturating_add_unsigned(edge_ms.saturating_sub(self.most_taken_ms) / MS_PER_DRIFT)
    }
}

#[derive(Default)]
pub struct Clock(Cell<Option<Reading>>);

impl Clock {
    /// The origin's clock showed `origin_ms` at some moment between `sent_ms` and `received_ms`.
    pub fn learn(&self, origin_ms: u64, sent_ms: u64, received_ms: u64) {
        let ahead_of = |edge_ms: u64| origin_ms.wrapping_sub(edge_ms).cast_signed();
        let (least_ms, most_ms) = (ahead_of(received_ms), ahead_of(sent_ms));
        let mut reading = Reading { least_ms, taken_ms: received_ms, most_ms, most_taken_ms: received_ms };
        // A slow call says little, and must not spoil what a quick one showed.
        if let Some(known) = self.0.get() {
            if (least_ms..=most_ms).contains(&known.least_ms) {
                reading.least_ms = known.least_ms;
            }
            if (least_ms..most_ms).contains(&known.most_at(received_ms)) {
                (reading.most_ms, reading.most_taken_ms) = (known.most_ms, known.most_taken_ms);
            }
        }
        self.0.set(Some(reading));
    }

    /// What the origin's clock shows, at least, when the edge's shows `edge_ms`. A deadline by this has passed at the
    /// origin when the edge stops waiting.
    pub fn earliest_at(&self, edge_ms: u64) -> Option<u64> {
        let reading = self.0.get().filter(|reading| edge_ms < reading.taken_ms + TRUSTED_MS)?;
        Some(edge_ms.saturating_add_signed(reading.least_ms))
    }

    /// What it shows at most. A click dated by this is later than all that the origin had stamped before it was made.
    pub fn latest_at(&self, edge_ms: u64) -> Option<u64> {
        Some((edge_ms + MARGIN_MS).saturating_add_signed(self.0.get()?.most_at(edge_ms)))
    }

    /// How far apart the two ends of the reading are.
    pub fn blur_ms(&self) -> u64 {
        self.0.get().map_or(u64::MAX, |reading| reading.most_ms.abs_diff(reading.least_ms))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_sharpest_reading_and_follows_a_step() {
        let clock = Clock::default();
        assert_eq!(clock.earliest_at(0), None);
        clock.learn(5_005, 1_000, 1_010);
        assert_eq!(clock.earliest_at(2_000), Some(5_995));
        clock.learn(6_005, 2_000, 4_000);
        assert_eq!(clock.earliest_at(4_000), Some(7_995));
        clock.learn(105, 5_000, 5_010);
        assert_eq!(clock.earliest_at(6_000), Some(1_095));
        assert_eq!(clock.earliest_at(5_010 + TRUSTED_MS), None);
    }

    #[test]
    fn the_latest_time_errs_late_and_allows_for_drift() {
        let clock = Clock::default();
        clock.learn(5_005, 1_000, 1_010);
        clock.learn(7_000, 2_000, 4_000);
        assert_eq!((clock.latest_at(2_000), clock.blur_ms()), (Some(6_005 + MARGIN_MS), 10));
        assert_eq!(clock.latest_at(501_010), Some(505_015 + 50 + MARGIN_MS));
        clock.learn(20_005, 5_000, 5_010);
        assert_eq!(clock.latest_at(6_000), Some(21_005 + MARGIN_MS));
    }
}
