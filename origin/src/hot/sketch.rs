//! Finds the most frequent keys of a sliding window in fixed memory, however many distinct keys go by.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use seawall_shared::ids::Subject;

use crate::support::hash::HashMap;

const COUNTERS: usize = 1_024;
const KEYS_PER_PERIOD: usize = 256;
/// Threads count apart, so that they do not wait for each other.
const STRIPES: usize = 8;

/// A Misra-Gries summary: it never counts too many, and misses at most one read in `COUNTERS` of all that it saw.
#[derive(Default)]
struct Summary(HashMap<Subject, u64>);

impl Summary {
    /// Returns the subject's count.
    fn add(&mut self, subject: &Subject, mut reads: u64) -> u64 {
        if let Some(count) = self.0.get_mut(subject) {
            *count += reads;
            return *count;
        }
        if self.0.len() >= COUNTERS {
            let least = self.0.values().copied().fold(reads, u64::min);
            self.0.retain(|_, count| {
                *count -= least;
                *count > 0
            });
            reads -= least;
        }
        if reads > 0 {
            self.0.insert(subject.clone(), reads);
        }
        reads
    }
}

struct Period {
    length: Duration,
    reads: Vec<(Subject, u64)>,
}

pub struct Sketch {
    window: Duration,
    stripes: [Mutex<Summary>; STRIPES],
    periods: Mutex<VecDeque<Period>>,
}

impl Sketch {
    pub fn new(window: Duration) -> Self {
        Self { window, stripes: Default::default(), periods: Mutex::default() }
    }

    pub fn add<'a>(&self, reads: impl Iterator<Item = (&'a Subject, u64)>) {
        self.add_and_tell(reads, |_, _| {});
    }

    /// Tells how often this thread has counted each of them in this period.
    pub fn add_and_tell<'a>(&self, reads: impl Iterator<Item = (&'a Subject, u64)>, tell: impl Fn(&Subject, u64)) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static STRIPE: usize = THREADS.fetch_add(1, Relaxed) % STRIPES);
        let mut summary = self.stripes[STRIPE.with(|stripe| *stripe)].lock();
        reads.for_each(|(subject, reads)| tell(subject, summary.add(subject, reads)));
    }

    /// Closes a period that lasted `length`, and adds the window's reads a second to `rates`.
    pub fn advance(&self, length: Duration, rates: &mut HashMap<Subject, f64>) {
        let mut merged = HashMap::<Subject, u64>::default();
        for stripe in &self.stripes {
            let summary = std::mem::take(&mut *stripe.lock());
            summary.0.into_iter().for_each(|(subject, reads)| *merged.entry(subject).or_default() += reads);
        }
        let mut periods = self.periods.lock();
        periods.push_front(Period { length, reads: largest(merged.into_iter().collect(), KEYS_PER_PERIOD) });

        let mut covered = Duration::ZERO;
        periods.retain(|period| {
            let is_needed = covered < self.window;
            covered += if is_needed { period.length } else { Duration::ZERO };
            is_needed
        });
        let seconds = covered.max(self.window).as_secs_f64();
        for (subject, reads) in periods.iter().flat_map(|period| &period.reads) {
            *rates.entry(subject.clone()).or_default() += *reads as f64 / seconds;
        }
    }
}

pub fn largest(mut counts: Vec<(Subject, u64)>, most: usize) -> Vec<(Subject, u64)> {
    if counts.len() > most {
        counts.select_nth_unstable_by_key(most, |(_, count)| std::cmp::Reverse(*count));
        counts.truncate(most);
        counts.shrink_to_fit();
    }
    counts
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SLICE: Duration = Duration::from_millis(50);

    fn subject(number: u32) -> Subject {
        Subject::parse("n", &number.to_string()).unwrap()
    }

    fn rate_after_slice(sketch: &Sketch, key: &Subject) -> u64 {
        let mut rates = HashMap::default();
        sketch.advance(SLICE, &mut rates);
        rates.get(key).map_or(0, |rate| rate.round() as u64)
    }

    #[test]
    fn reads_leave_the_window_as_it_slides() {
        let sketch = Sketch::new(4 * SLICE);
        sketch.add([(&subject(1), 200)].into_iter());
        assert_eq!([(); 5].map(|()| rate_after_slice(&sketch, &subject(1))), [1_000, 1_000, 1_000, 1_000, 0]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 8, ..crate::support::seeded() })]

        #[test]
        fn a_hot_key_stands_out_from_any_number_of_others(seed: u64, one_in in 2..100u32) {
            let (mut random, mut summary, mut hot_reads) = (fastrand::Rng::with_seed(seed), Summary::default(), 0);
            for _ in 0..30_000 {
                let is_hot = random.u32(..one_in) == 0;
                hot_reads += u64::from(is_hot);
                summary.add(&subject(if is_hot { 0 } else { random.u32(1..) }), 1);
                prop_assert!(summary.0.len() <= COUNTERS);
            }
            prop_assert!((hot_reads - 30..=hot_reads).contains(&summary.0[&subject(0)]));
        }
    }
}
