//! `seawall copy`: moving a deployment into another, of any shape and number of lanes.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use seawall_shared::keys::FORMAT;

use super::takeover::Retired;
use super::{OLD_FORMAT, Progress, migrate};
use crate::app::{self, Core};
use crate::changes::regions;
use crate::config::Config;
use crate::ledger::{Kind, Queue, Settings};
use crate::stores::sqlite::Role;
use crate::transfer;

const DRAIN_PATIENCE: Duration = Duration::from_secs(10);
const UNFINISHED: &str = "the copy is not finished, and goes on from here when it is run again";

/// Returns how many records of each kind both sides hold. Until then, no origin can start on the target.
pub async fn copy(from: &Config, to: &Config, progress: &dyn Progress) -> anyhow::Result<Vec<(Kind, u64)>> {
    let source = Core::connect_now(from).await.context("the source")?;
    ensure_drained(&source).await?;
    let (target, keys) = prepare(to, progress).await.context("the target")?;
    copy_records(&source, &target, progress).await?;

    progress.step("Comparing both sides");
    ensure_drained(&source).await?;
    let compared = transfer::compare(&*source.ledger, &*target.ledger, forgotten(&source).await?).await;
    let records = compared
        .context(UNFINISHED)?
        .context("the source has changed: stop what writes to it, empty the target, and copy again")?;
    finish(&source, &target, keys, progress).await.map(|()| records)
}

/// Makes a new region of the target, while the source goes on. It gets the rest by following.
pub async fn copy_live(from: &Config, to: &Config, progress: &dyn Progress) -> anyhow::Result<()> {
    let (here, there) = (from.changes.as_ref().and_then(|changes| changes.region.as_ref()), to.changes.as_ref());
    let is_logging = app::ledger(from, Role::Tool)?.settings().await.context("the source")?.is_feed_on();
    ensure!(here.is_some() && is_logging, "the source needs changes.region, and its origins must have started with it");
    let there = there.filter(|changes| !changes.follow.is_empty()).context("the target needs changes.follow")?;
    ensure!(there.region.as_ref() != here, "the target needs a changes.region of its own");

    let source = Core::connect_now(from).await.context("the source")?;
    let (target, keys) = prepare(to, progress).await.context("the target")?;
    let feed = source.feed.as_ref().context("the source has no feed")?;
    regions::prepare_to_follow(feed, &*source.ledger, &*target.ledger).await?;
    copy_records(&source, &target, progress).await?;
    finish(&source, &target, keys, progress).await
}

async fn copy_records(source: &Core, target: &Core, progress: &dyn Progress) -> anyhow::Result<()> {
    let done = Cell::new((None, 0));
    let count = |kind: Kind, more| {
        if done.get().0 != Some(kind) {
            progress.step(&format!("Copying the {}", kind.name()));
            done.set((Some(kind), 0));
        }
        done.update(|(kind, records)| (kind, records + more));
        progress.count(done.get().1, None);
    };
    transfer::copy(&*source.ledger, &target.committer, &count).await.context(UNFINISHED)
}

async fn forgotten(source: &Core) -> anyhow::Result<u64> {
    Ok(source.ledger.settings().await?.get(Settings::FORGOTTEN).unwrap_or(0))
}

async fn finish(source: &Core, target: &Core, keys: Option<Retired>, progress: &dyn Progress) -> anyhow::Result<()> {
    // Read first, since both sides may have the same keys in Redis.
    let pins = source.live.exchange("copy", &[], &[], Duration::ZERO, 0).await?.pins;
    if let Some(keys) = keys {
        keys.clear(progress).await?;
    }
    for (subject, pin) in pins {
        target.live.pin(&subject, pin, usize::from(u16::MAX)).await?;
    }
    target.ledger.record_settings(&[(Settings::FORGOTTEN, forgotten(source).await?)], true).await?;
    Ok(target.ledger.record_settings(&[(Settings::COPYING, 0)], true).await?)
}

async fn ensure_drained(source: &Core) -> anyhow::Result<()> {
    for queue in [Queue::StuckLikes, Queue::Unreadable] {
        ensure!(source.ledger.length(queue).await? == 0, "the source has set rows aside: see `seawall doctor`");
    }
    ensure!(
        source.ledger.count_running_jobs().await? == 0,
        "the source has jobs that are running: let an origin finish them"
    );
    let backlog = "the source has a backlog: take its traffic away, and let an origin run until the backlog is 0";
    source.drain.all(DRAIN_PATIENCE).await.context(backlog)
}

/// Makes the tables, and marks them as being copied into. Also returns the target's keys in Redis, which are of no use.
async fn prepare(config: &Config, progress: &dyn Progress) -> anyhow::Result<(Arc<Core>, Option<Retired>)> {
    let schema = app::ledger(config, Role::Tool)?.settings().await?.schema();
    ensure!(schema != u64::from(OLD_FORMAT), "it holds an earlier release's tables, and must be empty");
    migrate(config, progress).await?;
    let target = Core::connect(config, Role::Server).await?;
    let (settings, lanes, uses_redis) = (target.ledger.settings().await?, config.likes.lanes, config.redis.is_some());
    if let Some(misfit) = settings.other_shape(lanes, uses_redis) {
        bail!("{misfit}");
    }
    target.ledger.clone().open().await;
    for kind in Kind::ALL.into_iter().filter(|_| settings.unfinished_copy().is_none()) {
        ensure!(target.ledger.records(kind, None, 1).await?.is_empty(), "it holds {}, and must be empty", kind.name());
    }
    let keys = Retired::connect(config, FORMAT).await?;
    if let Some(keys) = &keys {
        keys.wait_until_unused("an origin with its redis.prefix").await?;
        let is_empty = keys.backlogs().await?.iter().all(|(_, lane)| lane.operations == 0);
        ensure!(is_empty, "its Redis holds likes that no database has yet: choose another redis.prefix");
    }
    let marks =
        [(Settings::COPYING, 1), (Settings::LANES, lanes.count().into()), (Settings::USES_REDIS, uses_redis.into())];
    target.ledger.record_settings(&marks, true).await?;
    Ok((target, keys))
}
