//! The bodies that handlers write straight from borrowed values. `tests/origin/openapi.test.ts` holds real replies
//! against them.
#![expect(dead_code, reason = "these types only describe")]

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::counts::Ranked;
use crate::likes::lists::{Like, Liker};
use crate::live::NodeSample;

/// RFC 9457
#[derive(ToSchema)]
pub struct Problem {
    title: String,
    status: u16,
    detail: String,
}

/// Why one entry of a batch failed
#[derive(Serialize, ToSchema)]
pub struct EntryProblem {
    status: u16,
    detail: String,
}

/// `changed` and `count` are null when an outage hides them
#[derive(Serialize, ToSchema)]
pub struct Outcome {
    liked: bool,
    #[schema(required)]
    changed: Option<bool>,
    /// Includes this call
    #[schema(required)]
    count: Option<u64>,
}

#[derive(ToSchema)]
pub struct Count {
    count: u64,
}

#[derive(ToSchema)]
pub struct Counts {
    /// By id; null when an outage hides one
    counts: BTreeMap<String, Option<u64>>,
}

#[derive(ToSchema)]
pub struct Liked {
    /// By id
    liked: BTreeMap<String, bool>,
}

#[derive(ToSchema)]
pub struct Likes {
    likes: Vec<Like>,
    #[schema(required)]
    next: Option<String>,
}

#[derive(ToSchema)]
pub struct Top {
    top: Vec<Ranked>,
}

#[derive(ToSchema)]
pub struct Visitor {
    /// A user token that is good for a year
    token: String,
}

#[derive(ToSchema)]
pub struct Operations {
    #[schema(max_items = 1000)]
    ops: Vec<Operation>,
}

#[derive(ToSchema)]
pub struct Operation {
    ns: String,
    id: String,
    user: String,
    liked: bool,
}

#[derive(ToSchema)]
pub struct OperationResults {
    /// One for each operation, in order
    results: Vec<OperationResult>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum OperationResult {
    Done(Outcome),
    Failed { error: EntryProblem },
}

#[derive(ToSchema)]
pub struct FeedQuery {
    ns: String,
    #[schema(min_items = 1, max_items = 100)]
    ids: Vec<String>,
    /// Adds `liked` to the reply
    user: Option<String>,
    /// Adds `items` to the reply
    #[schema(required = false, default = false)]
    items: bool,
}

/// Each part is by id. A count or a like that an outage hides is null.
#[derive(ToSchema)]
pub struct FeedPage {
    counts: BTreeMap<String, Option<u64>>,
    #[schema(required = false)]
    liked: BTreeMap<String, Option<bool>>,
    /// An item that does not exist is null
    #[schema(required = false)]
    items: BTreeMap<String, Value>,
    /// The items that could not be read
    #[schema(required = false)]
    errors: BTreeMap<String, EntryProblem>,
}

#[derive(ToSchema)]
pub struct HotKeys {
    keys: Vec<HotKey>,
    /// Only with `sample`
    #[schema(required = false)]
    redis: Vec<NodeSample>,
}

#[derive(ToSchema)]
pub struct HotKey {
    ns: String,
    id: String,
    /// Reads a second
    rate: u64,
    replicas: u32,
    replicas_wanted: u32,
    pinned: bool,
    #[schema(required)]
    until: Option<Timestamp>,
}

#[derive(ToSchema)]
pub struct Likers {
    likers: Vec<Liker>,
    #[schema(required)]
    next: Option<String>,
}

#[derive(ToSchema)]
pub struct Removal {
    unliked: u64,
}

#[derive(ToSchema)]
pub struct Health {
    ok: bool,
}
