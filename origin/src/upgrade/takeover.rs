//! Emptying the keys in Redis that no origin will use again.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use seawall_shared::lanes::Lane;
use tokio::time::{Instant, sleep};

use super::Progress;
use crate::app::Core;
use crate::commit::Cause;
use crate::config::Config;
use crate::live::{Backlog, HotBoard, KafkaMark, Keeper, Outboxes, Tier};
use crate::model::fold;
use crate::stores::redis::Redis;
use crate::support::{Reported, StoreResult};

/// An origin that runs notes so in every lane, at least twice a second.
const QUIET_MS: u64 = 1_500;
/// For origins that have been told to stop.
const STOP_PATIENCE: Duration = Duration::from_secs(5);
/// Longer than the lease that a frozen origin may hold on an outbox.
const LEASE_PATIENCE: Duration = Duration::from_secs(10);
const LEASE: Duration = Duration::from_secs(4);
const LANES_PER_BATCH: usize = 16;
/// A batch must be committed in seconds, also by a MySQL that has none of its rows in memory.
const OPERATIONS_PER_LANE: usize = 128;
const PAUSE: Duration = Duration::from_millis(50);
const NEEDS_REDIS: &str = "every primary in redis.urls must answer, since its outboxes may hold likes";

pub struct Retired(Arc<Redis>);

impl Retired {
    /// `None` if the config has no Redis.
    pub async fn connect(config: &Config, format: u8) -> anyhow::Result<Option<Self>> {
        let Some(redis) = &config.redis else { return Ok(None) };
        Ok(Some(Self(Redis::connect(redis, format, config.likes.lanes).await?)))
    }

    pub async fn backlogs(&self) -> StoreResult<Vec<(Lane, Backlog)>> {
        let lanes: Vec<_> = self.0.lanes().all().collect();
        let backlogs = self.0.backlogs(&lanes).await;
        lanes.into_iter().zip(backlogs).map(|(lane, backlog)| Ok((lane, backlog?))).collect()
    }

    /// Whether an origin has used these keys since they were last cleared.
    pub async fn has_traces(&self) -> StoreResult<bool> {
        Ok(self.backlogs().await?.iter().any(|(_, lane)| lane.operations > 0 || lane.alive_at_ms.is_some()))
    }

    /// `user` names the kind of origin that would use them.
    pub async fn wait_until_unused(&self, user: &str) -> anyhow::Result<()> {
        let deadline = Instant::now() + STOP_PATIENCE;
        // A note from the future is an old one too: Redis's clock has been set back since.
        let is_used =
            |(_, lane): &(Lane, Backlog)| lane.alive_at_ms.is_some_and(|ms| lane.now_ms.abs_diff(ms) < QUIET_MS);
        while self.backlogs().await.context(NEEDS_REDIS)?.iter().any(is_used) {
            ensure!(Instant::now() < deadline, "{user} is still running: stop them all, and run this again");
            sleep(PAUSE).await;
        }
        Ok(())
    }

    /// Commits what the outboxes hold, and returns how many operations that was.
    pub async fn empty_outboxes(&self, core: &Core, progress: &dyn Progress) -> anyhow::Result<u64> {
        progress.step("Committing the likes that are still in the outboxes");
        let (mut done, mut moved_at) = (0, Instant::now());
        loop {
            let mut waiting = self.backlogs().await?;
            waiting.retain(|(_, lane)| lane.operations > 0);
            progress.count(done, Some(done + waiting.iter().map(|(_, lane)| lane.operations).sum::<u64>()));
            if waiting.is_empty() {
                core.committer.roll_up.catch_up().await?;
                return Ok(done);
            }
            let lanes = fastrand::choose_multiple(waiting.into_iter().map(|(lane, _)| lane), LANES_PER_BATCH);
            let (leases, groups) = self.0.take(&lanes, OPERATIONS_PER_LANE, LEASE).await;
            if leases.is_empty() {
                ensure!(moved_at.elapsed() < LEASE_PATIENCE, "an outbox stays leased, or cannot be read");
                sleep(PAUSE).await;
                continue;
            }
            let groups = fold(groups);
            core.committer.commit(&groups, Cause::Import).await?;
            // For the topic's other readers, who would have had these from a relay.
            if let Some(topic) = core.topic.as_ref().filter(|topic| topic.takes_events(true)) {
                _ = topic.produce(&groups).await.reported("producing events");
            }
            let released = leases.iter().zip(self.0.release(&leases, Some(Keeper::Ledger)).await);
            done += released.filter(|(_, held)| *held).map(|(lease, _)| lease.operations as u64).sum::<u64>();
            moved_at = Instant::now();
        }
    }

    /// Also moves the pins, and the marks of what waits in Kafka, to the keys that are in use now.
    pub async fn hand_over(&self, core: &Core, progress: &dyn Progress) -> anyhow::Result<u64> {
        let operations = self.empty_outboxes(core, progress).await?;
        let backlogs = self.backlogs().await?.into_iter();
        let marks: Vec<_> = backlogs.filter_map(|(lane, backlog)| Some((lane, backlog.in_kafka_since_ms?))).collect();
        core.live.mark(KafkaMark::Restore, &marks).await;
        for (subject, pin) in self.0.exchange("migrate", &[], &[], Duration::ZERO, 0).await?.pins {
            core.live.pin(&subject, pin, usize::from(u16::MAX)).await?;
        }
        Ok(operations)
    }

    /// Leaves no key, and loses no like.
    pub async fn discard(&self, core: &Core, progress: &dyn Progress) -> anyhow::Result<()> {
        self.wait_until_unused("an origin").await?;
        self.empty_outboxes(core, progress).await?;
        progress.step("Removing what Redis has kept from before");
        self.clear(progress).await
    }

    pub async fn clear(&self, progress: &dyn Progress) -> anyhow::Result<()> {
        let removed = Cell::new(0);
        let count = |more| {
            removed.update(|keys| keys + more);
            progress.count(removed.get(), None);
        };
        self.0.clear(&count).await.context("redis.urls")
    }
}
