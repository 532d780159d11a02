//! Each lane's stream of accepted operations that MySQL may lack.

mod relay;

use std::time::Duration;

use seawall_shared::keys::{Lane, LaneKey};

pub use self::relay::Relay;
use super::LaneChanges;
use crate::stores::redis::{Call, Copies, Redis, Script, script};
use crate::stores::{Reported, StoreError, StoreResult, Stores, format};
use crate::support::{clock, unique_token};

script!(TAKE, "allow-oom", "../../stores/redis/time.lua", "take.lua");
script!(RELEASE, "allow-oom", "oldest.lua", "release.lua");
script!(MEASURE, "no-writes", "../../stores/redis/time.lua", "oldest.lua", "measure.lua");

/// A frozen or dead origin holds a lane back for this long.
const LEASE: Duration = Duration::from_secs(4);

/// Entries that one relay has the right to move on. A lease is for one batch, which is how origins share lanes.
pub struct Lease {
    pub lane: Lane,
    token: String,
    last_id: String,
    pub operations: usize,
    /// Whether a replica is known to hold these entries too.
    pub copies: Copies,
}

/// Times are by the lane's own node.
#[derive(Clone, Copy, Debug)]
pub struct Backlog {
    pub operations: u64,
    pub oldest_ms: u64,
    pub now_ms: u64,
    /// When the oldest operation was accepted that has left the outbox for Kafka, and that MySQL may lack.
    pub in_kafka_since_ms: Option<u64>,
}

/// Who has a batch once it is trimmed.
#[derive(Clone, Copy, PartialEq)]
enum Keeper {
    Database,
    Kafka,
}

pub async fn measure(redis: &Redis, lanes: &[Lane]) -> Vec<StoreResult<Backlog>> {
    let replies = redis.run(lanes.iter().map(|lane| call(&MEASURE, redis, *lane)).collect()).await;
    let read = |(operations, oldest_ms, now_ms, in_kafka_since_ms)| Backlog {
        operations,
        oldest_ms,
        now_ms,
        in_kafka_since_ms,
    };
    replies.into_iter().map(|reply| reply.map(read)).collect()
}

/// Waits until all that these lanes have accepted so far is in MySQL.
pub async fn drained(stores: &Stores, lanes: &[Lane], patience: Duration) -> StoreResult<()> {
    let look = || async { measure(&stores.redis, lanes).await.into_iter().collect::<StoreResult<Vec<_>>>() };
    // An origin that can ask Kafka does, since a wipe of Redis takes the marks with it.
    let is_pending = |(now, start): (&Backlog, &Backlog)| {
        let in_outbox = (now.operations > 0).then_some(now.oldest_ms);
        let in_kafka = now.in_kafka_since_ms.filter(|_| stores.kafka.is_none());
        in_outbox.into_iter().chain(in_kafka).any(|since_ms| since_ms <= start.now_ms)
    };
    let wait = async {
        let start = look().await?;
        while look().await?.iter().zip(&start).any(is_pending) {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
        match &stores.kafka {
            Some(kafka) => kafka.caught_up().await,
            None => Ok(()),
        }
    };
    tokio::time::timeout(patience, wait).await.unwrap_or(Err(StoreError::TimedOut("the relay")))
}

async fn nonempty_lanes(redis: &Redis, lanes: &[Lane]) -> Vec<Lane> {
    let calls = lanes.iter().map(|&lane| Call::new(lane, "XLEN").arg(redis.keys.of_lane(LaneKey::Outbox, lane)));
    let lengths = redis.run::<u64>(calls.collect()).await;
    lanes.iter().zip(lengths).filter(|(_, length)| matches!(length, Ok(1..))).map(|(lane, _)| *lane).collect()
}

/// An entry that cannot be read stays where it is, and holds its lane back, until a release that can read it runs.
async fn take(redis: &Redis, lanes: &[Lane], operations_each: usize) -> (Vec<Lease>, Vec<LaneChanges>) {
    let token = unique_token();
    let calls =
        lanes.iter().map(|lane| call(&TAKE, redis, *lane).arg(&token).arg(clock::millis(LEASE)).arg(operations_each));
    let replies = redis.run_replicated::<Option<(String, usize, Vec<u8>)>>(calls.collect()).await;
    let (mut leases, mut groups) = (Vec::new(), Vec::new());
    for (lane, reply) in lanes.iter().zip(replies) {
        if let Ok((Some((last_id, operations, body)), copies)) = reply.reported("reading an outbox")
            && let Ok(changes) = format::decode_all(&body).reported("reading an outbox")
        {
            leases.push(Lease { lane: *lane, token: token.clone(), last_id, operations, copies });
            groups.extend(changes);
        }
    }
    (leases, groups)
}

/// Trims what has a keeper, and returns whether each lease was still held.
async fn release(redis: &Redis, leases: &[Lease], keeper: Option<Keeper>) -> Vec<bool> {
    let calls = leases.iter().map(|lease| {
        let trim = keeper.map(|keeper| (&lease.last_id, lease.operations, keeper == Keeper::Kafka));
        call(&RELEASE, redis, lease.lane).arg(&lease.token).arg(trim)
    });
    redis.run(calls.collect()).await.into_iter().map(|held| held.unwrap_or(false)).collect()
}

fn call(script: &'static Script, redis: &Redis, lane: Lane) -> Call {
    script.call(lane, &[LaneKey::Outbox, LaneKey::OutboxState].map(|kind| redis.keys.of_lane(kind, lane)))
}
