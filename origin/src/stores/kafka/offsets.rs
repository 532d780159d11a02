//! How far the consumer group has come.

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use super::TIMEOUT;
use super::client::{Clients, NAME, failure};
use crate::events::{Offsets, distance};
use crate::support::{StoreError, StoreResult};

/// Each topic comes with its number of partitions. The events are first.
pub fn read(observer: &BaseConsumer<Clients>, topics: &[(String, i32); 2]) -> StoreResult<Offsets> {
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
