//! What happens after a miss in memory: a hot key's copy, the main key, and the loader under a lease.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use seawall_shared::freshness::ITEM;
use seawall_shared::ids::Subject;
use seawall_shared::limits::ITEM_BYTES;
use seawall_shared::problem::Problem;
use tokio::time::Instant;

use super::{Fetched, Item, Source, Tiers, Vacancies, item, life};
use crate::live::{Claim, Claiming, LeaseStep};
use crate::support::hash::HashMap;
use crate::support::{clock, grouped, unique_token};

type PendingFetch = super::PendingFetch<Option<Item>>;

/// Those who wait for a holder that has died take over after this long, which is within a reader's patience.
const LEASE_LIFE: Duration = Duration::from_millis(1_000);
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
    pub(super) async fn fetch(self: Arc<Self>, fetches: Vec<PendingFetch>) {
        let namespaces = grouped(fetches.into_iter().map(|fetch| (fetch.subject.ns.clone(), fetch)));
        let each = namespaces.into_values().map(|fetches| self.fetch_together(fetches));
        _ = tokio::time::timeout(FETCH_LIMIT, join_all(each)).await;
    }

    /// All in one namespace.
    async fn fetch_together(&self, fetches: Vec<PendingFetch>) {
        let Some(ns) = fetches.first().map(|fetch| &fetch.subject.ns) else { return };
        let policy = self.policies.of(ns);
        // What Redis holds would soon be too old to serve even as stale.
        let is_unfollowed = self.unheard_ms(ns) >= ITEM.origin_limit_ms.saturating_add(clock::millis(policy.max_stale));
        if policy.is_audited && self.live.is_shared() {
            self.sample.note(fetches.iter().map(|fetch| &fetch.subject));
        }
        let is_doubted = |fetch: &PendingFetch| is_unfollowed || self.is_doubted(&fetch.subject);
        let (doubted, fetches): (Vec<_>, Vec<_>) = fetches.into_iter().partition(is_doubted);
        let through_redis = async {
            let (fetches, vacancies) = self.copies.serve(fetches, item::decode).await;
            self.claim(fetches, FIRST_POLL, &vacancies).await;
        };
        tokio::join!(through_redis, self.load_alone(doubted));
    }

    fn is_doubted(&self, subject: &Subject) -> bool {
        self.doubts.cover(subject, self.live.lanes().home_of(subject))
    }

    fn claim<'a>(&'a self, fetches: Vec<PendingFetch>, poll: Duration, vacancies: &'a Vacancies) -> BoxFuture<'a, ()> {
        async move {
            let Some(ns) = fetches.first().map(|fetch| &fetch.subject.ns) else { return };
            let (policy, unheard_ms) = (self.policies.of(ns), self.unheard_ms(ns));
            let (token, asked_at) = (unique_token(), Instant::now());
            let how = Claiming {
                token: &token,
                lease_ms: clock::millis(LEASE_LIFE),
                least_left_ms: life::RESERVE_MS,
                due_left_ms: life::due_ms(&policy),
                is_filtered: policy.is_filtered,
            };
            let claims = self.live.claim(&subjects(&fetches), &how).await;
            let (mut won, mut taken, mut alone) = (Vec::new(), Vec::new(), Vec::new());
            let (mut due, mut copies) = (Vec::new(), Vec::new());
            let from_redis = |item, age_ms| Ok(Fetched::new(item, Source::Redis, asked_at, age_ms));
            for (fetch, claim) in fetches.into_iter().zip(claims) {
                match claim {
                    // A doubt may have come up while a copy, or another's lease, was waited for.
                    Ok(Claim::Cached { .. } | Claim::NeverWritten) if self.is_doubted(&fetch.subject) => {
                        alone.push(fetch)
                    }
                    Ok(Claim::Cached { value, left_ms, is_won })
                        if let Some(item) = item::decode(&value)
                            && unheard_ms < u64::MAX =>
                    {
                        due.extend(is_won.then(|| fetch.subject.clone()));
                        let age_ms = life::age_ms(left_ms).max(unheard_ms);
                        copies.extend(vacancies.filled(&fetch.subject, &value).filter(|_| life::may_be_copied(age_ms)));
                        fetch.complete(from_redis(item, age_ms));
                    }
                    Ok(Claim::NeverWritten) => fetch.complete(from_redis(None, ITEM.redis_lag_ms)),
                    Ok(Claim::Won) => won.push(fetch),
                    Ok(Claim::Taken) => taken.push(fetch),
                    Ok(Claim::Cached { .. } | Claim::Unshared) | Err(_) => alone.push(fetch),
                }
            }
            let again = |fetches: Vec<PendingFetch>| async move {
                if !fetches.is_empty() {
                    tokio::time::sleep(poll).await;
                    self.claim(fetches, SLOWEST_POLL.min(poll * 2), vacancies).await;
                }
            };
            let load = async { again(self.load_under_lease(won, &token).await).await };
            let reload = async { self.fill(&due.iter().collect::<Vec<_>>(), &token).await };
            tokio::join!(load, reload, again(taken), self.load_alone(alone), self.copies.fill(copies));
        }
        .boxed()
    }

    /// Returns the fetches whose values came too late to be used.
    async fn load_under_lease(&self, fetches: Vec<PendingFetch>, token: &str) -> Vec<PendingFetch> {
        let started_at = Instant::now();
        let fills = self.fill(&subjects(&fetches), token).await;
        let mut overtaken = Vec::new();
        for (fetch, fill) in fetches.into_iter().zip(fills) {
            let unfenced = |item| Fetched::new(item, Source::Loader, started_at, 0);
            match fill {
                Err(problem) => fetch.complete(Err(problem)),
                // The lease was never revoked, so however long the load took, the value is as good as Redis's.
                Ok((item, Fill::Stored { at, life_ms })) => {
                    let unheard_ms = self.unheard_ms(&fetch.subject.ns).min(clock::millis(started_at.elapsed()));
                    fetch.complete(Ok(Fetched::new(item, Source::Loader, at, life::age_ms(life_ms).max(unheard_ms))))
                }
                Ok((_, Fill::Refused)) if started_at.elapsed() > OVERTAKEN_LIMIT => overtaken.push(fetch),
                Ok((item, Fill::Refused)) => fetch.complete(Ok(unfenced(item).for_waiters_only())),
                Ok((item, Fill::Unanswered)) => fetch.complete(Ok(unfenced(item))),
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
                let renewals: Vec<_> = subjects
                    .iter()
                    .map(|subject| (*subject, LeaseStep::Renew { lease_ms: clock::millis(LEASE_LIFE) }))
                    .collect();
                self.live.step_leases(&renewals, token).await;
            }
        };
        let loaded = tokio::select! {
            biased;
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
        let held = self.live.step_leases(&steps.collect::<Vec<_>>(), token).await;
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
    async fn load_alone(&self, fetches: Vec<PendingFetch>) {
        if !fetches.is_empty() {
            let started_at = Instant::now();
            let loaded = self.load(&subjects(&fetches)).await;
            for (fetch, loaded) in fetches.into_iter().zip(loaded) {
                fetch.complete(loaded.map(|item| Fetched::new(item, Source::Loader, started_at, 0)));
            }
        }
    }

    async fn load(&self, subjects: &[&Subject]) -> Vec<Result<Option<Item>, Problem>> {
        let Some(first) = subjects.first() else { return Vec::new() };
        let found = (self.loader)(first.ns.clone(), subjects.iter().map(|subject| subject.id.clone()).collect()).await;
        let found = found.map(|found| found.into_iter().rev().collect::<HashMap<_, _>>());
        let item = |subject: &&Subject| match found.as_ref().map(|found| found.get(&subject.id)) {
            Ok(Some(Ok(body))) if body.len() > ITEM_BYTES => Err(Problem::unavailable(format!(
                "the item's source gave {} bytes, and the limit is {ITEM_BYTES}",
                body.len()
            ))),
            Ok(Some(Ok(body))) => Ok(Some(Item::new(body))),
            Ok(None) => Ok(None),
            Ok(Some(Err(problem))) | Err(problem) => Err(problem.clone()),
        };
        subjects.iter().map(item).collect()
    }
}

fn subjects(fetches: &[PendingFetch]) -> Vec<&Subject> {
    fetches.iter().map(|fetch| &fetch.subject).collect()
}
