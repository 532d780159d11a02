//! A bound on how much work may be in progress at once.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use seawall_shared::problem::Problem;

/// Longer than any wait.
const PERIOD_MS: u64 = 15_000;

/// The runtime can end a request without dropping its values. So work is counted by the period in which it entered,
/// and a place that was never given back is forgotten two periods later.
pub struct Semaphore {
    limit: usize,
    period: Cell<u64>,
    current: RefCell<Rc<Cell<usize>>>,
    previous: RefCell<Rc<Cell<usize>>>,
}

/// Places in a [`Semaphore`], given back on drop.
pub struct Permit {
    taken: Rc<Cell<usize>>,
    places: usize,
}

impl Semaphore {
    pub fn new(limit: usize) -> Self {
        Self { limit, period: Cell::new(0), current: RefCell::default(), previous: RefCell::default() }
    }

    pub fn try_acquire(&self, places: usize, now_ms: u64) -> Result<Permit, Problem> {
        let period = (now_ms / PERIOD_MS).max(self.period.get());
        for _ in 0..(period - self.period.replace(period)).min(2) {
            self.previous.replace(self.current.take());
        }
        let taken = Rc::clone(&self.current.borrow());
        if taken.get() + self.previous.borrow().get() + places > self.limit {
            return Err(Problem::unavailable("too many requests are waiting at the edge"));
        }
        taken.set(taken.get() + places);
        Ok(Permit { taken, places })
    }
}

impl Permit {
    pub fn shrink_to(&mut self, places: usize) {
        let freed = self.places.saturating_sub(places);
        self.places -= freed;
        self.taken.set(self.taken.get() - freed);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_semaphore_refuses_until_a_permit_is_dropped() {
        let semaphore = Semaphore::new(3);
        let permit = semaphore.try_acquire(2, PERIOD_MS - 1).unwrap();
        assert_eq!(semaphore.try_acquire(2, PERIOD_MS).err().unwrap().status, 503);
        drop(permit);
        assert!(semaphore.try_acquire(3, PERIOD_MS).is_ok());
    }

    #[test]
    fn a_lost_permit_is_forgotten() {
        let semaphore = Semaphore::new(1);
        std::mem::forget(semaphore.try_acquire(1, 0));
        assert!(semaphore.try_acquire(1, 2 * PERIOD_MS - 1).is_err());
        assert!(semaphore.try_acquire(1, 2 * PERIOD_MS).is_ok());
    }
}
