//! Removes idle subjects from Redis, so that its memory follows recent activity and not history. Heads and members
//! cannot simply expire: they must go together, and only once MySQL holds all of them.

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use seawall_shared::keys::{Lane, LaneKey};

use super::lanes;
use crate::config::LikesConfig;
use crate::stores::redis::{Redis, script};
use crate::stores::{Reported, StoreResult, format};
use crate::support::clock;

script!(IDLE, "no-writes", "../../stores/redis/time.lua", "../outbox/oldest.lua", "idle.lua");
script!(SWEEP, "allow-oom", "sweep.lua");

const SUBJECTS_PER_ROUND: usize = 64;
const PAUSE: Duration = Duration::from_secs(1);
/// On a node above its memory target, this replaces `likes.idle_time`.
const IDLE_UNDER_PRESSURE: Duration = Duration::from_secs(2);

pub struct Sweeper {
    pub redis: Arc<Redis>,
    pub config: LikesConfig,
    pub swept: Counter,
}

impl Sweeper {
    pub async fn run(self) {
        loop {
            let mut has_more = false;
            for lane in self.redis.keys.lanes() {
                has_more |= self.sweep(lane).await.reported("sweeping").unwrap_or(false);
            }
            if !has_more {
                tokio::time::sleep(PAUSE).await;
            }
        }
    }

    async fn sweep(&self, lane: Lane) -> StoreResult<bool> {
        let keys = &self.redis.keys;
        let resident = keys.of_lane(LaneKey::Resident, lane);
        let idle = IDLE.call(
            lane,
            &[LaneKey::Outbox, LaneKey::OutboxState, LaneKey::Resident].map(|kind| keys.of_lane(kind, lane)),
        );
        let idle = idle.arg(clock::millis(self.idle_time(lane))).arg(SUBJECTS_PER_ROUND);
        let (cutoff_ms, names): (i64, Vec<String>) = self.redis.run_one(idle).await?;
        let calls = names.iter().map(|name| {
            let mut doomed = vec![resident.clone()];
            doomed.extend(lanes::keys_of(keys, &format::named_subject(name)?, lane));
            Ok(SWEEP.call(lane, &doomed).arg(name).arg(cutoff_ms))
        });
        let swept = self.redis.run::<u64>(calls.collect::<StoreResult<_>>()?).await;
        self.swept.inc_by(swept.into_iter().sum::<StoreResult<u64>>()?);
        Ok(names.len() == SUBJECTS_PER_ROUND)
    }

    fn idle_time(&self, lane: Lane) -> Duration {
        let vitals = self.redis.topology().owner(lane).map(|node| node.vitals()).unwrap_or_default();
        let target_bytes = self.config.redis_target_mb.map_or(vitals.max_bytes / 4 * 3, |mb| u64::from(mb.get()) << 20);
        match target_bytes > 0 && vitals.used_bytes > target_bytes {
            true => IDLE_UNDER_PRESSURE.min(self.config.idle_time),
            false => self.config.idle_time,
        }
    }
}
