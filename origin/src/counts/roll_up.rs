//! Adds each changed subject's slices up into its one row, which the top lists are read from.
//!
//! A commit only queues this, so the lanes of a viral post never wait for each other on that row.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use seawall_shared::ids::Subject;
use tokio::sync::Notify;

use crate::ledger::{Ledger, Purpose, Queue, emptied};
use crate::model::format;
use crate::support::{Reported, StoreResult};

/// Lets commits gather, so that a viral post's row is written ten times a second at most.
const GATHERING: Duration = Duration::from_millis(100);
/// For what another process has queued and did not live to finish.
const LOOK_EVERY: Duration = Duration::from_millis(500);
const LANES_PER_ROUND: usize = 16;
const ROWS_PER_LANE: usize = 64;
const SUBJECTS_PER_WRITE: usize = 1_024;
const CATCH_UP_PATIENCE: Duration = Duration::from_secs(120);

pub struct RollUp {
    ledger: Arc<dyn Ledger>,
    queued: Notify,
}

impl RollUp {
    pub fn new(ledger: Arc<dyn Ledger>) -> Arc<Self> {
        Arc::new(Self { ledger, queued: Notify::new() })
    }

    pub fn wake(&self) {
        self.queued.notify_one();
    }

    pub async fn run(self: Arc<Self>) {
        loop {
            _ = tokio::time::timeout(LOOK_EVERY, self.queued.notified()).await;
            tokio::time::sleep(GATHERING).await;
            while self.round().await.reported("rolling up").unwrap_or(false) {}
        }
    }

    /// Rolls up all that has been committed so far.
    pub async fn catch_up(&self) -> StoreResult<()> {
        emptied(&*self.ledger, Queue::RollUps, CATCH_UP_PATIENCE, || async { self.round().await.map(drop) }).await
    }

    /// Returns whether more may be waiting.
    async fn round(&self) -> StoreResult<bool> {
        let waiting = self.ledger.lateness(Queue::RollUps).await?;
        let lanes = fastrand::choose_multiple(waiting.iter().map(|(lane, _)| *lane), LANES_PER_ROUND);
        if lanes.is_empty() {
            return Ok(false);
        }
        let rows = self.ledger.due(Queue::RollUps, &lanes, ROWS_PER_LANE).await?;
        let mut subjects = BTreeSet::new();
        for row in &rows {
            subjects.extend(format::decode_all::<Subject>(&row.records)?);
        }
        for subjects in subjects.iter().collect::<Vec<_>>().chunks(SUBJECTS_PER_WRITE) {
            let counts = self.ledger.counts(Purpose::Background, subjects).await?;
            let sums: Vec<_> = counts.iter().map(|(subject, counts)| (subject, counts.sum)).collect();
            self.ledger.store_sums(&sums, false).await?;
        }
        let done: Vec<_> = rows.iter().map(|row| (row.lane, row.number)).collect();
        self.ledger.finish(Queue::RollUps, &done, &[]).await?;
        let is_full = |lane: &_| rows.iter().filter(|row| row.lane == *lane).count() == ROWS_PER_LANE;
        Ok(waiting.len() > lanes.len() || lanes.iter().any(is_full))
    }
}
