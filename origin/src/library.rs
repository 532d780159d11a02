//! Setting up a [`TieredCache`] in a program of one's own.

use futures_util::TryFutureExt;
use seawall_shared::ids::{Id, Namespace};
use seawall_shared::keys::FORMAT;
use seawall_shared::lanes::Lanes;
use seawall_shared::problem::Problem;

use crate::cache::{Loaded, Parts, TieredCache, all_sound};
use crate::config::{CacheConfig, HotConfig, RedisConfig};
use crate::hot::HotKeys;
use crate::model::Policy;
use crate::stores::redis::Redis;
use crate::support::tasks::Tasks;

impl TieredCache {
    /// Starts from the URLs of one Redis, or of some nodes of a Redis Cluster.
    pub fn builder(redis_urls: impl IntoIterator<Item: Into<String>>) -> Builder {
        let urls = redis_urls.into_iter().map(|url| url.into().into()).collect();
        let redis = RedisConfig { urls, prefix: "seawall-cache".into(), ..RedisConfig::default() };
        Builder { redis, memory_bytes: u64::from(CacheConfig::default().items_mb) << 20, policies: Vec::new() }
    }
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
        let redis = Redis::connect(&self.redis, FORMAT, Lanes::default())
            .await
            .map_err(|error| Problem::bad_request(format!("{error:#}")))?;
        let hot = HotKeys::new(redis.clone(), HotConfig::default());
        let mut tasks = Tasks::default();
        tasks.spawn(hot.clone().run());
        let parts = Parts {
            live: redis,
            doubts: Default::default(),
            hot,
            policies: self.policies.into_iter().collect(),
            memory_bytes: self.memory_bytes,
        };
        Ok(TieredCache::assemble(parts, tasks, move |ns, ids| loader(ns, ids).map_ok(all_sound)))
    }
}
