//! Watches the queue of repairs. A lane with a late one is doubted, and one with any that is due is replayed.

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::lanes::Lane;
use tokio::sync::watch;

use crate::ledger::{Queue, QueueTables};
use crate::live::Doubts;
use crate::support::Reported;

/// Together these stay under `Freshness::redis_lag_ms`.
const OVERDUE_MS: i64 = 500;
const LOOK_EVERY: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct RepairWatch {
    pub queues: Arc<dyn QueueTables>,
    pub doubts: Arc<Doubts>,
    pub due: watch::Sender<Vec<Lane>>,
}

impl RepairWatch {
    /// While the Ledger is away, what was last seen stands.
    pub async fn look(&self) {
        if let Ok(late_ms) = self.queues.lateness(Queue::Repairs).await.reported("looking for repairs") {
            let later_than = |ms: i64| late_ms.iter().filter(|(_, late)| *late >= ms).map(|(lane, _)| *lane).collect();
            self.doubts.set_overdue(later_than(OVERDUE_MS));
            self.due.send_replace(later_than(0));
        }
    }

    pub async fn run(self) {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            self.look().await;
        }
    }
}
