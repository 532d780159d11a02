//! Removes unlikes that are so old that no retry or repair of the like before them can still arrive.
//!
//! A replay of the Kafka topic can come at any time. For that, the Ledger keeps the highest version that was removed.

use std::sync::Arc;
use std::time::Duration;

use crate::ledger::LikeTable;
use crate::likes::Drain;
use crate::live::LiveUpkeep;
use crate::model::group_by_slice;
use crate::support::{Reported, StoreResult, clock};

const PER_ROUND: usize = 500;
const PAUSE: Duration = Duration::from_secs(5);
const DRAIN_PATIENCE: Duration = Duration::from_secs(600);

pub struct Tombstones {
    pub ledger: Arc<dyn LikeTable>,
    pub live: Arc<dyn LiveUpkeep>,
    pub drain: Drain,
    pub ttl: Duration,
}

impl Tombstones {
    pub async fn run(self) {
        loop {
            _ = self.expire_due().await.reported("expiring tombstones");
            tokio::time::sleep(PAUSE.min(self.ttl)).await;
        }
    }

    async fn expire_due(&self) -> StoreResult<()> {
        let up_to_version = self.ledger.now_us().await?.saturating_sub(clock::millis(self.ttl) * 1_000);
        if !self.ledger.tombstones(up_to_version, 1).await?.is_empty() {
            // The like that one of them undoes may still be on its way.
            self.drain.all(DRAIN_PATIENCE).await?;
            while self.expire_some(up_to_version).await? == PER_ROUND {}
        }
        Ok(())
    }

    async fn expire_some(&self, up_to_version: u64) -> StoreResult<usize> {
        let (old, lanes) = (self.ledger.tombstones(up_to_version, PER_ROUND).await?, self.live.lanes());
        if old.is_empty() || !lanes.all().all(|lane| self.live.is_up(lane)) {
            return Ok(0);
        }
        let (groups, _) =
            group_by_slice(old.iter().map(|(subject, change)| (subject, lanes.of_user(&change.user), change.clone())));
        self.live.forget(&groups).await.into_iter().collect::<StoreResult<Vec<_>>>()?;
        self.ledger.forget(&groups).await?;
        // A load between the two steps would have brought them back.
        self.live.forget(&groups).await;
        Ok(old.len())
    }
}
