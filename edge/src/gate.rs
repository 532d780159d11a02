//! A bound on how much work may wait at once.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use seawall_shared::problem::Problem;

/// Longer than any wait.
const PERIOD_MS: u64 = 15_000;

/// The runtime can end a request without dropping its values. So work is counted by the period in which it entered,
/// and a place that was never given back is forgotten two periods later.
pub struct Gate {
    limit: usize,
    period: Cell<u64>,
    current: RefCell<Rc<Cell<usize>>>,
    previous: RefCell<Rc<Cell<usize>>>,
}

/// Places inside a [`Gate`], given back on drop.
pub struct Pass {
    taken: Rc<Cell<usize>>,
    places: usize,
}

impl Gate {
    pub fn new(limit: usize) -> Self {
        Self { limit, period: Cell::new(0), current: RefCell::default(), previous: RefCell::default() }
    }

    pub fn enter(&self, places: usize, now_ms: u64) -> Result<Pass, Problem> {
        let period = (now_ms / PERIOD_MS).max(self.period.get());
        for _ in 0..(period - self.period.replace(period)).min(2) {
            self.previous.replace(self.current.take());
        }
        let taken = Rc::clone(&self.current.borrow());
        if taken.get() + self.previous.borrow().get() + places > self.limit {
            return Err(Problem::unavailable("too many requests are waiting at the edge"));
        }
        taken.set(taken.get() + places);
        Ok(Pass { taken, places })
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.taken.set(self.taken.get() - self.places);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_gate_refuses_until_a_pass_is_dropped() {
        let gate = Gate::new(3);
        let pass = gate.enter(2, PERIOD_MS - 1).unwrap();
        assert_eq!(gate.enter(2, PERIOD_MS).err().unwrap().status, 503);
        drop(pass);
        assert!(gate.enter(3, PERIOD_MS).is_ok());
    }

    #[test]
    fn a_lost_pass_is_forgotten() {
        let gate = Gate::new(1);
        std::mem::forget(gate.enter(1, 0));
        assert!(gate.enter(1, 2 * PERIOD_MS - 1).is_err());
        assert!(gate.enter(1, 2 * PERIOD_MS).is_ok());
    }
}
