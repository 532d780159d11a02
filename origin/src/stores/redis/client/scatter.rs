//! Turning a list into one call for each lane, and the replies back into a list.

use redis::FromRedisValue;
use seawall_shared::lanes::Lane;

use super::{Call, NAME, Redis};
use crate::live::Replication;
use crate::support::grouped;
use crate::support::{StoreError, StoreResult};

/// A script blocks its node, so no call is given more entries than this.
const ENTRIES_PER_CALL: usize = 256;

/// The calls for a list, and which of its entries went into each.
pub struct Scatter {
    calls: Vec<Call>,
    places: Vec<Vec<usize>>,
}

impl Scatter {
    pub fn new<'a, T>(
        entries: &'a [T],
        lane_of: impl Fn(&T) -> Lane,
        mut call: impl FnMut(Lane, &[&'a T]) -> Call,
    ) -> Self {
        let mut scatter = Self { calls: Vec::new(), places: Vec::new() };
        for (lane, places) in grouped(entries.iter().map(lane_of).zip(0..)) {
            for places in places.chunks(ENTRIES_PER_CALL) {
                scatter
                    .calls
                    .push(call(lane, &places.iter().map(|place: &usize| &entries[*place]).collect::<Vec<_>>()));
                scatter.places.push(places.to_vec());
            }
        }
        scatter
    }

    /// For calls that return an array with one element for each of their entries.
    pub async fn gather<R: FromRedisValue>(self, redis: &Redis) -> Vec<StoreResult<R>> {
        self.gather_with(redis, |reply: Vec<R>| reply).await
    }

    /// For calls whose replies `split` takes apart into one element for each of their entries.
    pub async fn gather_with<Reply: FromRedisValue, Each: IntoIterator>(
        self,
        redis: &Redis,
        split: impl Fn(Reply) -> Each,
    ) -> Vec<StoreResult<Each::Item>> {
        in_order(self.places, redis.run(self.calls).await, split)
    }

    /// The same, and waits for a replica.
    pub async fn gather_replicated<Reply: FromRedisValue, Each: IntoIterator>(
        self,
        redis: &Redis,
        split: impl Fn((Reply, Replication)) -> Each,
    ) -> Vec<StoreResult<Each::Item>> {
        in_order(self.places, redis.run_replicated(self.calls).await, split)
    }

    /// For writes whose replies say nothing.
    pub async fn send(self, redis: &Redis) -> Vec<StoreResult<()>> {
        in_order(self.places, redis.run(self.calls).await, |()| std::iter::repeat(()))
    }

    /// The same, and waits for a replica.
    pub async fn confirm(self, redis: &Redis) -> Vec<StoreResult<Replication>> {
        self.gather_replicated(redis, |((), replication)| std::iter::repeat(replication)).await
    }
}

fn in_order<Reply, Each: IntoIterator>(
    places: Vec<Vec<usize>>,
    replies: Vec<StoreResult<Reply>>,
    split: impl Fn(Reply) -> Each,
) -> Vec<StoreResult<Each::Item>> {
    let mut results: Vec<_> = places.iter().flatten().map(|_| Err(StoreError::Down(NAME))).collect();
    for (places, reply) in places.into_iter().zip(replies) {
        match reply {
            Ok(reply) => places.into_iter().zip(split(reply)).for_each(|(place, each)| results[place] = Ok(each)),
            Err(error) => places.into_iter().for_each(|place| results[place] = Err(error.clone())),
        }
    }
    results
}
