//! The routes of the admin port that change or remove likes.

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::IntoResponse;
use jiff::Timestamp;
use seawall_shared::ids::{Namespace, Subject};
use seawall_shared::problem::Problem;
use seawall_shared::url;
use serde::Deserialize;
use serde_json::json;

use super::State;
use crate::app::App;
use crate::auth::Grant;
use crate::config::AdminScope::{Read, Write};
#[cfg(test)]
use crate::http::openapi::{bodies, parameters::*};
use crate::http::reply::{self, Reply};
use crate::http::request::{self, Payload, Unknown};
use crate::jobs::Call;
use crate::likes;
use crate::model::Selection;

const BODY_BYTES: usize = 16 << 10;

/// Makes a subject an alias of another, and moves its likes there
#[cfg_attr(test, utoipa::path(
    post, path = "/admin/subjects/{ns}/{id}/merge", params(Ns, Id, DryRun), security(("admin" = ["write"])),
    request_body = bodies::Merge, responses(bodies::Started),
))]
pub async fn merge_subject(app: State, headers: HeaderMap, uri: Uri, body: Body) -> Reply {
    #[derive(Deserialize)]
    struct Merge {
        into: String,
        #[serde(default)]
        dry_run: bool,
        #[serde(flatten)]
        unknown: Unknown,
    }
    let (grant, mut segments) = (app.auth.admin.check(&headers, Write)?, uri.path().split('/').skip(3));
    let alias = url::subject(segments.next().unwrap_or_default(), segments.next().unwrap_or_default())?;
    grant.covers(&alias.ns)?;
    let Merge { into, dry_run, unknown } = Payload::read(body, BODY_BYTES).await?.json()?;
    let into = Subject::parse(alias.ns.as_str(), &into)?;
    // The old id may be of a form that the pattern no longer allows.
    app.auth.declared(&into)?;
    Ok(reply::ignoring(start(&app, grant, &uri, Call::Merge { alias, into }, dry_run).await?, unknown.keys()))
}

/// Removes a subject's likes and its base
#[cfg_attr(test, utoipa::path(
    delete, path = "/admin/subjects/{ns}/{id}", params(Ns, Id, DryRun), security(("admin" = ["write"])),
    responses(bodies::Started),
))]
pub async fn remove_subject(app: State, headers: HeaderMap, uri: Uri) -> Reply {
    let (grant, subject) = (app.auth.admin.check(&headers, Write)?, request::subject(&uri)?);
    app.auth.namespace(&subject.ns)?;
    grant.covers(&subject.ns)?;
    start(&app, grant, &uri, Call::RemoveSubject(subject), false).await
}

/// Removes the likes that were made between two times
#[cfg_attr(test, utoipa::path(
    post, path = "/admin/rollback", params(DryRun), security(("admin" = ["write"])),
    request_body = bodies::Rollback, responses(bodies::Started),
))]
pub async fn roll_back(app: State, headers: HeaderMap, uri: Uri, body: Body) -> Reply {
    #[derive(Deserialize)]
    struct Rollback {
        ns: String,
        id: Option<String>,
        from: Timestamp,
        to: Timestamp,
        #[serde(default)]
        visitors_only: bool,
        #[serde(default)]
        dry_run: bool,
        #[serde(flatten)]
        unknown: Unknown,
    }
    let grant = app.auth.admin.check(&headers, Write)?;
    let Rollback { ns, id, from, to, visitors_only, dry_run, unknown } =
        Payload::read(body, BODY_BYTES).await?.json()?;
    let ns = Namespace::parse(&ns)?;
    app.auth.namespace(&ns)?;
    grant.covers(&ns)?;
    let selection = Selection::between(ns, id.as_deref(), from..=to, visitors_only)?;
    Ok(reply::ignoring(start(&app, grant, &uri, Call::RollBack(selection), dry_run).await?, unknown.keys()))
}

/// Bans a user, and removes their likes
#[cfg_attr(test, utoipa::path(
    put, path = "/admin/bans/{user}", params(UserName, IsVisitor, DryRun), security(("admin" = ["write"])),
    responses(bodies::Started),
))]
pub async fn ban_user(app: State, headers: HeaderMap, uri: Uri) -> Reply {
    start(&app, for_all(&app, &headers)?, &uri, Call::Ban(request::user(&uri)?), false).await
}

/// Lets a banned user like again
#[cfg_attr(test, utoipa::path(
    delete, path = "/admin/bans/{user}", params(UserName, IsVisitor, DryRun), security(("admin" = ["write"])),
    responses((status = 204, description = "Every origin follows within 2 s")),
))]
pub async fn lift_ban(app: State, headers: HeaderMap, uri: Uri) -> Reply {
    let (grant, user) = (for_all(&app, &headers)?, request::user(&uri)?);
    if !request::flag(&uri, "dry_run")? {
        app.core.facts.set_ban(&user, false).await?;
        tracing::info!(token = grant.name, call = format!("lift the ban of {}", Call::describe(&user)), "moderation");
    }
    Ok(reply::no_content())
}

/// Lists all that is stored about a user
#[cfg_attr(test, utoipa::path(
    get, path = "/admin/users/{user}", params(UserName, IsVisitor, LongLimit, Cursor), security(("admin" = ["read"])),
    responses((status = 200, description = "One page, according to the database", body = bodies::UserRecord)),
))]
pub async fn get_user(app: State, headers: HeaderMap, uri: Uri) -> Reply {
    app.auth.admin.check(&headers, Read)?.covers_all()?;
    let (user, page) = (request::user(&uri)?, request::page(&uri, 100, 1_000)?);
    if page.cursor.is_none() {
        likes::settle_user(&app.core.drain, &user).await?;
    }
    let (likes, next) = app.lists().likes_of(&user, &page).await?;
    Ok(reply::json(&json!({ "likes": likes, "next": next, "banned": app.core.facts.is_banned(&user) })))
}

/// Unlikes everything that a user liked, and with `erase` removes the name too
#[cfg_attr(test, utoipa::path(
    delete, path = "/admin/users/{user}", params(UserName, IsVisitor, Erase, DryRun), security(("admin" = ["write"])),
    responses(
        (status = 200, description = "How many likes went, or in a dry run would", body = bodies::Removal),
        (status = 202, description = "With `erase`", body = bodies::JobId),
    ),
))]
pub async fn remove_user(app: State, headers: HeaderMap, uri: Uri) -> Reply {
    let (grant, user) = (for_all(&app, &headers)?, request::user(&uri)?);
    if request::flag(&uri, "erase")? || request::flag(&uri, "dry_run")? {
        return start(&app, grant, &uri, Call::Erase(user), false).await;
    }
    tracing::info!(token = grant.name, call = format!("unlike all of {}", Call::describe(&user)), "moderation");
    Ok(reply::json(&json!({ "unliked": likes::remove_user(&app.core.committer, &app.core.drain, &user).await? })))
}

/// Says how far a job has come
#[cfg_attr(test, utoipa::path(
    get, path = "/admin/jobs/{job}", params(JobName), security(("admin" = ["read"])),
    responses((status = 200, description = "A job is kept for a week", body = bodies::JobState)),
))]
pub async fn get_job(app: State, headers: HeaderMap, uri: Uri) -> Reply {
    app.auth.admin.check(&headers, Read)?;
    let job = app.core.ledger.job(request::last_segment(&uri)).await?;
    let job = job.ok_or(Problem::not_found("there is no such job"))?;
    Ok(reply::json(&json!({ "state": job.state.name(), "done": job.done })))
}

fn for_all<'a>(app: &'a App, headers: &HeaderMap) -> Result<Grant<'a>, Problem> {
    app.auth.admin.check(headers, Write).and_then(|grant| grant.covers_all().map(|()| grant))
}

/// A dry run may be asked for in the query or in the body, since overlooking either would remove likes.
async fn start(app: &App, grant: Grant<'_>, uri: &Uri, call: Call, is_dry_run: bool) -> Reply {
    if request::flag(uri, "dry_run")? || is_dry_run {
        return Ok(reply::json(&json!({ "likes": app.core.jobs.dry_run(call).await? })));
    }
    let (described, job) = (call.to_string(), app.core.jobs.start(call).await);
    let (id, refusal) = (job.as_deref().ok(), job.as_ref().err().map(|problem| &*problem.detail));
    tracing::info!(token = grant.name, call = described, job = id, refusal, "moderation");
    Ok((StatusCode::ACCEPTED, reply::json(&json!({ "job": job? }))).into_response())
}
