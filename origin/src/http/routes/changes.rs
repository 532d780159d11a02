//! The change feed, for the site's own back end and for other regions.

use std::time::Duration;

use axum::extract::Request;
use axum::http::{HeaderMap, Uri};
use seawall_shared::limits::OPERATIONS_PER_BATCH;
use seawall_shared::problem::Problem;
use serde::de::IntoDeserializer;
use serde::de::value::Error;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::State;
use crate::app::App;
use crate::changes::{Feed, ShownChange, is_shown, regions, show};
use crate::config::ServiceScope;
#[cfg(test)]
use crate::http::openapi::parameters::*;
use crate::http::reply::{self, Reply};
use crate::http::request::{self, Payload};
use crate::model::{ChangeKind, Logged, Made, format};

pub const FEED_PATH: &str = "/v1/changes";
const DEFAULT_LIMIT: usize = 100;
const MOST_WAIT_S: usize = 30;
/// Room for a cursor of the most lanes.
const QUESTION_BYTES: usize = 16 << 10;
/// Apart from each other, so that no crowd of a site's own readers keeps a region out.
static READERS: Semaphore = Semaphore::const_new(256);
static REGIONS: Semaphore = Semaphore::const_new(64);

#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Changes {
    changes: Vec<ShownChange>,
    /// The cursor for the next call
    next: String,
    /// Whether the feed goes on after `next`
    more: bool,
}

/// Reads what has changed
///
/// The changes of one user on one subject come in the order of their commits.
#[cfg_attr(test, utoipa::path(
    get, path = "/v1/changes", params(Cursor, LongLimit, Following), security(("service" = ["changes"])),
    responses((status = 200, description = "A cursor that would skip anything gets 410 instead", body = Changes)),
))]
pub async fn list_changes(app: State, headers: HeaderMap, uri: Uri) -> Reply {
    let (grant, (feed, _place)) = (app.auth.service.check(&headers, ServiceScope::Changes)?, admit(&app, &READERS)?);
    let (page, kinds) = (request::page(&uri, DEFAULT_LIMIT, OPERATIONS_PER_BATCH)?, kinds(&uri)?);
    let wait = Duration::from_secs(request::number(&uri, "wait", 0..=MOST_WAIT_S)?.unwrap_or(0) as u64);
    if kinds.iter().any(|kind| matches!(kind, ChangeKind::Ban | ChangeKind::Erase)) {
        grant.covers_all()?;
    }
    let cursor = match page.cursor {
        Some(cursor) => cursor.parse()?,
        None => feed.start().await?,
    };
    let is_wanted = |_: &Made, write: &Logged| {
        is_shown(write, &kinds) && write.subject().is_none_or(|subject| grant.covers(&subject.ns).is_ok())
    };
    let page = feed.read(&cursor, page.limit, wait, &is_wanted).await?;
    let changes = show(feed, &app.core.facts, &page.passages).await?;
    Ok(reply::json(&Changes { changes, next: page.next.to_string(), more: page.has_more }))
}

pub async fn answer_region(app: State, request: Request) -> Reply {
    let (head, body) = request.into_parts();
    app.auth.service.check(&head.headers, ServiceScope::Changes)?.covers_all()?;
    let question = format::decode(&Payload::read(body, QUESTION_BYTES).await?);
    let question = question.map_err(|_| Problem::bad_request("the body is not a region's question"))?;
    let (feed, _place) = admit(&app, &REGIONS)?;
    let answer = regions::answer(feed, &app.core.committer, question).await?;
    Ok(reply::with_type("application/octet-stream", format::encode(&answer)))
}

fn admit<'a>(app: &'a App, places: &'static Semaphore) -> Result<(&'a Feed, SemaphorePermit<'static>), Problem> {
    let off = Problem::not_found("the change feed is off: add a [changes] section to the config");
    let feed = app.core.feed.as_deref().ok_or(off)?;
    Ok((feed, places.try_acquire().map_err(|_| Problem::unavailable("the origin has too many readers of changes"))?))
}

fn kinds(uri: &Uri) -> Result<Vec<ChangeKind>, Problem> {
    let Some(names) = request::parameter(uri, "kinds")? else { return Ok(vec![ChangeKind::Like]) };
    let kinds: Result<_, Error> =
        names.split(',').map(|name| ChangeKind::deserialize(name.into_deserializer())).collect();
    kinds.map_err(|_| {
        Problem::bad_request("kinds must be some of like, base, alias, ban and erase, with commas between")
    })
}
