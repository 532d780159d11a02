//! When the relay trims entries that went to Kafka, it marks their lane with the times at which they were accepted.
//! Those who ask what the Ledger may lack read that mark with the outbox. Here the marks follow the consumers.

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::lanes::Lane;

use crate::events::{EventTopic, Offsets};
use crate::live::{Backlog, KafkaMark, Outboxes};
use crate::support::Reported;

const LOOK_EVERY: Duration = Duration::from_millis(500);

/// Once the group has passed these offsets, the Ledger has all that had left these outboxes.
struct Checkpoint {
    lanes: Vec<(Lane, Backlog)>,
    offsets: Offsets,
}

pub async fn keep(topic: Arc<dyn EventTopic>, outboxes: Arc<dyn Outboxes>) {
    let lanes: Vec<_> = outboxes.lanes().all().collect();
    let mut awaited: Option<Checkpoint> = None;
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        // Redis first: what has left an outbox by now is in the topic by the time of the second look.
        let backlogs = lanes.iter().zip(outboxes.backlogs(&lanes).await);
        let lanes = backlogs.filter_map(|(lane, backlog)| Some((*lane, backlog.ok()?))).collect();
        let Ok(offsets) = topic.offsets().await.reported("reading the consumer group's offsets") else { continue };
        let latest = Checkpoint { lanes, offsets };

        let passed = awaited.take_if(|awaited| latest.offsets.covers(&awaited.offsets));
        if latest.offsets.covers(&latest.offsets) {
            awaited = None;
            outboxes.mark(KafkaMark::Advance, &latest.times(true)).await;
        } else if awaited.is_some() {
            outboxes.mark(KafkaMark::Restore, &latest.times(false)).await;
        } else {
            awaited = Some(latest);
            outboxes.mark(KafkaMark::Advance, &passed.map(|passed| passed.times(true)).unwrap_or_default()).await;
        }
    }
}

impl Checkpoint {
    /// Of the lanes that had a mark, or of those that had none.
    fn times(&self, marked: bool) -> Vec<(Lane, u64)> {
        let lanes = self.lanes.iter().filter(|(_, backlog)| backlog.in_kafka_since_ms.is_some() == marked);
        lanes.map(|(lane, backlog)| (*lane, backlog.oldest_ms)).collect()
    }
}

/// For an origin without `[kafka]`, in case that was removed too early.
pub async fn warn_of_leftovers(outboxes: Arc<dyn Outboxes>) {
    loop {
        let lanes = outboxes.backlogs(&outboxes.lanes().all().collect::<Vec<_>>()).await;
        if lanes.iter().flatten().any(|lane| lane.in_kafka_since_ms.is_some()) {
            tracing::warn!(
                "likes wait in Kafka, and this origin has no [kafka] section: unless another origin has, \
                 run `seawall consume` with that section until the backlog is 0"
            );
        }
        tokio::time::sleep(Duration::from_secs(60)).await;
    }
}
