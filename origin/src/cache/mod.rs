//! The tiered cache: this process's memory, then Redis, then a loader.

mod copies;
mod fetch;
mod item;
mod life;
mod memory;
mod sample;
mod shelf;

use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use seawall_shared::freshness::ITEM;
use seawall_shared::ids::{Id, Namespace, Subject};
use seawall_shared::lanes::Lane;
use seawall_shared::problem::Problem;

pub use self::copies::Copies;
use self::copies::Vacancies;
pub use self::item::Item;
pub use self::memory::{Aged, Cached, Fetched, MemoryTier, PendingFetch, Source};
pub use self::sample::Held;
use self::sample::Sample;
pub use self::shelf::Values;
use crate::hot::HotKeys;
use crate::live::{CopyKind, Doubts, Invalidation, LiveItems, LiveTier, Replication};
use crate::model::Policies;
use crate::support::tasks::{Tasks, spawn};
use crate::support::{StoreResult, clock, only};

/// What a loader returns: the bodies of those ids that exist. An error is never cached.
pub type Loaded = Result<Vec<(Id, Bytes)>, Problem>;
/// The same, where one id can fail alone.
pub type Bodies = Vec<(Id, Result<Bytes, Problem>)>;
type Loader = Box<dyn Fn(Namespace, Vec<Id>) -> BoxFuture<'static, Result<Bodies, Problem>> + Send + Sync>;

pub fn all_sound(found: Vec<(Id, Bytes)>) -> Bodies {
    found.into_iter().map(|(id, body)| (id, Ok(body))).collect()
}

/// A read-through cache in memory of any async loader, shared by every process that uses the same Redis and prefix.
///
/// - However many readers miss an id at once, in however many processes, it is loaded once. While Redis is away,
///   it is loaded once in each process.
/// - After [`invalidate`](Self::invalidate) has returned `Ok`, no process serves the old value for more than 3 s,
///   even if a load of it was under way.
/// - When the loader fails, the last good value is served for up to [`Policy::max_stale`](crate::Policy::max_stale). Its
///   [`age_ms`](Aged::age_ms) keeps growing, and from 3,000 on it is stale.
/// - No copy outlives the value in Redis, and one that is read near its end is loaded again in the background.
/// - A key that is read 1,000 times a second is refreshed ahead and copied to several Redis primaries.
///
/// An item has at most 1 MiB. Clones share everything. `examples/tiered_cache.rs` is a whole program.
#[derive(Clone)]
pub struct TieredCache {
    tiers: Arc<Tiers>,
    _tasks: Arc<Tasks>,
}

struct Tiers {
    memory: Arc<MemoryTier<Option<Item>>>,
    live: Arc<dyn LiveItems>,
    doubts: Arc<Doubts>,
    hot: Arc<HotKeys>,
    copies: Copies,
    policies: Policies,
    loader: Loader,
    sample: Sample,
}

/// What the origin's cache shares with the rest of the origin.
pub struct Parts {
    pub live: Arc<dyn LiveTier>,
    pub doubts: Arc<Doubts>,
    pub hot: Arc<HotKeys>,
    pub policies: Policies,
    pub memory_bytes: u64,
}

impl TieredCache {
    /// The item, or `None` if the loader does not have it.
    pub async fn get(&self, subject: &Subject) -> Result<Aged<Option<Item>>, Problem> {
        let (Tiers { memory, hot, .. }, subjects) = (&*self.tiers, std::slice::from_ref(subject));
        let Some(item) = memory.hit(subject) else { return only(Box::pin(self.get_many(subjects)).await) };
        hot.record(subjects);
        memory.count_reads([&item]);
        Ok(item)
    }

    /// One result for each subject, in order. Only the misses are loaded, together.
    pub async fn get_many(&self, subjects: &[Subject]) -> Vec<Result<Aged<Option<Item>>, Problem>> {
        let tiers = &self.tiers;
        tiers.hot.record(subjects);
        let items = tiers.memory.read(subjects, None, |fetches| spawn(tiers.clone().fetch(fetches))).await;
        tiers.memory.count_reads(items.iter().flatten());
        items
    }

    /// Call this after the source has changed. After an error Redis may still hold the old value: call it again.
    pub async fn invalidate(&self, subject: &Subject) -> Result<(), Problem> {
        all_settled(self.invalidate_many(std::slice::from_ref(subject)).await)
    }

    /// Invalidates a whole namespace, without scanning for its keys.
    pub async fn flush(&self, ns: &Namespace) -> Result<(), Problem> {
        all_settled(
            self.flush_lanes(&self.tiers.live.lanes().all().map(|lane| (lane, ns.clone())).collect::<Vec<_>>()).await,
        )
    }

    pub(crate) fn assemble<F>(
        parts: Parts,
        mut tasks: Tasks,
        loader: impl Fn(Namespace, Vec<Id>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Bodies, Problem>> + Send + 'static,
    {
        let Parts { live, doubts, hot, policies, memory_bytes } = parts;
        let tiers = Arc::new(Tiers {
            memory: MemoryTier::new(ITEM, policies.clone(), memory_bytes),
            copies: Copies { board: live.clone(), hot: hot.clone(), kind: CopyKind::Item, rule: ITEM },
            loader: Box::new(move |ns, ids| loader(ns, ids).boxed()),
            sample: Sample::default(),
            live,
            doubts,
            hot,
            policies,
        });
        tasks.spawn(tiers.clone().listen());
        let warmed = tiers.clone();
        tasks.spawn(tiers.hot.clone().keep_warm(move |subjects| {
            warmed.memory.refresh_ahead(subjects, |fetches| spawn(warmed.clone().fetch(fetches)));
        }));
        Self { tiers, _tasks: Arc::new(tasks) }
    }

    pub(crate) fn memory(&self) -> &MemoryTier<Option<Item>> {
        &self.tiers.memory
    }

    /// From the source outwards, so that no tier refills from one that is still old.
    pub(crate) async fn invalidate_many(&self, subjects: &[Subject]) -> Vec<StoreResult<Replication>> {
        if subjects.is_empty() {
            return Vec::new();
        }
        let Tiers { live, copies, memory, .. } = &*self.tiers;
        let results = live.invalidate(subjects).await;
        copies.remove(subjects).await;
        subjects.iter().for_each(|subject| memory.invalidate(subject));
        live.announce(&subjects.iter().cloned().map(Invalidation::Item).collect::<Vec<_>>()).await;
        results
    }

    /// Hot keys' copies are left to die, which they do inside the bound.
    pub(crate) async fn flush_lanes(&self, lanes: &[(Lane, Namespace)]) -> Vec<StoreResult<Replication>> {
        if lanes.is_empty() {
            return Vec::new();
        }
        let results = self.tiers.live.flush(lanes).await;
        self.tiers.memory.invalidate_all();
        self.tiers.live.announce(&[Invalidation::Everything]).await;
        results
    }
}

impl Tiers {
    /// For how long a namespace's rows may have changed with no word to the cache.
    fn unheard_ms(&self, ns: &Namespace) -> u64 {
        self.policies
            .of(ns)
            .watch
            .map_or(0, |watch| self.doubts.follower_lag(ns, watch).map_or(u64::MAX, clock::millis))
    }

    /// Drops from memory what other origins have invalidated. A message that is lost costs `memory_ttl`.
    async fn listen(self: Arc<Self>) {
        let heard = |invalidation| match invalidation {
            Invalidation::Item(subject) => self.memory.invalidate(&subject),
            Invalidation::Everything => self.memory.invalidate_all(),
        };
        self.live.listen(&heard).await;
    }
}

fn all_settled(results: Vec<StoreResult<Replication>>) -> Result<(), Problem> {
    results.into_iter().try_for_each(|result| match result?.is_settled() {
        true => Ok(()),
        false => Err(Problem::unavailable("no Redis replica has confirmed the invalidation")),
    })
}
