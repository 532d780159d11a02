//! Who is calling, and what they may do.

mod jwks;
mod limiter;
mod tokens;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::http::{HeaderMap, header};
use ipnet::IpNet;
use ring::rand::{SecureRandom, SystemRandom};
use seawall_shared::address::network_of;
use seawall_shared::cors::Cors;
use seawall_shared::ids::{Namespace, Subject, User};
use seawall_shared::problem::Problem;
use seawall_shared::token::{Checked, Issuer, Rules, Secret, bad_signature, bearer};

use self::jwks::Jwks;
use self::limiter::Limiter;
pub use self::tokens::Grant;
use self::tokens::Tokens;
use crate::config::{Access, AdminScope, Config, NamespaceConfig, Rate, ServiceScope};
use crate::support::clock;
use crate::support::hash::HashMap;

pub struct Authorizer {
    pub cors: Cors,
    pub service: Tokens<ServiceScope>,
    pub admin: Tokens<AdminScope>,
    namespaces: HashMap<Namespace, NamespaceConfig>,
    rules: Rules,
    /// One for each of the rules' issuers.
    key_sets: Vec<Jwks>,
    trusted_proxies: Vec<IpNet>,
    likes: Arc<Limiter>,
    visitors: Arc<Limiter>,
}

/// What a namespace opens to the public, or keeps for the service.
#[derive(Clone, Copy)]
pub enum Feature {
    Likes,
    Counts,
    Items,
    Top,
}

impl Authorizer {
    /// The fetched keys and the counted calls of an `earlier` one carry over, unless their settings have changed.
    pub fn new(config: &Config, earlier: Option<&Self>) -> anyhow::Result<Self> {
        let (auth, limits, issuers) = (&config.auth, &config.limits, config.auth.issuers());
        let key_set = |issuer: &Issuer| {
            let known = earlier.and_then(|old| old.key_sets.iter().find(|set| set.url() == issuer.jwks_url));
            known.cloned().map_or_else(|| Jwks::new(issuer), Ok)
        };
        let limiter = |known: Option<&Arc<Limiter>>, rate: Rate, what| {
            known.filter(|known| known.rate == rate).cloned().unwrap_or_else(|| Arc::new(Limiter::new(rate, what)))
        };
        let secrets = |secrets: &[crate::config::Secret]| -> anyhow::Result<_> {
            secrets.iter().map(|secret| Secret::new(secret.expose()).map_err(anyhow::Error::msg)).collect()
        };
        Ok(Self {
            cors: Cors::new(config.server.cors_origins.clone()).map_err(anyhow::Error::msg)?,
            service: Tokens::new("service", &auth.service_tokens),
            admin: Tokens::new("admin", &auth.admin_tokens),
            namespaces: config.namespaces.clone().into_iter().collect(),
            key_sets: issuers.iter().map(key_set).collect::<anyhow::Result<_>>()?,
            rules: Rules {
                user_secrets: secrets(&auth.jwt_secrets)?,
                visitor_secrets: secrets(&auth.visitor_secrets)?,
                user_claim: auth.user_claim().to_owned(),
                issuer: auth.issuer.clone(),
                audience: auth.audience.clone(),
                issuers,
            },
            trusted_proxies: config.server.trusted_proxies.clone(),
            likes: limiter(earlier.map(|old| &old.likes), limits.likes_per_user, "likes for one user"),
            visitors: limiter(
                earlier.map(|old| &old.visitors),
                limits.visitors_per_address,
                "new visitors from one address",
            ),
        })
    }

    pub async fn user(&self, headers: &HeaderMap) -> Result<User, Problem> {
        match self.rules.check(bearer(authorization(headers))?, clock::now_seconds())? {
            Checked::Done(user) => Ok(user),
            Checked::NeedsKey(token) => {
                Box::pin(self.key_sets.get(token.issuer).ok_or_else(bad_signature)?.verify(token)).await
            }
        }
    }

    /// The visitor whose token this is.
    pub fn visitor(&self, token: &str) -> Result<User, Problem> {
        match self.rules.check(token, clock::now_seconds()) {
            Ok(Checked::Done(user)) if user.is_visitor() => Ok(user),
            Ok(_) => Err(Problem::bad_request("visitor_token is not a visitor's token")),
            // A 401 would say that the user's own token is at fault.
            Err(problem) => Err(Problem::bad_request(format!("visitor_token is of no use: {problem}"))),
        }
    }

    pub fn namespace(&self, ns: &Namespace) -> Result<&NamespaceConfig, Problem> {
        self.namespaces.get(ns).ok_or_else(|| Problem::not_found(format!("the namespace \"{ns}\" is not declared")))
    }

    /// The namespace is declared and the id fits it, which is all that is asked of the service.
    pub fn declared(&self, subject: &Subject) -> Result<&NamespaceConfig, Problem> {
        let namespace = self.namespace(&subject.ns)?;
        match &namespace.id_pattern {
            Some(pattern) if !pattern.matches(subject.id.as_str()) => {
                Err(Problem::bad_request(format!("the id does not match the pattern of \"{}\"", subject.ns)))
            }
            _ => Ok(namespace),
        }
    }

    pub fn public(&self, subject: &Subject, feature: Feature) -> Result<&NamespaceConfig, Problem> {
        open_to_public(self.declared(subject)?, &subject.ns, feature)
    }

    pub fn public_namespace(&self, ns: &Namespace, feature: Feature) -> Result<(), Problem> {
        open_to_public(self.namespace(ns)?, ns, feature).map(drop)
    }

    /// Whether the reply may enter a shared cache. What is not public can still be read with a service token.
    pub fn reader(&self, headers: &HeaderMap, ns: &Namespace, feature: Feature) -> Result<bool, Problem> {
        match open_to_public(self.namespace(ns)?, ns, feature) {
            Ok(_) => Ok(true),
            Err(closed) => self
                .service
                .check(headers, ServiceScope::Read)
                .and_then(|grant| grant.covers(ns))
                .map(|()| false)
                .or(Err(closed)),
        }
    }

    pub fn may_like(&self, subject: &Subject, user: &User) -> Result<(), Problem> {
        if !self.public(subject, Feature::Likes)?.visitors && user.is_visitor() {
            return Err(Problem::forbidden(format!("visitors may not like in \"{}\"", subject.ns)));
        }
        Ok(())
    }

    pub fn count_like(&self, user: &User) -> Result<(), Problem> {
        self.likes.count(user)
    }

    /// Renews the visitor's token that the request carries, or else makes a new visitor.
    pub fn visitor_token(&self, headers: &HeaderMap, peer: IpAddr) -> Result<String, Problem> {
        let (now, mut random) = (clock::now_seconds(), [0; 16]);
        let returning = self.rules.returning_visitor(authorization(headers), now);
        let is_new = returning.is_none();
        SystemRandom::new().fill(&mut random).map_err(|_| Problem::unavailable("the system has no random numbers"))?;
        let token = self.rules.mint_visitor(returning, random, now)?;
        if is_new {
            self.visitors.count(client_network(headers, peer, &self.trusted_proxies))?;
        }
        Ok(token)
    }
}

fn authorization(headers: &HeaderMap) -> Option<&str> {
    headers.get(header::AUTHORIZATION)?.to_str().ok()
}

fn open_to_public<'a>(
    namespace: &'a NamespaceConfig,
    ns: &Namespace,
    feature: Feature,
) -> Result<&'a NamespaceConfig, Problem> {
    let (access, name) = match feature {
        Feature::Likes => (namespace.likes, "likes"),
        Feature::Counts => (namespace.counts, "counts"),
        Feature::Items => (namespace.items, "items"),
        Feature::Top => (namespace.top, "top"),
    };
    match access {
        Access::Public => Ok(namespace),
        Access::Service => Err(Problem::forbidden(format!("\"{name}\" in \"{ns}\" is for the service only"))),
    }
}

/// The last hop that no trusted proxy vouches for, since anything before it may be made up.
fn client_network(headers: &HeaderMap, peer: IpAddr, trusted: &[IpNet]) -> IpAddr {
    let forwarded =
        headers.get_all("x-forwarded-for").iter().rev().flat_map(|line| line.to_str().unwrap_or_default().rsplit(','));
    // Some proxies add the client's port.
    let address = |hop: &str| hop.parse().or_else(|_| hop.parse().map(|socket: SocketAddr| socket.ip())).ok();
    let mut hops = forwarded.map(str::trim).map_while(address);
    let mut client = peer.to_canonical();
    while trusted.iter().any(|network| network.contains(&client))
        && let Some(hop) = hops.next()
    {
        client = hop.to_canonical();
    }
    network_of(client)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn network(peer: &str, forwarded: &str) -> String {
        let headers = HeaderMap::from_iter([("x-forwarded-for".parse().unwrap(), forwarded.parse().unwrap())]);
        client_network(&headers, peer.parse().unwrap(), &["127.0.0.0/8".parse().unwrap()]).to_string()
    }

    #[test]
    fn a_forwarded_address_counts_only_from_a_trusted_proxy() {
        assert_eq!(network("192.0.2.1", "192.0.2.9"), "192.0.2.1");
        assert_eq!(network("::ffff:127.0.0.1", "192.0.2.8, 192.0.2.9, 127.0.0.2"), "192.0.2.9");
        assert_eq!(network("127.0.0.1", "192.0.2.8, nonsense"), "127.0.0.1");
        assert_eq!(network("127.0.0.1", "2001:db8:1:2:3:4:5:6"), "2001:db8:1:2::");
    }
}
