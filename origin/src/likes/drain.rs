//! Waiting until the Ledger has what was accepted before.

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::lanes::Lane;

use crate::events::EventTopic;
use crate::ledger::{Queue, QueueTables};
use crate::live::{Backlog, Outboxes};
use crate::support::{StoreResult, within};

#[derive(Clone)]
pub struct Drain {
    pub outboxes: Arc<dyn Outboxes>,
    pub queues: Arc<dyn QueueTables>,
    pub topic: Option<Arc<dyn EventTopic>>,
}

impl Drain {
    pub async fn all(&self, patience: Duration) -> StoreResult<()> {
        self.lanes(&self.outboxes.lanes().all().collect::<Vec<_>>(), patience).await
    }

    pub async fn lanes(&self, lanes: &[Lane], patience: Duration) -> StoreResult<()> {
        let look = || async { self.outboxes.backlogs(lanes).await.into_iter().collect::<StoreResult<Vec<_>>>() };
        // An origin that can ask Kafka does, since a wipe of Redis takes the marks with it.
        let is_pending = |(now, start): (&Backlog, &Backlog)| {
            let in_outbox = (now.operations > 0).then_some(now.oldest_ms);
            let in_kafka = now.in_kafka_since_ms.filter(|_| self.topic.is_none());
            in_outbox.into_iter().chain(in_kafka).any(|since_ms| since_ms <= start.now_ms)
        };
        let wait = async {
            let start = look().await?;
            while look().await?.iter().zip(&start).any(is_pending) {
                tokio::time::sleep(Duration::from_millis(25)).await;
            }
            if let Some(topic) = &self.topic {
                consumed(&**topic).await?;
            }
            while self.queues.lateness(Queue::StuckLikes).await?.iter().any(|(lane, _)| lanes.contains(lane)) {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            Ok(())
        };
        within("the relay", patience, wait).await
    }
}

/// Waits until the consumers have committed every event that the topic holds now.
async fn consumed(topic: &dyn EventTopic) -> StoreResult<()> {
    let start = topic.offsets().await?;
    let mut now = start.clone();
    while !now.covers(&start) {
        tokio::time::sleep(Duration::from_millis(100)).await;
        now = topic.offsets().await?;
    }
    Ok(())
}
