//! What a commit leaves for later, lane by lane: repairs, roll-ups and the log.

use std::time::Duration;

use async_trait::async_trait;
use seawall_shared::lanes::Lane;
use serde::Serialize;
use tokio::time::Instant;

use super::{Database, Purpose};
use crate::model::{Repair, SliceChanges, format};
use crate::support::{StoreResult, clock, grouped, within};

/// Keeps a row of repairs, and so one round of replaying, small.
const WEIGHT_PER_ROW: usize = 500;

#[async_trait]
pub trait QueueTables: Database {
    async fn record_repairs(&self, purpose: Purpose, repairs: Repairs) -> StoreResult<()>;

    /// Each lane that has rows, with the milliseconds since its first fell due. That is negative if it has not yet.
    async fn lateness(&self, queue: Queue) -> StoreResult<Vec<(Lane, i64)>>;

    /// How many rows are waiting.
    async fn length(&self, queue: Queue) -> StoreResult<u64>;

    /// The first rows that are due in each of these lanes. They stay queued.
    async fn due(&self, queue: Queue, lanes: &[Lane], rows_each: usize) -> StoreResult<Vec<Queued>>;

    /// Deletes the rows that are done, and makes the postponed ones fall due in a second.
    async fn finish(&self, queue: Queue, done: &[(Lane, u64)], postponed: &[(Lane, u64)]) -> StoreResult<()>;

    /// A lane's log after a number. Rows are numbered from 1 in the order of their commits, so none appears behind
    /// one that has been read.
    #[cfg_attr(not(test), expect(dead_code, reason = "the format holds the log, and no setting turns it on"))]
    async fn log(&self, lane: Lane, after: u64, limit: usize) -> StoreResult<Vec<Queued>>;
}

#[derive(Clone, Copy)]
pub enum Queue {
    Repairs,
    RollUps,
}

impl Queue {
    pub fn table(self) -> &'static str {
        match self {
            Self::Repairs => "repairs",
            Self::RollUps => "rollups",
        }
    }
}

/// A row to be queued: some records of one lane, one after the other.
pub type Entry = (Lane, Vec<u8>);

pub struct Queued {
    pub lane: Lane,
    pub number: u64,
    pub records: Vec<u8>,
}

/// Repairs that are packed into few rows, and fall due together.
#[derive(Default)]
pub struct Repairs {
    pub entries: Vec<Entry>,
    pub delay: Duration,
}

impl Repairs {
    pub fn new(repairs: impl IntoIterator<Item = (Lane, Repair)>) -> Self {
        let weight = |repair: &Repair| if let Repair::Likes(group) = repair { group.changes.len() + 4 } else { 4 };
        Self { entries: pack(repairs, weight, WEIGHT_PER_ROW), delay: Duration::ZERO }
    }

    pub fn of_likes<'a>(groups: impl IntoIterator<Item = &'a SliceChanges>) -> Self {
        let parts = groups.into_iter().flat_map(|group| group.parts(WEIGHT_PER_ROW));
        Self::new(parts.map(|part| (part.lane, Repair::Likes(part))))
    }
}

/// Packs records into rows of up to a weight, in the order of their lanes.
pub(super) fn pack<R: Serialize>(
    records: impl IntoIterator<Item = (Lane, R)>,
    weight_of: impl Fn(&R) -> usize,
    most: usize,
) -> Vec<Entry> {
    let (mut rows, mut held) = (Vec::<Entry>::new(), 0);
    for (lane, records) in grouped(records) {
        for record in records {
            held += weight_of(&record);
            match rows.last_mut() {
                Some((last, row)) if *last == lane && held <= most => row.extend(format::encode(&record)),
                _ => {
                    held = weight_of(&record);
                    rows.push((lane, format::encode(&record)));
                }
            }
        }
    }
    rows
}

/// A number for a queued row. A sharded table has no counter, so it is the time, with random bits below it to keep
/// origins apart. Should two still meet, one transaction fails and is repeated.
pub fn next_number() -> u64 {
    clock::next_version() << 10 | fastrand::u64(..1 << 10)
}

/// Calls `step` until the queue no longer holds any row that is due by now.
pub async fn emptied<F: Future<Output = StoreResult<()>>>(
    queues: &dyn QueueTables,
    queue: Queue,
    patience: Duration,
    step: impl Fn() -> F,
) -> StoreResult<()> {
    let start = Instant::now();
    let wait = async {
        loop {
            let waited_ms = clock::millis(start.elapsed()) as i64;
            if queues.lateness(queue).await?.iter().all(|(_, late_ms)| *late_ms < waited_ms) {
                return Ok(());
            }
            step().await?;
        }
    };
    within(queue.table(), patience, wait).await
}

/// The same, while others do the work.
pub async fn worked_off(queues: &dyn QueueTables, queue: Queue, patience: Duration) -> StoreResult<()> {
    let pause = || async {
        tokio::time::sleep(Duration::from_millis(50)).await;
        Ok(())
    };
    emptied(queues, queue, patience, pause).await
}
