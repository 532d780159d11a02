//! Building replies.

use std::sync::LazyLock;

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::response::{IntoResponse, Response};
use seawall_shared::freshness::{COUNT, Freshness, ITEM, Tier, etag_matches};
use seawall_shared::ignored;
use seawall_shared::problem::{self, Problem};
use serde::Serialize;

use crate::app::App;
use crate::cache::{Aged, Item, Source};
use crate::support::StoreError;

pub type Reply = Result<Response, Refusal>;

pub struct Refusal(pub Problem);

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(problem) = self;
        let mut reply = with_type(problem::CONTENT_TYPE, problem.to_json());
        *reply.status_mut() = StatusCode::from_u16(problem.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        if let Some(seconds) = problem.retry_after_seconds() {
            reply.headers_mut().insert(header::RETRY_AFTER, seconds.into());
        }
        if problem.status == 401 {
            reply.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        reply
    }
}

pub fn with_type(content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut reply = Response::new(body.into());
    reply.headers_mut().reserve(10);
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

pub fn json(body: &impl Serialize) -> Response {
    match serde_json::to_vec(body) {
        Ok(body) => with_type("application/json", body),
        Err(error) => Refusal(Problem::new(500, error.to_string())).into_response(),
    }
}

/// Names the fields of the request that had no effect.
pub fn ignoring(mut reply: Response, fields: impl IntoIterator<Item: AsRef<str>>) -> Response {
    name_ignored(reply.headers_mut(), ignored::header(fields));
    reply
}

pub fn name_ignored(headers: &mut HeaderMap, names: Option<String>) {
    names.into_iter().for_each(|names| _ = headers.append(ignored::HEADER, value(names)));
}

pub fn no_content() -> Response {
    StatusCode::NO_CONTENT.into_response()
}

/// An item, 304 if the request names its tag, or 404.
pub fn item(item: Option<&Item>, request: &HeaderMap) -> Response {
    let Some(item) = item else { return Refusal(Problem::not_found("there is no such item")).into_response() };
    let mut reply = match super::request::header(request, &header::IF_NONE_MATCH) {
        Some(tags) if etag_matches(tags, item.etag()) => StatusCode::NOT_MODIFIED.into_response(),
        _ => with_type("application/json", item.body().clone()),
    };
    if let Ok(etag) = HeaderValue::from_maybe_shared(item.etag_bytes()) {
        reply.headers_mut().insert(header::ETAG, etag);
    }
    reply
}

/// The caching headers of one kind of value. Those of fresh values are made once.
pub struct Caching {
    rule: Freshness,
    has_redis: bool,
    control: HeaderValue,
    /// By `ttl`, and then by source.
    statuses: Vec<[HeaderValue; 3]>,
}

/// Without Redis, and with it.
static OF_COUNTS: LazyLock<[Caching; 2]> = LazyLock::new(|| [false, true].map(|redis| Caching::new(COUNT, redis)));
static OF_ITEMS: LazyLock<[Caching; 2]> = LazyLock::new(|| [false, true].map(|redis| Caching::new(ITEM, redis)));

impl Caching {
    pub fn of_counts(app: &App) -> &'static Self {
        &OF_COUNTS[usize::from(app.config.redis.is_some())]
    }

    pub fn of_items(app: &App) -> &'static Self {
        &OF_ITEMS[usize::from(app.config.redis.is_some())]
    }

    fn new(rule: Freshness, has_redis: bool) -> Self {
        let sources = [Source::Memory, Source::Redis, Source::Loader];
        let statuses =
            (0..=rule.ttl_seconds(0)).map(|ttl| sources.map(|source| value(cache_status(source, ttl, has_redis))));
        Self { rule, has_redis, control: value(rule.cache_control()), statuses: statuses.collect() }
    }

    pub fn ttl<V>(&self, aged: &Aged<V>) -> i64 {
        self.rule.ttl_seconds(aged.age_ms)
    }

    pub fn status<V>(&self, aged: &Aged<V>) -> HeaderValue {
        let ttl = self.ttl(aged);
        let made = usize::try_from(ttl).ok().and_then(|ttl| self.statuses.get(ttl));
        made.map_or_else(
            || value(cache_status(aged.source, ttl, self.has_redis)),
            |made| made[aged.source as usize].clone(),
        )
    }

    /// Says where a value came from and how old it is, and if `is_shared`, that caches may keep it.
    pub fn describe<V>(&self, mut reply: Response, aged: &Aged<V>, is_shared: bool) -> Response {
        let headers = reply.headers_mut();
        headers.insert(const { HeaderName::from_static("cache-status") }, self.status(aged));
        headers.insert(header::AGE, self.rule.age_seconds(aged.age_ms).into());
        if is_shared {
            headers.insert(header::CACHE_CONTROL, self.control.clone());
        }
        reply
    }
}

fn cache_status(source: Source, ttl: i64, has_redis: bool) -> String {
    match source {
        Source::Memory => Tier::Origin.hit(ttl),
        Source::Redis => format!("{}, {}", Tier::Redis.hit(ttl), Tier::Origin.miss(ttl)),
        Source::Loader if has_redis => format!("{}, {}", Tier::Redis.miss(ttl), Tier::Origin.miss(ttl)),
        Source::Loader => Tier::Origin.miss(ttl),
    }
}

/// For text of our own making, which is always a valid header.
fn value(text: String) -> HeaderValue {
    HeaderValue::try_from(text).unwrap_or(HeaderValue::from_static(""))
}
