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
mod totals;

use seawall_shared::lanes::{Lane, Lanes};
use serde::Serialize;

pub use self::doubts::{Doubted, Doubts, Lost, Stuck};
pub use self::hot::{CopyKind, CopyRead, Exchange, HotBoard, KeySample, NodeSample, Pin, Vacancy};
pub use self::items::{Claim, Claiming, FilterStep, Invalidation, LeaseStep, LiveItems};
pub use self::likes::{
    Accepted, Fence, Head, Inspection, LiveLikes, LiveUpkeep, Loss, Member, Offered, Page, Unloaded,
};
pub use self::none::NoLiveTier;
pub use self::outboxes::{Backlog, KafkaMark, Keeper, Lease, Outboxes};
pub use self::totals::{Begun, LEFT_TO_ONE_MS, LiveTotals, Unpublished};

use crate::support::roster::Roster;

pub trait LiveTier: LiveLikes + LiveUpkeep + Outboxes + LiveTotals + LiveItems + HotBoard + Roster {}

impl<T: LiveLikes + LiveUpkeep + Outboxes + LiveTotals + LiveItems + HotBoard + Roster> LiveTier for T {}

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

/// A server that holds no lane: a replica, or a primary that has been replaced.
#[derive(Debug, PartialEq)]
pub struct Standby {
    pub address: String,
    pub up: bool,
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
