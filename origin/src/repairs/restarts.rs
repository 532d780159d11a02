//! Mends the lanes of a Redis that has restarted from its disk.
//!
//! Its log may lack its last seconds, and with them likes that MySQL has and invalidations whose repairs are retired.
//! Each lane carries a note of when it was last in use, which goes back in time with the rest. Whatever MySQL has
//! changed since is loaded again, and the lane's items are dropped. The note is renewed only then, so any origin
//! finishes what another began.

use std::sync::Arc;
use std::time::{Duration, Instant};

use seawall_shared::ids::Namespace;
use seawall_shared::keys::{Lane, LaneKey};

use super::journal::record_now;
use crate::cache::TieredCache;
use crate::counts::Totals;
use crate::likes::{lanes, tables};
use crate::stores::mysql::sql;
use crate::stores::redis::script;
use crate::stores::{Reported, StoreResult, Stores};
use crate::support::clock;

script!(ALIVE, "allow-oom", "../stores/redis/time.lua", "alive.lua");

/// Well under `Freshness::redis_lag_ms`, for a restart that is too quick for any call to fail.
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// MySQL commits a repair a while before Redis is given it.
const OVERLAP: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Restarts {
    pub stores: Stores,
    pub totals: Arc<Totals>,
    pub items: TieredCache,
    pub namespaces: Vec<Namespace>,
}

impl Restarts {
    pub async fn run(self) {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let (restarted, ages): (Vec<_>, Vec<_>) = self.look().await.into_iter().unzip();
            if let Some(age) = ages.into_iter().max()
                && self.mend(&restarted, age + OVERLAP).await.reported("mending Redis after its restart").is_ok()
            {
                tracing::info!(lanes = restarted.len(), "mended Redis after its restart");
                self.look().await;
            }
        }
    }

    /// The lanes that need mending, each with the age of its note. Neither they nor those that did not answer are
    /// believed until the next look.
    pub async fn look(&self) -> Vec<(Lane, Duration)> {
        let lanes: Vec<_> = self.stores.redis.keys.lanes().collect();
        let (mut restarted, mut unchecked) = (Vec::new(), Vec::new());
        for (lane, age_ms) in lanes.iter().zip(self.note(&lanes, false).await) {
            match age_ms {
                Ok(None) => continue,
                Ok(Some(age_ms)) => restarted.push((*lane, Duration::from_millis(age_ms))),
                Err(_) => {}
            }
            unchecked.push(*lane);
        }
        self.stores.behind.unchecked.store(Arc::new(unchecked));
        restarted
    }

    async fn note(&self, lanes: &[Lane], is_mended: bool) -> Vec<StoreResult<Option<u64>>> {
        let redis = &self.stores.redis;
        let call = |lane: &Lane| ALIVE.call(*lane, &[redis.keys.of_lane(LaneKey::OutboxState, *lane)]).arg(is_mended);
        redis.run(lanes.iter().map(call).collect()).await
    }

    async fn mend(&self, restarted: &[Lane], reach: Duration) -> StoreResult<()> {
        let Stores { redis, database, .. } = &self.stores;
        let (began, mut after) = (Instant::now(), None);
        loop {
            let reach_us = clock::millis(reach + began.elapsed()) * 1_000;
            let changed = sql!("changed_at >= NOW(6) - INTERVAL ", reach_us, " MICROSECOND");
            let subjects = tables::subjects(database, &changed, after.as_ref()).await?;
            after = subjects.last().cloned();
            if after.is_none() {
                break;
            }
            lanes::unload(redis, restarted, &subjects).await?;
            record_now(database, self.totals.refresh_or_repair(subjects).await).await?;
        }
        for ns in &self.namespaces {
            let flushes: Vec<_> = restarted.iter().map(|lane| (*lane, ns.clone())).collect();
            self.items.flush_lanes(&flushes).await.into_iter().try_for_each(|flushed| flushed.map(drop))?;
        }
        self.note(restarted, true).await.into_iter().try_for_each(|noted| noted.map(drop))
    }
}
