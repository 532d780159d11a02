//! Removes idle slices from the LiveTier, so that its memory follows recent activity and not history. Heads and members
//! cannot simply expire: they must go together, and only once the Ledger holds all of them.

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use seawall_shared::lanes::Lane;
use tokio::time::Instant;

use crate::config::LikesConfig;
use crate::live::LiveTier;
use crate::support::Reported;
use crate::support::hash::HashMap;

const SLICES_PER_ROUND: usize = 64;
const PAUSE: Duration = Duration::from_secs(1);
/// On a node above its memory target, this replaces `likes.idle_time`.
const IDLE_UNDER_PRESSURE: Duration = Duration::from_secs(2);
/// Weighing a node's keys costs it some thousand commands.
const WEIGH_EVERY: Duration = Duration::from_secs(5);

pub struct Sweeper {
    pub live: Arc<dyn LiveTier>,
    pub config: LikesConfig,
    pub swept: Counter,
}

/// For each server, under the first lane that it has: when it was weighed, and how much it could evict.
type Evictable = HashMap<Lane, (Instant, u64)>;

impl Sweeper {
    pub async fn run(self) {
        let (lanes, mut evictable) = (Vec::from_iter(self.live.lanes().all()), Evictable::default());
        let mut stored_until = vec![None; lanes.len()];
        loop {
            let asked_at = Instant::now();
            for (until, backlog) in stored_until.iter_mut().zip(self.live.backlogs(&lanes).await) {
                *until = backlog.ok().and_then(|backlog| asked_at.checked_sub(backlog.unstored_for())).or(*until);
            }
            let mut has_more = false;
            // A total may be all that knows of likes in another lane's outbox.
            if let Some(Some(stored_until)) = stored_until.iter().min() {
                for &lane in &lanes {
                    let idle = self.idle_time(lane, &mut evictable).await.max(stored_until.elapsed());
                    let swept = self.live.sweep(lane, idle, SLICES_PER_ROUND).await.reported("sweeping").unwrap_or(0);
                    self.swept.inc_by(swept as u64);
                    has_more |= swept >= SLICES_PER_ROUND;
                }
            }
            if !has_more {
                tokio::time::sleep(PAUSE).await;
            }
        }
    }

    /// Cached items are meant to fill Redis, and make room by themselves. So they do not count against the target.
    async fn idle_time(&self, lane: Lane, evictable: &mut Evictable) -> Duration {
        let (used_bytes, max_bytes) = self.live.memory(lane);
        let target_bytes = self.config.redis_target_mb.map_or(max_bytes / 4 * 3, |mb| u64::from(mb.get()) << 20);
        if target_bytes == 0 || used_bytes <= target_bytes {
            return self.config.idle_time;
        }
        let server = self.live.copy_lanes(lane).first().copied().unwrap_or(lane);
        if evictable.get(&server).is_none_or(|(at, _)| at.elapsed() > WEIGH_EVERY) {
            let bytes = self.live.evictable_bytes(lane).await.reported("weighing Redis's keys").unwrap_or(0);
            evictable.insert(server, (Instant::now(), bytes));
        }
        match evictable.get(&server).is_some_and(|(_, bytes)| used_bytes.saturating_sub(*bytes) > target_bytes) {
            true => IDLE_UNDER_PRESSURE.min(self.config.idle_time),
            false => self.config.idle_time,
        }
    }
}
