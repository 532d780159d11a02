//! The batches that change nothing, and so go on to the next origin at any failure.

use std::rc::Rc;

use seawall_shared::bodies::Own;
use seawall_shared::ids::{Subject, User};
use seawall_shared::limits::OPERATIONS_PER_BATCH;
use seawall_shared::problem::Problem;
use seawall_shared::wire::{self, CountBatch, CountQuery, CountReply, LikedBatch};

use super::failover::{Origins, READ_BUDGET_MS};
use super::messages::{answers, to_json};
use crate::batcher::{Answers, Job};
use crate::platform::{Call, Context, Fetched};

const READ_WINDOW_MS: u64 = 8;

async fn post(origins: &Origins, context: &Context, path: &str, json: &str, until_ms: u64) -> Result<Fetched, Problem> {
    let headers = [("authorization", origins.authorization.as_str())];
    origins.read(context, &Call { path, headers: &headers, json: Some(json), room: None }, until_ms).await
}

pub struct Counts(pub Rc<Origins>);

impl Job for Counts {
    type Entry = CountQuery;
    /// With the time at which the call left, from which the count's age runs on.
    type Answer = (CountReply, u64);
    const FULL: usize = OPERATIONS_PER_BATCH;
    const WINDOW_MS: u64 = READ_WINDOW_MS;
    const BUDGET_MS: u64 = READ_BUDGET_MS;

    async fn send(&self, context: &Context, queries: Vec<CountQuery>, until_ms: u64) -> Answers<Self::Answer> {
        let entries = queries.len();
        let fetched = post(&self.0, context, wire::COUNTS_PATH, &to_json(&CountBatch { queries })?, until_ms).await?;
        let dated = |answer: Result<CountReply, Problem>| answer.map(|reply| (reply, fetched.sent_ms));
        Ok(answers(&fetched, entries)?.into_iter().map(dated).collect())
    }
}

pub struct OwnLikes(pub Rc<Origins>);

impl Job for OwnLikes {
    type Entry = (Subject, User);
    type Answer = Own;
    const FULL: usize = OPERATIONS_PER_BATCH;
    const WINDOW_MS: u64 = READ_WINDOW_MS;
    const BUDGET_MS: u64 = READ_BUDGET_MS;

    async fn send(&self, context: &Context, pairs: Vec<Self::Entry>, until_ms: u64) -> Answers<Own> {
        let (entries, json) = (pairs.len(), to_json(&LikedBatch { knows_reactions: true, pairs })?);
        answers(&post(&self.0, context, wire::LIKED_PATH, &json, until_ms).await?, entries)
    }
}
