//! Whether this machine's clock agrees with the stores'. Origins stamp likes by their own clocks, and those that all
//! agree with the same stores agree with each other.

use super::redis::Survey;
use super::{Finding, mysql, or_unchecked};
use crate::stores::StoreResult;
use crate::stores::mysql::Database;
use crate::support::clock;

/// About the time between a person's two quickest clicks.
const TOLERATED_MS: u64 = 100;
const SAMPLES: usize = 3;

pub async fn examine(redis: &Survey, database: &Database) -> Option<Vec<Finding>> {
    let of_redis = redis.of_each(async |server| {
        let read = async || {
            let (seconds, microseconds): (u64, u64) = server.ask(&redis::cmd("TIME")).await?;
            Ok(seconds * 1_000 + microseconds / 1_000)
        };
        compare(&server.address, read).await
    });
    let of_redis = of_redis.await;
    let Ok(mut connection) = database.connect().await else { return of_redis };
    let address = &database.breaker.address;
    let read = async || mysql::ask(&mut connection, "SELECT CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS UNSIGNED)").await;
    let of_mysql = or_unchecked(compare(address, read).await, address);
    Some(of_redis.into_iter().flatten().chain(of_mysql).collect())
}

/// The server read its clock at some moment of the round trip. Only a reading outside that span proves a skew, so a
/// slow network is never taken for one.
async fn compare(address: &str, mut read_ms: impl AsyncFnMut() -> StoreResult<u64>) -> StoreResult<Vec<Finding>> {
    let mut proven = (0, "");
    for _ in 0..SAMPLES {
        let (asked_ms, theirs_ms, answered_ms) = (clock::now_ms(), read_ms().await?, clock::now_ms());
        proven = proven.max((theirs_ms.saturating_sub(answered_ms), "ahead of"));
        proven = proven.max((asked_ms.saturating_sub(theirs_ms), "behind"));
    }
    let (skew_ms, direction) = proven;
    let finding = Finding::problem(
        format!("{address} is {skew_ms} ms {direction} this machine, and origins that differ can swap a user's clicks"),
        "run an NTP client, such as chrony, on both machines",
    );
    Ok(Vec::from_iter((skew_ms > TOLERATED_MS).then_some(finding)))
}
