//! Tokens for anonymous visitors, which the edge signs itself.

use std::collections::BTreeMap;

use seawall_shared::address;
use seawall_shared::problem::Problem;

use crate::http::Reply;
use crate::isolate::Invocation;
use crate::platform::{js, now_ms};
use crate::rate_limit::VISITOR_LIMIT;

pub async fn mint_visitor(invocation: &Invocation) -> Result<Reply, Problem> {
    let Invocation { isolate, request, environment, .. } = invocation;
    let (rules, now_seconds) = (&isolate.auth.rules, now_ms() / 1_000);
    let returning = rules.returning_visitor(request.header("authorization").as_deref(), now_seconds);
    let is_new = returning.is_none();
    let mut random = [0; 16];
    js::fill_random(&mut random);
    let token = rules.mint_visitor(returning, random, now_seconds)?;
    if is_new {
        // Cloudflare sets this header itself, whatever the client sent.
        VISITOR_LIMIT.spend(environment, &network_of(&request.header("cf-connecting-ip").unwrap_or_default())).await?;
    }
    Ok(Reply::json(&BTreeMap::from([("token", token)])))
}

/// Requests with no readable address share one allowance.
fn network_of(address: &str) -> String {
    address.parse().map_or_else(|_| "unknown".to_owned(), |address| address::network_of(address).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_count_by_network() {
        assert_eq!(network_of("2001:db8:0:1:aaaa::5"), "2001:db8:0:1::");
        assert_eq!(network_of("::ffff:192.0.2.7"), "192.0.2.7");
        assert_eq!(network_of(""), "unknown");
    }
}
