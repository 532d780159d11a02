//! What happens after a miss in memory: a hot key's replica, the main key, and the loader under a lease.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use seawall_shared::freshness::ITEM;
use seawall_shared::ids::Subject;
use seawall_shared::limits::ITEM_BYTES;
use seawall_shared::problem::Problem;
use tokio::time::Instant;

use super::shared::{self, Claim, LEASE_LIFE, LeaseStep};
use super::{Fetched, Item, Source, Tiers, item, life};
use crate::support::{grouped, unique_token};

type Ticket = super::Ticket<Option<Item>>;

/// How long a fetch goes on, loads and waits for others' loads together.
const FETCH_LIMIT: Duration = Duration::from_secs(15);
const FIRST_POLL: Duration = Duration::from_millis(2);
const SLOWEST_POLL: Duration = Duration::from_millis(50);
/// A value that an invalidation overtook is still given to its waiters, if its load began this recently.
const OVERTAKEN_LIMIT: Duration = Duration::from_millis(ITEM.redis_lag_ms);

/// What Redis did with a value that was loaded under a lease.
enum Fill {
    Stored {
        at: Instant,
        life_ms: u64,
    },
    /// The lease was revoked or had run out.
    Refused,
    Unanswered,
}

impl Tiers {
    pub(super) async fn fetch(self: Arc<Self>, tickets: Vec<Ticket>) {
        let namespaces = grouped(tickets.into_iter().map(|ticket| (ticket.subject.ns.clone(), ticket)));
        let fetches = namespaces.into_values().map(|tickets| self.fetch_together(tickets));
        _ = tokio::time::timeout(FETCH_LIMIT, join_all(fetches)).await;
    }

    /// All in one namespace.
    async fn fetch_together(&self, tickets: Vec<Ticket>) {
        let is_behind = |ticket: &Ticket| self.behind.lane(self.redis.keys.home_of(&ticket.subject));
        let (behind, tickets): (Vec<_>, Vec<_>) = tickets.into_iter().partition(is_behind);
        let through_redis = async {
            let (tickets, vacancies) = self.replicas.serve(tickets, item::decode).await;
            self.claim(tickets, FIRST_POLL, &vacancies).await;
        };
        tokio::join!(through_redis, self.load_alone(behind));
    }

    fn claim<'a>(
        &'a self,
        tickets: Vec<Ticket>,
        poll: Duration,
        vacancies: &'a crate::hot::Vacancies,
    ) -> BoxFuture<'a, ()> {
        async move {
            let Some(policy) = tickets.first().map(|ticket| self.policies.of(&ticket.subject.ns)) else { return };
            let (token, asked_at) = (unique_token(), Instant::now());
            let claims = shared::claim(&self.redis, &subjects(&tickets), &policy, &token).await;
            let (mut won, mut taken, mut alone) = (Vec::new(), Vec::new(), Vec::new());
            let (mut due, mut copies) = (Vec::new(), Vec::new());
            let from_redis = |item, age_ms| Ok(Fetched::new(item, Source::Redis, asked_at, age_ms));
            for (ticket, claim) in tickets.into_iter().zip(claims) {
                match claim {
                    Ok(Claim::Cached { value, left_ms, is_won }) if let Some(item) = item::decode(&value) => {
                        due.extend(is_won.then(|| ticket.subject.clone()));
                        copies
                            .extend(vacancies.filled(&ticket.subject, &value).filter(|_| life::may_be_copied(left_ms)));
                        ticket.complete(from_redis(item, life::age_ms(left_ms)));
                    }
                    Ok(Claim::NeverWritten) => ticket.complete(from_redis(None, ITEM.redis_lag_ms)),
                    Ok(Claim::Won) => won.push(ticket),
                    Ok(Claim::Taken) => taken.push(ticket),
                    Ok(Claim::Cached { .. }) | Err(_) => alone.push(ticket),
                }
            }
            let again = |tickets: Vec<Ticket>| async move {
                if !tickets.is_empty() {
                    tokio::time::sleep(poll).await;
                    self.claim(tickets, SLOWEST_POLL.min(poll * 2), vacancies).await;
                }
            };
            let load = async { again(self.load_under_lease(won, &token).await).await };
            let reload = async { self.fill(&due.iter().collect::<Vec<_>>(), &token).await };
            tokio::join!(load, reload, again(taken), self.load_alone(alone), self.replicas.fill(copies));
        }
        .boxed()
    }

    /// Returns the tickets whose values came too late to be used.
    async fn load_under_lease(&self, tickets: Vec<Ticket>, token: &str) -> Vec<Ticket> {
        let started_at = Instant::now();
        let fills = self.fill(&subjects(&tickets), token).await;
        let mut overtaken = Vec::new();
        for (ticket, fill) in tickets.into_iter().zip(fills) {
            let unfenced = |item| Fetched::new(item, Source::Loader, started_at, 0);
            match fill {
                Err(problem) => ticket.complete(Err(problem)),
                // The lease was never revoked, so however long the load took, the value is as good as Redis's.
                Ok((item, Fill::Stored { at, life_ms })) => {
                    ticket.complete(Ok(Fetched::new(item, Source::Loader, at, life::age_ms(life_ms))))
                }
                Ok((_, Fill::Refused)) if started_at.elapsed() > OVERTAKEN_LIMIT => overtaken.push(ticket),
                Ok((item, Fill::Refused)) => ticket.complete(Ok(unfenced(item).for_waiters_only())),
                Ok((item, Fill::Unanswered)) => ticket.complete(Ok(unfenced(item))),
            }
        }
        overtaken
    }

    /// Loads while it renews the leases, and then offers the values to Redis.
    async fn fill(&self, subjects: &[&Subject], token: &str) -> Vec<Result<(Option<Item>, Fill), Problem>> {
        let Some(policy) = subjects.first().map(|subject| self.policies.of(&subject.ns)) else { return Vec::new() };
        let renew = async {
            loop {
                tokio::time::sleep(LEASE_LIFE / 4).await;
                let renewals: Vec<_> = subjects.iter().map(|subject| (*subject, LeaseStep::Renew)).collect();
                shared::step_leases(&self.redis, &renewals, token).await;
            }
        };
        let loaded = tokio::select! {
            loaded = self.load(subjects) => loaded,
            never = renew => never,
        };

        let with_life = |item: Option<Item>| (life::whole_ms(&policy, item.as_ref()), item);
        let loaded: Vec<_> = loaded.into_iter().map(|loaded| loaded.map(with_life)).collect();
        let steps = subjects.iter().zip(&loaded).map(|(subject, loaded)| match loaded {
            Ok((life_ms, item)) => (*subject, LeaseStep::Fill { value: item::encode(item.as_ref()), ttl_ms: *life_ms }),
            Err(_) => (*subject, LeaseStep::GiveUp),
        });
        let at = Instant::now();
        let held = shared::step_leases(&self.redis, &steps.collect::<Vec<_>>(), token).await;
        let fills = loaded.into_iter().zip(held).map(|(loaded, held)| {
            loaded.map(|(life_ms, item)| match held {
                Ok(true) => (item, Fill::Stored { at, life_ms }),
                Ok(false) => (item, Fill::Refused),
                Err(_) => (item, Fill::Unanswered),
            })
        });
        fills.collect()
    }

    /// Without Redis, each origin loads for itself.
    async fn load_alone(&self, tickets: Vec<Ticket>) {
        if !tickets.is_empty() {
            let started_at = Instant::now();
            let loaded = self.load(&subjects(&tickets)).await;
            for (ticket, loaded) in tickets.into_iter().zip(loaded) {
                ticket.complete(loaded.map(|item| Fetched::new(item, Source::Loader, started_at, 0)));
            }
        }
    }

    async fn load(&self, subjects: &[&Subject]) -> Vec<Result<Option<Item>, Problem>> {
        let Some(first) = subjects.first() else { return Vec::new() };
        let found = (self.loader)(first.ns.clone(), subjects.iter().map(|subject| subject.id.clone()).collect()).await;
        let found = found.map(|found| found.into_iter().rev().collect::<HashMap<_, _>>());
        let item = |subject: &&Subject| match found.as_ref().map(|found| found.get(&subject.id)) {
            Ok(Some(body)) if body.len() > ITEM_BYTES => Err(Problem::unavailable(format!(
                "the item's source gave {} bytes, and the limit is {ITEM_BYTES}",
                body.len()
            ))),
            Ok(body) => Ok(body.map(|body| Item::new(body))),
            Err(problem) => Err(problem.clone()),
        };
        subjects.iter().map(item).collect()
    }
}

fn subjects(tickets: &[Ticket]) -> Vec<&Subject> {
    tickets.iter().map(|ticket| &ticket.subject).collect()
}
