//! Calls that change nothing, and so go on to the next origin at any failure.

use seawall_shared::ids::{Subject, User};
use seawall_shared::limits::OPERATIONS_PER_BATCH;
use seawall_shared::problem::Problem;
use seawall_shared::wire::{self, CountBatch, CountQuery, CountReply, LikedBatch};

use super::{answers, no_answer, refusal, to_json};
use crate::batcher::{Answers, Job};
use crate::isolate::Scope;
use crate::platform::{Call, Fetched, now_ms};

/// An origin answers a read in less, even while its own tiers are down.
pub const READ_MS: u64 = 2_000;
/// Enough for a frozen origin and then a slow one.
pub const READ_BUDGET_MS: u64 = 2 * READ_MS + 100;
const READ_WINDOW_MS: u64 = 8;

/// The first reply that is not a server's error.
pub async fn read(scope: &Scope, call: &Call<'_>, until_ms: u64) -> Result<Fetched, Problem> {
    let mut problem = no_answer();
    for origin in scope.isolate.origins.in_turn(scope) {
        let left_ms = until_ms.saturating_sub(now_ms());
        if left_ms < READ_MS / 2 {
            break;
        }
        match origin.send_repeatable(call, left_ms.min(READ_MS)).await {
            Some(fetched) if fetched.status < 500 => return Ok(fetched),
            Some(fetched) => {
                // The origin's own 503 may concern this key alone. Anything else comes from a proxy before it.
                if fetched.json::<Problem>().is_none() {
                    origin.mark_failing();
                }
                problem = refusal(&fetched);
            }
            None => origin.mark_failing(),
        }
    }
    Err(problem)
}

async fn post(scope: &Scope, path: &str, json: &str, until_ms: u64) -> Result<Fetched, Problem> {
    let headers = [("authorization", scope.isolate.settings.service_authorization.as_str())];
    read(scope, &Call { path, headers: &headers, json: Some(json) }, until_ms).await
}

pub struct Counts;

impl Job for Counts {
    type Entry = CountQuery;
    /// With the time at which the call left, from which the count's age runs on.
    type Answer = (CountReply, u64);
    const FULL: usize = OPERATIONS_PER_BATCH;
    const WINDOW_MS: u64 = READ_WINDOW_MS;
    const BUDGET_MS: u64 = READ_BUDGET_MS;

    async fn send(scope: &Scope, queries: Vec<CountQuery>, until_ms: u64) -> Answers<Self::Answer> {
        let entries = queries.len();
        let fetched = post(scope, wire::COUNTS_PATH, &to_json(&CountBatch { queries })?, until_ms).await?;
        let dated = |answer: Result<CountReply, Problem>| answer.map(|reply| (reply, fetched.sent_ms));
        Ok(answers(&fetched, entries)?.into_iter().map(dated).collect())
    }
}

pub struct OwnLikes;

impl Job for OwnLikes {
    type Entry = (Subject, User);
    type Answer = bool;
    const FULL: usize = OPERATIONS_PER_BATCH;
    const WINDOW_MS: u64 = READ_WINDOW_MS;
    const BUDGET_MS: u64 = READ_BUDGET_MS;

    async fn send(scope: &Scope, pairs: Vec<Self::Entry>, until_ms: u64) -> Answers<bool> {
        let entries = pairs.len();
        answers(&post(scope, wire::LIKED_PATH, &to_json(&LikedBatch { pairs })?, until_ms).await?, entries)
    }
}
