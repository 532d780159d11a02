//! Kafka as a buffer between the outboxes and MySQL. `docs/kafka.md` is the manual.
//!
//! Without the cargo feature `kafka`, a [`Kafka`] cannot be made, and the rest of the origin needs no second form.

#[cfg(not(feature = "kafka"))]
mod absent;
#[cfg(feature = "kafka")]
mod client;
#[cfg(feature = "kafka")]
mod connection;
#[cfg(feature = "kafka")]
mod consumer;
#[cfg(any(feature = "kafka", test))]
mod event;
#[cfg(feature = "kafka")]
mod marks;
#[cfg(feature = "kafka")]
mod offsets;
#[cfg(feature = "kafka")]
mod producer;

use std::sync::Arc;
use std::time::Duration;

#[cfg(not(feature = "kafka"))]
pub use self::absent::Kafka;
#[cfg(feature = "kafka")]
pub use self::connection::Kafka;
use crate::likes::outbox;
use crate::stores::redis::Redis;

/// How many messages wait in each of the two topics.
#[derive(Clone, Copy)]
pub struct Waiting {
    /// Events that the consumer group has not committed.
    pub lag: u64,
    pub dead_letters: u64,
}

/// For an origin without `[kafka]`, in case that was removed too early.
pub async fn warn_of_leftovers(redis: Arc<Redis>) {
    loop {
        let lanes = outbox::measure(&redis, &redis.keys.lanes().collect::<Vec<_>>()).await;
        if lanes.iter().flatten().any(|lane| lane.in_kafka_since_ms.is_some()) {
            tracing::warn!(
                "likes wait in Kafka, and this origin has no [kafka] section: unless another origin has, \
                 run `seawall consume` with that section until the backlog is 0"
            );
        }
        tokio::time::sleep(Duration::from_secs(60)).await;
    }
}
