//! Tokens for anonymous visitors, which the edge signs itself.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr};

use seawall_shared::problem::Problem;

use crate::auth::VISITOR_LIMIT;
use crate::http::{Reply, Request};
use crate::isolate::Scope;
use crate::platform::{js, now_ms};

pub async fn mint_visitor(scope: &Scope, request: &Request) -> Result<Reply, Problem> {
    let rules = &scope.isolate.settings.tokens;
    let now_seconds = now_ms() / 1_000;
    let returning = rules.returning_visitor(request.header("authorization").as_deref(), now_seconds);
    let is_new = returning.is_none();
    let mut random = [0; 16];
    js::fill_random(&mut random);
    let token = rules.mint_visitor(returning, random, now_seconds)?;
    if is_new {
        // Cloudflare sets this header itself, whatever the client sent.
        VISITOR_LIMIT.spend(scope, &network_of(&request.header("cf-connecting-ip").unwrap_or_default())).await?;
    }
    Ok(Reply::json(&BTreeMap::from([("token", token)])))
}

/// One IPv6 customer has a whole /64. Requests with no readable address share one allowance.
fn network_of(address: &str) -> String {
    match address.parse::<IpAddr>().map(|address| address.to_canonical()) {
        Ok(IpAddr::V4(address)) => address.to_string(),
        Ok(IpAddr::V6(address)) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).to_string(),
        Err(_) => "unknown".to_owned(),
    }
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
