//! Each lane's log of the writes that won, which is what the change feed reads.
//!
//! A lane's writes are numbered from 1. Its *head* is the last number, and whoever raises it holds it until their commit.
//! So writes commit in the order of their numbers, and none can appear behind one that has been read.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use seawall_shared::ids::Subject;
use seawall_shared::lanes::{Lane, Lanes};

use super::{Database, Settings};
use crate::model::{Base, Change, Logged, Made, Passage, Ruling, Via, format};
use crate::support::{StoreError, StoreResult, grouped};

/// A reader who wants one write fetches its whole row.
pub const WRITES_PER_ROW: usize = 500;

#[async_trait]
pub trait LogTables: Database {
    /// For writes that are not part of a merge or a removal, which append their own.
    async fn append(&self, rows: &[LogRow]) -> StoreResult<()>;

    async fn log_heads(&self) -> StoreResult<Heads>;

    /// For each lane with a head, the number before its first write that is kept and was committed at this time or later.
    async fn log_starts(&self, since_us: u64) -> StoreResult<Vec<(Lane, u64)>>;

    /// The rows that have any write after a range's start and up to its end, in no order. No lane may come twice.
    async fn log_rows(&self, stretches: &[(Lane, Range<u64>)]) -> StoreResult<Vec<StoredLogRow>>;

    /// Removes the oldest of the rows that were committed before a time, and returns how many.
    async fn trim_log(&self, before_us: u64, limit: usize) -> StoreResult<usize>;
}

pub struct Heads {
    /// The heads were read no earlier than this.
    pub now_us: u64,
    pub settings: Settings,
    /// A lane that has never had a write is left out.
    pub numbers: Vec<(Lane, u64)>,
}

pub struct LogRow {
    pub lane: Lane,
    /// How many writes it has.
    pub size: u64,
    pub records: Vec<u8>,
}

impl LogRow {
    /// In the order of their lanes, in which everyone locks the heads.
    pub fn pack(made: &Made, writes: impl IntoIterator<Item = (Lane, Logged)>) -> Vec<Self> {
        let mut rows = Vec::new();
        for (lane, writes) in grouped(writes) {
            rows.extend(writes.chunks(WRITES_PER_ROW).map(|writes| Self {
                lane,
                size: writes.len() as u64,
                // A viral post's id comes in every write.
                records: lz4_flex::compress_prepend_size(&format::encode(&(made, writes))),
            }));
        }
        rows
    }
}

pub struct StoredLogRow {
    pub row: LogRow,
    /// Of its last write.
    pub number: u64,
    pub committed_us: u64,
}

impl StoredLogRow {
    pub fn passage(&self) -> StoreResult<Passage> {
        let bytes = lz4_flex::decompress_size_prepended(&self.row.records);
        let (made, writes) =
            format::decode(&bytes.map_err(|error| StoreError::Unreadable("the log", error.to_string()))?)?;
        Ok(Passage { made, committed_us: self.committed_us, writes })
    }
}

/// Whether this process logs what it writes, and the way in for all that is no like.
pub struct Journal {
    tables: Arc<dyn LogTables>,
    lanes: Lanes,
    is_on: AtomicBool,
}

impl Journal {
    pub fn new(tables: Arc<dyn LogTables>, lanes: Lanes) -> Arc<Self> {
        Arc::new(Self { tables, lanes, is_on: false.into() })
    }

    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// Turns the deployment's feed on or off, or with `None` goes by what it is.
    pub async fn switch(&self, wanted: Option<bool>) -> StoreResult<()> {
        let settings = self.tables.settings().await?;
        let is_on = wanted.unwrap_or(settings.is_feed_on());
        if is_on != settings.is_feed_on() {
            if !is_on {
                tracing::warn!("the config has no [changes] section, so the change feed ends, and its cursors with it");
            }
            // Origins that race here write the same.
            self.tables.record_settings(&[(Settings::DEPLOYMENT, fastrand::u64(1..1 << 48))], false).await?;
            self.tables.record_settings(&[(Settings::FEED_ERA, settings.feed_era() + 1)], true).await?;
        }
        self.is_on.store(is_on, Relaxed);
        Ok(())
    }

    /// This goes before the write itself, which is on another shard. If that then fails, its caller repeats both.
    pub async fn note_ruling(&self, made: &Made, ruling: &Ruling, version: u64) -> StoreResult<()> {
        let lane = match ruling {
            Ruling::Alias(alias, _) => self.lanes.home_of(alias),
            Ruling::Ban(user, _) | Ruling::Erasure(user) => self.lanes.of_user(user),
        };
        self.note(made, [(lane, Logged::Ruling(ruling.clone(), version))]).await
    }

    /// Likewise.
    pub async fn note_bases(&self, made: &Made, bases: &[Base]) -> StoreResult<()> {
        self.note(made, bases.iter().map(|base| (self.lanes.home_of(&base.subject), Logged::Base(base.clone())))).await
    }

    /// Logs stored registers as writes that changed nothing, which only regions are shown.
    pub async fn note_again(&self, rows: &[(Subject, Change)]) -> StoreResult<()> {
        let writes = rows.iter().map(|(subject, row)| {
            (self.lanes.of_user(&row.user), Logged::Like(subject.clone(), row.clone(), Some(row.register)))
        });
        self.note(&Made::here(Via::Merge), writes).await
    }

    async fn note(&self, made: &Made, writes: impl IntoIterator<Item = (Lane, Logged)>) -> StoreResult<()> {
        let rows = if self.is_on() { LogRow::pack(made, writes) } else { Vec::new() };
        if rows.is_empty() { Ok(()) } else { self.tables.append(&rows).await }
    }
}
