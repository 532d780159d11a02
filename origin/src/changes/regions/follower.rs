//! Following one other region.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::bookmark;
use super::merging::{Batch, Merger};
use crate::changes::following::{Follower, Progress, Tracker};
use crate::model::Cursor;
use crate::remote::{Answer, Question, Region};
use crate::support::{Reported, StoreError, StoreResult};

const RETRY_EVERY: Duration = Duration::from_secs(1);
/// In changes. Beyond this, a subject that keeps failing to commit holds the others up too.
const MOST_HELD: usize = 100_000;

pub struct RegionFollower {
    pub region: Box<dyn Region>,
    pub merger: Merger,
}

/// The likes of subjects that keep failing to commit. The other region's log still has them, so they can wait in memory,
/// as long as the cursor that is kept stays before them.
type Held = Mutex<VecDeque<Batch>>;

#[async_trait]
impl Follower for RegionFollower {
    const MOST_PAUSE: Duration = Duration::from_secs(1);

    async fn follow(&self, tracker: &mut Tracker<'_>) -> StoreResult<Infallible> {
        let (deployment, held) = (self.merger.feed.end().await?.cursor.deployment, Held::default());
        let Answer { region, next: first, .. } = self.ask(deployment, None).await?;
        if first.deployment == deployment || Some(&region) == self.merger.feed.config.region.as_ref() {
            let mend = "list only the other regions, give each its own name, and start each by `seawall copy --live`";
            return Err(StoreError::Unusable(format!("it has this region's name or its database: {mend}")));
        }
        let name = bookmark(first.deployment);
        let Progress { cursor, as_of_us, .. } = Progress::read(&*self.merger.committer.ledger, &name).await?;
        tracker.names.push(name);
        tracker.progress =
            Progress { cursor: cursor.clone(), as_of_us, region: Some(region), ..tracker.progress.clone() };
        tokio::select! {
            biased;
            failure = self.read_on(tracker, deployment, cursor.unwrap_or(first), &held) => failure,
            never = self.retry(&held) => match never {},
        }
    }
}

impl RegionFollower {
    async fn ask(&self, deployment: u64, cursor: Option<Cursor>) -> StoreResult<Answer> {
        // The pace is for one transaction, and a page makes two.
        self.region.ask(&Question { deployment, cursor, limit: 2 * self.merger.committer.pace.limit() }).await
    }

    /// Each page is on its way while the one before is merged.
    async fn read_on(
        &self,
        tracker: &mut Tracker<'_>,
        deployment: u64,
        from: Cursor,
        held: &Held,
    ) -> StoreResult<Infallible> {
        let mut page = self.ask(deployment, Some(from)).await?;
        loop {
            let (next, as_of_us) = (page.next.clone(), page.as_of_us);
            let ask = async { Ok(self.ask(deployment, Some(next.clone())).await) };
            let merge = async {
                let failing = self.merger.merge(page).await?;
                held.lock().extend(failing);
                let size: usize = held.lock().iter().map(Batch::size).sum();
                match size {
                    0 => {
                        tracker.progress.missed_us = None;
                        tracker.advance(next.clone(), as_of_us).await
                    }
                    1..MOST_HELD => Ok(()),
                    _ => Err(StoreError::Unusable(format!("{MOST_HELD} of its likes keep failing to commit here"))),
                }
            };
            page = tokio::try_join!(biased; ask, merge)?.0?;
        }
    }

    async fn retry(&self, held: &Held) -> Infallible {
        let committer = &self.merger.committer;
        loop {
            let first = held.lock().front().cloned();
            let Some(Batch { cause, groups }) = first else {
                sleep(RETRY_EVERY).await;
                continue;
            };
            if committer.commit(&groups, cause).await.reported("retrying a region's likes").is_ok() {
                groups.iter().for_each(|group| committer.failing.remove(&group.subject));
                held.lock().pop_front();
            } else {
                groups.iter().for_each(|group| committer.failing.insert(&group.subject));
                held.lock().rotate_left(1);
                sleep(RETRY_EVERY).await;
            }
        }
    }
}
