//! Telling the LiveTier of a commit that it has missed.
//!
//! The commit's repair does that too, but no origin can read a repair while the Ledger is away, nor knows to doubt what it
//! is about unless it was late before. So the origin that made the commit keeps trying for as long as that may be so.

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::lanes::Lane;
use tokio::time::{Instant, sleep};

use crate::ledger::Database;
use crate::live::Tier;
use crate::support::tasks::spawn;

const EVERY: Duration = Duration::from_millis(50);
/// By now every origin has seen the repair fall late, or the Ledger is known to be away.
const NOTICED_AFTER: Duration = Duration::from_secs(3);

/// Calls `tell` in the background, whenever these lanes are up, until it returns true, or the repair can be relied on.
pub fn insist<F: Future<Output = bool> + Send>(
    ledger: Arc<dyn Database>,
    live: Arc<dyn Tier>,
    lanes: Vec<Lane>,
    tell: impl Fn() -> F + Send + 'static,
) {
    let started_at = Instant::now();
    spawn(async move {
        while started_at.elapsed() < NOTICED_AFTER || !ledger.breaker().is_readable() {
            sleep(EVERY).await;
            if lanes.iter().all(|lane| live.is_up(*lane)) && tell().await {
                return;
            }
        }
    });
}
