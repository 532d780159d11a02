//! Fetches the counts that memory lacks, for all waiting requests together.

use std::sync::Arc;

use seawall_shared::freshness::COUNT;
use seawall_shared::problem::Problem;
use tokio::time::Instant;

use super::{Total, Totals};
use crate::cache::{Copies, Fetched, PendingFetch, Source};
use crate::live::{Doubts, LiveTotals};
use crate::support::batcher::{Batcher, Bounds, OVERDUE_AFTER};
use crate::support::clock;

/// The memory tier bounds the fetches that can exist, and so this queue.
const BOUNDS: Bounds =
    Bounds { batch_weight: 512, queue_weight: usize::MAX, batches_at_once: 32, overdue_after: OVERDUE_AFTER };

/// One feed page touches nearly every lane, so pages that share their calls cost Redis a fraction of the commands.
pub struct Fetcher(Arc<Batcher<Vec<PendingFetch<Total>>>>);

pub struct Tiers {
    pub live: Arc<dyn LiveTotals>,
    pub doubts: Arc<Doubts>,
    pub copies: Copies,
    pub totals: Arc<Totals>,
}

impl Fetcher {
    pub fn new(tiers: Tiers) -> Self {
        let tiers = Arc::new(tiers);
        Self(Batcher::new(BOUNDS, move |jobs: Vec<Vec<_>>| tiers.clone().look_up(jobs.into_iter().flatten().collect())))
    }

    pub fn start(&self, fetches: Vec<PendingFetch<Total>>) {
        let weight = fetches.len();
        _ = self.0.push(fetches, weight);
    }
}

impl Tiers {
    async fn look_up(self: Arc<Self>, fetches: Vec<PendingFetch<Total>>) {
        let (fetches, vacancies) = self.copies.serve(fetches, |value| self.believable(value)).await;

        let asked_at = Instant::now();
        let values = self.live.totals(&fetches.iter().map(|fetch| &fetch.subject).collect::<Vec<_>>()).await;
        let (mut missed, mut copies) = (Vec::new(), Vec::new());
        for (fetch, value) in fetches.into_iter().zip(values) {
            let is_doubted = self.doubts.cover(self.live.lanes().home_of(&fetch.subject));
            let value = value.ok().flatten().filter(|_| !is_doubted).unwrap_or_default();
            match self.believable(&value) {
                Some(total) => {
                    copies.extend(vacancies.filled(&fetch.subject, &value));
                    fetch.complete(Ok(Fetched::new(total, Source::Redis, asked_at, COUNT.redis_lag_ms)));
                }
                None => missed.push(fetch),
            }
        }
        if !missed.is_empty() || !copies.is_empty() {
            // The next batch must not wait for the Ledger.
            tokio::spawn(async move { tokio::join!(self.compute(missed), self.copies.fill(copies)) });
        }
    }

    async fn compute(&self, fetches: Vec<PendingFetch<Total>>) {
        let subjects: Vec<_> = fetches.iter().map(|fetch| fetch.subject.clone()).collect();
        let (asked_at, lag_ms) = (Instant::now(), if self.live.is_shared() { COUNT.redis_lag_ms } else { 0 });
        for (fetch, total) in fetches.into_iter().zip(self.totals.load(&subjects).await) {
            fetch.complete(total.map_err(Problem::from).map(|total| {
                let doubted_ms =
                    total.doubted_since_ms.map(|since| COUNT.bound_ms + clock::now_ms().saturating_sub(since));
                Fetched::new(total, Source::Loader, asked_at, doubted_ms.unwrap_or(lag_ms))
            }));
        }
    }

    /// A total that was put together in an outage is computed anew by its readers, until it is exact again.
    fn believable(&self, value: &[u8]) -> Option<Total> {
        Total::decode(value).filter(|total| total.doubted_since_ms.is_none() && !self.doubts.is_any_repair_overdue())
    }
}
