//! What a new region needs besides the records, when it is copied from one that goes on running.

use std::time::Duration;

use anyhow::ensure;

use super::bookmark;
use crate::changes::feed::Feed;
use crate::changes::following::{Listed, Progress};
use crate::ledger::{Kind, Ledger, StoredJob};
use crate::model::{Job, format};

/// A ruling or a base is logged before it is written, by less than this.
const OVERLAP: Duration = Duration::from_secs(30);
const MOST_JOBS: usize = 9_000;

/// This goes before the records are read, so that whatever the copy misses is after the places that it notes. A copy that
/// goes on where it stopped keeps those of its beginning.
pub async fn prepare_to_follow(feed: &Feed, source: &dyn Ledger, target: &dyn Ledger) -> anyhow::Result<()> {
    let end = feed.end().await?;
    let own = bookmark(end.cursor.deployment);
    if Progress::read(target, &own).await?.cursor.is_some() {
        return Ok(());
    }
    for kind in Kind::ALL {
        let is_empty = target.records(kind, None, 1).await?.is_empty();
        ensure!(is_empty, "the target has part of another copy, which was not a live one from here: empty it");
    }

    let cursor = feed.cursor_from(OVERLAP, end.forgotten + 1).await?;
    for (place, peer) in feed.config.follow.iter().enumerate() {
        let Progress { cursor, as_of_us, .. } = Progress::read(source, &Listed::region(place, &peer.url).job).await?;
        if let Some(name) = cursor.as_ref().map(|cursor| bookmark(cursor.deployment)) {
            Progress { cursor, as_of_us, ..Progress::default() }.write(target, &name).await?;
        }
    }
    // An erasure's removals are not logged, so each region must run the job itself.
    let running = source.running_jobs(MOST_JOBS).await?;
    ensure!(running.len() < MOST_JOBS, "the source has {MOST_JOBS} jobs or more running: let it finish some");
    for stored in running {
        let Job { work, called_us, .. } = format::decode(&stored.body)?;
        target.add_job(&StoredJob::new(&Job::new(work, called_us), stored.added_us)).await?;
    }
    Ok(Progress { cursor: Some(cursor), as_of_us: Some(end.at_us), ..Progress::default() }.write(target, &own).await?)
}
