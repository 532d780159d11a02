//! The per-subject sums that are rolled up from the slices, and the lists that are read from them.

use std::ops::Range;

use async_trait::async_trait;
use seawall_shared::ids::{Id, Namespace, Subject};

use super::Database;
use crate::model::{Buckets, Tally, Window};
use crate::support::StoreResult;
use crate::support::hash::HashMap;

#[async_trait]
pub trait SumTables: Database {
    /// What the slices of each add up to. One that has none is left out.
    async fn sums(&self, subjects: &[&Subject]) -> StoreResult<HashMap<Subject, AddedUp>>;

    /// What the roll-up last stored for each. One that has no row there is left out.
    async fn rolled_up(&self, subjects: &[&Subject]) -> StoreResult<HashMap<Subject, RolledUp>>;

    /// Stores each summary, unless one of a higher revision is there. With `force`, that is replaced too.
    async fn store_sums(&self, sums: &[(&Subject, Summary)], force: bool) -> StoreResult<()>;

    /// The ids with the highest counts or scores, bases included, each with its count and with what it is ordered by.
    /// One that has no like is left out.
    async fn top(&self, ns: &Namespace, order: Order, limit: usize) -> StoreResult<Vec<(Id, u64, i64)>>;

    /// The first subjects of each of these stretches of a window's index, by rank and then by id.
    async fn ranked(
        &self,
        ns: &Namespace,
        index: (Order, Window),
        stretches: &[Stretch],
        limit_each: usize,
    ) -> StoreResult<Vec<Candidate>>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RolledUp {
    pub sum: Sum,
    pub at_us: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Count,
    /// Only a namespace with reactions has scores.
    Score,
}

impl Order {
    pub fn table(self) -> &'static str {
        match self {
            Self::Count => "subjects",
            Self::Score => "scores",
        }
    }
}

/// The column of a window's ranks, which is also the name of its index.
pub fn rank_column(window: Window) -> &'static str {
    ["rank_1h", "rank_24h", "rank_7d", "rank_30d"][window as usize]
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AddedUp {
    pub tally: Tally,
    pub buckets: Buckets,
    pub members: i64,
    pub revision: u64,
}

impl AddedUp {
    pub fn add(&mut self, slice: &Self) {
        self.tally.add(&slice.tally);
        self.buckets.add(&slice.buckets);
        self.members += slice.members;
        self.revision += slice.revision;
    }
}

/// Every write to a slice raises its revision. So of two sums of one subject, the one whose revisions add up to more
/// is the newer, and origins can roll up side by side with no lock.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sum {
    pub likes: i64,
    pub revision: u64,
}

/// All that the roll-up stores of one subject.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    /// Its likes are all that the subject's own base lacks of its count.
    pub sum: Sum,
    pub buckets: Buckets,
    pub ranks: [u64; 4],
    pub scored: Option<Scored>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scored {
    pub count: u64,
    /// `None` if nobody likes it.
    pub score: Option<i64>,
    pub ranks: [u64; 4],
}

#[derive(Clone, Debug)]
pub struct Stretch {
    pub ranks: Range<u64>,
    /// Of those with the first rank, only later ids belong to it.
    pub after: Option<Id>,
}

#[derive(Debug, PartialEq)]
pub struct Candidate {
    pub rank: u64,
    pub id: Id,
    pub buckets: Buckets,
}
