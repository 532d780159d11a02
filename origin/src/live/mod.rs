//! The LiveTier: what origins share for speed. Redis implements it, and so does [`NoLiveTier`], which holds nothing.
//!
//! Anything here may be lost, and every lane can fail by itself. So a batch has one result for each of its entries,
//! in their order. A write is atomic within one lane.

#[cfg(test)]
pub mod conformance;
mod doubts;
mod hot;
mod items;
mod likes;
mod none;
mod outboxes;

use async_trait::async_trait;
use seawall_shared::ids::Subject;
use seawall_shared::lanes::{Lane, Lanes};
use serde::Serialize;

pub use self::doubts::Doubts;
pub use self::hot::{CopyKind, CopyRead, Exchange, HotBoard, KeySample, NodeSample, Pin, Vacancy};
pub use self::items::{Claim, Claiming, FilterStep, Invalidation, LeaseStep, LiveItems};
pub use self::likes::{Accepted, Fence, Head, Inspection, LiveLikes, LiveUpkeep, Member, Page};
pub use self::none::NoLiveTier;
pub use self::outboxes::{Backlog, KafkaMark, Keeper, Lease, Outboxes};
use crate::support::StoreResult;

pub trait LiveTier: LiveLikes + LiveUpkeep + Outboxes + LiveTotals + LiveItems + HotBoard {}

impl<T: LiveLikes + LiveUpkeep + Outboxes + LiveTotals + LiveItems + HotBoard> LiveTier for T {}

/// What every part of a LiveTier can be asked. The answers are from memory.
pub trait Tier: Send + Sync {
    fn lanes(&self) -> Lanes;

    /// Whether it holds anything at all. If not, the Ledger never trails it, and it never needs a repair.
    fn is_shared(&self) -> bool;

    fn is_up(&self, lane: Lane) -> bool;

    /// Whether any write could be confirmed by a replica now.
    fn has_replicas(&self) -> bool;

    fn primaries(&self) -> Vec<Primary>;
}

/// Cached totals. They are opaque here, and fenced by tickets: the one whose ticket was drawn last has seen every
/// change that the others have.
#[async_trait]
pub trait LiveTotals: Tier {
    async fn totals(&self, subjects: &[&Subject]) -> Vec<StoreResult<Option<Vec<u8>>>>;

    /// Draws a ticket for each, before its slices are read. With `fence`, a subject that has no total is closed to
    /// earlier tickets at once, so that there is no need to compute one.
    async fn begin_totals(&self, subjects: &[Subject], fence: bool) -> Vec<StoreResult<Begun>>;

    /// Stores each total under its ticket, unless a later ticket has been used.
    async fn store_totals(&self, totals: &[(&Subject, u64, Vec<u8>)]) -> Vec<StoreResult<Replication>>;
}

pub struct Begun {
    pub ticket: u64,
    pub total: Option<Vec<u8>>,
    /// Of the fence.
    pub replication: Replication,
}

/// Whether a write would survive the loss of its primary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replication {
    Confirmed,
    /// The primary has no working replica, so none can take over without the write.
    NoReplica,
    /// A replica exists, and may lack the write.
    Unconfirmed,
}

impl Replication {
    /// Whether a failover can no longer undo the write.
    pub fn is_settled(self) -> bool {
        self != Self::Unconfirmed
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Primary {
    pub address: String,
    pub up: bool,
    pub lanes: usize,
    pub replicas: usize,
    pub used_bytes: u64,
    /// 0 if there is no limit.
    pub max_bytes: u64,
    pub commands: u64,
}
