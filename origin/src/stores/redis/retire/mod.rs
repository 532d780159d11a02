//! Removing the keys of a deployment that has moved to another format, or away from Redis.

use seawall_shared::keys::LaneKey;

use super::client::{Call, Redis, parse, script};
use crate::support::{StoreResult, grouped};

script!(DROP_OUTBOX, "allow-oom", "drop_outbox.lua");

const KEYS_PER_STEP: usize = 1_000;

impl Redis {
    /// Removes every key but the outboxes that still hold something. The outboxes go last, so their states show that
    /// this was cut off. `progress` is told how many more keys have gone.
    pub async fn clear(&self, progress: &dyn Fn(u64)) -> StoreResult<()> {
        let lanes = self.keys.lanes.all();
        let outboxes = |lane| self.lane_keys(lane, &[LaneKey::Outbox, LaneKey::OutboxState]);
        for node in &self.topology().primaries {
            let mut next = Some(0u64);
            while let Some(cursor) = next {
                let scan = redis::cmd("SCAN")
                    .arg(cursor)
                    .arg("MATCH")
                    .arg(self.keys.pattern())
                    .arg("COUNT")
                    .arg(KEYS_PER_STEP)
                    .take();
                let (cursor, names): (u64, Vec<String>) = parse(node.query(scan).await?)?;
                next = (cursor != 0).then_some(cursor);
                let by_lane = grouped(names.into_iter().filter_map(|name| Some((self.keys.lane_of_key(&name)?, name))));
                let calls = by_lane.into_iter().filter_map(|(lane, mut names)| {
                    let kept = outboxes(lane);
                    names.retain(|name| !kept.contains(name));
                    (!names.is_empty()).then(|| Call::new(lane, "UNLINK").arg(names))
                });
                progress(self.run::<u64>(calls.collect()).await.into_iter().sum::<StoreResult<u64>>()?);
            }
        }
        self.run::<()>(lanes.map(|lane| self.call_on_outbox(&DROP_OUTBOX, lane)).collect()).await.into_iter().collect()
    }
}
