use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use seawall_shared::ids::Namespace;
use seawall_shared::problem::Problem;

use crate::support::hash::HashMap;

/// How long one namespace's items are kept. Start from [`Policy::default`] and set what differs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Policy {
    /// In this process's memory: 1 s by default. Zero turns that tier off. It is cut short where the 3 s bound
    /// on an item's age needs it.
    pub memory_ttl: Duration,
    /// In Redis: 10 minutes by default, plus up to half again at random.
    pub redis_ttl: Duration,
    /// For "not found" in Redis: 30 s by default.
    pub missing_ttl: Duration,
    /// For how long past the bound the last good value is served in an outage: 1 hour by default.
    pub max_stale: Duration,
    /// How far behind the database may be that its items are read from.
    pub(crate) source_lag: Duration,
    /// Whether someone keeps a Bloom filter of its ids. One may be left from before it had another source.
    pub(crate) is_filtered: bool,
    /// The hash of how its source is watched, if it is.
    pub(crate) watch: Option<u64>,
    pub(crate) is_audited: bool,
}

impl Default for Policy {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self {
            memory_ttl: seconds(1),
            redis_ttl: seconds(600),
            missing_ttl: seconds(30),
            max_stale: seconds(3_600),
            source_lag: Duration::ZERO,
            is_filtered: false,
            watch: None,
            is_audited: false,
        }
    }
}

impl Policy {
    pub(crate) fn check(&self, ns: &Namespace) -> Result<(), Problem> {
        let allowed = Duration::from_millis(1)..=Duration::from_secs(365 * 24 * 3_600);
        let lives = [("redis_ttl", self.redis_ttl), ("missing_ttl", self.missing_ttl)];
        match lives.into_iter().find(|(_, life)| !allowed.contains(life)) {
            Some((name, _)) => Err(Problem::bad_request(format!("the {name} of \"{ns}\" must be from 1 ms to a year"))),
            None => Ok(()),
        }
    }
}

/// The declared namespaces. Every clone sees a replacement.
#[derive(Clone, Default)]
pub struct Policies(Arc<ArcSwap<HashMap<Namespace, Policy>>>);

impl Policies {
    pub fn of(&self, ns: &Namespace) -> Policy {
        self.0.load().get(ns).copied().unwrap_or_default()
    }

    pub fn namespaces(&self) -> Vec<Namespace> {
        let mut namespaces = Vec::from_iter(self.0.load().keys().cloned());
        namespaces.sort();
        namespaces
    }

    pub fn replace(&self, with: &Self) {
        self.0.store(with.0.load_full());
    }
}

impl FromIterator<(Namespace, Policy)> for Policies {
    fn from_iter<I: IntoIterator<Item = (Namespace, Policy)>>(policies: I) -> Self {
        Self(Arc::new(ArcSwap::from_pointee(policies.into_iter().collect())))
    }
}
