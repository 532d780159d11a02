//! How long a value lasts in Redis, and how its copies are kept from outliving it.
//!
//! Outer tiers know only a value's age, and drop it at the bound. So one that is near its end is given the age at
//! which the bound and its end fall together.

use std::time::Duration;

use seawall_shared::freshness::ITEM;

use super::Item;
use crate::model::Policy;
use crate::support::{clock, jittered_ms};

/// A value's last moments belong to the copies at the edges: with less left than this, it counts as missing.
pub const RESERVE_MS: u64 = ITEM.bound_ms - ITEM.origin_limit_ms;
/// Longer than an origin goes without asking Redis for a promoted key, with time for a slow load.
const RELOAD_AHEAD: Duration = Duration::from_secs(10);

/// For a value that has just been loaded.
pub fn whole_ms(policy: &Policy, item: Option<&Item>) -> u64 {
    RESERVE_MS + item.map_or(clock::millis(policy.missing_ttl), |_| jittered_ms(policy.redis_ttl))
}

/// A read that finds less left than this loads the value again in the background, so a busy key never runs out.
pub fn due_ms(policy: &Policy) -> u64 {
    RESERVE_MS + clock::millis(RELOAD_AHEAD.min(policy.redis_ttl.min(policy.missing_ttl) / 4))
}

pub fn age_ms(left_ms: u64) -> u64 {
    ITEM.redis_lag_ms.max(ITEM.bound_ms.saturating_sub(left_ms))
}

/// A copy's value is always taken to have the least age when it was copied.
pub fn may_be_copied(age_ms: u64) -> bool {
    age_ms == ITEM.redis_lag_ms
}
