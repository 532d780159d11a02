//! The bodies that handlers write straight from borrowed values. `tests/origin/openapi.test.ts` holds real replies
//! against them.
#![expect(dead_code, reason = "these types only describe")]

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use utoipa::{IntoResponses, ToSchema};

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

/// What an outage hides is null. The last four are only in a namespace with reactions.
#[derive(Serialize, ToSchema)]
pub struct Outcome {
    liked: bool,
    #[schema(required)]
    changed: Option<bool>,
    /// Includes this call
    #[schema(required)]
    count: Option<u64>,
    /// This and the next are null for an unlike
    reaction: Option<String>,
    amount: Option<u8>,
    reactions: Option<BTreeMap<String, u64>>,
    score: Option<i64>,
}

/// The last two are only in a namespace with reactions
#[derive(ToSchema)]
pub struct Count {
    /// The users who like it, plus its base
    count: u64,
    /// Each reaction's summed amounts
    #[schema(required = false)]
    reactions: BTreeMap<String, u64>,
    /// The sum of weight times amount
    #[schema(required = false)]
    score: i64,
}

#[derive(ToSchema)]
pub struct Counts {
    /// By id; null when an outage hides one
    counts: BTreeMap<String, Option<u64>>,
    /// This and the next are only in a namespace with reactions
    #[schema(required = false)]
    reactions: BTreeMap<String, AmountsOrNull>,
    #[schema(required = false)]
    scores: BTreeMap<String, Option<i64>>,
}

#[derive(ToSchema)]
pub struct Liked {
    /// By id
    liked: BTreeMap<String, bool>,
    /// Only in a namespace with reactions
    #[schema(required = false)]
    mine: BTreeMap<String, ReactionOrNull>,
}

/// By reaction
#[derive(ToSchema)]
pub struct AmountsOrNull(Option<BTreeMap<String, u64>>);

#[derive(ToSchema)]
pub struct ReactionOrNull(Option<OwnReaction>);

#[derive(ToSchema)]
pub struct OwnReaction {
    reaction: String,
    amount: u8,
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
    visitor: Option<bool>,
    liked: bool,
    reaction: Option<String>,
    amount: Option<u8>,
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
    /// Whether `user` is a visitor's name
    visitor: Option<bool>,
    /// Adds `items` to the reply
    #[schema(required = false, default = false)]
    items: bool,
}

/// Each part is by id. A count or a like that an outage hides is null.
#[derive(ToSchema)]
pub struct FeedPage {
    counts: BTreeMap<String, Option<u64>>,
    /// This and the next are only in a namespace with reactions
    #[schema(required = false)]
    reactions: BTreeMap<String, AmountsOrNull>,
    #[schema(required = false)]
    scores: BTreeMap<String, Option<i64>>,
    #[schema(required = false)]
    liked: BTreeMap<String, Option<bool>>,
    /// Only in a namespace with reactions
    #[schema(required = false)]
    mine: BTreeMap<String, ReactionOrNull>,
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
    #[schema(required = false)]
    unliked: u64,
    /// In place of `unliked`, in a dry run
    #[schema(required = false)]
    likes: u64,
}

#[derive(ToSchema)]
pub struct Invalidation {
    #[schema(max_items = 10000)]
    ids: Vec<String>,
}

#[derive(ToSchema)]
pub struct Adoption {
    visitor_token: String,
}

/// At most 10,000 pairs of an id and a user
#[derive(ToSchema)]
pub struct FriendsQuery {
    ns: String,
    #[schema(min_items = 1, max_items = 100)]
    ids: Vec<String>,
    #[schema(max_items = 1000)]
    users: Vec<String>,
}

#[derive(ToSchema)]
pub struct Friends {
    /// By id, in the order in which the users were given
    likers: BTreeMap<String, Vec<String>>,
}

#[derive(ToSchema)]
pub struct Merge {
    /// An id in the same namespace
    into: String,
    dry_run: Option<bool>,
}

/// Both times are included
#[derive(ToSchema)]
pub struct Rollback {
    ns: String,
    id: Option<String>,
    from: Timestamp,
    to: Timestamp,
    visitors_only: Option<bool>,
    dry_run: Option<bool>,
}

#[derive(ToSchema)]
pub struct UserRecord {
    likes: Vec<Like>,
    #[schema(required)]
    next: Option<String>,
    banned: bool,
}

#[derive(IntoResponses)]
pub enum Started {
    /// The job has begun
    #[response(status = 202)]
    Job(JobId),
    /// In a dry run
    #[response(status = 200)]
    Counted(DryRun),
}

#[derive(ToSchema)]
pub struct JobId {
    job: String,
}

#[derive(ToSchema)]
pub struct DryRun {
    /// How many would be moved or removed
    likes: u64,
}

#[derive(ToSchema)]
pub struct JobState {
    #[schema(pattern = "^(running|done|failed)$")]
    state: String,
    /// The rows that it has moved or removed
    done: u64,
}

#[derive(ToSchema)]
pub struct Health {
    ok: bool,
}
