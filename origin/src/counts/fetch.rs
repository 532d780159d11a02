//! Fetches the counts that memory lacks, for all waiting requests together.

use std::sync::Arc;

use seawall_shared::freshness::COUNT;
use seawall_shared::keys::SubjectKey;
use seawall_shared::problem::Problem;
use tokio::time::Instant;

use super::{Total, Totals};
use crate::cache::{Fetched, Source, Ticket};
use crate::hot::{HotKeys, Replicas};
use crate::stores::Stores;
use crate::stores::redis::{Call, Scatter};
use crate::support::batcher::{Batcher, Bounds, OVERDUE_AFTER};
use crate::support::clock;

/// The memory tier bounds the tickets that can exist, and so this queue.
const BOUNDS: Bounds =
    Bounds { batch_weight: 512, queue_weight: usize::MAX, batches_at_once: 32, overdue_after: OVERDUE_AFTER };

/// One feed page touches nearly every lane, so pages that share their calls cost Redis a fraction of the commands.
pub struct Fetcher(Arc<Batcher<Vec<Ticket<Total>>>>);

struct Tiers {
    stores: Stores,
    replicas: Replicas,
    totals: Arc<Totals>,
}

impl Fetcher {
    pub fn new(stores: Stores, hot: Arc<HotKeys>, totals: Arc<Totals>) -> Self {
        let replicas = Replicas::new(stores.redis.clone(), hot, SubjectKey::TotalReplica, COUNT);
        let tiers = Arc::new(Tiers { stores, replicas, totals });
        Self(Batcher::new(BOUNDS, move |jobs: Vec<Vec<_>>| tiers.clone().look_up(jobs.into_iter().flatten().collect())))
    }

    pub fn start(&self, tickets: Vec<Ticket<Total>>) {
        let weight = tickets.len();
        _ = self.0.push(tickets, weight);
    }
}

impl Tiers {
    async fn look_up(self: Arc<Self>, tickets: Vec<Ticket<Total>>) {
        let redis = &self.stores.redis;
        let (tickets, vacancies) = self.replicas.serve(tickets, |value| self.believable(value)).await;

        let asked_at = Instant::now();
        let get = Scatter::new(
            &tickets,
            |ticket| redis.keys.home_of(&ticket.subject),
            |lane, tickets| {
                let keys = tickets.iter().map(|ticket| redis.keys.of_subject(SubjectKey::Total, lane, &ticket.subject));
                keys.fold(Call::new(lane, "MGET"), Call::arg)
            },
        );
        let values = get.gather::<Option<Vec<u8>>>(redis).await;
        let (mut missed, mut copies) = (Vec::new(), Vec::new());
        for (ticket, value) in tickets.into_iter().zip(values) {
            let is_behind = self.stores.behind.lane(redis.keys.home_of(&ticket.subject));
            let value = value.ok().flatten().filter(|_| !is_behind).unwrap_or_default();
            match self.believable(&value) {
                Some(total) => {
                    copies.extend(vacancies.filled(&ticket.subject, &value));
                    ticket.complete(Ok(Fetched::new(total, Source::Redis, asked_at, COUNT.redis_lag_ms)));
                }
                None => missed.push(ticket),
            }
        }
        if !missed.is_empty() || !copies.is_empty() {
            // The next batch must not wait for MySQL.
            tokio::spawn(async move { tokio::join!(self.compute(missed), self.replicas.fill(copies)) });
        }
    }

    async fn compute(&self, tickets: Vec<Ticket<Total>>) {
        let subjects: Vec<_> = tickets.iter().map(|ticket| ticket.subject.clone()).collect();
        let asked_at = Instant::now();
        for (ticket, total) in tickets.into_iter().zip(self.totals.load(&subjects).await) {
            ticket.complete(total.map_err(Problem::from).map(|total| {
                let doubted_ms =
                    total.doubted_since_ms.map(|since| COUNT.bound_ms + clock::now_ms().saturating_sub(since));
                Fetched::new(total, Source::Loader, asked_at, doubted_ms.unwrap_or(COUNT.redis_lag_ms))
            }));
        }
    }

    /// A total that was put together in an outage is computed anew by its readers, until it is exact again.
    fn believable(&self, value: &[u8]) -> Option<Total> {
        Total::decode(value).filter(|total| total.doubted_since_ms.is_none() && !self.stores.behind.any())
    }
}
