//! Each slice's tally, and the per-subject sums that are rolled up from them.

use async_trait::async_trait;
use seawall_shared::ids::{Id, Namespace, Subject, User};
use seawall_shared::lanes::Lane;
use seawall_shared::register::Value;
use serde::Serialize;

use super::{Database, Purpose, Repairs};
use crate::model::{Slice, Tally};
use crate::support::StoreResult;
use crate::support::hash::HashMap;

#[async_trait]
pub trait CountTables: Database {
    /// A subject of which nothing is stored is left out. Its slices are read no earlier than its sum.
    async fn counts(&self, purpose: Purpose, subjects: &[&Subject]) -> StoreResult<HashMap<Subject, StoredCounts>>;

    /// What the slices of each add up to. One that has none is left out.
    async fn sums(&self, subjects: &[&Subject]) -> StoreResult<Vec<(Subject, Sum)>>;

    /// Stores each sum, unless one of a higher revision is there. With `force`, that is replaced too.
    async fn store_sums(&self, sums: &[(&Subject, Sum)], force: bool) -> StoreResult<()>;

    /// The ids with the highest sums, bases included.
    async fn top(&self, ns: &Namespace, limit: usize) -> StoreResult<Vec<(Id, u64)>>;

    /// In order, each with its base.
    async fn subjects(&self, chosen: Chosen, after: Option<&Subject>, limit: usize)
    -> StoreResult<Vec<(Subject, u64)>>;

    /// How many such subjects the roll-up has, and their likes. This is for showing progress.
    async fn size(&self, chosen: Chosen) -> StoreResult<(u64, u64)>;

    /// Counts these subjects' rows against their tallies, as both were at one moment.
    async fn census(&self, subjects: &[Subject]) -> StoreResult<Census>;

    /// Sets a slice's tally to what its rows add up to.
    async fn recount(&self, slice: &Slice) -> StoreResult<()>;

    /// Merges facts by the rule for registers: the higher version wins, and on a tie the higher value. The repairs
    /// are committed no later than they are.
    async fn merge_facts(&self, facts: &[Fact], version: u64, repairs: Repairs) -> StoreResult<()>;

    #[cfg_attr(not(test), expect(dead_code, reason = "the format holds bans, and no route sets one"))]
    async fn is_banned(&self, user: &User) -> StoreResult<bool>;
}

/// A versioned register that is not a like.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Fact {
    /// An imported total that has no users.
    Base(Subject, u64),
    /// The id in the same namespace that a subject stands for.
    Alias(Subject, Option<Id>),
    Ban(User, bool),
}

#[derive(Clone, Copy)]
pub enum Chosen {
    /// Also those that the roll-up lacks.
    All,
    /// Rolled up or given a base since this time of the Ledger's clock, in Unix microseconds.
    ChangedSince(u64),
    WithBase,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredCounts {
    pub base: u64,
    pub alias: Option<Id>,
    /// Only the slices that have a row.
    pub slices: Vec<(Lane, Tally)>,
    /// What they add up to.
    pub sum: Sum,
    pub rolled_up: Option<RolledUp>,
}

impl StoredCounts {
    pub fn add_slice(&mut self, lane: Lane, tally: Tally, revision: u64) {
        self.sum.likes += tally.likes;
        self.sum.revision += revision;
        self.slices.push((lane, tally));
    }
}

/// Every write to a slice raises its revision. So of two sums of one subject, the one whose revisions add up to more
/// is the newer, and origins can roll up side by side with no lock.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sum {
    pub likes: i64,
    pub revision: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RolledUp {
    pub sum: Sum,
    pub at_us: u64,
}

/// For each slice, its rows less its tally, and likewise for its number of members.
#[derive(Default)]
pub struct Census(HashMap<Slice, (Tally, i64)>);

impl Census {
    pub fn add_rows(&mut self, slice: Slice, value: Value, likes: i64, members: i64) {
        let (tally, surplus) = self.0.entry(slice).or_default();
        tally.add_likes(value, likes);
        *surplus += members;
    }

    pub fn add_tally(&mut self, slice: Slice, counted: &Tally, members: i64) {
        let (tally, surplus) = self.0.entry(slice).or_default();
        tally.subtract(counted);
        *surplus -= members;
    }

    pub fn miscounted(self) -> Vec<Slice> {
        self.0.into_iter().filter(|(_, balance)| *balance != (Tally::default(), 0)).map(|(slice, _)| slice).collect()
    }
}
