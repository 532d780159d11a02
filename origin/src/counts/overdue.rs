//! An origin may die before it has recomputed the totals of the likes that it took. The relay recomputes them too,
//! but it can be seconds late: behind a backlog, or behind the dead origin's own lease. Then this stands in.

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::keys::LaneKey;

use super::Totals;
use crate::stores::format;
use crate::stores::redis::{Redis, script};

script!(OVERDUE, "allow-oom", "../stores/redis/time.lua", "../likes/outbox/oldest.lua", "overdue.lua");

/// Together these stay under `Freshness::redis_lag_ms`.
const OVERDUE_MS: u64 = 350;
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// The rest wait for the relay.
const MOST_PER_LANE: usize = 512;

pub async fn refresh_overdue(redis: Arc<Redis>, totals: Arc<Totals>) {
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let calls = redis.keys.lanes().map(|lane| {
            let kinds = [LaneKey::Outbox, LaneKey::OutboxState, LaneKey::Resident];
            OVERDUE.call(lane, &kinds.map(|kind| redis.keys.of_lane(kind, lane))).arg(OVERDUE_MS).arg(MOST_PER_LANE)
        });
        let names = redis.run::<Vec<String>>(calls.collect()).await.into_iter().flatten().flatten();
        let subjects: Vec<_> = names.filter_map(|name| format::named_subject(&name).ok()).collect();
        if !subjects.is_empty() {
            totals.mark_changed(subjects.iter());
            totals.refresh_changed().await;
        }
    }
}
