//! How old a value may be. Age travels with a value from tier to tier, so lifetimes never add up.

/// The ages, in milliseconds, at which things happen to one kind of value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Freshness {
    /// The age given to a value just read from Redis: how far Redis may trail a write before the origins notice.
    pub redis_lag_ms: u64,
    /// How long a hot key's replica lives after it was copied from the main key.
    pub replica_life_ms: u64,
    /// The origin's memory serves it up to this age, which leaves the rest of the bound to the edge.
    pub origin_limit_ms: u64,
    /// From this age the edge refreshes it in the background.
    pub edge_refresh_ms: u64,
    /// The promise: anything older is served only in an outage, and marked stale.
    pub bound_ms: u64,
}

pub const COUNT: Freshness = Freshness {
    redis_lag_ms: 700,
    replica_life_ms: 400,
    origin_limit_ms: 1_300,
    edge_refresh_ms: 1_650,
    bound_ms: 2_000,
};

pub const ITEM: Freshness = Freshness {
    redis_lag_ms: 700,
    replica_life_ms: 1_000,
    origin_limit_ms: 2_000,
    edge_refresh_ms: 2_500,
    bound_ms: 3_000,
};

/// A cache, as `Cache-Status` (RFC 9211) names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    Redis,
    Origin,
    Region,
    Isolate,
}

impl Tier {
    fn name(self) -> &'static str {
        match self {
            Self::Redis => "seawall-redis",
            Self::Origin => "seawall-origin",
            Self::Region => "seawall-region",
            Self::Isolate => "seawall-isolate",
        }
    }

    /// This tier's member of `Cache-Status` when it answered. Members are listed from Redis outwards.
    pub fn hit(self, ttl_seconds: i64) -> String {
        format!("{}; hit; ttl={ttl_seconds}", self.name())
    }

    /// This tier's member when it had to ask the next one.
    pub fn miss(self, ttl_seconds: i64) -> String {
        format!("{}; fwd=miss; ttl={ttl_seconds}", self.name())
    }
}

impl Freshness {
    pub fn is_fresh(&self, age_ms: u64) -> bool {
        age_ms < self.bound_ms
    }

    /// Whether an outage allows a value of this age to be served at all.
    pub fn is_usable(&self, age_ms: u64, max_stale_ms: u64) -> bool {
        age_ms < self.bound_ms.saturating_add(max_stale_ms)
    }

    /// The `ttl` of `Cache-Status`: whole seconds of freshness left, and negative exactly when the value is stale.
    pub fn ttl_seconds(&self, age_ms: u64) -> i64 {
        let age_ms = i64::try_from(age_ms).unwrap_or(i64::MAX);
        (self.bound_ms as i64 - 1 - age_ms).div_euclid(1_000)
    }

    /// The `Age` header. It rounds up, so that a cache downstream stays inside the bound too.
    pub fn age_seconds(&self, age_ms: u64) -> u64 {
        age_ms.div_ceil(1_000)
    }

    /// The `Cache-Control` of a public value, which is sent together with its `Age`.
    pub fn cache_control(&self) -> String {
        format!("public, max-age={}", self.bound_ms / 1_000)
    }
}

/// The `Cache-Control` of whatever depends on the viewer, of writes and of errors.
pub const NEVER_CACHED: &str = "private, no-store";

/// The `Cache-Control` of the like button's script.
pub const BUTTON_CACHED: &str = "public, max-age=3600";

/// Whether an `If-None-Match` header names `etag`. The comparison is weak, as RFC 9110 asks.
pub fn etag_matches(if_none_match: &str, etag: &str) -> bool {
    if_none_match.split(',').map(str::trim).any(|tag| tag == "*" || tag.strip_prefix("W/").unwrap_or(tag) == etag)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_tier_leaves_time_to_the_next() {
        for rule in [COUNT, ITEM] {
            let ages = [rule.redis_lag_ms + rule.replica_life_ms, rule.origin_limit_ms, rule.edge_refresh_ms];
            assert!(ages.is_sorted() && rule.edge_refresh_ms < rule.bound_ms);
        }
    }

    #[test]
    fn etags_match_weakly_and_in_lists() {
        assert!(etag_matches("\"x\", W/\"a\"", "\"a\""));
        assert!(etag_matches("*", "\"a\""));
        assert!(!etag_matches("\"ab\"", "\"a\""));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn headers_never_promise_more_than_is_left(age_ms in prop_oneof![0..9_000u64, 1_998..2_002u64]) {
            prop_assert_eq!(COUNT.ttl_seconds(age_ms) < 0, !COUNT.is_fresh(age_ms));
            prop_assert!(COUNT.age_seconds(age_ms) * 1_000 >= age_ms);
        }
    }
}
