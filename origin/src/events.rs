//! What the protocol needs of Kafka, the optional buffer between the outboxes and the Ledger. `docs/kafka.md` is the
//! manual. Its client is behind a cargo feature, which this trait keeps out of the rest of the origin.

use async_trait::async_trait;
use seawall_shared::bodies::Reaction;
use seawall_shared::ids::Subject;

use crate::model::{Change, SliceChanges};
use crate::support::StoreResult;
use crate::support::breaker::Breaker;

#[async_trait]
pub trait EventTopic: Send + Sync {
    fn breaker(&self) -> &Breaker;

    /// Whether the relay should try it before the Ledger.
    fn takes_events(&self, is_ledger_up: bool) -> bool;

    /// Returns once every in-sync replica has these changes. After an error, any of them may be in the topic.
    async fn produce(&self, groups: &[SliceChanges]) -> StoreResult<()>;

    /// Tells followers of changes that the Ledger has and no outbox does. Nobody waits for it, and it may fail.
    fn announce(&self, groups: &[SliceChanges]);

    async fn offsets(&self) -> StoreResult<Offsets>;

    /// Joins the consumer group, until the member is dropped. That waits for the broker, so it needs a thread.
    fn join(self: std::sync::Arc<Self>) -> StoreResult<Box<dyn GroupMember>>;
}

#[async_trait]
pub trait GroupMember: Send {
    /// Waits a moment for the next events. There may be none.
    async fn poll(&mut self) -> StoreResult<Vec<Event>>;

    /// Says that the Ledger has all that was polled.
    async fn confirm(&mut self) -> StoreResult<()>;
}

/// Its register has no value, since an event names its reaction.
pub type Event = (Subject, Change, Option<Reaction>);

/// How far the consumer group has come. Each list has one offset for each partition.
#[derive(Clone)]
pub struct Offsets {
    /// Of the first event that the group has yet to commit.
    pub next: Vec<i64>,
    pub ends: Vec<i64>,
    pub dead_letters: u64,
}

impl Offsets {
    /// Whether the group has committed all that the topic held when `earlier` was read.
    pub fn covers(&self, earlier: &Self) -> bool {
        // A topic that was made anew ends lower than it did.
        let goals = earlier.ends.iter().zip(&self.ends).map(|(then, now)| then.min(now));
        self.next.iter().zip(goals).all(|(next, goal)| next >= goal)
    }

    /// How many events the group has yet to commit.
    pub fn lag(&self) -> u64 {
        distance(&self.next, &self.ends)
    }
}

pub fn distance(from: &[i64], to: &[i64]) -> u64 {
    from.iter().zip(to).map(|(from, to)| (to - from).max(0) as u64).sum()
}
