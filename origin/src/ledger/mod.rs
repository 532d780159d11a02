//! The Ledger: what the protocol needs of the truth. MySQL and SQLite implement it.
//!
//! Every call is a batch, and is safe to repeat. A write is atomic within one lane only: one that spans several may
//! commit in part, in which case it reports an error.

#[cfg(test)]
pub mod conformance;
mod counts;
mod facts;
mod jobs;
mod likes;
mod log;
mod merge;
mod queues;
mod records;
mod settings;
mod sums;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use seawall_shared::ids::{Id, Namespace, Subject};

pub use self::counts::{Census, Chosen, CountTables, Recount, StoredCounts};
pub use self::facts::{Fact, FactKind, FactTable};
pub use self::jobs::{JobState, JobTable, Lease, Run, StoredJob, exclusively, in_turn};
pub use self::likes::{LikeRow, LikeTable, SliceRows, filter_by_stored};
pub use self::log::{Heads, Journal, LogRow, LogTables, StoredLogRow, WRITES_PER_ROW};
pub use self::merge::{Hints, Merged, Merging, Removed, StoredSlice, roll_ups};
pub use self::queues::{
    Entry, Queue, QueueTables, Queued, Repairs, emptied, next_number, read_rows, stuck_rows, worked_off,
};
pub use self::records::{Kind, Record, RecordKey, RecordTables, fact_records};
pub use self::settings::{SCHEMA_VERSION, Settings};
pub use self::sums::{AddedUp, Candidate, Order, RolledUp, Scored, Stretch, Sum, SumTables, Summary, rank_column};
use crate::support::StoreResult;
use crate::support::breaker::Breaker;
use crate::support::roster::Roster;

pub trait Ledger:
    LikeTable + CountTables + SumTables + FactTable + QueueTables + LogTables + ItemTable + JobTable + RecordTables + Roster
{
}

impl<
    T: LikeTable
        + CountTables
        + SumTables
        + FactTable
        + QueueTables
        + LogTables
        + ItemTable
        + JobTable
        + RecordTables
        + Roster,
> Ledger for T
{
}

/// What every table of a Ledger can be asked.
#[async_trait]
pub trait Database: Send + Sync {
    /// It has the store's name and address too. No table can be used before [`Self::open`] has closed it.
    fn breaker(&self) -> &Breaker;

    fn round_trips(&self, purpose: Purpose) -> u64;

    /// Empty if there are no tables. This works before [`Self::open`].
    async fn settings(&self) -> StoreResult<Settings>;

    /// Records those of these that have no value yet, or with `replace` all. This works before [`Self::open`].
    async fn record_settings(&self, values: &[(&'static str, u64)], replace: bool) -> StoreResult<()>;

    async fn open(self: Arc<Self>);

    /// The clock by which leases end and queued work falls due, in Unix microseconds.
    async fn now_us(&self) -> StoreResult<u64>;
}

/// Seawall's own items.
#[async_trait]
pub trait ItemTable: Database {
    /// The bodies of those that exist.
    async fn items(&self, ns: &Namespace, ids: &[Id]) -> StoreResult<Vec<(Id, Bytes)>>;

    /// Stores an item, or with `None` deletes it. The repairs are committed no later than it is.
    async fn write_item(&self, subject: &Subject, body: Option<&[u8]>, repairs: Repairs) -> StoreResult<()>;

    async fn count_items(&self, ns: &Namespace) -> StoreResult<u64>;

    /// In order.
    async fn item_ids(&self, ns: &Namespace, after: Option<&Id>, limit: usize) -> StoreResult<Vec<Id>>;
}

/// Why a call is made. Each purpose has its own connections, so that a flood of one cannot starve another.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    Likes,
    Counts,
    Items,
    Background,
    /// Reading a large part of a table.
    Scan,
}

impl Purpose {
    pub const ALL: [Self; 5] = [Self::Likes, Self::Counts, Self::Items, Self::Background, Self::Scan];

    pub fn connections(self) -> usize {
        match self {
            Self::Likes | Self::Items | Self::Background => 8,
            Self::Counts => 4,
            Self::Scan => 2,
        }
    }

    /// How long a call waits for a connection. A read must get one well before its reader gives up: or else, under
    /// overload, each query would be abandoned as it starts, and take its connection with it.
    pub fn longest_wait(self) -> Duration {
        match self {
            Self::Counts | Self::Items => Duration::from_millis(900),
            Self::Likes | Self::Background | Self::Scan => self.timeout(),
        }
    }

    pub fn timeout(self) -> Duration {
        Duration::from_secs(match self {
            Self::Likes | Self::Counts => 3,
            Self::Items | Self::Background => 10,
            Self::Scan => 120,
        })
    }
}
