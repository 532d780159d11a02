//! Where each origin leaves a report of what it is doing, so that any of them can show the whole.

use std::time::Duration;

use async_trait::async_trait;

use super::StoreResult;

/// Both the LiveTier and the Ledger keep one, so that the reports outlast an outage of either.
#[async_trait]
pub trait Roster: Send + Sync {
    /// Replaces an origin's report, and removes those that are older than `life`.
    async fn check_in(&self, origin: &str, report: &[u8], life: Duration) -> StoreResult<()>;

    async fn roll_call(&self) -> StoreResult<Vec<CheckIn>>;
}

#[derive(Debug)]
pub struct CheckIn {
    pub origin: String,
    /// By the store's clock.
    pub age_ms: i64,
    pub report: Vec<u8>,
}

/// The case of both conformance suites. A store that serves one origin alone keeps nothing.
#[cfg(test)]
pub async fn check(roster: &dyn Roster, is_shared: bool) {
    const LONG: Duration = Duration::from_secs(600);
    let reports = async || {
        let mut all = roster.roll_call().await.unwrap();
        assert!(all.iter().all(|each| (0..60_000).contains(&each.age_ms)), "{all:?}");
        all.sort_by(|a, b| a.origin.cmp(&b.origin));
        Vec::from_iter(all.into_iter().map(|each| each.report))
    };
    for (origin, report) in [("a", &b"old"[..]), ("b", b"\0\xff'"), ("a", b"new")] {
        roster.check_in(origin, report, LONG).await.unwrap();
    }
    assert_eq!(reports().await, [&b"new"[..], b"\0\xff'"][..2 * usize::from(is_shared)]);
    while roster.roll_call().await.unwrap().iter().any(|each| each.age_ms < 3) {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    roster.check_in("c", b"last", Duration::from_millis(1)).await.unwrap();
    assert_eq!(reports().await, [b"last"][..usize::from(is_shared)]);
}
