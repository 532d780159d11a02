//! Each lane's queue of accepted changes that the Ledger may lack.

use std::time::Duration;

use async_trait::async_trait;
use seawall_shared::ids::{Subject, User};
use seawall_shared::lanes::Lane;

use super::{Replication, Tier};
use crate::model::SliceChanges;
use crate::support::StoreResult;

#[async_trait]
pub trait Outboxes: Tier {
    async fn backlogs(&self, lanes: &[Lane]) -> Vec<StoreResult<Backlog>>;

    /// Those of these lanes whose outboxes are known to hold something.
    async fn waiting(&self, lanes: &[Lane]) -> Vec<Lane>;

    /// Leases the oldest entries of each lane that nobody else has leased, and returns the changes of those that can be read.
    async fn take(&self, lanes: &[Lane], operations_each: usize, life: Duration) -> (Vec<Lease>, Vec<SliceChanges>);

    /// Ends leases, and trims their entries if those have a keeper. Returns whether each was still held.
    async fn release(&self, leases: &[Lease], keeper: Option<Keeper>) -> Vec<bool>;

    /// Makes those that are still held last for this long from now.
    async fn renew(&self, leases: &[Lease], life: Duration);

    /// Moves the lanes' marks of what waits in Kafka, each by a time of its own lane's clock.
    async fn mark(&self, step: KafkaMark, times_ms: &[(Lane, u64)]);
}

/// Entries that one relay has the right to move on. A lease is for one batch, which is how origins share lanes.
#[derive(Clone)]
pub struct Lease {
    pub lane: Lane,
    pub token: String,
    pub last_id: String,
    pub operations: usize,
    /// Whether a replica is known to hold these entries too.
    pub replication: Replication,
    /// Those whose slices the Ledger did not know before these entries. It is only a hint, and may name none.
    pub new_subjects: Vec<Subject>,
    /// The users of those changes that may meet a row in the Ledger. It too is only a hint.
    pub known_users: Vec<User>,
    /// The entries that this release cannot read. They too are trimmed.
    pub unreadable: Vec<Vec<u8>>,
}

/// Times are by the lane's own clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    pub operations: u64,
    /// When the oldest was accepted, or the present.
    pub oldest_ms: u64,
    pub now_ms: u64,
    /// When the oldest operation was accepted that has left the outbox for Kafka, and that the Ledger may lack.
    pub in_kafka_since_ms: Option<u64>,
    /// When an origin last noted that the lane is in use.
    pub alive_at_ms: Option<u64>,
}

impl Backlog {
    /// For how long the Ledger has lacked something that this lane accepted.
    pub fn unstored_for(&self) -> Duration {
        Duration::from_millis(
            self.now_ms.saturating_sub(self.oldest_ms.min(self.in_kafka_since_ms.unwrap_or(u64::MAX))),
        )
    }
}

/// Who has a batch once it is trimmed.
#[derive(Clone, Copy, PartialEq)]
pub enum Keeper {
    Ledger,
    Kafka,
}

#[derive(Clone, Copy)]
pub enum KafkaMark {
    /// The Ledger has all that was accepted before the time.
    Advance,
    /// The consumers are behind, so a lane with no mark gets one at the time.
    Restore,
}
