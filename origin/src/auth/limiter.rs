//! Rate limits, counted by each origin for itself in a table of fixed size.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::time::Instant;

use parking_lot::Mutex;
use seawall_shared::problem::Problem;

use crate::config::Rate;

const STRIPES: usize = 16;
const CALLERS_PER_STRIPE: usize = 14_000;

/// A caller's window opens with their first call.
struct Window {
    opened_at: Instant,
    calls: u32,
}

pub struct Limiter {
    pub rate: Rate,
    what: &'static str,
    /// Callers are kept as keyed hashes: nobody can aim at another's count, and a long name takes no more room.
    hasher: RandomState,
    stripes: [Mutex<HashMap<u64, Window, foldhash::fast::RandomState>>; STRIPES],
}

impl Limiter {
    pub fn new(rate: Rate, what: &'static str) -> Self {
        Self { rate, what, hasher: RandomState::new(), stripes: Default::default() }
    }

    pub fn count(&self, caller: impl Hash) -> Result<(), Problem> {
        self.count_at(caller, Instant::now())
    }

    fn count_at(&self, caller: impl Hash, now: Instant) -> Result<(), Problem> {
        let (hash, Rate { count, per }) = (self.hasher.hash_one(caller), self.rate);
        let mut windows = self.stripes[hash as usize % STRIPES].lock();
        if windows.len() >= CALLERS_PER_STRIPE {
            // In a crowd, those who are furthest from their limit are forgotten first.
            let mut least_calls = 0;
            while windows.len() > CALLERS_PER_STRIPE / 2 {
                windows.retain(|_, window| now - window.opened_at < per && u64::from(window.calls) > least_calls);
                least_calls = 2 * least_calls + 1;
            }
        }
        let window = windows.entry(hash).or_insert(Window { opened_at: now, calls: 0 });
        if now - window.opened_at >= per {
            *window = Window { opened_at: now, calls: 0 };
        }
        if window.calls >= count.get() {
            return Err(Problem::new(429, format!("too many {}: the limit is {count} in {per:?}", self.what)));
        }
        window.calls += 1;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_limit_holds_through_a_crowd_and_ends_with_its_window() {
        let (per, now) = (Duration::from_secs(10), Instant::now());
        let limiter = Limiter::new(Rate { count: 3.try_into().unwrap(), per }, "likes");
        assert_eq!([(); 4].map(|()| limiter.count_at(0, now).is_ok()), [true, true, true, false]);
        assert!((1..300_000).all(|caller| limiter.count_at(caller, now).is_ok()));
        assert!(limiter.stripes.iter().all(|stripe| stripe.lock().len() <= CALLERS_PER_STRIPE));
        assert_eq!(limiter.count_at(0, now).unwrap_err().detail, "too many likes: the limit is 3 in 10s");
        assert!(limiter.count_at(0, now + per).is_ok());
    }
}
