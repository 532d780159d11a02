//! How far the consumer group has come.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use super::client::{Clients, NAME, blocking, failure};
use super::connection::TIMEOUT;
use super::{Kafka, Waiting};
use crate::stores::{StoreError, StoreResult};

/// Each list has one offset for each partition.
#[derive(Clone)]
pub struct Offsets {
    /// Of the first event that the group has yet to commit.
    next: Vec<i64>,
    ends: Vec<i64>,
    dead_letters: u64,
}

impl Offsets {
    /// Whether the group has committed all that the topic held when `earlier` was read.
    pub fn covers(&self, earlier: &Self) -> bool {
        // A topic that was made anew ends lower than it did.
        let goals = earlier.ends.iter().zip(&self.ends).map(|(then, now)| then.min(now));
        self.next.iter().zip(goals).all(|(next, goal)| next >= goal)
    }
}

impl Kafka {
    pub async fn waiting(&self) -> StoreResult<Waiting> {
        let Offsets { next, ends, dead_letters } = self.offsets().await?;
        Ok(Waiting { lag: distance(&next, &ends), dead_letters })
    }

    /// Waits, with no limit, until MySQL has every event that the topic holds now.
    pub async fn caught_up(&self) -> StoreResult<()> {
        let start = self.offsets().await?;
        let mut now = start.clone();
        while !now.covers(&start) {
            tokio::time::sleep(Duration::from_millis(100)).await;
            now = self.offsets().await?;
        }
        Ok(())
    }

    pub(super) async fn offsets(&self) -> StoreResult<Offsets> {
        let observer = self.observer.clone();
        let topics = [&self.events, &self.dead_letters].map(|topic| (topic.name.clone(), topic.partitions()));
        self.breaker.guard(TIMEOUT, blocking(move || read(&observer, &topics))).await
    }
}

/// Each topic comes with its number of partitions. The events are first.
fn read(observer: &BaseConsumer<Clients>, topics: &[(String, i32); 2]) -> StoreResult<Offsets> {
    // Before the ends, so that no commit can seem to be past them.
    let committed =
        numbers(&observer.committed_offsets(list(&topics[..1], Offset::Invalid)?, TIMEOUT).map_err(failure)?)?;
    let bounds = |which: Offset| {
        let offsets = numbers(&observer.offsets_for_times(list(topics, which)?, TIMEOUT).map_err(failure)?)?;
        let offsets: Option<Vec<_>> = offsets.into_iter().collect();
        let mut events = offsets.ok_or_else(|| StoreError::Refused(NAME, "a partition has no offsets yet".into()))?;
        let dead_letters = events.split_off(committed.len());
        StoreResult::Ok((events, dead_letters))
    };
    let ((starts, dead_starts), (ends, dead_ends)) = (bounds(Offset::Beginning)?, bounds(Offset::End)?);
    // As a consumer does, go from the start where the group has no commit that is in range.
    let next = committed.into_iter().zip(starts.into_iter().zip(&ends));
    let next =
        next.map(|(committed, (start, end))| committed.filter(|at| (start..=*end).contains(at)).unwrap_or(start));
    Ok(Offsets { next: next.collect(), ends, dead_letters: distance(&dead_starts, &dead_ends) })
}

fn list(topics: &[(String, i32)], offset: Offset) -> StoreResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (name, partitions) in topics {
        list.add_partition_range(name, 0, partitions - 1);
    }
    list.set_all_offsets(offset).map_err(failure)?;
    Ok(list)
}

fn numbers(list: &TopicPartitionList) -> StoreResult<Vec<Option<i64>>> {
    let elements = list.elements().into_iter();
    elements
        .map(|element| element.error().map(|()| element.offset().to_raw().filter(|at| *at >= 0)).map_err(failure))
        .collect()
}

fn distance(from: &[i64], to: &[i64]) -> u64 {
    from.iter().zip(to).map(|(from, to)| (to - from).max(0) as u64).sum()
}
