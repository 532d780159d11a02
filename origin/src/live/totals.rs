//! Cached totals, and each lane's set of the slices that have changed since they were published into those.

use std::time::Duration;

use async_trait::async_trait;
use seawall_shared::ids::Subject;
use seawall_shared::lanes::Lane;

use super::Tier;
use crate::model::TotalParts;
use crate::support::StoreResult;

/// For how long the origin that is given all that is left of a round has it to itself.
pub const LEFT_TO_ONE_MS: u64 = 400;

#[async_trait]
pub trait LiveTotals: Tier {
    /// Each in the stored form of [`TotalParts`], which is empty if there is none.
    async fn totals(&self, subjects: &[&Subject]) -> Vec<StoreResult<Vec<u8>>>;

    /// The same, each with a ticket for what the Ledger will say from now on.
    async fn begin_totals(&self, subjects: &[&Subject]) -> Vec<StoreResult<Begun>>;

    /// Merges parts into totals. One that is ahead of the Ledger stays until its home lane is swept of it,
    /// and any other for at least the time that comes with it.
    async fn publish(&self, totals: &[(&Subject, TotalParts, Duration)]) -> Vec<StoreResult<()>>;

    /// For each lane, some of the subjects whose slices have changed there, and about `most` in all. Any origin may be
    /// given the same ones, until one has marked them as published. But the last of a round are given again only after a
    /// mark or [`LEFT_TO_ONE_MS`], or else each origin would do all the work.
    async fn unpublished(&self, lanes: &[Lane], most: usize) -> Vec<StoreResult<Unpublished>>;

    /// Returns for each lane how long ago the oldest change was made that is still unpublished.
    async fn mark_published(&self, done: &[(Lane, Unpublished)]) -> Vec<StoreResult<Duration>>;
}

pub struct Begun {
    pub ticket: u64,
    pub total: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unpublished {
    pub subjects: Vec<Subject>,
    /// For a tier that keeps them in lists. One is marked only once all its subjects are, so any of those may come again.
    pub lists: Vec<String>,
    /// A subject that changes again goes into a later round, and so is not lost when this one is marked.
    pub round: u64,
    /// How long ago the oldest change was made that is unpublished, these included.
    pub lag: Duration,
    pub has_more: bool,
}
