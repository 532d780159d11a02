//! Changing whether a database is used with Redis. An origin without Redis records no repairs, so beside one, Redis
//! would go stale for good.

use std::time::Duration;

use anyhow::{Context, ensure};
use seawall_shared::keys::FORMAT;

use super::takeover::Retired;
use super::{OLD_FORMAT, Progress};
use crate::app::Core;
use crate::config::Config;
use crate::ledger::{Queue, Settings, emptied};
use crate::stores::sqlite::Role;

/// How often a running origin looks whether the database still agrees with its config.
pub const RECHECK_EVERY: Duration = Duration::from_secs(2);
const REPAIRS_PATIENCE: Duration = Duration::from_secs(600);
const REPAIRS_PER_STEP: usize = 256;

pub async fn switch_redis_off(config: &Config, progress: &dyn Progress) -> anyhow::Result<()> {
    let (core, keys, was_used) = begin(config).await?;
    progress.step("Checking that no origin is running");
    keys.wait_until_unused("an origin").await?;
    // Once the switch is recorded no consumer can start, and the only events left are those of the next step.
    if was_used != Some(false) {
        let has_events = match &core.topic {
            Some(topic) => topic.offsets().await.context("cannot tell whether likes still wait in Kafka")?.lag() > 0,
            None => keys.backlogs().await?.iter().any(|(_, lane)| lane.in_kafka_since_ms.is_some()),
        };
        ensure!(
            !has_events,
            "likes still wait in Kafka: run `seawall consume` until they are through, and then this again"
        );
    }
    keys.empty_outboxes(&core, progress).await?;
    core.ledger.record_settings(&[(Settings::USES_REDIS, 0)], true).await?;

    progress.step("Removing Seawall's keys from Redis");
    let drop_some = || async {
        for (lane, _) in core.ledger.lateness(Queue::Repairs).await? {
            let rows = core.ledger.due(Queue::Repairs, &[lane], REPAIRS_PER_STEP).await?;
            core.ledger.finish(Queue::Repairs, &Vec::from_iter(rows.iter().map(|row| (lane, row.number))), &[]).await?;
        }
        Ok(())
    };
    emptied(&*core.ledger, Queue::Repairs, REPAIRS_PATIENCE, drop_some).await?;
    keys.clear(progress).await?;
    if let Some(older) = Retired::connect(config, OLD_FORMAT).await? {
        older.clear(progress).await?;
    }
    Ok(())
}

pub async fn switch_redis_on(config: &Config, progress: &dyn Progress) -> anyhow::Result<()> {
    let (core, keys, was_used) = begin(config).await?;
    if was_used != Some(true) {
        keys.discard(&core, progress).await?;
        core.ledger.record_settings(&[(Settings::USES_REDIS, 1)], true).await?;
        progress.step("Waiting until any origin without Redis has noticed, and stopped");
        tokio::time::sleep(2 * RECHECK_EVERY).await;
    }
    Ok(())
}

/// Also returns whether the database is used with Redis, if it has been used at all.
async fn begin(config: &Config) -> anyhow::Result<(std::sync::Arc<Core>, Retired, Option<bool>)> {
    let keys = Retired::connect(config, FORMAT).await?.context("--redis needs a config with a [redis] section")?;
    let core = Core::connect(config, Role::Tool).await?;
    let settings = core.ledger.settings().await?;
    settings.other_lanes(config.likes.lanes).map_or(Ok(()), |misfit| Err(anyhow::anyhow!("{misfit}")))?;
    core.ledger.clone().open().await;
    core.committer.journal.switch(None).await?;
    Ok((core, keys, settings.get(Settings::USES_REDIS).map(|used| used == 1)))
}
