//! The merge rule. Every tier keeps one register per (subject, user) and merges by it, which is what makes
//! retries, replays, reloads and repairs safe.

use serde::{Deserialize, Serialize};

/// What a like says besides "yes": which of its namespace's reactions it is, and how many times over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value(u16);

impl Value {
    /// The first reaction, once. It takes no room in any store.
    pub const PLAIN: Self = Self(0);

    /// An amount is at least 1.
    pub const fn new(reaction: u8, amount: u8) -> Self {
        Self(u16::from_be_bytes([reaction, amount.saturating_sub(1)]))
    }

    pub fn from_code(code: u16) -> Self {
        Self(code)
    }

    /// `reaction × 256 + amount − 1`, which orders values as they compare.
    pub fn code(self) -> u16 {
        self.0
    }

    pub fn reaction(self) -> u8 {
        self.0.to_be_bytes()[0]
    }

    pub fn amount(self) -> u8 {
        self.0.to_be_bytes()[1].saturating_add(1)
    }
}

/// Whether a user likes a subject, with which value, and since which version.
///
/// The higher version wins; on a tie the unlike; and then the higher value. The first two are one integer, the
/// *stamp*: `version × 2`, plus 1 for an unlike. With versions in microseconds a stamp stays exact in Lua's doubles
/// until the year 2112.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "u128", into = "u128")]
pub struct Register {
    stamp: u64,
    value: Value,
}

/// The value goes above the stamp, so that as a varint a plain register is its stamp and nothing more.
impl From<Register> for u128 {
    fn from(register: Register) -> Self {
        Self::from(register.value.0) << 64 | Self::from(register.stamp)
    }
}

impl From<u128> for Register {
    fn from(number: u128) -> Self {
        Self::from_stamp(number as u64).with(Value((number >> 64) as u16))
    }
}

impl Register {
    pub fn new(liked: bool, version: u64) -> Self {
        Self::from_stamp(version << 1 | u64::from(!liked))
    }

    /// A like of this value, or with `None` an unlike.
    pub fn saying(said: Option<Value>, version: u64) -> Self {
        Self::new(said.is_some(), version).with(said.unwrap_or_default())
    }

    pub fn from_stamp(stamp: u64) -> Self {
        Self { stamp, value: Value::PLAIN }
    }

    /// An unlike has no value.
    pub fn with(self, value: Value) -> Self {
        if self.liked() { Self { value, ..self } } else { self }
    }

    pub fn stamp(self) -> u64 {
        self.stamp
    }

    pub fn value(self) -> Value {
        self.value
    }

    pub fn liked(self) -> bool {
        self.stamp & 1 == 0
    }

    /// `None` for an unlike.
    pub fn said(self) -> Option<Value> {
        self.liked().then_some(self.value)
    }

    pub fn version(self) -> u64 {
        self.stamp >> 1
    }

    /// For a call that is still being waited on: the register that makes it win over `stored`, if `stored`
    /// came from a clock that is ahead and says something else.
    pub fn restamped_over(self, stored: Self) -> Option<Self> {
        let differs = (stored.liked(), stored.value) != (self.liked(), self.value);
        (stored > self && differs).then(|| Self::new(self.liked(), stored.version() + 1).with(self.value))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn registers() -> impl Strategy<Value = Register> {
        (any::<bool>(), 0..6u64, 0..2u8, 1..3u8).prop_map(|(liked, version, reaction, amount)| {
            Register::new(liked, version).with(Value::new(reaction, amount))
        })
    }

    #[test]
    fn the_higher_version_wins_and_on_a_tie_the_unlike() {
        assert!(Register::new(true, 8).max(Register::new(false, 7)).liked());
        assert!(!Register::new(true, 7).max(Register::new(false, 7)).liked());
    }

    #[test]
    fn between_likes_of_one_version_the_higher_value_wins() {
        let like = |reaction, amount| Register::new(true, 7).with(Value::new(reaction, amount));
        assert!([like(0, 1), like(0, 100), like(1, 1), Register::new(false, 7), Register::new(true, 8)].is_sorted());
        assert_eq!(like(0, 1), Register::new(true, 7));
        assert_eq!(u128::from(like(2, 5)), 0x0204_0000_0000_0000_000e);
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
            let merged = stored.max(call.restamped_over(stored).unwrap_or(call));
            prop_assert_eq!((merged.liked(), merged.value()), (call.liked(), call.value()));
        }
    }
}
