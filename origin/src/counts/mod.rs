//! Reading counts: memory, then the total in Redis, then the lanes and MySQL.

mod top;
mod total;
mod totals;

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::freshness::COUNT;
use seawall_shared::ids::Subject;
use seawall_shared::keys::SubjectKey;
use seawall_shared::problem::Problem;
use tokio::time::Instant;

pub use self::top::{MOST_TOP, Top};
pub use self::total::Total;
pub use self::totals::Totals;
use crate::cache::{Aged, Fetched, Front, Policies, Source, Ticket};
use crate::hot::{HotKeys, Replicas};
use crate::stores::Stores;
use crate::stores::redis::{Call, Scatter};
use crate::support::{clock, only};

/// A like's reply waits no longer than this for its count.
const REPLY_WAIT: Duration = Duration::from_millis(1_000);

pub struct Counts {
    stores: Stores,
    hot: Arc<HotKeys>,
    replicas: Replicas,
    pub totals: Arc<Totals>,
    pub front: Arc<Front<Total>>,
}

impl Counts {
    pub fn new(stores: Stores, hot: Arc<HotKeys>, policies: Policies, memory_bytes: u64) -> Arc<Self> {
        Arc::new(Self {
            replicas: Replicas::new(stores.redis.clone(), hot.clone(), SubjectKey::TotalReplica, COUNT),
            totals: Totals::new(stores.clone()),
            front: Front::new(COUNT, policies, memory_bytes, Total::bytes),
            stores,
            hot,
        })
    }

    pub async fn read(self: &Arc<Self>, subjects: &[Subject]) -> Vec<Result<Aged<Total>, Problem>> {
        self.hot.record(subjects);
        let counts = self.front.read(subjects, None, |tickets| self.clone().fetch(tickets)).await;
        self.front.tally(counts.iter().flatten());
        counts
    }

    pub async fn read_one(self: &Arc<Self>, subject: &Subject) -> Result<Aged<Total>, Problem> {
        let subjects = std::slice::from_ref(subject);
        let Some(total) = self.front.hit(subject) else { return only(Box::pin(self.read(subjects)).await) };
        self.hot.record(subjects);
        self.front.tally([&total]);
        Ok(total)
    }

    /// The totals for the replies to likes. One that may be wrong is left out.
    pub async fn for_replies(self: &Arc<Self>, subjects: &[Subject], deadline: Instant) -> Vec<Option<Total>> {
        let deadline = deadline.min(Instant::now() + REPLY_WAIT);
        let totals = self.front.read(subjects, Some(deadline), |tickets| self.clone().fetch(tickets)).await.into_iter();
        totals.map(|total| total.ok().filter(|total| COUNT.is_fresh(total.age_ms)).map(|total| total.value)).collect()
    }

    pub fn refresh_ahead(self: &Arc<Self>, subjects: &[Subject]) {
        self.front.refresh_ahead(subjects, |tickets| self.clone().fetch(tickets));
    }

    async fn fetch(self: Arc<Self>, tickets: Vec<Ticket<Total>>) {
        let redis = &self.stores.redis;
        let (tickets, vacancies) = self.replicas.serve(tickets, |value| self.believable(Total::decode(value)?)).await;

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
            let value = value.ok().flatten().unwrap_or_default();
            match Total::decode(&value).and_then(|total| self.believable(total)) {
                Some(total) => {
                    copies.extend(vacancies.filled(&ticket.subject, &value));
                    ticket.complete(Ok(Fetched::new(total, Source::Redis, asked_at, COUNT.redis_lag_ms)));
                }
                None => missed.push(ticket),
            }
        }

        let subjects: Vec<_> = missed.iter().map(|ticket| ticket.subject.clone()).collect();
        for (ticket, total) in missed.into_iter().zip(self.totals.load(&subjects).await) {
            ticket.complete(total.map_err(Problem::from).map(|total| {
                let doubted_ms =
                    total.doubted_since_ms.map(|since| COUNT.bound_ms + clock::now_ms().saturating_sub(since));
                Fetched::new(total, Source::Loader, asked_at, doubted_ms.unwrap_or(COUNT.redis_lag_ms))
            }));
        }
        self.replicas.fill(copies).await;
    }

    /// A total that was put together in an outage is computed anew by its readers, until it is exact again.
    fn believable(&self, total: Total) -> Option<Total> {
        (total.doubted_since_ms.is_none() && !self.stores.behind.any()).then_some(total)
    }
}
