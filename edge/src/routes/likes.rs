//! A user's own likes. Nothing here is cached or shared between requests.

use std::collections::BTreeMap;

use seawall_shared::ids::{Namespace, Subject};
use seawall_shared::problem::Problem;
use seawall_shared::url;
use seawall_shared::wire::Click;

use crate::auth::{self, LIKE_LIMIT};
use crate::http::{Reply, Request};
use crate::isolate::Scope;
use crate::origins::no_answer;
use crate::platform::now_ms;

pub async fn set_like(scope: &Scope, request: &Request, ns: &str, id: &str) -> Result<Reply, Problem> {
    let user = auth::user(scope, request).await?;
    let subject = url::subject(ns, id)?;
    let _pass = scope.isolate.waiting_writes.enter(1, now_ms())?;
    let verdict = LIKE_LIMIT.ask(scope, user.key())?;
    let click = Click { subject, user, liked: request.method == "PUT" };
    let outcome = scope.isolate.likes.submit(scope, vec![(click, verdict)]).await?.pop().ok_or_else(no_answer)??;
    Ok(Reply::json(&outcome))
}

pub async fn read_liked(scope: &Scope, request: &Request, ns: &str, query: &str) -> Result<Reply, Problem> {
    let user = auth::user(scope, request).await?;
    let ns = Namespace::parse(ns)?;
    let ids = url::ids(query)?;
    let _pass = scope.isolate.waiting_reads.enter(ids.len(), now_ms())?;
    let pairs = ids.iter().map(|id| (Subject { ns: ns.clone(), id: id.clone() }, user.clone())).collect();
    let answers = scope.isolate.own_likes.submit(scope, pairs).await?;
    if let Some(problem) = answers.iter().filter_map(|answer| answer.as_ref().err()).min_by_key(|each| each.status) {
        return Err(problem.clone());
    }
    let liked: BTreeMap<_, _> = ids.iter().zip(answers.into_iter().flatten()).collect();
    Ok(Reply::json(&BTreeMap::from([("liked", liked)])))
}
