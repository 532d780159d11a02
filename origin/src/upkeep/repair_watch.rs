//! Watches the queue of repairs. What a late one is about is doubted, and a lane with any that is due is replayed.

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::lanes::Lane;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::ledger::{Queue, QueueTables};
use crate::live::{Doubted, Doubts};
use crate::model::{Repair, format};
use crate::support::{Reported, StoreResult, grouped};

/// Together these stay under `Freshness::redis_lag_ms`.
const OVERDUE_MS: i64 = 500;
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Beyond these, late repairs are not read to see what they are about, and their lanes are doubted whole.
const MOST_LANES_READ: usize = 16;
const MOST_ROWS_READ: usize = 4;

#[derive(Clone)]
pub struct RepairWatch {
    pub queues: Arc<dyn QueueTables>,
    pub doubts: Arc<Doubts>,
    pub due: watch::Sender<Vec<Lane>>,
}

impl RepairWatch {
    pub async fn run(self) {
        let mut crowded = Vec::new();
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            self.look(&mut crowded).await;
        }
    }

    /// `crowded` has the lanes that the last look doubted whole. While the Ledger is away, what was last seen stands.
    pub async fn look(&self, crowded: &mut Vec<Lane>) {
        match self.read(crowded).await.reported("looking for repairs") {
            Ok(doubted) => {
                crowded.clone_from(&doubted.lanes);
                self.doubts.set_overdue(doubted);
            }
            Err(_) if !self.queues.breaker().is_readable() => self.doubts.set_ledger_away(),
            Err(_) => {}
        }
    }

    async fn read(&self, crowded: &[Lane]) -> StoreResult<Doubted> {
        let (asked_at, late_ms) = (Instant::now(), self.queues.lateness(Queue::Repairs).await?);
        let later_than = |ms: i64| late_ms.iter().filter(move |(_, late)| *late >= ms).map(|(lane, _)| *lane);
        self.due.send_replace(later_than(0).collect());

        let unread_ms = late_ms.iter().map(|(_, late)| *late).filter(|late| *late < OVERDUE_MS).fold(0, i64::max);
        let is_hopeless = later_than(OVERDUE_MS).count() > MOST_LANES_READ;
        let (lanes, to_read): (_, Vec<_>) =
            later_than(OVERDUE_MS).partition(|lane| is_hopeless || crowded.contains(lane));
        let repaired_until = asked_at.checked_sub(Duration::from_millis(unread_ms as u64));
        let mut doubted = Doubted { lanes, subjects: Default::default(), repaired_until };
        if to_read.is_empty() {
            return Ok(doubted);
        }
        let rows = self.queues.due(Queue::Repairs, &to_read, MOST_ROWS_READ + 1).await?;
        for (lane, rows) in grouped(rows.into_iter().map(|row| (row.lane, row.records))) {
            let mut is_whole_lane = rows.len() > MOST_ROWS_READ;
            // One that cannot be read is about to be set aside.
            for repair in rows.iter().flat_map(|records| format::decode_all(records).unwrap_or_default()) {
                match repair {
                    Repair::Likes(group) | Repair::Forget(group) => _ = doubted.subjects.insert(group.subject),
                    Repair::Total(subject) | Repair::Item(subject) => _ = doubted.subjects.insert(subject),
                    Repair::Flush(_) => is_whole_lane = true,
                }
            }
            doubted.lanes.extend(is_whole_lane.then_some(lane));
        }
        Ok(doubted)
    }
}
