//! When likes were made, just finely enough to count those of the last hour, day, week and month.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Tally, format};
use crate::support::StoreResult;

/// Time is counted in ticks of six minutes since 1970.
pub const TICK_US: u64 = 360_000_000;
/// A like that is dated further ahead, as only an import can do, is in no window.
const MOST_TICKS_AHEAD: u64 = 240;
const VALUE_BITS: u32 = 37;
const HIGHEST_VALUE: i64 = (1 << (VALUE_BITS - 1)) - 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Window {
    Hour,
    Day,
    Week,
    Month,
}

impl Window {
    pub const ALL: [Self; 4] = [Self::Hour, Self::Day, Self::Week, Self::Month];

    pub fn name(self) -> &'static str {
        ["1h", "24h", "7d", "30d"][self as usize]
    }

    /// The ticks by which its start moves: at most a tenth of its length, and a multiple of the shorter windows' steps.
    pub fn step(self) -> u64 {
        [1, 24, 168, 672][self as usize]
    }

    /// Its first tick.
    pub fn start(self, now_us: u64) -> u64 {
        let length = [10, 240, 1_680, 7_200][self as usize];
        (now_us / TICK_US).saturating_sub(length) / self.step() * self.step()
    }

    /// The ranks of each step in which a subject's last like can lie. The last is for a clock that is ahead.
    pub fn ranks(self, now_us: u64) -> impl Iterator<Item = Range<u64>> {
        let steps = self.start(now_us) / self.step()..=now_us / TICK_US / self.step() + 1;
        steps.map(|step| step << VALUE_BITS..(step + 1) << VALUE_BITS)
    }
}

/// The times of the likes that buckets hold.
pub fn bucketed_us(now_us: u64) -> Range<u64> {
    Window::Month.start(now_us) * TICK_US..(now_us / TICK_US + MOST_TICKS_AHEAD) * TICK_US
}

/// The step of a rank's last like.
pub fn step_of(rank: u64) -> u64 {
    rank >> VALUE_BITS
}

/// The most that the subject of a rank can be worth in its window, until it gets another like.
pub fn bound_of(rank: u64) -> i64 {
    HIGHEST_VALUE - (rank % (1 << VALUE_BITS)) as i64
}

/// The rank in the same step of a subject that can be worth this much.
pub fn with_bound(rank: u64, bound: i64) -> u64 {
    step_of(rank) << VALUE_BITS | (HIGHEST_VALUE - bound) as u64
}

/// The likes that stand, by the first tick of the bucket in which they were made. Buckets grow with age, as the
/// windows' steps do, so there are about 50 at most. They only add up, so a like that one clock has put in a wide bucket
/// and another takes out of a narrow one is gone as soon as both clocks agree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Buckets(BTreeMap<u64, Tally>);

impl Buckets {
    pub fn decode(bytes: Option<&[u8]>) -> StoreResult<Self> {
        Ok(bytes.map(format::decode).transpose()?.unwrap_or_default())
    }

    pub fn encoded(&self) -> Option<Vec<u8>> {
        (!self.0.is_empty()).then(|| format::encode(self))
    }

    /// The tally of the bucket for a like's time, if it has one. The buckets must have been aged to the same present.
    pub fn at(&mut self, at_us: u64, now_us: u64) -> Option<&mut Tally> {
        let bucket = bucket_of(at_us / TICK_US, now_us).filter(|_| at_us < bucketed_us(now_us).end)?;
        Some(self.0.entry(bucket).or_default())
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(tick, tally)| self.0.entry(*tick).or_default().add(tally));
    }

    /// Joins the buckets that have grown old, and drops those that are empty or in no window.
    pub fn age(&mut self, now_us: u64) {
        for (tick, tally) in std::mem::take(&mut self.0) {
            if let Some(bucket) = bucket_of(tick, now_us) {
                self.0.entry(bucket).or_default().add(&tally);
            }
        }
        self.0.retain(|_, tally| *tally != Tally::default());
    }

    pub fn within(&self, window: Window, now_us: u64) -> Tally {
        let mut sum = Tally::default();
        self.0.range(window.start(now_us)..).for_each(|(_, tally)| sum.add(tally));
        sum
    }

    /// The likes since a tick.
    pub fn likes_since(&self, tick: u64) -> i64 {
        self.0.range(tick..).map(|(_, tally)| tally.likes).sum()
    }

    /// For each window, where an index should hold the subject: under the step of its last like, and there by the most
    /// that it will be worth as its buckets leave, highest first. So time alone changes no rank. It is 0 with no like.
    pub fn ranks(&self, now_us: u64, worth: impl Fn(&Tally) -> i64) -> [u64; 4] {
        Window::ALL.map(|window| {
            let (mut sum, mut last, mut most) = (Tally::default(), None, -HIGHEST_VALUE);
            for (tick, tally) in self.0.range(window.start(now_us)..).rev() {
                sum.add(tally);
                if sum.likes > 0 {
                    (last, most) = (last.or(Some(*tick)), worth(&sum).clamp(most, HIGHEST_VALUE));
                }
            }
            let step = last.map(|tick| tick.min(now_us / TICK_US + 1) / window.step());
            step.map_or(0, |step| with_bound(step << VALUE_BITS, most))
        })
    }
}

fn bucket_of(tick: u64, now_us: u64) -> Option<u64> {
    let window = Window::ALL.into_iter().find(|window| tick >= window.start(now_us))?;
    Some(tick / window.step() * window.step())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use seawall_shared::register::Value;

    use super::*;

    const HOUR_US: u64 = 3_600_000_000;
    const START_US: u64 = 1_800_000_000_000_000;

    fn add(buckets: &mut Buckets, at_us: u64, now_us: u64, likes: i64) {
        buckets.age(now_us);
        buckets.at(at_us, now_us).into_iter().for_each(|tally| tally.add_likes(Value::PLAIN, likes));
    }

    #[test]
    fn the_stored_forms_are_pinned() {
        let mut buckets = Buckets::default();
        add(&mut buckets, START_US, START_US, 3);
        assert_eq!(buckets.encoded().unwrap(), b"\x01\x01\xc0\x96\xb1\x02\x06\x00");
        assert_eq!(buckets.ranks(START_US, |tally| tally.likes)[0], 5_000_000 << 37 | ((1 << 36) - 4));
    }

    #[test]
    fn a_like_of_every_minute_takes_few_buckets_which_all_expire() {
        let mut buckets = Buckets::default();
        for now_us in (START_US..START_US + 40 * 24 * HOUR_US).step_by(HOUR_US as usize / 20) {
            add(&mut buckets, now_us, now_us, 1);
            assert!(buckets.0.len() <= 45);
        }
        buckets.age(START_US + 74 * 24 * HOUR_US);
        assert_eq!(buckets.encoded(), None);
    }

    proptest! {
        #![proptest_config(crate::support::seeded())]

        #[test]
        fn a_window_has_the_likes_that_stand_and_its_rank_bounds_it(
            steps in prop::collection::vec((0..20u32, any::<bool>(), any::<prop::sample::Index>()), 1..40),
            later_us in 0..3 * HOUR_US,
        ) {
            let (mut buckets, mut standing, mut now_us) = (Buckets::default(), Vec::new(), START_US);
            for (pause, is_unlike, which) in steps {
                now_us += 1_000_000 << pause;
                match is_unlike && !standing.is_empty() {
                    true => add(&mut buckets, standing.swap_remove(which.index(standing.len())), now_us, -1),
                    false => (add(&mut buckets, now_us, now_us, 1), standing.push(now_us)).0,
                }
            }
            let (ranks, now_us) = (buckets.ranks(now_us, |tally| tally.likes), now_us + later_us);
            for ((window, hours), rank) in Window::ALL.into_iter().zip([1, 24, 168, 720]).zip(ranks) {
                let since = |age_us| standing.iter().filter(|at_us| now_us - **at_us <= age_us).count() as i64;
                let likes = buckets.within(window, now_us).likes;
                prop_assert!((since(hours * HOUR_US)..=since(hours * HOUR_US / 10 * 11)).contains(&likes));
                let is_indexed = window.ranks(now_us).any(|ranks| ranks.contains(&rank));
                prop_assert!(likes == 0 || is_indexed && bound_of(rank) >= likes);
            }
        }
    }
}
