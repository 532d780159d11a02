//! The routes that are passed on to the same public route of the origin, without the service token.

use seawall_shared::ids::Namespace;
use seawall_shared::ignored;
use seawall_shared::limits::{ADOPTION_BYTES, IDS_PER_READ};
use seawall_shared::problem::Problem;

use crate::http::Reply;
use crate::isolate::Invocation;
use crate::origins::READ_BUDGET_MS;
use crate::platform::{Call, now_ms};
use crate::rate_limit::LIKE_LIMIT;

const RELAYED_HEADERS: [&str; 5] =
    ["cache-control", "content-security-policy", "location", "retry-after", "www-authenticate"];

pub async fn list_own_likes(invocation: &Invocation, ns: &str) -> Result<Reply, Problem> {
    invocation.isolate.auth.user(&invocation.context, &invocation.request).await?;
    Namespace::parse(ns)?;
    let authorization = invocation.request.header("authorization").unwrap_or_default();
    relay(invocation, invocation.request.target(), &[("authorization", &authorization)], None).await
}

/// Like a read, this is safe to repeat on another origin.
pub async fn adopt(invocation: &Invocation) -> Result<Reply, Problem> {
    let Invocation { isolate, request, environment, context } = invocation;
    let user = isolate.auth.user(context, request).await?;
    LIKE_LIMIT.spend(environment, user.key()).await?;
    let (body, authorization) =
        (request.text(ADOPTION_BYTES).await?, request.header("authorization").unwrap_or_default());
    relay(invocation, request.path_and_query().0, &[("authorization", &authorization)], Some(&body)).await
}

pub async fn show_demo(invocation: &Invocation) -> Result<Reply, Problem> {
    relay(invocation, invocation.request.target(), &[], None).await
}

/// It has nothing that a URL parser could resolve to a path outside the demo.
pub fn is_demo_path(path: &str) -> bool {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte);
    path.starts_with("/demo") && path.bytes().all(plain) && !path.contains("..")
}

async fn relay(
    invocation: &Invocation,
    path: &str,
    headers: &[(&str, &str)],
    json: Option<&str>,
) -> Result<Reply, Problem> {
    // A call of its own, and a page of results, weigh as much as a full read of ids.
    let _permit = invocation.isolate.waiting_reads.try_acquire(IDS_PER_READ, now_ms())?;
    let call = Call { path, headers, json, room: None };
    let fetched = invocation.home().origins.read(&invocation.context, &call, now_ms() + READ_BUDGET_MS).await?;
    let mut reply = Reply::new(fetched.status);
    for name in RELAYED_HEADERS {
        if let Some(value) = fetched.headers.get(name) {
            reply = reply.header(name, value);
        }
    }
    // The parameters are named later, as on every route. Only the origin has read the fields.
    if let Some(names) = fetched.headers.get(ignored::HEADER).filter(|_| json.is_some()) {
        reply = reply.also(ignored::HEADER, names);
    }
    Ok(match fetched.headers.get("content-type") {
        Some(content_type) if fetched.body.byte_length() > 0 => reply.body(content_type, fetched.body.into()),
        _ => reply,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_demo_path_cannot_lead_elsewhere() {
        assert!(["/demo", "/demo/", "/demo/feed.js"].into_iter().all(is_demo_path));
        assert!(!["/", "/demo/../readyz", "/demo/%2e%2e/readyz", "/demo\\.\t./readyz"].into_iter().any(is_demo_path));
    }
}
