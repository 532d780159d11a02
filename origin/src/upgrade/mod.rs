//! Changing a deployment: making the tables, upgrading from format 1, switching Redis on or off, and copying it all into
//! another. Every step can be cut off and run again. The manuals are `docs/runbook.md` and `docs/shapes.md`.

mod copy;
mod leftovers;
mod switch;
mod takeover;

use anyhow::{Context, bail};
use seawall_shared::keys::FORMAT;

pub use self::copy::{copy, copy_live};
pub use self::leftovers::{leftovers, warn_of_leftovers};
pub use self::switch::{RECHECK_EVERY, switch_redis_off, switch_redis_on};
use self::takeover::Retired;
use crate::app::Core;
use crate::config::Config;
use crate::ledger::SCHEMA_VERSION;
use crate::model::Work;
use crate::stores::mysql::Mysql;
use crate::stores::mysql::schema::Migration;
use crate::stores::sqlite::{Role, Sqlite};

const OLD_FORMAT: u8 = 1;
const OLD_ORIGIN: &str = "an origin of format 1";

/// Shows a person how far the work has come.
pub trait Progress {
    fn step(&self, name: &str);

    /// How much of the step is done, and of how much if that is known.
    fn count(&self, done: u64, all: Option<u64>);
}

pub struct Migrated {
    /// The schema's version before.
    pub found: u64,
    /// Operations that were in outboxes of format 1.
    pub taken_over: u64,
}

pub async fn migrate(config: &Config, progress: &dyn Progress) -> anyhow::Result<Migrated> {
    let Some(mysql) = &config.mysql else {
        // Opening the file makes its tables, and there is no format 1 of it.
        config.sqlite.iter().try_for_each(|sqlite| Sqlite::new(sqlite, config.likes.lanes, Role::Tool).map(drop))?;
        return Ok(Migrated { found: SCHEMA_VERSION, taken_over: 0 });
    };
    let mysql = Mysql::new(mysql, config.likes.lanes)?;
    let mut migration = Migration::begin(&mysql).await?;
    let found = migration.settings.schema();
    let taken_over = match found {
        0 => {
            migration.create_tables().await?;
            migration.finish().await?;
            0
        }
        1 => from_format_1(config, migration, progress).await?,
        _ => take_over_late(config, &migration, progress).await?,
    };
    Ok(Migrated { found, taken_over })
}

async fn from_format_1(config: &Config, mut migration: Migration<'_>, progress: &dyn Progress) -> anyhow::Result<u64> {
    if let Some(misfit) = migration.settings.other_lanes(config.likes.lanes) {
        bail!("{misfit}");
    }
    let needs_redis = "format 1 keeps likes in Redis too, so the config needs its [redis] section for the upgrade";
    let old = Retired::connect(config, OLD_FORMAT).await?.context(needs_redis)?;
    // Before anything is changed, since this refuses a config that it cannot serve.
    let core = Core::connect(config, Role::Tool).await?;
    progress.step("Checking that no origin of format 1 is running");
    old.wait_until_unused(OLD_ORIGIN).await?;

    let convert = async {
        progress.step("Fencing out format 1, and adding the new columns and tables");
        migration.fence().await?;
        migration.add_columns().await?;
        migration.move_repairs().await?;
        progress.step("Moving the tombstones");
        migration.move_tombstones(&|moved, all| progress.count(moved, Some(all))).await?;

        // One may have started just before the fence.
        old.wait_until_unused(OLD_ORIGIN).await?;
        core.ledger.clone().open().await;
        // After a return to format 1 by way of a backup, these describe another state of the database.
        if let Some(stale) = Retired::connect(config, FORMAT).await?
            && stale.has_traces().await?
        {
            stale.discard(&core, progress).await?;
        }
        let taken_over = old.hand_over(&core, progress).await?;
        core.jobs.add(Work::FillBuckets).await?;
        migration.finish().await?;
        anyhow::Ok(taken_over)
    };
    let taken_over = convert.await.context("the upgrade is not finished, and is safe to run again")?;
    progress.step("Origins can start now. Removing the keys of format 1");
    old.clear(progress).await.context("the upgrade is done, but run this again to remove the keys of format 1")?;
    Ok(taken_over)
}

/// An old origin may have been frozen during the upgrade, or have started while MySQL was away. This also finishes an
/// upgrade that was cut off while it removed keys.
async fn take_over_late(config: &Config, migration: &Migration<'_>, progress: &dyn Progress) -> anyhow::Result<u64> {
    let Some(old) = Retired::connect(config, OLD_FORMAT).await? else { return Ok(0) };
    match old.has_traces().await {
        Ok(true) => {}
        Ok(false) => return Ok(0),
        Err(error) => {
            tracing::warn!(%error, "could not look for what format 1 has left in Redis");
            return Ok(0);
        }
    }
    if let Some(misfit) = migration.settings.other_lanes(config.likes.lanes) {
        bail!("{misfit}");
    }
    progress.step("Checking that no origin of format 1 is running");
    old.wait_until_unused(OLD_ORIGIN).await?;
    let core = Core::connect(config, Role::Tool).await?;
    core.ledger.clone().open().await;
    core.committer.journal.switch(None).await?;
    let taken_over = old.hand_over(&core, progress).await?;
    progress.step("Removing the keys of format 1");
    old.clear(progress).await?;
    Ok(taken_over)
}
