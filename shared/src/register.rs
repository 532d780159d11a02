//! The merge rule. Every tier keeps one register per (subject, user) and merges by it, which is what makes
//! retries, replays, reloads and repairs safe.

use serde::{Deserialize, Serialize};

/// Whether a user likes a subject, and since which version.
///
/// It is one integer, the *stamp*: `version × 2`, plus 1 for an unlike. So "the higher version wins, and on a
/// tie the unlike" is a plain comparison here, in Lua and in SQL. With versions in microseconds a stamp stays
/// exact in Lua's doubles until the year 2112.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Register(u64);

impl Register {
    pub fn new(liked: bool, version: u64) -> Self {
        Self(version << 1 | u64::from(!liked))
    }

    pub fn from_stamp(stamp: u64) -> Self {
        Self(stamp)
    }

    pub fn stamp(self) -> u64 {
        self.0
    }

    pub fn liked(self) -> bool {
        self.0 & 1 == 0
    }

    pub fn version(self) -> u64 {
        self.0 >> 1
    }

    /// For a call that is still being waited on: the register that makes it win over `stored`, if `stored`
    /// came from a clock that is ahead and says the opposite.
    pub fn restamped_over(self, stored: Self) -> Option<Self> {
        (stored > self && stored.liked() != self.liked()).then(|| Self::new(self.liked(), stored.version() + 1))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn registers() -> impl Strategy<Value = Register> {
        (any::<bool>(), 0..6u64).prop_map(|(liked, version)| Register::new(liked, version))
    }

    #[test]
    fn the_higher_version_wins_and_on_a_tie_the_unlike() {
        assert!(Register::new(true, 8).max(Register::new(false, 7)).liked());
        assert!(!Register::new(true, 7).max(Register::new(false, 7)).liked());
    }

    #[test]
    fn stamps_are_pinned() {
        assert_eq!(Register::new(true, 1_798_000_000_000_000).stamp(), 3_596_000_000_000_000);
        assert_eq!(Register::new(false, 1_798_000_000_000_000).stamp(), 3_596_000_000_000_001);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_waiting_call_always_gets_its_way(call in registers(), stored in registers()) {
            prop_assert_eq!(stored.max(call.restamped_over(stored).unwrap_or(call)).liked(), call.liked());
        }
    }
}
