//! The reads that are the same for everyone, and so come from the cache.

use seawall_shared::bodies::{ById, Counts};
use seawall_shared::freshness::{NEVER_CACHED, etag_matches};
use seawall_shared::ids::{Namespace, Subject};
use seawall_shared::problem::Problem;
use seawall_shared::url;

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
    let mut parameters = Vec::new();
    for name in ["by", "limit", "window"] {
        let Some(text) = url::values(query, name).next().transpose()? else { continue };
        // The origin judges the values. One spelling per number keeps a client from making keys at will.
        let value = text.parse::<u64>().map_or_else(|_| url::encode(&text).into_owned(), |number| number.to_string());
        parameters.push(format!("{name}={value}"));
    }
    read_one(invocation, Key::Top { ns, query: parameters.join("&") }, None).await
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
    let count_of = |result: &Result<Served, Problem>| match &result.as_ref().ok()?.snapshot.value {
        Value::Count(count) => Some(count.clone()),
        _ => None,
    };
    let counts = ById(ids.iter().zip(results.iter().map(count_of)).collect());
    let has_reactions = counts.0.iter().any(|(_, count)| count.as_ref().is_some_and(|count| count.score.is_some()));
    let reply = with_age(Reply::json(&Counts::new(&counts, has_reactions)), oldest);
    Ok(if problem.is_some() { reply.header("cache-control", NEVER_CACHED) } else { reply })
}

async fn read_one(invocation: &Invocation, key: Key, if_none_match: Option<String>) -> Result<Reply, Problem> {
    let Invocation { isolate, request, context, .. } = invocation;
    let served = isolate.cache.read(context, request, &[key]).await.pop().ok_or_else(no_answer)??;
    let document = || Reply::new(200).body("application/json", served.snapshot.body.clone());
    let reply = match &served.snapshot.value {
        Value::Count(count) => Reply::json(count),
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
