//! Each slice's tally, and each subject's base.

use async_trait::async_trait;
use seawall_shared::ids::{Namespace, Subject};
use seawall_shared::lanes::Lane;
use seawall_shared::register::Value;

use super::{AddedUp, Database, Purpose, Repairs, Sum};
use crate::model::windows::{Window, bucketed_us};
use crate::model::{Buckets, Slice, Tally};
use crate::support::hash::HashMap;
use crate::support::{StoreResult, clock};

#[async_trait]
pub trait CountTables: Database {
    /// A subject that has neither a slice nor a base is left out.
    async fn counts(&self, purpose: Purpose, subjects: &[&Subject]) -> StoreResult<HashMap<Subject, StoredCounts>>;

    /// In order, each with its base.
    async fn subjects(
        &self,
        chosen: Chosen<'_>,
        after: Option<&Subject>,
        limit: usize,
    ) -> StoreResult<Vec<(Subject, u64)>>;

    /// How many such subjects the roll-up has, and their likes. This is for showing progress.
    async fn size(&self, chosen: Chosen<'_>) -> StoreResult<(u64, u64)>;

    /// Counts these subjects' rows against their tallies, as both were at one moment.
    async fn census(&self, subjects: &[Subject]) -> StoreResult<Census>;

    /// Sets the tallies and buckets of these subjects in one lane to what their rows add up to.
    async fn recount(&self, lane: Lane, subjects: &[Subject]) -> StoreResult<()>;

    /// The version and the total of those that have a row. No subject may come twice.
    async fn bases(&self, subjects: &[Subject]) -> StoreResult<HashMap<Subject, (u64, u64)>>;

    /// Merges imported totals, which have no users, by the rule for registers: the higher version wins, and on a tie
    /// the higher value. The repairs are committed no later than they are.
    async fn merge_bases(&self, bases: &[(Subject, u64)], version: u64, repairs: Repairs) -> StoreResult<()>;
}

#[derive(Clone, Copy)]
pub enum Chosen<'a> {
    /// Also those that the roll-up lacks.
    All,
    /// Rolled up or given a base since this time of the Ledger's clock, in Unix microseconds.
    ChangedSince(u64),
    WithBase,
    In(&'a Namespace),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredCounts {
    pub base: u64,
    /// Only the slices that have a row.
    pub slices: Vec<(Lane, Tally)>,
    /// What they add up to.
    pub sum: Sum,
}

impl StoredCounts {
    pub fn add_slice(&mut self, lane: Lane, tally: Tally, revision: u64) {
        self.sum.likes += tally.likes;
        self.sum.revision += revision;
        self.slices.push((lane, tally));
    }
}

/// For each slice, what its rows add up to less what is stored: its tally, its members, and its likes in the longest window.
pub struct Census {
    pub now_us: u64,
    slices: HashMap<Slice, (Tally, i64, i64)>,
}

impl Census {
    pub fn begin() -> Self {
        Self { now_us: clock::now_us(), slices: HashMap::default() }
    }

    /// The times of the likes that are `recent`.
    pub fn recent_us(&self) -> std::ops::Range<u64> {
        bucketed_us(self.now_us)
    }

    pub fn add_rows(&mut self, slice: Slice, value: Value, likes: i64, members: i64, recent: i64) {
        let balance = self.slices.entry(slice).or_default();
        balance.0.add_likes(value, likes);
        (balance.1, balance.2) = (balance.1 + members, balance.2 + recent);
    }

    pub fn add_stored(&mut self, slice: Slice, tally: &Tally, members: i64, buckets: &Buckets) {
        let balance = self.slices.entry(slice).or_default();
        balance.0.subtract(tally);
        (balance.1, balance.2) = (balance.1 - members, balance.2 - buckets.within(Window::Month, self.now_us).likes);
    }

    pub fn miscounted(self) -> Vec<Slice> {
        self.slices.into_iter().filter(|(_, balance)| *balance != Default::default()).map(|(slice, _)| slice).collect()
    }
}

/// Some subjects' slices in one lane, as they are added up again from their rows.
pub struct Recount {
    pub now_us: u64,
    pub slices: HashMap<Subject, AddedUp>,
}

impl Recount {
    pub fn begin(subjects: &[Subject]) -> Self {
        let slices = subjects.iter().map(|subject| (subject.clone(), AddedUp::default())).collect();
        Self { now_us: clock::now_us(), slices }
    }

    /// For rows that share a value and a bucket.
    pub fn add_rows(&mut self, subject: Subject, value: Value, at_us: u64, likes: i64, members: i64) {
        let slice = self.slices.entry(subject).or_default();
        slice.members += members;
        slice.tally.add_likes(value, likes);
        if likes > 0 {
            slice.buckets.at(at_us, self.now_us).into_iter().for_each(|bucket| bucket.add_likes(value, likes));
        }
    }
}
