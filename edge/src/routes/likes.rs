//! A user's own likes. Nothing here is cached or shared between requests.

use seawall_shared::bodies::{ById, Liked, Own};
use seawall_shared::ids::{Namespace, Subject};
use seawall_shared::problem::Problem;
use seawall_shared::url;
use seawall_shared::wire::Click;

use crate::http::Reply;
use crate::isolate::Invocation;
use crate::origins::WaitingClick;
use crate::platform::now_ms;
use crate::rate_limit::LIKE_LIMIT;

pub async fn set_like(invocation: &Invocation, ns: &str, id: Option<&str>) -> Result<Reply, Problem> {
    let Invocation { isolate, request, environment, context } = invocation;
    let made_ms = now_ms();
    let user = isolate.auth.user(context, request).await?;
    let (_, query) = request.path_and_query();
    let subject = id.map_or_else(|| url::queried_subject(ns, query), |id| url::subject(ns, id))?;
    let (reaction, amount) = url::reaction(query)?;
    let _permit = isolate.waiting_writes.try_acquire(1, now_ms())?;
    let decision = LIKE_LIMIT.ask(environment, user.key())?;
    let click = Click { subject, user, liked: request.method == "PUT", reaction, amount };
    Ok(Reply::json(&invocation.home().likes.submit_one(context, WaitingClick { click, made_ms, decision }).await?))
}

pub async fn read_liked(invocation: &Invocation, ns: &str, query: &str) -> Result<Reply, Problem> {
    let Invocation { isolate, request, context, .. } = invocation;
    let user = isolate.auth.user(context, request).await?;
    let ns = Namespace::parse(ns)?;
    let ids = url::ids(query)?;
    let _permit = isolate.waiting_reads.try_acquire(ids.len(), now_ms())?;
    let pairs = ids.iter().map(|id| (Subject { ns: ns.clone(), id: id.clone() }, user.clone())).collect();
    let answers = invocation.home().own_likes.submit(context, pairs).await?;
    if let Some(problem) = answers.iter().filter_map(|answer| answer.as_ref().err()).min_by_key(|each| each.status) {
        return Err(problem.clone());
    }
    let has_reactions = answers.iter().any(|answer| matches!(answer, Ok(Own::Reacted { .. })));
    let likes = ById(ids.iter().zip(answers.into_iter().map(Result::ok)).collect());
    Ok(Reply::json(&Liked::new(&likes, has_reactions)))
}
