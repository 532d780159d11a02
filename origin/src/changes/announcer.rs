//! Writes to the Kafka topic the likes that have reached the Ledger by another way, so that its followers miss none.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use seawall_shared::lanes::Lanes;

use super::feed::{Feed, MOST_PER_STEP};
use super::following::{Follower, Tracker};
use crate::events::EventTopic;
use crate::model::{Logged, Made, Via, group_by_slice};
use crate::support::StoreResult;

pub struct Announcer {
    pub feed: Arc<Feed>,
    pub topic: Arc<dyn EventTopic>,
    pub lanes: Lanes,
}

#[async_trait]
impl Follower for Announcer {
    const MOST_PAUSE: Duration = Duration::from_secs(2);

    async fn follow(&self, tracker: &mut Tracker<'_>) -> StoreResult<Infallible> {
        // The topic has a merged like already, under its old id.
        let is_wanted = |made: &Made, write: &Logged| {
            made.abroad.is_none() && !matches!(made.via, Via::Topic | Via::Merge) && write.is_transition()
        };
        loop {
            let page = tracker.next_page(&self.feed, MOST_PER_STEP, &is_wanted).await?;
            let likes = page.passages.iter().flat_map(|passage| &passage.writes).filter_map(|write| match write {
                Logged::Like(subject, change, _) => Some((subject, self.lanes.of_user(&change.user), change.clone())),
                _ => None,
            });
            let (groups, _) = group_by_slice(likes);
            if !groups.is_empty() {
                self.topic.produce(&groups).await?;
            }
            tracker.advance(page.next, page.as_of_us).await?;
        }
    }
}
