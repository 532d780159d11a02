//! The routes that the edge serves too.

use axum::Extension;
use axum::extract::Request;
use axum::http::{HeaderMap, Method, Uri};
use seawall_shared::bodies::Liked;
use seawall_shared::ids::Subject;
use seawall_shared::limits::ADOPTION_BYTES;
use seawall_shared::problem::Problem;
use seawall_shared::url;
use seawall_shared::wire::Click;
use serde::Deserialize;
use serde_json::json;

use super::{State, by_id, checked_click, counts, outcome};
use crate::auth::Feature;
use crate::counts::MOST_TOP;
#[cfg(test)]
use crate::http::openapi::{bodies, parameters::*};
use crate::http::reply::{self, Caching, Reply};
use crate::http::request::{self, Payload, Peer, Unknown};
use crate::likes;
use crate::support::only;

const DEFAULT_LIMIT: usize = 20;
const MOST_LIKES: usize = 100;

/// Likes or unlikes
///
/// PUT likes and DELETE unlikes. Either is safe to repeat.
#[cfg_attr(test, utoipa::path(
    method(put, delete), path = "/v1/likes/{ns}/{id}", params(Ns, Id, Reaction), security(("user" = [])),
    responses((status = 200, description = "It is stored", body = bodies::Outcome)),
))]
pub async fn set_like(app: State, request: Request) -> Reply {
    click(app, request, request::subject).await
}

/// Likes or unlikes, with the id in the query
///
/// The same as with the id in the path. This form also passes proxies that refuse `%2F` in a path.
#[cfg_attr(test, utoipa::path(
    method(put, delete), path = "/v1/likes/{ns}", params(Ns, QueriedId, Reaction), security(("user" = [])),
    responses((status = 200, description = "It is stored", body = bodies::Outcome)),
))]
pub async fn set_like_by_query(app: State, request: Request) -> Reply {
    click(app, request, |uri| url::queried_subject(request::namespace(uri)?.as_str(), uri.query().unwrap_or_default()))
        .await
}

async fn click(app: State, request: Request, subject_of: fn(&Uri) -> Result<Subject, Problem>) -> Reply {
    let (head, _) = request.into_parts();
    let user = app.auth.user(&head.headers).await?;
    let subject = subject_of(&head.uri)?;
    let (reaction, amount) = url::reaction(head.uri.query().unwrap_or_default())?;
    app.auth.count_like(&user)?;
    app.auth.may_like(&subject, &user)?;
    let (click, reactions) =
        checked_click(&app, Click { subject, user, liked: head.method == Method::PUT, reaction, amount })?;
    Ok(reply::json(&outcome(only(app.writer.write(vec![click]).await?)?, &reactions)?))
}

/// Reads a subject's count
#[cfg_attr(test, utoipa::path(
    get, path = "/v1/counts/{ns}/{id}", params(Ns, Id), security((), ("service" = ["read"])),
    responses((status = 200, description = "At most 2 s old, unless Cache-Status says stale", body = bodies::Count)),
))]
pub async fn get_count(app: State, request: Request) -> Reply {
    let subject = request::subject(request.uri())?;
    app.auth.declared(&subject)?;
    let is_shared = app.auth.reader(request.headers(), &subject.ns, Feature::Counts)?;
    let total = app.core.counts.read_one(&subject).await?;
    let count = app.core.facts.vocabulary.of(&subject.ns)?.count(&total.value.tally);
    Ok(Caching::of_counts(&app).describe(reply::json(&count), &total, is_shared))
}

/// Reads several counts
#[cfg_attr(test, utoipa::path(
    get, path = "/v1/counts/{ns}", params(Ns, Ids), security((), ("service" = ["read"])),
    responses((status = 200, description = "At least one count is known", body = bodies::Counts)),
))]
pub async fn get_counts(app: State, request: Request) -> Reply {
    let subjects = request::subjects(request.uri())?;
    subjects.iter().try_for_each(|subject| app.auth.declared(subject).map(drop))?;
    let ns = request::namespace(request.uri())?;
    let is_shared = app.auth.reader(request.headers(), &ns, Feature::Counts)?;
    let totals = app.core.counts.read(&subjects).await;
    let Some(oldest) = totals.iter().flatten().max_by_key(|total| total.age_ms) else {
        return Err(only(totals).err().unwrap_or(Problem::unavailable("no count is known")).into());
    };
    Ok(Caching::of_counts(&app).describe(
        reply::json(&counts(&subjects, &totals, &app.core.facts.vocabulary.of(&ns)?)),
        oldest,
        is_shared && totals.iter().all(Result::is_ok),
    ))
}

/// Says which of these subjects the user likes
#[cfg_attr(test, utoipa::path(
    get, path = "/v1/me/liked/{ns}", params(Ns, Ids), security(("user" = [])),
    responses((status = 200, description = "As of the last acknowledged call", body = bodies::Liked)),
))]
pub async fn get_liked(app: State, request: Request) -> Reply {
    let (head, _) = request.into_parts();
    let user = app.auth.user(&head.headers).await?;
    let subjects = request::subjects(&head.uri)?;
    let pairs = subjects
        .iter()
        .map(|subject| app.auth.public(subject, Feature::Likes).map(|_| (subject.clone(), user.clone())));
    let likes = app.own_likes.read(pairs.collect::<Result<_, _>>()?).await;
    let reactions = app.core.facts.vocabulary.of(&request::namespace(&head.uri)?)?;
    let likes = likes.into_iter().map(|said| reactions.own(said?).map(Some)).collect::<Result<Vec<_>, _>>()?;
    Ok(reply::json(&Liked::new(&by_id(&subjects, likes), reactions.are_declared())))
}

/// Lists the user's likes
#[cfg_attr(test, utoipa::path(
    get, path = "/v1/me/likes/{ns}", params(Ns, Limit, Cursor), security(("user" = [])),
    responses((status = 200, description = "Newest first", body = bodies::Likes)),
))]
pub async fn list_likes(app: State, request: Request) -> Reply {
    let (head, _) = request.into_parts();
    let (user, ns) = (app.auth.user(&head.headers).await?, request::namespace(&head.uri)?);
    app.auth.public_namespace(&ns, Feature::Likes)?;
    let page = request::page(&head.uri, DEFAULT_LIMIT, MOST_LIKES)?;
    let (likes, next) = app.lists().likes_in(&user, &ns, &page).await?;
    Ok(reply::json(&json!({ "likes": likes, "next": next })))
}

/// Moves a visitor's likes to the user who has signed in
///
/// It moves up to 1,000, and is safe to repeat.
#[cfg_attr(test, utoipa::path(
    post, path = "/v1/me/adopt", request_body = bodies::Adoption, security(("user" = [])),
    responses((status = 200, description = "What was moved", body = likes::Adopted)),
))]
pub async fn adopt(app: State, request: Request) -> Reply {
    #[derive(Deserialize)]
    struct Adoption {
        visitor_token: String,
        #[serde(flatten)]
        unknown: Unknown,
    }
    let (head, body) = request.into_parts();
    let user = app.auth.user(&head.headers).await?;
    app.auth.count_like(&user)?;
    let Adoption { visitor_token, unknown } = Payload::read(body, ADOPTION_BYTES).await?.json()?;
    if user.is_visitor() {
        return Err(Problem::forbidden("only a signed-in user can adopt a visitor's likes").into());
    }
    let adopted = likes::adopt(&app.core.committer, &app.core.drain, &user, &app.auth.visitor(&visitor_token)?).await?;
    Ok(reply::ignoring(reply::json(&adopted), unknown.keys()))
}

/// Lists the most liked subjects
#[cfg_attr(test, utoipa::path(
    get, path = "/v1/top/{ns}", params(Ns, Limit, Ranking), security((), ("service" = ["read"])),
    responses((status = 200, description = "Highest first", body = bodies::Top)),
))]
pub async fn list_top(app: State, request: Request) -> Reply {
    let ns = request::namespace(request.uri())?;
    let is_shared = app.auth.reader(request.headers(), &ns, Feature::Top)?;
    let limit = request::number(request.uri(), "limit", 1..=MOST_TOP)?.unwrap_or(DEFAULT_LIMIT);
    let top = app.top.read(&ns, request::list(request.uri())?).await?;
    Ok(Caching::of_counts(&app).describe(
        reply::json(&json!({ "top": top.value[..limit.min(top.value.len())] })),
        &top,
        is_shared,
    ))
}

/// Makes an anonymous visitor, or renews the one whose token is sent
#[cfg_attr(test, utoipa::path(
    post, path = "/v1/visitors", security((), ("user" = [])),
    responses((status = 200, description = "The visitor's token", body = bodies::Visitor)),
))]
pub async fn create_visitor(app: State, Extension(Peer(peer)): Extension<Peer>, headers: HeaderMap) -> Reply {
    Ok(reply::json(&json!({ "token": app.auth.visitor_token(&headers, peer)? })))
}

/// Reads an item
#[cfg_attr(test, utoipa::path(
    get, path = "/v1/items/{ns}/{id}", params(Ns, Id), security((), ("service" = ["read"])),
    responses(
        (status = 200, description = "The stored bytes, with an ETag", body = serde_json::Value),
        (status = 304, description = "If-None-Match names its ETag"),
    ),
))]
pub async fn get_item(app: State, request: Request) -> Reply {
    let (head, _) = request.into_parts();
    let subject = request::subject(&head.uri)?;
    app.auth.declared(&subject)?;
    let is_shared = app.auth.reader(&head.headers, &subject.ns, Feature::Items)?;
    let item = app.items.cache.get(&subject).await?;
    Ok(Caching::of_items(&app).describe(reply::item(item.value.as_ref(), &head.headers), &item, is_shared))
}
