//! The routes for a site's own back end.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use axum::extract::Request;
use futures_util::future::OptionFuture;
use seawall_shared::bodies::{Counts, Liked, Outcome};
use seawall_shared::ids::{Id, Namespace, Subject, User};
use seawall_shared::problem::Problem;
use seawall_shared::url::distinct_ids;
use seawall_shared::wire::Click;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::{State, by_id, checked_click, counts, for_valid, outcomes};
use crate::app::App;
use crate::auth::Grant;
use crate::config::ServiceScope;
#[cfg(test)]
use crate::http::openapi::bodies;
use crate::http::reply::{self, Caching, Reply};
use crate::http::request::{BATCH_BYTES, Payload, Unknown, check_batch_size};
use crate::likes::read_feed;

const MOST_USERS: usize = 1_000;
const MOST_PAIRS: usize = 10_000;

#[derive(Deserialize)]
struct LikeBatch<'a> {
    /// Each is parsed by itself, so that a malformed one fails alone.
    #[serde(borrow)]
    ops: Vec<&'a RawValue>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Deserialize)]
struct Operation<'a> {
    #[serde(borrow)]
    ns: Cow<'a, str>,
    #[serde(borrow)]
    id: Cow<'a, str>,
    #[serde(borrow)]
    user: Cow<'a, str>,
    visitor: Option<bool>,
    liked: bool,
    reaction: Option<String>,
    amount: Option<u8>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Serialize)]
#[serde(untagged)]
enum OperationResult {
    Done(Outcome),
    Failed { error: Problem },
}

#[derive(Serialize)]
struct LikeResults {
    results: Vec<OperationResult>,
}

/// Applies a batch of likes and unlikes
///
/// Operations of one user on one subject apply in order. One that fails does not fail the others.
#[cfg_attr(test, utoipa::path(
    post, path = "/v1/batch/likes", request_body = bodies::Operations, security(("service" = ["likes"])),
    responses((status = 200, description = "What each operation did", body = bodies::OperationResults)),
))]
pub async fn set_likes(app: State, request: Request) -> Reply {
    let grant = app.auth.service.check(request.headers(), ServiceScope::Likes)?;
    // Read even under overload: refusing an unread body would cost the caller its connection.
    let body = Payload::read(request.into_body(), BATCH_BYTES).await?;
    app.writer.admit_batch(&body)?;
    let LikeBatch { ops, mut unknown } = body.json()?;
    check_batch_size(ops.len())?;
    let clicks = ops.iter().map(|raw| {
        let malformed = |error| Problem::bad_request(format!("the operation is malformed: {error}"));
        let operation: Operation<'_> = serde_json::from_str(raw.get()).map_err(malformed)?;
        let Operation { ns, id, user, visitor, liked, reaction, amount, unknown: more } = operation;
        unknown.extend(more);
        let subject = Subject::parse(&ns, &id)?;
        app.auth.declared(&subject)?;
        grant.covers(&subject.ns)?;
        checked_click(
            &app,
            Click { subject, user: User::parse(&user, visitor == Some(true))?, liked, reaction, amount },
        )
    });
    let write = async |checked: Vec<_>| {
        let (clicks, reactions): (_, Vec<_>) = checked.into_iter().unzip();
        Ok(outcomes(app.writer.write(clicks).await?, &reactions))
    };
    let results = for_valid(clicks, write).await?.into_iter();
    let results =
        results.map(|result| result.map_or_else(|error| OperationResult::Failed { error }, OperationResult::Done));
    Ok(reply::ignoring(reply::json(&LikeResults { results: results.collect() }), unknown.keys()))
}

#[derive(Deserialize)]
struct PageQuery {
    ns: String,
    ids: Vec<String>,
    user: Option<String>,
    visitor: Option<bool>,
    #[serde(default)]
    items: bool,
    #[serde(flatten)]
    unknown: Unknown,
}

/// A count or a like that an outage hides is `null`. An item is `null` if it does not exist, so one that an outage
/// hides is in `errors` instead.
#[derive(Serialize)]
struct Page<'a> {
    #[serde(flatten)]
    counts: Counts<'a>,
    #[serde(flatten)]
    liked: Option<Liked<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<BTreeMap<&'a Id, Option<&'a RawValue>>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    errors: BTreeMap<&'a Id, Problem>,
}

/// Reads a page of a feed: counts, a user's own likes and items
#[cfg_attr(test, utoipa::path(
    post, path = "/v1/batch/read", request_body = bodies::FeedQuery, security(("service" = ["read"])),
    responses((status = 200, description = "The page", body = bodies::FeedPage)),
))]
pub async fn read_page(app: State, request: Request) -> Reply {
    let grant = app.auth.service.check(request.headers(), ServiceScope::Read)?;
    let query: PageQuery = Payload::read(request.into_body(), BATCH_BYTES).await?.json()?;
    let (ns, subjects) = subjects(&app, grant, &query.ns, &query.ids)?;
    let user = query.user.map(|user| User::parse(&user, query.visitor == Some(true))).transpose()?;
    let read_counts = async {
        let Some(user) = &user else { return (app.core.counts.read(&subjects).await, None) };
        let (totals, liked) = read_feed(&app.core.counts, &app.own_likes, &subjects, user).await;
        (totals, Some(liked))
    };
    let ((totals, liked), items) =
        tokio::join!(read_counts, OptionFuture::from(query.items.then(|| app.items.cache.get_many(&subjects))),);
    let reactions = app.core.facts.vocabulary.of(&ns)?;
    let liked = liked.map(|likes| by_id(&subjects, likes.into_iter().map(|said| reactions.own(said?).ok())));
    let mut page = Page {
        counts: counts(&subjects, &totals, &reactions),
        liked: liked.map(|likes| Liked::new(&likes, reactions.are_declared())),
        items: query.items.then(BTreeMap::new),
        errors: BTreeMap::new(),
    };
    for (subject, item) in subjects.iter().zip(items.iter().flatten()) {
        let document = item.as_ref().map_err(Clone::clone).and_then(|item| {
            let document = item.value.as_ref().map(|item| serde_json::from_slice(item.body())).transpose();
            document.map_err(|_| Problem::new(500, "the stored item is not JSON"))
        });
        match document {
            Ok(document) => _ = page.items.get_or_insert_default().insert(&subject.id, document),
            Err(problem) => _ = page.errors.insert(&subject.id, problem),
        }
    }

    // The headers speak of whatever has the least freshness left.
    let reply = reply::ignoring(reply::json(&page), query.unknown.keys());
    let oldest_count = totals.iter().flatten().max_by_key(|total| total.age_ms);
    let oldest_item = items.iter().flatten().flatten().max_by_key(|item| item.age_ms);
    Ok(match (oldest_count, oldest_item) {
        (Some(total), item)
            if item.is_none_or(|item| Caching::of_counts(&app).ttl(total) <= Caching::of_items(&app).ttl(item)) =>
        {
            Caching::of_counts(&app).describe(reply, total, false)
        }
        (_, Some(item)) => Caching::of_items(&app).describe(reply, item, false),
        _ => reply,
    })
}

#[derive(Deserialize)]
struct LikersQuery {
    ns: String,
    ids: Vec<String>,
    users: Vec<String>,
    #[serde(flatten)]
    unknown: Unknown,
}

/// Says which of some users, such as a viewer's friends, like each subject
#[cfg_attr(test, utoipa::path(
    post, path = "/v1/batch/likers", request_body = bodies::FriendsQuery, security(("service" = ["read"])),
    responses((status = 200, description = "As of each user's last acknowledged call", body = bodies::Friends)),
))]
pub async fn read_likers(app: State, request: Request) -> Reply {
    let grant = app.auth.service.check(request.headers(), ServiceScope::Read)?;
    let query: LikersQuery = Payload::read(request.into_body(), BATCH_BYTES).await?.json()?;
    let (_, subjects) = subjects(&app, grant, &query.ns, &query.ids)?;
    let mut seen = BTreeSet::new();
    let users = query.users.iter().take(MOST_USERS).filter(|name| seen.insert(*name));
    let users = users.map(|name| User::parse(name, false)).collect::<Result<Vec<_>, _>>()?;
    if query.users.len() > MOST_USERS || subjects.len() * users.len() > MOST_PAIRS {
        let limits = format!("this takes at most {MOST_USERS} users, and {MOST_PAIRS} pairs of an id and a user");
        return Err(Problem::bad_request(limits).into());
    }
    let pairs = subjects.iter().flat_map(|subject| users.iter().map(|user| (subject.clone(), user.clone())));
    let likes = app.own_likes.read(pairs.collect()).await.into_iter().collect::<Result<Vec<_>, _>>()?;
    let likers = (0..subjects.len()).map(|place| {
        let of_subject = users.iter().zip(&likes[place * users.len()..]);
        Vec::from_iter(of_subject.filter_map(|(user, said)| said.map(|_| user.name())))
    });
    Ok(reply::ignoring(reply::json(&json!({ "likers": by_id(&subjects, likers) })), query.unknown.keys()))
}

fn subjects(app: &App, grant: Grant<'_>, ns: &str, ids: &[String]) -> Result<(Namespace, Vec<Subject>), Problem> {
    let ns = Namespace::parse(ns)?;
    app.auth.namespace(&ns)?;
    grant.covers(&ns)?;
    let subjects =
        Vec::from_iter(distinct_ids(ids.iter().map(Ok))?.into_iter().map(|id| Subject { ns: ns.clone(), id }));
    subjects.iter().try_for_each(|subject| app.auth.declared(subject).map(drop))?;
    Ok((ns, subjects))
}
