//! Messages. The edge and the origin deploy separately, so within `/edge/v1` fields are only ever added, with
//! defaults, and unknown ones are ignored.
//!
//! Every `/edge/v1` route takes a service token with the `edge` scope, and applies the namespace's rules for the
//! *public*, since the edge acts for it. A batch holds at most [`OPERATIONS_PER_BATCH`](crate::limits) entries.

use serde::{Deserialize, Serialize};

use crate::bodies::Count;
use crate::ids::{Subject, User};
use crate::problem::Problem;

/// `POST`: [`LikeBatch`] → [`Results`] of [`Outcome`](crate::bodies::Outcome), as if the clicks had been made one by one.
pub const LIKES_PATH: &str = "/edge/v1/likes";
/// `POST`: [`CountBatch`] → [`Results`] of [`CountReply`].
pub const COUNTS_PATH: &str = "/edge/v1/counts";
/// `POST`: [`LikedBatch`] → [`Results`] of [`Own`](crate::bodies::Own).
pub const LIKED_PATH: &str = "/edge/v1/liked";
/// `GET …/{ns}/{id}`: the public item route with the headers below. A 404 that carries [`AGE_HEADER`] says that
/// the item does not exist, and may be cached like an item.
pub const ITEMS_PATH: &str = "/edge/v1/items";

/// On every reply of [`LIKES_PATH`]: the origin's clock, in Unix milliseconds. Deadlines are set by it.
pub const CLOCK_HEADER: &str = "seawall-clock-ms";
/// On a success of [`LIKES_PATH`]: the age in milliseconds of the oldest count in it.
pub const COUNT_AGE_HEADER: &str = "seawall-count-age-ms";
/// On a refusal of [`LIKES_PATH`], when it is certain that none of the batch was applied.
pub const UNAPPLIED_HEADER: &str = "seawall-unapplied";
/// On an item's reply: its age in milliseconds.
pub const AGE_HEADER: &str = "seawall-age-ms";
/// On an item's reply: for how long past its bound it may be served in an outage.
pub const MAX_STALE_HEADER: &str = "seawall-max-stale-ms";
/// On a request for an item: how many reads the edge has answered itself since it last reported.
pub const HITS_HEADER: &str = "seawall-hits";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Click {
    pub subject: Subject,
    pub user: User,
    pub liked: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reaction: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amount: Option<u8>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LikeBatch {
    /// By the origin's clock, when the edge stops waiting. A late batch is dropped: applied after its callers
    /// got 503, it could undo what they did next.
    pub deadline_ms: u64,
    /// By the origin's clock, a time by which every click had been made. A batch that arrives later is dated back to
    /// it, so that it loses to what its users have done since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_by_ms: Option<u64>,
    /// An edge that does not say so drops the query of a like, and so its reaction.
    #[serde(default)]
    pub knows_reactions: bool,
    pub clicks: Vec<Click>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CountQuery {
    pub subject: Subject,
    /// How many reads the edge has answered itself since it last reported.
    pub hits: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CountBatch {
    pub queries: Vec<CountQuery>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CountReply {
    #[serde(flatten)]
    pub count: Count,
    /// At or past the bound, the count is stale.
    pub age_ms: u64,
    pub max_stale_ms: u64,
    /// The origin's members of `Cache-Status`.
    pub cache_status: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LikedBatch {
    /// An edge that does not say so can read only `true` and `false`.
    #[serde(default)]
    pub knows_reactions: bool,
    pub pairs: Vec<(Subject, User)>,
}

/// One result per entry of a batch, in order: `{"Ok":…}` or `{"Err":{"status":…,"detail":…}}`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Results<T> {
    pub results: Vec<Result<T, Problem>>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bodies::Outcome;

    #[test]
    fn the_messages_are_pinned() {
        let subject = Subject::parse("posts", "a").unwrap();
        let click = Click { subject, user: User::parse("v", true).unwrap(), liked: true, reaction: None, amount: None };
        assert_eq!(
            serde_json::to_string(&LikeBatch {
                deadline_ms: 5,
                made_by_ms: None,
                knows_reactions: true,
                clicks: vec![click]
            })
            .unwrap(),
            r#"{"deadline_ms":5,"knows_reactions":true,"clicks":[{"subject":{"ns":"posts","id":"a"},"user":"\u0001v","liked":true}]}"#
        );
        let results = vec![
            Ok(Outcome { liked: true, changed: None, count: Some(2), reacted: None }),
            Err(Problem::forbidden("no")),
        ];
        assert_eq!(
            serde_json::to_string(&Results { results }).unwrap(),
            r#"{"results":[{"Ok":{"liked":true,"changed":null,"count":2}},{"Err":{"status":403,"detail":"no"}}]}"#
        );
    }

    #[test]
    fn the_batches_of_reads_are_pinned() {
        let (subject, user) = (Subject::parse("n", "a").unwrap(), User::parse("u", false).unwrap());
        let counts = CountBatch { queries: vec![CountQuery { subject: subject.clone(), hits: 3 }] };
        assert_eq!(
            serde_json::to_string(&counts).unwrap(),
            r#"{"queries":[{"subject":{"ns":"n","id":"a"},"hits":3}]}"#
        );
        let liked = LikedBatch { knows_reactions: true, pairs: vec![(subject, user)] };
        assert_eq!(
            serde_json::to_string(&liked).unwrap(),
            r#"{"knows_reactions":true,"pairs":[[{"ns":"n","id":"a"},"u"]]}"#
        );
    }

    #[test]
    fn the_paths_and_headers_are_pinned() {
        assert_eq!(
            [LIKES_PATH, COUNTS_PATH, LIKED_PATH, ITEMS_PATH],
            ["/edge/v1/likes", "/edge/v1/counts", "/edge/v1/liked", "/edge/v1/items"]
        );
        assert_eq!(
            [CLOCK_HEADER, UNAPPLIED_HEADER, AGE_HEADER, MAX_STALE_HEADER, HITS_HEADER],
            ["seawall-clock-ms", "seawall-unapplied", "seawall-age-ms", "seawall-max-stale-ms", "seawall-hits"]
        );
    }

    #[test]
    fn a_later_release_may_add_fields() {
        let reply = r#"{"count":1,"age_ms":2,"max_stale_ms":3,"cache_status":"","new":true}"#;
        assert_eq!(serde_json::from_str::<CountReply>(reply).unwrap().count.count, 1);
    }
}
