//! What a commit leaves for later, lane by lane: repairs, roll-ups, and what is set aside.

use std::time::Duration;

use async_trait::async_trait;
use seawall_shared::ids::Subject;
use seawall_shared::lanes::Lane;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::{Database, Purpose};
use crate::model::{Repair, SliceChanges, format};
use crate::support::{Defence, Reported, StoreResult, clock, grouped, within};

/// Keeps a row of repairs, and so one round of replaying, small.
const WEIGHT_PER_ROW: usize = 500;

#[async_trait]
pub trait QueueTables: Database {
    async fn record_repairs(&self, purpose: Purpose, repairs: Repairs) -> StoreResult<()>;

    /// Adds rows that are due at once.
    async fn enqueue(&self, queue: Queue, entries: &[Entry]) -> StoreResult<()>;

    /// Each lane that has rows, with the milliseconds since its first fell due. That is negative if it has not yet.
    async fn lateness(&self, queue: Queue) -> StoreResult<Vec<(Lane, i64)>>;

    /// How many rows are waiting.
    async fn length(&self, queue: Queue) -> StoreResult<u64>;

    /// The first rows that are due in each of these lanes. They stay queued.
    async fn due(&self, queue: Queue, lanes: &[Lane], rows_each: usize) -> StoreResult<Vec<Queued>>;

    /// Deletes the rows that are done, and makes the postponed ones fall due in a second.
    async fn finish(&self, queue: Queue, done: &[(Lane, u64)], postponed: &[(Lane, u64)]) -> StoreResult<()>;
}

/// A stored format: variants are only ever added, at the end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Queue {
    Repairs,
    RollUps,
    /// Acknowledged changes that keep failing to commit. They are set aside here, and retried.
    StuckLikes,
    /// Rows and outbox entries that this release cannot read, each after a byte that names the queue that it is for.
    Unreadable,
    /// Subjects whose sums keep failing to be written, one in each row.
    StuckSums,
}

impl Queue {
    pub const SET_ASIDE: [Self; 3] = [Self::StuckLikes, Self::StuckSums, Self::Unreadable];

    pub fn table(self) -> &'static str {
        match self {
            Self::Repairs => "repairs",
            Self::RollUps => "rollups",
            Self::StuckLikes => "stuck_likes",
            Self::StuckSums => "stuck_sums",
            Self::Unreadable => "unreadable",
        }
    }

    /// One of this queue's rows as a row of [`Self::Unreadable`].
    pub fn unreadable(self, lane: Lane, records: &[u8]) -> Entry {
        (lane, [&[self as u8], records].concat())
    }

    /// The other way, if this release can read it.
    pub fn of_readable(row: &[u8]) -> Option<(Self, &[u8])> {
        match row.split_first()? {
            (0, records) => format::decode_all::<Repair>(records).ok().map(|_| (Self::Repairs, records)),
            (1 | 4, records) => format::decode_all::<Subject>(records).ok().map(|_| (Self::RollUps, records)),
            (2, records) => format::decode_all::<SliceChanges>(records).ok().map(|_| (Self::StuckLikes, records)),
            _ => None,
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
    /// For a lone row that its writer may retire itself: its number, from [`next_number`].
    pub number: Option<u64>,
}

impl Repairs {
    pub fn new(repairs: impl IntoIterator<Item = (Lane, Repair)>) -> Self {
        let weight = |repair: &Repair| match repair {
            Repair::Likes(group) | Repair::Forget(group) => group.changes.len() + 4,
            _ => 4,
        };
        Self { entries: pack(repairs, weight, WEIGHT_PER_ROW), ..Self::default() }
    }

    pub fn of_likes<'a>(groups: impl IntoIterator<Item = &'a SliceChanges>) -> Self {
        Self::of_groups(groups, Repair::Likes)
    }

    pub fn of_removals<'a>(groups: impl IntoIterator<Item = &'a SliceChanges>) -> Self {
        Self::of_groups(groups, Repair::Forget)
    }

    fn of_groups<'a>(groups: impl IntoIterator<Item = &'a SliceChanges>, repair: fn(SliceChanges) -> Repair) -> Self {
        let parts = groups.into_iter().flat_map(|group| group.parts(WEIGHT_PER_ROW));
        Self::new(parts.map(|part| (part.lane, repair(part))))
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

/// Rows for [`Queue::StuckLikes`], each of one slice.
pub fn stuck_rows<'a>(groups: impl IntoIterator<Item = &'a SliceChanges>) -> Vec<Entry> {
    groups
        .into_iter()
        .flat_map(|group| group.parts(WEIGHT_PER_ROW))
        .map(|part| (part.lane, format::encode(&part)))
        .collect()
}

/// Reads rows that were due. Those that this release cannot read are set aside, where they hold nothing back.
pub async fn read_rows<T: DeserializeOwned>(
    queues: &dyn QueueTables,
    queue: Queue,
    rows: Vec<Queued>,
) -> StoreResult<Vec<((Lane, u64), Vec<T>)>> {
    let (mut readable, mut keys, mut unreadable) = (Vec::new(), Vec::new(), Vec::new());
    for Queued { lane, number, records } in rows {
        match format::decode_all(&records).reported("reading a queued row, which is set aside") {
            Ok(records) => readable.push(((lane, number), records)),
            Err(error) if Defence::UnreadableRows.is_out() => return Err(error),
            Err(_) => {
                keys.push((lane, number));
                unreadable.push(queue.unreadable(lane, &records));
            }
        }
    }
    if !keys.is_empty() {
        queues.enqueue(Queue::Unreadable, &unreadable).await?;
        queues.finish(queue, &keys, &[]).await?;
    }
    Ok(readable)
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
