//! The budget that keeps retries from feeding the trouble that causes them.

use std::cell::Cell;

/// What a retry costs. A first try earns 1.
const PRICE: u32 = 10;
const AT_START: u32 = 10 * PRICE;
const MOST: u32 = 50 * PRICE;

pub struct RetryBudget(Cell<u32>);

impl RetryBudget {
    pub fn new() -> Self {
        Self(Cell::new(AT_START))
    }

    pub fn earn(&self) {
        self.0.set(MOST.min(self.0.get() + 1));
    }

    pub fn spend(&self) -> bool {
        self.0.get().checked_sub(PRICE).map(|left| self.0.set(left)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_first_tries_earn_a_retry_and_savings_are_capped() {
        let budget = RetryBudget::new();
        let retries_after = |first_tries| {
            (0..first_tries).for_each(|_| budget.earn());
            (0..).take_while(|_| budget.spend()).count()
        };
        assert_eq!([0, 9, 21, 10_000].map(retries_after), [10, 0, 3, 50]);
    }
}
