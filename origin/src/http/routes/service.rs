//! The routes for a site's own back end.

use std::borrow::Cow;
use std::collections::BTreeMap;

use axum::extract::Request;
use futures_util::future::OptionFuture;
use seawall_shared::ids::{Id, Namespace, Subject, User};
use seawall_shared::problem::Problem;
use seawall_shared::url::distinct_ids;
use seawall_shared::wire::{Click, Outcome};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{ById, State, for_valid};
use crate::config::ServiceScope;
#[cfg(test)]
use crate::http::openapi::bodies;
use crate::http::reply::{self, Caching, Reply};
use crate::http::request::{BATCH_BYTES, Payload, check_batch_size};
use crate::likes::read_feed;

#[derive(Deserialize)]
struct LikeBatch<'a> {
    /// Each is parsed by itself, so that a malformed one fails alone.
    #[serde(borrow)]
    ops: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Operation<'a> {
    #[serde(borrow)]
    ns: Cow<'a, str>,
    #[serde(borrow)]
    id: Cow<'a, str>,
    #[serde(borrow)]
    user: Cow<'a, str>,
    liked: bool,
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
    app.writer.admit()?;
    let LikeBatch { ops } = body.json()?;
    check_batch_size(ops.len())?;
    let clicks = ops.iter().map(|raw| {
        let malformed = |error| Problem::bad_request(format!("the operation is malformed: {error}"));
        let Operation { ns, id, user, liked } = serde_json::from_str(raw.get()).map_err(malformed)?;
        let subject = Subject::parse(&ns, &id)?;
        app.auth.declared(&subject)?;
        grant.covers(&subject.ns)?;
        Ok(Click { subject, user: User::parse(&user, false)?, liked })
    });
    let results = for_valid(clicks, |clicks| app.writer.write(clicks)).await?.into_iter();
    let results =
        results.map(|result| result.map_or_else(|error| OperationResult::Failed { error }, OperationResult::Done));
    Ok(reply::json(&LikeResults { results: results.collect() }))
}

#[derive(Deserialize)]
struct PageQuery {
    ns: String,
    ids: Vec<String>,
    user: Option<String>,
    #[serde(default)]
    items: bool,
}

/// A count or a like that an outage hides is `null`. An item is `null` if it does not exist, so one that an outage
/// hides is in `errors` instead.
#[derive(Serialize)]
struct Page<'a> {
    counts: ById<'a, Option<u64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    liked: Option<ById<'a, Option<bool>>>,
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
    let ns = Namespace::parse(&query.ns)?;
    app.auth.namespace(&ns)?;
    grant.covers(&ns)?;
    let subjects: Vec<_> =
        distinct_ids(query.ids.iter().map(Ok))?.into_iter().map(|id| Subject { ns: ns.clone(), id }).collect();
    subjects.iter().try_for_each(|subject| app.auth.declared(subject).map(drop))?;
    let user = query.user.map(|user| User::parse(&user, false)).transpose()?;
    let counts = async {
        let Some(user) = &user else { return (app.core.counts.read(&subjects).await, None) };
        let (totals, liked) = read_feed(&app.core.counts, &app.own_likes, &subjects, user).await;
        (totals, Some(liked))
    };
    let ((totals, liked), items) =
        tokio::join!(counts, OptionFuture::from(query.items.then(|| app.items.cache.get_many(&subjects))),);
    let mut page = Page {
        counts: ById(
            &subjects,
            totals.iter().map(|total| total.as_ref().ok().map(|total| total.value.count())).collect(),
        ),
        liked: liked.map(|liked| ById(&subjects, liked)),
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
    let reply = reply::json(&page);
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
