//! Sends this region's own changes to one endpoint, one message at a time.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use seawall_shared::lanes::stable_hash;
use serde_json::json;

use super::feed::Feed;
use super::following::{Follower, Tracker};
use super::shown::{is_shown, show};
use crate::config::WebhookConfig;
use crate::facts::Facts;
use crate::model::{Logged, Made, format};
use crate::remote::Endpoint;
use crate::support::{StoreResult, clock};

pub struct Notifier {
    pub feed: Arc<Feed>,
    pub facts: Arc<Facts>,
    pub config: WebhookConfig,
    pub endpoint: Box<dyn Endpoint>,
}

#[async_trait]
impl Follower for Notifier {
    const MOST_PAUSE: Duration = Duration::from_secs(60);

    async fn follow(&self, tracker: &mut Tracker<'_>) -> StoreResult<Infallible> {
        let is_wanted = |made: &Made, write: &Logged| made.abroad.is_none() && is_shown(write, &self.config.kinds);
        loop {
            let page = tracker.next_page(&self.feed, self.config.batch, &is_wanted).await?;
            if let Some(newest_us) = page.passages.iter().map(|passage| passage.committed_us).max() {
                // Whoever has to repeat this message then sends the same changes under the same id.
                (tracker.progress.cursor, tracker.progress.until) = (Some(page.first.clone()), Some(page.next.clone()));
                tracker.save().await?;
                let [first, next] = [&page.first, &page.next].map(|cursor| stable_hash(&format::encode(cursor)));
                let message = json!({
                    "type": "changes.committed",
                    "timestamp": clock::timestamp(newest_us),
                    "data": { "changes": show(&self.feed, &self.facts, &page.passages).await? },
                });
                self.endpoint.deliver(&format!("msg_{first:016x}{next:016x}"), message.to_string().into()).await?;
            }
            tracker.advance(page.next, page.as_of_us).await?;
        }
    }
}
