//! When the relay trims entries that went to Kafka, it marks their lane with the times at which they were accepted.
//! The scripts that ask what MySQL may lack read that mark with the outbox. Here the marks follow the consumers.

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::keys::{Lane, LaneKey};

use super::Kafka;
use super::offsets::Offsets;
use crate::likes::outbox::{self, Backlog};
use crate::stores::Reported;
use crate::stores::redis::{Call, Redis, Script, script};

script!(ADVANCE, "allow-oom", "advance.lua");
script!(RESTORE, "allow-oom", "restore.lua");

const LOOK_EVERY: Duration = Duration::from_millis(500);

/// Once the group has passed these offsets, MySQL has all that had left these outboxes.
struct Checkpoint {
    lanes: Vec<(Lane, Backlog)>,
    offsets: Offsets,
}

pub async fn keep(kafka: Arc<Kafka>, redis: Arc<Redis>) {
    let lanes: Vec<_> = redis.keys.lanes().collect();
    let mut awaited: Option<Checkpoint> = None;
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        // Redis first: what has left an outbox by now is in the topic by the time of the second look.
        let backlogs = lanes.iter().zip(outbox::measure(&redis, &lanes).await);
        let lanes = backlogs.filter_map(|(lane, backlog)| Some((*lane, backlog.ok()?))).collect();
        let Ok(offsets) = kafka.offsets().await.reported("reading the consumer group's offsets") else { continue };
        let latest = Checkpoint { lanes, offsets };

        let (calls, next) = match awaited {
            _ if latest.offsets.covers(&latest.offsets) => (latest.calls(&ADVANCE, &redis, true), None),
            Some(passed) if latest.offsets.covers(&passed.offsets) => {
                (passed.calls(&ADVANCE, &redis, true), Some(latest))
            }
            Some(ahead) => (latest.calls(&RESTORE, &redis, false), Some(ahead)),
            None => (Vec::new(), Some(latest)),
        };
        awaited = next;
        redis.run::<()>(calls).await;
    }
}

impl Checkpoint {
    /// For the lanes that had a mark, or for those that had none.
    fn calls(&self, script: &'static Script, redis: &Redis, marked: bool) -> Vec<Call> {
        let lanes = self.lanes.iter().filter(|(_, backlog)| backlog.in_kafka_since_ms.is_some() == marked);
        let call = |(lane, backlog): &(Lane, Backlog)| {
            script.call(*lane, &[redis.keys.of_lane(LaneKey::OutboxState, *lane)]).arg(backlog.oldest_ms)
        };
        lanes.map(call).collect()
    }
}
