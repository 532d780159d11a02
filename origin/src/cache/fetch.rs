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
use super::{Fetched, Item, Source, Tiers, item};
use crate::support::{grouped, jittered_ms, unique_token};

type Ticket = super::Ticket<Option<Item>>;

/// How long a fetch goes on, loads and waits for others' loads together.
const FETCH_LIMIT: Duration = Duration::from_secs(15);
const FIRST_POLL: Duration = Duration::from_millis(2);
const SLOWEST_POLL: Duration = Duration::from_millis(50);
/// A value that an invalidation overtook is still given to its waiters, if its load began this recently.
const OVERTAKEN_LIMIT: Duration = Duration::from_millis(ITEM.redis_lag_ms);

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
            let (token, asked_at) = (unique_token(), Instant::now());
            let claims = shared::claim(&self.redis, &subjects(&tickets), &token).await;
            let (mut won, mut taken, mut alone, mut copies) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
            let from_redis = |item| Ok(Fetched::new(item, Source::Redis, asked_at, ITEM.redis_lag_ms));
            for (ticket, claim) in tickets.into_iter().zip(claims) {
                match claim {
                    Ok(Claim::Cached(value)) if let Some(item) = item::decode(&value) => {
                        copies.extend(vacancies.filled(&ticket.subject, &value));
                        ticket.complete(from_redis(item));
                    }
                    Ok(Claim::NeverWritten) => ticket.complete(from_redis(None)),
                    Ok(Claim::Won) => won.push(ticket),
                    Ok(Claim::Taken) => taken.push(ticket),
                    Ok(Claim::Cached(_)) | Err(_) => alone.push(ticket),
                }
            }
            let again = |tickets: Vec<Ticket>| async move {
                if !tickets.is_empty() {
                    tokio::time::sleep(poll).await;
                    self.claim(tickets, SLOWEST_POLL.min(poll * 2), vacancies).await;
                }
            };
            let load = async { again(self.load_under_lease(won, &token).await).await };
            tokio::join!(load, again(taken), self.load_alone(alone), self.replicas.fill(copies));
        }
        .boxed()
    }

    /// Returns the tickets whose values came too late to be used.
    async fn load_under_lease(&self, tickets: Vec<Ticket>, token: &str) -> Vec<Ticket> {
        if tickets.is_empty() {
            return tickets;
        }
        let (subjects, started_at) = (subjects(&tickets), Instant::now());
        let renew = async {
            loop {
                tokio::time::sleep(LEASE_LIFE / 4).await;
                let renewals: Vec<_> = subjects.iter().map(|subject| (*subject, LeaseStep::Renew)).collect();
                shared::step_leases(&self.redis, &renewals, token).await;
            }
        };
        let loaded = tokio::select! {
            loaded = self.load(&subjects) => loaded,
            never = renew => never,
        };

        let steps = subjects.iter().zip(&loaded).map(|(subject, loaded)| {
            let policy = self.policies.of(&subject.ns);
            let fill = |item: &Option<Item>| {
                let ttl_ms = if item.is_some() {
                    jittered_ms(policy.redis_ttl)
                } else {
                    crate::support::clock::millis(policy.missing_ttl).max(1)
                };
                LeaseStep::Fill { value: item::encode(item.as_ref()), ttl_ms }
            };
            (*subject, loaded.as_ref().map_or(LeaseStep::GiveUp, fill))
        });
        let filled_at = Instant::now();
        let held = shared::step_leases(&self.redis, &steps.collect::<Vec<_>>(), token).await;

        let mut overtaken = Vec::new();
        for ((ticket, loaded), held) in tickets.into_iter().zip(loaded).zip(held) {
            match (loaded, held) {
                (Err(problem), _) => ticket.complete(Err(problem)),
                // The lease was never revoked, so however long the load took, the value is as good as Redis's.
                (Ok(item), Ok(true)) => {
                    ticket.complete(Ok(Fetched::new(item, Source::Loader, filled_at, ITEM.redis_lag_ms)))
                }
                (Ok(_), Ok(false)) if started_at.elapsed() > OVERTAKEN_LIMIT => overtaken.push(ticket),
                (Ok(item), Ok(false)) => {
                    ticket.complete(Ok(Fetched::new(item, Source::Loader, started_at, 0).for_waiters_only()))
                }
                (Ok(item), Err(_)) => ticket.complete(Ok(Fetched::new(item, Source::Loader, started_at, 0))),
            }
        }
        overtaken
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
