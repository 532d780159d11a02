//! The tiered cache: this process's memory, then Redis, then a loader.

mod fetch;
mod filter;
mod front;
mod gossip;
mod item;
mod life;
mod policy;
mod shared;

use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use seawall_shared::freshness::ITEM;
use seawall_shared::ids::{Id, Namespace, Subject};
use seawall_shared::keys::{Lane, SubjectKey};
use seawall_shared::problem::Problem;

pub use self::filter::FilterBuild;
pub use self::front::{Aged, Fetched, Front, Source, Ticket};
pub use self::item::Item;
pub use self::policy::{Policies, Policy};
use crate::config::{CacheConfig, DEFAULT_LANES, HotConfig, RedisConfig};
use crate::hot::{HotKeys, Replicas};
use crate::repairs::Behind;
use crate::stores::redis::{Copies, Redis};
use crate::stores::{StoreResult, format};
use crate::support::only;
use crate::support::tasks::Tasks;

/// What a loader returns: the bodies of those ids that exist. An error is never cached.
pub type Loaded = Result<Vec<(Id, Bytes)>, Problem>;
type Loader = Box<dyn Fn(Namespace, Vec<Id>) -> BoxFuture<'static, Loaded> + Send + Sync>;

/// A read-through cache in front of any async loader, shared by every process that uses the same Redis and prefix.
///
/// - However many readers miss an id at once, in however many processes, it is loaded once. While Redis is away,
///   it is loaded once in each process.
/// - After [`invalidate`](Self::invalidate) has returned `Ok`, no process serves the old value for more than 3 s,
///   even if a load of it was under way.
/// - When the loader fails, the last good value is served for up to [`Policy::max_stale`]. Its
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
    front: Arc<Front<Option<Item>>>,
    redis: Arc<Redis>,
    behind: Arc<Behind>,
    hot: Arc<HotKeys>,
    replicas: Replicas,
    policies: Policies,
    loader: Loader,
}

/// The settings of a [`TieredCache`].
#[must_use]
pub struct Builder {
    redis: RedisConfig,
    memory_bytes: u64,
    policies: Vec<(Namespace, Policy)>,
}

impl Builder {
    /// What all keys start with: `seawall-cache` by default. Caches with different loaders need different prefixes.
    pub fn prefix(mut self, prefix: &str) -> Self {
        self.redis.prefix = prefix.to_owned();
        self
    }

    /// The size of the memory tier: 64 MiB by default.
    pub fn memory_bytes(mut self, bytes: u64) -> Self {
        self.memory_bytes = bytes;
        self
    }

    /// Sets one namespace's policy. The others have the default.
    pub fn policy(mut self, ns: Namespace, policy: Policy) -> Self {
        self.policies.push((ns, policy));
        self
    }

    /// `loader` is given the ids that missed together, all of one namespace.
    ///
    /// This succeeds while Redis is away, and fails if the settings are wrong or Redis refuses them.
    pub async fn connect<F>(
        self,
        loader: impl Fn(Namespace, Vec<Id>) -> F + Send + Sync + 'static,
    ) -> Result<TieredCache, Problem>
    where
        F: Future<Output = Loaded> + Send + 'static,
    {
        self.policies.iter().try_for_each(|(ns, policy)| policy.check(ns))?;
        let redis = Redis::connect(&self.redis, DEFAULT_LANES)
            .await
            .map_err(|error| Problem::bad_request(format!("{error:#}")))?;
        let hot = HotKeys::new(redis.clone(), HotConfig::default());
        let mut tasks = Tasks::default();
        tasks.spawn(hot.clone().run());
        let parts = Parts {
            redis,
            behind: Arc::default(),
            hot,
            policies: self.policies.into_iter().collect(),
            memory_bytes: self.memory_bytes,
        };
        Ok(TieredCache::assemble(parts, tasks, loader))
    }
}

/// What the origin's cache shares with the rest of the origin.
pub struct Parts {
    pub redis: Arc<Redis>,
    pub behind: Arc<Behind>,
    pub hot: Arc<HotKeys>,
    pub policies: Policies,
    pub memory_bytes: u64,
}

impl TieredCache {
    /// Starts from the URLs of one Redis, or of some nodes of a Redis Cluster.
    pub fn builder(redis_urls: impl IntoIterator<Item: Into<String>>) -> Builder {
        let urls = redis_urls.into_iter().map(|url| url.into().into()).collect();
        let redis = RedisConfig { urls, prefix: "seawall-cache".into(), ..RedisConfig::default() };
        Builder { redis, memory_bytes: u64::from(CacheConfig::default().items_mb) << 20, policies: Vec::new() }
    }

    /// The item, or `None` if the loader does not have it.
    pub async fn get(&self, subject: &Subject) -> Result<Aged<Option<Item>>, Problem> {
        let (Tiers { front, hot, .. }, subjects) = (&*self.tiers, std::slice::from_ref(subject));
        let Some(item) = front.hit(subject) else { return only(Box::pin(self.get_many(subjects)).await) };
        hot.record(subjects);
        front.tally([&item]);
        Ok(item)
    }

    /// One result for each subject, in order. Only the misses are loaded, together.
    pub async fn get_many(&self, subjects: &[Subject]) -> Vec<Result<Aged<Option<Item>>, Problem>> {
        let tiers = &self.tiers;
        tiers.hot.record(subjects);
        let items = tiers.front.read(subjects, None, |tickets| _ = tokio::spawn(tiers.clone().fetch(tickets))).await;
        tiers.front.tally(items.iter().flatten());
        items
    }

    /// Call this after the source has changed. After an error Redis may still hold the old value: call it again.
    pub async fn invalidate(&self, subject: &Subject) -> Result<(), Problem> {
        all_settled(self.invalidate_many(std::slice::from_ref(subject)).await)
    }

    /// Invalidates a whole namespace, without scanning for its keys.
    pub async fn flush(&self, ns: &Namespace) -> Result<(), Problem> {
        all_settled(
            self.flush_lanes(&self.tiers.redis.keys.lanes().map(|lane| (lane, ns.clone())).collect::<Vec<_>>()).await,
        )
    }

    pub(crate) fn assemble<F>(
        parts: Parts,
        mut tasks: Tasks,
        loader: impl Fn(Namespace, Vec<Id>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Loaded> + Send + 'static,
    {
        let Parts { redis, behind, hot, policies, memory_bytes } = parts;
        let tiers = Arc::new(Tiers {
            front: Front::new(ITEM, policies.clone(), memory_bytes, |item: &Option<Item>| {
                item.as_ref().map_or(0, |item| item.body().len())
            }),
            replicas: Replicas::new(redis.clone(), hot.clone(), SubjectKey::ItemReplica, ITEM),
            loader: Box::new(move |ns, ids| loader(ns, ids).boxed()),
            redis,
            behind,
            hot,
            policies,
        });
        tasks.spawn(gossip::listen(tiers.redis.clone(), tiers.front.clone()));
        let warmed = tiers.clone();
        tasks.spawn(tiers.hot.clone().keep_warm(move |subjects| {
            warmed.front.refresh_ahead(subjects, |tickets| _ = tokio::spawn(warmed.clone().fetch(tickets)));
        }));
        Self { tiers, _tasks: Arc::new(tasks) }
    }

    pub(crate) fn front(&self) -> &Front<Option<Item>> {
        &self.tiers.front
    }

    /// From the source outwards, so that no tier refills from one that is still old.
    pub(crate) async fn invalidate_many(&self, subjects: &[Subject]) -> Vec<StoreResult<Copies>> {
        if subjects.is_empty() {
            return Vec::new();
        }
        let Tiers { redis, replicas, front, .. } = &*self.tiers;
        let results = shared::invalidate(redis, subjects).await;
        replicas.remove(subjects).await;
        subjects.iter().for_each(|subject| front.invalidate(subject));
        gossip::announce(redis, subjects.iter().map(format::subject_name)).await;
        results
    }

    /// Hot keys' replicas are left to die, which they do inside the bound.
    pub(crate) async fn flush_lanes(&self, lanes: &[(Lane, Namespace)]) -> Vec<StoreResult<Copies>> {
        let Some((_, ns)) = lanes.first() else { return Vec::new() };
        let results = shared::flush(&self.tiers.redis, lanes).await;
        self.tiers.front.invalidate_all();
        gossip::announce(&self.tiers.redis, [ns.to_string()].into_iter()).await;
        results
    }
}

fn all_settled(results: Vec<StoreResult<Copies>>) -> Result<(), Problem> {
    results.into_iter().try_for_each(|result| match result?.is_settled() {
        true => Ok(()),
        false => Err(Problem::unavailable("no Redis replica has confirmed the invalidation")),
    })
}
