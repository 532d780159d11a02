//! A copy of the file as it was at one moment, made while others write to it.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, ensure};

use super::file::{Opened, create_private};
use crate::config::SqliteConfig;
use crate::support::unique_token;

/// The copy gets its name only once it is whole and on disk.
pub async fn backup(config: &SqliteConfig, to: &Path) -> anyhow::Result<()> {
    let (from, to) = (config.path.clone(), std::path::absolute(to)?);
    let work = tokio::task::spawn_blocking(move || {
        let source = Opened::new(&from, false)?;
        ensure!(to.symlink_metadata().is_err(), "{} exists, and a backup overwrites nothing", to.display());
        let draft = to.with_added_extension(format!("{}.part", unique_token()));
        let result = copy(&source, &draft).and_then(|()| publish(&draft, &to));
        _ = fs::remove_file(&draft);
        result.with_context(|| format!("{} cannot be written", to.display()))
    });
    work.await?
}

fn copy(source: &Opened, draft: &Path) -> anyhow::Result<()> {
    let file = create_private(draft)?;
    source.connection.execute("VACUUM INTO ?", [draft.to_str().context("its name is not UTF-8")?])?;
    Ok(file.sync_all()?)
}

fn publish(draft: &Path, to: &Path) -> anyhow::Result<()> {
    // A link cannot replace a file that has appeared meanwhile, but some file systems have no links.
    fs::hard_link(draft, to).or_else(|error| if to.exists() { Err(error) } else { fs::rename(draft, to) })?;
    Ok(File::open(to.parent().unwrap_or(to))?.sync_all()?)
}
