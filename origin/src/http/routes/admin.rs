//! The routes of the admin port.

use axum::body::Body;
use axum::http::{HeaderMap, Uri};
use jiff::Timestamp;
use seawall_shared::ids::{self, Namespace, Subject};
use seawall_shared::limits::ITEM_BYTES;
use seawall_shared::problem::Problem;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::State;
use crate::app::status::Status;
use crate::app::{App, scrape};
use crate::config::AdminScope::{self, Read, Write};
#[cfg(test)]
use crate::http::openapi::{bodies, parameters::*};
use crate::http::reply::{self, Reply};
use crate::http::request::{self, BATCH_BYTES, Payload, Unknown};
use crate::live::Pin;
use crate::support::clock;
use crate::upkeep::reconciler::Scope;

const MOST_RATE: usize = 1_000_000_000;
const MOST_INVALIDATIONS: usize = 10_000;

/// Stores an item in Seawall's own table
#[cfg_attr(test, utoipa::path(
    put, path = "/admin/items/{ns}/{id}", params(Ns, Id), security(("admin" = ["write"])),
    request_body(content = serde_json::Value, description = "Any JSON, of up to 1 MiB"),
    responses((status = 204, description = "Stored and invalidated")),
))]
pub async fn put_item(app: State, headers: HeaderMap, uri: Uri, body: Body) -> Reply {
    let subject = subject(&app, &headers, &uri, Write)?;
    app.items.write(&subject, Some(&Payload::read(body, ITEM_BYTES).await?)).await?;
    Ok(reply::no_content())
}

/// Deletes an item from Seawall's own table
#[cfg_attr(test, utoipa::path(
    delete, path = "/admin/items/{ns}/{id}", params(Ns, Id), security(("admin" = ["write"])),
    responses((status = 204, description = "Deleted and invalidated")),
))]
pub async fn delete_item(app: State, headers: HeaderMap, uri: Uri) -> Reply {
    app.items.write(&subject(&app, &headers, &uri, Write)?, None).await?;
    Ok(reply::no_content())
}

/// Drops a cached item whose row has changed
#[cfg_attr(test, utoipa::path(
    post, path = "/admin/invalidate/{ns}/{id}", params(Ns, Id), security(("admin" = ["write"])),
    responses((status = 204, description = "Every tier follows within 3 s")),
))]
pub async fn invalidate_item(app: State, headers: HeaderMap, uri: Uri) -> Reply {
    let Subject { ns, id } = subject(&app, &headers, &uri, Write)?;
    app.items.invalidate(&ns, vec![id]).await?;
    Ok(reply::no_content())
}

/// Drops many cached items
#[cfg_attr(test, utoipa::path(
    post, path = "/admin/invalidate/{ns}", params(Ns), security(("admin" = ["write"])), request_body = bodies::Invalidation,
    responses((status = 204, description = "Every tier follows within 3 s")),
))]
pub async fn invalidate_items(app: State, headers: HeaderMap, uri: Uri, body: Body) -> Reply {
    #[derive(Deserialize)]
    struct Invalidation {
        ids: Vec<String>,
        #[serde(flatten)]
        unknown: Unknown,
    }
    let ns = writable_namespace(&app, &headers, &uri)?;
    let Invalidation { ids, unknown } = Payload::read(body, BATCH_BYTES).await?.json()?;
    if ids.len() > MOST_INVALIDATIONS {
        return Err(Problem::bad_request(format!(
            "there are {} ids, and the limit is {MOST_INVALIDATIONS}",
            ids.len()
        ))
        .into());
    }
    let parse = |(place, id): (usize, &String)| {
        ids::Id::parse(id).map_err(|problem| Problem::bad_request(format!("ids[{place}]: {}", problem.detail)))
    };
    app.items.invalidate(&ns, ids.iter().enumerate().map(parse).collect::<Result<_, _>>()?).await?;
    Ok(reply::ignoring(reply::no_content(), unknown.keys()))
}

/// Drops all of a namespace's cached items
#[cfg_attr(test, utoipa::path(
    post, path = "/admin/flush/{ns}", params(Ns), security(("admin" = ["write"])),
    responses((status = 204, description = "Every tier follows within 3 s")),
))]
pub async fn flush_namespace(app: State, headers: HeaderMap, uri: Uri) -> Reply {
    app.items.flush(&writable_namespace(&app, &headers, &uri)?).await?;
    Ok(reply::no_content())
}

#[derive(Serialize)]
struct HotKey<'a> {
    #[serde(flatten)]
    subject: &'a Subject,
    rate: u64,
    replicas: usize,
    replicas_wanted: usize,
    pinned: bool,
    until: Option<Timestamp>,
}

/// Lists the promoted keys
#[cfg_attr(test, utoipa::path(
    get, path = "/admin/hot", params(Sample), security(("admin" = ["read"])),
    responses((status = 200, description = "Hottest first", body = bodies::HotKeys)),
))]
pub async fn list_hot(app: State, headers: HeaderMap, uri: Uri) -> Reply {
    let (grant, promoted) = (app.auth.admin.check(&headers, Read)?, app.core.hot.promoted());
    let keys = promoted.iter().filter(|(subject, _)| grant.covers(&subject.ns).is_ok()).map(|(subject, hot)| HotKey {
        subject,
        rate: hot.rate,
        replicas: app.core.hot.copies_of(subject, hot),
        replicas_wanted: hot.copies_wanted(),
        pinned: hot.pin.is_some(),
        until: hot.pin.and_then(|pin| pin.until_ms).map(|ms| clock::timestamp(ms * 1_000)),
    });
    let mut keys: Vec<_> = keys.collect();
    keys.sort_by_key(|key| (std::cmp::Reverse(key.rate), key.subject));
    let mut body = json!({ "keys": keys });
    if let Some(seconds) = request::number(&uri, "sample", 1..=5)? {
        grant.covers_all()?;
        body["redis"] = json!(app.core.live.sample(seconds as u64).await);
    }
    Ok(reply::json(&body))
}

/// Promotes and warms a key ahead of its traffic
#[cfg_attr(test, utoipa::path(
    put, path = "/admin/hot/{ns}/{id}", params(Ns, Id, Expectation), security(("admin" = ["write"])),
    responses((status = 204, description = "Pinned")),
))]
pub async fn pin_key(app: State, headers: HeaderMap, uri: Uri) -> Reply {
    let subject = subject(&app, &headers, &uri, Write)?;
    let expected_rate = request::number(&uri, "rate", 0..=MOST_RATE)?.unwrap_or(0) as u64;
    // An offset's plus sign that was not escaped has become a space.
    let until = request::parameter(&uri, "until")?.map(|text| match text.replace(' ', "+").parse::<Timestamp>() {
        Ok(until) if until > Timestamp::now() => Ok(until.as_millisecond() as u64),
        Ok(_) => Err(Problem::bad_request("until is in the past")),
        Err(_) => Err(Problem::bad_request("until must be an RFC 3339 time, such as 2030-01-01T02:00:00Z")),
    });
    app.core.hot.pin(&subject, Pin { expected_rate, until_ms: until.transpose()? }).await?;
    // Every origin warms it within moments; this makes sure that Redis has it by the time of the reply.
    _ = tokio::join!(app.items.cache.get(&subject), app.core.counts.read_one(&subject));
    Ok(reply::no_content())
}

/// Unpins a key
#[cfg_attr(test, utoipa::path(
    delete, path = "/admin/hot/{ns}/{id}", params(Ns, Id), security(("admin" = ["write"])),
    responses((status = 204, description = "Unpinned")),
))]
pub async fn unpin_key(app: State, headers: HeaderMap, uri: Uri) -> Reply {
    app.core.hot.unpin(&subject(&app, &headers, &uri, Write)?).await?;
    Ok(reply::no_content())
}

/// Lists who likes a subject, according to the database
#[cfg_attr(test, utoipa::path(
    get, path = "/admin/likers/{ns}/{id}", params(Ns, Id, LongLimit, Cursor), security(("admin" = ["read"])),
    responses((status = 200, description = "One page", body = bodies::Likers)),
))]
pub async fn list_likers(app: State, headers: HeaderMap, uri: Uri) -> Reply {
    let (subject, page) = (subject(&app, &headers, &uri, Read)?, request::page(&uri, 100, 1_000)?);
    let (likers, next) = app.lists().likers_of(&subject, &page).await?;
    Ok(reply::json(&json!({ "likers": likers, "next": next })))
}

/// Checks and mends the subjects that changed since the last run
#[cfg_attr(test, utoipa::path(
    post, path = "/admin/reconcile", security(("admin" = ["write"])),
    responses((status = 200, description = "What the run found", body = crate::upkeep::reconciler::Report)),
))]
pub async fn reconcile(app: State, headers: HeaderMap) -> Reply {
    app.auth.admin.check(&headers, Write)?.covers_all()?;
    // As a task, so that a long run outlives a caller who gives up.
    let reconciler = app.core.reconciler.clone();
    let run = tokio::spawn(async move { reconciler.reconcile(Scope::default(), &|_, _| {}).await });
    let report = run.await.map_err(|_| Problem::new(500, "the reconciler failed"))??;
    Ok(reply::json(&report.ok_or(Problem::new(409, "a reconciliation is already running"))?))
}

/// Reports the backlog and each server's state
#[cfg_attr(test, utoipa::path(
    get, path = "/admin/status", security(("admin" = ["read"])),
    responses((status = 200, description = "As this origin sees it", body = Status)),
))]
pub async fn get_status(app: State, headers: HeaderMap) -> Reply {
    app.auth.admin.check(&headers, Read)?;
    Ok(reply::json(&Status::read(&app).await))
}

/// Reports metrics for Prometheus
#[cfg_attr(test, utoipa::path(
    get, path = "/metrics", security(("admin" = ["read"])),
    responses((status = 200, description = "OpenMetrics", body = String, content_type = "application/openmetrics-text")),
))]
pub async fn get_metrics(app: State, headers: HeaderMap) -> Reply {
    app.auth.admin.check(&headers, Read)?;
    let text = scrape::render(&app, &Status::read(&app).await);
    Ok(reply::with_type("application/openmetrics-text; version=1.0.0; charset=utf-8", text))
}

fn subject(app: &App, headers: &HeaderMap, uri: &Uri, scope: AdminScope) -> Result<Subject, Problem> {
    let (grant, subject) = (app.auth.admin.check(headers, scope)?, request::subject(uri)?);
    app.auth.declared(&subject)?;
    grant.covers(&subject.ns).map(|()| subject)
}

fn writable_namespace(app: &App, headers: &HeaderMap, uri: &Uri) -> Result<Namespace, Problem> {
    let (grant, ns) = (app.auth.admin.check(headers, Write)?, request::namespace(uri)?);
    app.auth.namespace(&ns)?;
    grant.covers(&ns).map(|()| ns)
}
