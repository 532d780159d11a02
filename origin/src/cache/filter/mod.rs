//! The Bloom filter that keeps ids which were never written away from the loader. Reads and invalidations use it
//! inside their own scripts; this module builds it.

use seawall_shared::ids::{Id, Namespace, Subject};
use seawall_shared::keys::{Lane, NamespaceKey, stable_hash};

use crate::stores::redis::{Call, Redis, script};
use crate::stores::{StoreError, StoreResult};
use crate::support::unique_token;

script!(BUILD, "", "../../stores/redis/time.lua", "bits.lua", "build.lua");

const LEAST_CAPACITY: u64 = 4_096;
/// A Redis string holds 2³² bits.
const MOST_CAPACITY: u64 = 400_000_000;

pub(super) fn hashes(id: &Id) -> (u32, u32) {
    let hash = stable_hash(id.as_str().as_bytes());
    ((hash >> 32) as u32, hash as u32 | 1)
}

/// One build of a namespace's filter. Every id that exists once [`Self::begin`] has returned must be added; those
/// that are written later add themselves.
pub struct FilterBuild<'a> {
    redis: &'a Redis,
    ns: &'a Namespace,
    token: String,
    steps: u64,
}

impl<'a> FilterBuild<'a> {
    pub fn new(redis: &'a Redis, ns: &'a Namespace) -> Self {
        Self { redis, ns, token: unique_token(), steps: 0 }
    }

    /// Whether the filter is missing, unfinished, overfull or a day old. Only a rebuild forgets deleted ids.
    pub async fn is_due(&self) -> StoreResult<bool> {
        Ok(!self.run(self.calls("check")).await?)
    }

    /// Leaves room for as many ids again.
    pub async fn begin(&mut self, ids: u64) -> StoreResult<()> {
        let capacity = (2 * ids / u64::from(self.redis.keys.lane_count())).clamp(LEAST_CAPACITY, MOST_CAPACITY);
        self.step(self.calls("begin").into_iter().map(|call| call.arg(capacity)).collect()).await
    }

    pub async fn add(&mut self, ids: &[Id]) -> StoreResult<()> {
        let mut calls = self.calls("add");
        for id in ids {
            let lane = self.redis.keys.home_of(&Subject { ns: self.ns.clone(), id: id.clone() });
            calls[usize::from(lane)].push(hashes(id));
        }
        self.step(calls).await
    }

    pub async fn finish(mut self) -> StoreResult<()> {
        self.step(self.calls("finish")).await
    }

    fn calls(&self, step: &str) -> Vec<Call> {
        let keys = |lane: Lane| {
            [NamespaceKey::FilterState, NamespaceKey::FilterBits]
                .map(|kind| self.redis.keys.of_namespace(kind, lane, self.ns))
        };
        self.redis
            .keys
            .lanes()
            .map(|lane| BUILD.call(lane, &keys(lane)).arg(step).arg(&self.token).arg(self.steps))
            .collect()
    }

    async fn step(&mut self, calls: Vec<Call>) -> StoreResult<()> {
        self.steps += 1;
        match self.run(calls).await? {
            true => Ok(()),
            false => Err(StoreError::Refused("Redis", "the filter was dropped while it was being built".into())),
        }
    }

    async fn run(&self, calls: Vec<Call>) -> StoreResult<bool> {
        self.redis.run::<bool>(calls).await.into_iter().try_fold(true, |all, each| Ok(each? && all))
    }
}
