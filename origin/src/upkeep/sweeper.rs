//! Removes idle slices from the LiveTier, so that its memory follows recent activity and not history. Heads and members
//! cannot simply expire: they must go together, and only once the Ledger holds all of them.

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use seawall_shared::lanes::Lane;

use crate::config::LikesConfig;
use crate::live::LiveUpkeep;
use crate::support::Reported;

const SLICES_PER_ROUND: usize = 64;
const PAUSE: Duration = Duration::from_secs(1);
/// On a node above its memory target, this replaces `likes.idle_time`.
const IDLE_UNDER_PRESSURE: Duration = Duration::from_secs(2);

pub struct Sweeper {
    pub live: Arc<dyn LiveUpkeep>,
    pub config: LikesConfig,
    pub swept: Counter,
}

impl Sweeper {
    pub async fn run(self) {
        loop {
            let mut has_more = false;
            for lane in self.live.lanes().all() {
                let swept = self.live.sweep(lane, self.idle_time(lane), SLICES_PER_ROUND).await;
                let swept = swept.reported("sweeping").unwrap_or(0);
                self.swept.inc_by(swept as u64);
                has_more |= swept == SLICES_PER_ROUND;
            }
            if !has_more {
                tokio::time::sleep(PAUSE).await;
            }
        }
    }

    fn idle_time(&self, lane: Lane) -> Duration {
        let (used_bytes, max_bytes) = self.live.memory(lane);
        let target_bytes = self.config.redis_target_mb.map_or(max_bytes / 4 * 3, |mb| u64::from(mb.get()) << 20);
        match target_bytes > 0 && used_bytes > target_bytes {
            true => IDLE_UNDER_PRESSURE.min(self.config.idle_time),
            false => self.config.idle_time,
        }
    }
}
