//! The reads that are the same for everyone, and so come from the cache.

use std::collections::BTreeMap;

use seawall_shared::freshness::{NEVER_CACHED, etag_matches};
use seawall_shared::ids::{Namespace, Subject};
use seawall_shared::problem::Problem;
use seawall_shared::url;
use serde::Serialize;

use crate::batcher::no_answer;
use crate::cache::{Key, Served, Value};
use crate::http::Reply;
use crate::isolate::Invocation;
use crate::platform::now_ms;

pub async fn read_count(invocation: &Invocation, ns: &str, id: &str) -> Result<Reply, Problem> {
    read_one(invocation, Key::Count(url::subject(ns, id)?), None).await
}

pub async fn read_item(invocation: &Invocation, ns: &str, id: &str) -> Result<Reply, Problem> {
    read_one(invocation, Key::Item(url::subject(ns, id)?), invocation.request.header("if-none-match")).await
}

pub async fn list_top(invocation: &Invocation, ns: &str, query: &str) -> Result<Reply, Problem> {
    let ns = Namespace::parse(ns)?;
    let limit = url::values(query, "limit").next().transpose()?;
    // The origin judges the limit. One spelling per number keeps a client from making keys at will.
    let limit = limit.map(|text| text.parse::<u64>().map_or_else(|_| text.into_owned(), |number| number.to_string()));
    read_one(invocation, Key::Top { ns, limit }, None).await
}

pub async fn read_counts(invocation: &Invocation, ns: &str, query: &str) -> Result<Reply, Problem> {
    let ns = Namespace::parse(ns)?;
    let ids = url::ids(query)?;
    let keys: Vec<_> = ids.iter().map(|id| Key::Count(Subject { ns: ns.clone(), id: id.clone() })).collect();
    let results = invocation.isolate.cache.read(&invocation.context, &invocation.request, &keys).await;
    let problem = results.iter().filter_map(|result| result.as_ref().err()).min_by_key(|problem| problem.status);
    let oldest = match (results.iter().flatten().min_by_key(|served| served.snapshot.born_ms), problem) {
        (Some(oldest), None | Some(Problem { status: 500.., .. })) => oldest,
        (_, problem) => return Err(problem.cloned().unwrap_or_else(no_answer)),
    };
    let count_of = |result: &Result<Served, Problem>| match result.as_ref().ok()?.snapshot.value {
        Value::Count(count) => Some(count),
        _ => None,
    };
    let counts: BTreeMap<_, _> = ids.iter().zip(results.iter().map(count_of)).collect();
    let reply = with_age(Reply::json(&BTreeMap::from([("counts", counts)])), oldest);
    Ok(if problem.is_some() { reply.header("cache-control", NEVER_CACHED) } else { reply })
}

async fn read_one(invocation: &Invocation, key: Key, if_none_match: Option<String>) -> Result<Reply, Problem> {
    #[derive(Serialize)]
    struct Count {
        count: u64,
    }

    let Invocation { isolate, request, context, .. } = invocation;
    let served = isolate.cache.read(context, request, &[key]).await.pop().ok_or_else(no_answer)??;
    let document = || Reply::new(200).body("application/json", served.snapshot.body.clone());
    let reply = match &served.snapshot.value {
        Value::Count(count) => Reply::json(&Count { count: *count }),
        Value::Missing(problem) => Reply::problem(problem),
        Value::Document { etag: None, .. } => document(),
        Value::Document { etag: Some(etag), .. } => {
            let unchanged = if_none_match.is_some_and(|tags| etag_matches(&tags, etag));
            if unchanged { Reply::new(304) } else { document() }.header("etag", etag.clone())
        }
    };
    Ok(with_age(reply, &served))
}

fn with_age(reply: Reply, served: &Served) -> Reply {
    let freshness = served.snapshot.freshness;
    let age_ms = served.snapshot.age_ms(now_ms());
    reply
        .header("cache-control", freshness.cache_control())
        .header("age", freshness.age_seconds(age_ms).to_string())
        .header("cache-status", served.cache_status(freshness.ttl_seconds(age_ms)))
}
