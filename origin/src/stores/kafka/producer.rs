//! Writing events and dead letters.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rdkafka::message::{Header, Message, OwnedHeaders};
use rdkafka::producer::{DeliveryFuture, FutureRecord};
use seawall_shared::lanes::subject_hash;
use seawall_shared::problem::Problem;
use seawall_shared::register::Value;

use super::client::{NAME, failure};
use super::{Kafka, event};
use crate::model::{Change, SliceChanges};
use crate::support::{StoreError, StoreResult, clock};

/// A message is given up soon enough to leave the relay half of its lease for MySQL.
pub const SETTINGS: &[(&str, &str)] = &[
    ("acks", "all"),
    ("enable.idempotence", "true"),
    ("compression.type", "lz4"),
    ("message.timeout.ms", "2000"),
    ("queue.buffering.max.kbytes", "65536"),
];
/// A message that a frozen broker has been sent does not time out by itself.
const DELIVERY_WAIT: Duration = Duration::from_millis(2_200);
/// After a failure the relay keeps to MySQL for this long, so that a broker that answers the probe and takes no
/// writes does not slow every batch.
const REST_MS: u64 = 5_000;
/// Keeps even the longest events within the producer's queue.
const EVENTS_IN_FLIGHT: usize = 16_384;
/// With these cut to size, a broker that took an event takes its dead letter too.
const DEAD_VALUE_BYTES: usize = 512 * 1024;
const DEAD_KEY_BYTES: usize = 4 * 1024;
const CAUSE_BYTES: usize = 512;

/// A malformed event, ready for the dead-letter topic.
pub struct DeadLetter {
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    pub cause: String,
    pub partition: i32,
    pub offset: i64,
}

impl DeadLetter {
    pub fn new(message: &impl Message, mut cause: String) -> Self {
        let cut = |bytes: &[u8], most: usize| bytes[..bytes.len().min(most)].to_vec();
        cause.truncate(cause.floor_char_boundary(CAUSE_BYTES));
        Self {
            key: message.key().map(|key| cut(key, DEAD_KEY_BYTES)),
            value: message.payload().map(|value| cut(value, DEAD_VALUE_BYTES)),
            cause,
            partition: message.partition(),
            offset: message.offset(),
        }
    }
}

impl Kafka {
    pub(super) fn is_rested(&self) -> bool {
        clock::now_ms().abs_diff(self.failed_at_ms.load(Relaxed)) > REST_MS
    }

    pub(super) async fn send_and_confirm(&self, groups: &[SliceChanges]) -> StoreResult<()> {
        for part in each_change(groups).collect::<Vec<_>>().chunks(EVENTS_IN_FLIGHT) {
            let deliveries = part.iter().map(|(group, change)| self.send_event(group, change));
            self.confirm(|| deliveries.collect())
                .await
                .inspect_err(|_| self.failed_at_ms.store(clock::now_ms(), Relaxed))?;
        }
        Ok(())
    }

    pub(super) fn send_and_forget(&self, groups: &[SliceChanges]) {
        each_change(groups).for_each(|(group, change)| _ = self.send_event(group, change));
    }

    pub(super) async fn bury(&self, letters: &[DeadLetter]) -> StoreResult<()> {
        let deliveries = letters.iter().map(|letter| {
            let headers = OwnedHeaders::new()
                .insert(Header { key: "cause", value: Some(&letter.cause) })
                .insert(Header { key: "partition", value: Some(&letter.partition.to_string()) })
                .insert(Header { key: "offset", value: Some(&letter.offset.to_string()) });
            let record = FutureRecord::to(&self.dead_letters.name).headers(headers);
            self.send(FutureRecord { key: letter.key.as_deref(), payload: letter.value.as_deref(), ..record })
        });
        self.confirm(|| deliveries.collect()).await
    }

    /// A subject's slices go to consecutive partitions. So a viral post spreads evenly, and its consumers lock
    /// different tallies, which hashing each user to a partition would not give.
    fn send_event(&self, group: &SliceChanges, change: &Change) -> StoreResult<DeliveryFuture> {
        let partition = subject_hash(&group.subject).wrapping_add(group.lane.into()) % self.events.partitions() as u64;
        // Without its name, a reaction would come back from the topic as a plain like.
        let named = |value| match self.vocabulary.of(&group.subject.ns)?.name(value)? {
            None if value != Value::PLAIN => Err(Problem::unavailable("this origin's config lacks a like's reaction")),
            name => Ok(name),
        };
        let reaction = change.register.said().map_or(Ok(None), named);
        let reaction = reaction.map_err(|problem| StoreError::Refused(NAME, problem.to_string()))?;
        let (key, value) = (event::key(&group.subject, &change.user), event::encode(&group.subject, change, reaction));
        self.send(FutureRecord::to(&self.events.name).partition(partition as i32).key(&key[..]).payload(&value[..]))
    }

    fn send(&self, record: FutureRecord<'_, [u8], [u8]>) -> StoreResult<DeliveryFuture> {
        self.producer.load().send_result(record).map_err(|(error, _)| failure(error))
    }

    /// Nothing is sent while the broker is down: the producer would keep it, and deliver it beside the next try.
    async fn confirm(&self, send: impl FnOnce() -> StoreResult<Vec<DeliveryFuture>>) -> StoreResult<()> {
        let all = async {
            for delivery in send()? {
                delivery.await.map_err(|_| StoreError::Down(NAME))?.map_err(|(error, _)| failure(error))?;
            }
            Ok(())
        };
        self.breaker.guard(DELIVERY_WAIT, all).await
    }
}

fn each_change(groups: &[SliceChanges]) -> impl Iterator<Item = (&SliceChanges, &Change)> {
    groups.iter().flat_map(|group| group.changes.iter().map(move |change| (group, change)))
}
