//! Writing many rows in short transactions, which wait out a brief outage.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep};

use crate::ledger::{Queue, QueueTables};
use crate::support::{Reported, StoreResult};

/// Few enough that a live like never waits long for a lock.
const ROWS_PER_TRANSACTION: usize = 1_000;
const TRANSACTIONS_AT_ONCE: usize = 3;
/// The origins stop believing Redis when a repair is 500 ms late, and the writing gives way well before that.
const GIVE_WAY_AFTER_MS: i64 = 200;
/// A repair as late as this is not being replayed at all, because no origin runs or Redis is down.
pub const STALLED_AFTER: Duration = Duration::from_secs(5);
const OUTAGE_PATIENCE: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// `write` must be harmless to repeat.
pub async fn in_transactions<'a, T, R, F: Future<Output = StoreResult<R>>>(
    queues: &dyn QueueTables,
    rows: &'a [T],
    write: impl Fn(&'a [T]) -> F,
    progress: &dyn Fn(u64),
) -> StoreResult<Vec<R>> {
    let write_patiently = async |rows: &'a [T]| {
        give_way(queues).await;
        let deadline = Instant::now() + OUTAGE_PATIENCE;
        loop {
            match write(rows).await.reported("writing rows") {
                // A refusal may pass too: a wait for a lock, or a server that is read-only during a failover.
                Err(_) if Instant::now() < deadline => sleep(RETRY_AFTER).await,
                result => return result.inspect(|_| progress(rows.len() as u64)),
            }
        }
    };
    let transactions = stream::iter(rows.chunks(ROWS_PER_TRANSACTION)).map(&write_patiently);
    transactions.buffer_unordered(TRANSACTIONS_AT_ONCE).try_collect().await
}

/// Waits while the origins are catching up with the repairs so far.
async fn give_way(queues: &dyn QueueTables) {
    let catching_up = GIVE_WAY_AFTER_MS..STALLED_AFTER.as_millis() as i64;
    let is_catching_up =
        |lanes: Vec<_>| lanes.iter().map(|(_, late_ms)| late_ms).max().is_some_and(|ms| catching_up.contains(ms));
    while queues.lateness(Queue::Repairs).await.is_ok_and(is_catching_up) {
        sleep(Duration::from_millis(25)).await;
    }
}
