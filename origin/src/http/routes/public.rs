//! The routes that the edge serves too.

use axum::Extension;
use axum::extract::Request;
use axum::http::{HeaderMap, Method};
use seawall_shared::problem::Problem;
use seawall_shared::wire::Click;
use serde::Serialize;
use serde_json::json;

use super::{ById, State};
use crate::counts::MOST_TOP;
use crate::http::auth::Feature;
use crate::http::reply::{self, COUNT_CACHING, ITEM_CACHING, Reply};
use crate::http::request::{self, Peer};
use crate::likes::lists;
use crate::support::only;

const DEFAULT_LIMIT: usize = 20;
const MOST_LIKES: usize = 100;

pub async fn set_like(app: State, request: Request) -> Reply {
    let (head, _) = request.into_parts();
    let user = app.gate.user(&head.headers).await?;
    let subject = request::subject(&head.uri)?;
    app.gate.count_like(&user)?;
    app.gate.may_like(&subject, &user)?;
    let click = Click { subject, user, liked: head.method == Method::PUT };
    Ok(reply::json(&only(app.writer.write(vec![click], None).await?)?))
}

pub async fn get_count(app: State, request: Request) -> Reply {
    #[derive(Serialize)]
    struct Count {
        count: u64,
    }
    let subject = request::subject(request.uri())?;
    app.gate.declared(&subject)?;
    let is_shared = app.gate.reader(request.headers(), &subject.ns, Feature::Counts)?;
    let total = app.counts.read_one(&subject).await?;
    Ok(COUNT_CACHING.describe(reply::json(&Count { count: total.value.count() }), &total, is_shared))
}

pub async fn get_counts(app: State, request: Request) -> Reply {
    #[derive(Serialize)]
    struct Counts<'a> {
        counts: ById<'a, Option<u64>>,
    }
    let subjects = request::subjects(request.uri())?;
    subjects.iter().try_for_each(|subject| app.gate.declared(subject).map(drop))?;
    let is_shared = app.gate.reader(request.headers(), &request::namespace(request.uri())?, Feature::Counts)?;
    let totals = app.counts.read(&subjects).await;
    let Some(oldest) = totals.iter().flatten().max_by_key(|total| total.age_ms) else {
        return Err(only(totals).err().unwrap_or(Problem::unavailable("no count is known")).into());
    };
    let counts =
        ById(&subjects, totals.iter().map(|total| total.as_ref().ok().map(|total| total.value.count())).collect());
    Ok(COUNT_CACHING.describe(reply::json(&Counts { counts }), oldest, is_shared && totals.iter().all(Result::is_ok)))
}

pub async fn get_liked(app: State, request: Request) -> Reply {
    #[derive(Serialize)]
    struct Liked<'a> {
        liked: ById<'a, bool>,
    }
    let (head, _) = request.into_parts();
    let user = app.gate.user(&head.headers).await?;
    let subjects = request::subjects(&head.uri)?;
    let pairs = subjects
        .iter()
        .map(|subject| app.gate.public(subject, Feature::Likes).map(|_| (subject.clone(), user.clone())));
    let liked = app.own_likes.read(&pairs.collect::<Result<Vec<_>, _>>()?).await;
    Ok(reply::json(&Liked { liked: ById(&subjects, liked.into_iter().collect::<Result<_, _>>()?) }))
}

pub async fn list_likes(app: State, request: Request) -> Reply {
    let (head, _) = request.into_parts();
    let (user, ns) = (app.gate.user(&head.headers).await?, request::namespace(&head.uri)?);
    app.gate.public_namespace(&ns, Feature::Likes)?;
    let page = request::page(&head.uri, DEFAULT_LIMIT, MOST_LIKES)?;
    let (likes, next) = lists::likes_of(&app.stores.database, &user, &ns, &page).await?;
    Ok(reply::json(&json!({ "likes": likes, "next": next })))
}

pub async fn list_top(app: State, request: Request) -> Reply {
    let ns = request::namespace(request.uri())?;
    let is_shared = app.gate.reader(request.headers(), &ns, Feature::Top)?;
    let limit = request::number(request.uri(), "limit", 1..=MOST_TOP)?.unwrap_or(DEFAULT_LIMIT);
    let top = app.top.read(&ns).await?;
    Ok(COUNT_CACHING.describe(reply::json(&json!({ "top": top.value[..limit.min(top.value.len())] })), &top, is_shared))
}

pub async fn create_visitor(app: State, Extension(Peer(peer)): Extension<Peer>, headers: HeaderMap) -> Reply {
    Ok(reply::json(&json!({ "token": app.gate.visitor_token(&headers, peer)? })))
}

pub async fn get_item(app: State, request: Request) -> Reply {
    let (head, _) = request.into_parts();
    let subject = request::subject(&head.uri)?;
    app.gate.declared(&subject)?;
    let is_shared = app.gate.reader(&head.headers, &subject.ns, Feature::Items)?;
    let item = app.items.cache.get(&subject).await?;
    Ok(ITEM_CACHING.describe(reply::item(item.value.as_ref(), &head.headers), &item, is_shared))
}
