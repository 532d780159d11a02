//! Which lanes of Redis are known to lack something that MySQL has.
//!
//! A Redis that comes back from an outage answers at once, with old values. Every origin watches the journal, also
//! during the outage, and does not take such a lane at its word until its repairs are through.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use seawall_shared::keys::Lane;
use tokio::sync::watch;

use crate::stores::Reported;
use crate::stores::mysql::{Database, Purpose, sql};

/// Together these stay under `Freshness::redis_lag_ms`.
const OVERDUE_MS: i64 = 500;
const LOOK_EVERY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Behind {
    overdue: ArcSwap<Vec<Lane>>,
    /// Those that may have come back from a disk, which no repair would show.
    pub(super) unchecked: ArcSwap<Vec<Lane>>,
    pub(super) due: watch::Sender<Vec<Lane>>,
}

impl Behind {
    pub fn lane(&self, lane: Lane) -> bool {
        self.overdue.load().contains(&lane) || self.unchecked.load().contains(&lane)
    }

    /// Whether any repair is overdue.
    pub fn any(&self) -> bool {
        !self.overdue.load().is_empty()
    }

    /// While MySQL is away, what was last seen stands.
    pub async fn look(&self, database: &Database) {
        let sql =
            sql!("SELECT lane, TIMESTAMPDIFF(MICROSECOND, MIN(due_at), NOW(6)) DIV 1000 FROM repairs GROUP BY lane");
        let late_ms =
            database.query(Purpose::Background, &sql, |mut row| Ok((row.take::<Lane>()?, row.take::<i64>()?)));
        if let Ok(late_ms) = late_ms.await.reported("looking for repairs") {
            let later_than = |ms: i64| late_ms.iter().filter(|(_, late)| *late >= ms).map(|(lane, _)| *lane).collect();
            self.overdue.store(Arc::new(later_than(OVERDUE_MS)));
            self.due.send_replace(later_than(0));
        }
    }

    pub async fn watch(self: Arc<Self>, database: Arc<Database>) {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            self.look(&database).await;
        }
    }
}
