//! Service and admin tokens.

use std::fmt::Debug;

use axum::http::HeaderMap;
use ring::digest::{Digest, SHA256, digest};
use seawall_shared::ids::Namespace;
use seawall_shared::problem::Problem;
use seawall_shared::token::bearer;

use crate::config::TokenConfig;

pub struct Tokens<Scope> {
    kind: &'static str,
    /// Digests are compared, so the time that it takes says nothing about a token.
    entries: Vec<(Digest, TokenConfig<Scope>)>,
}

/// What a token is good for.
#[derive(Clone, Copy)]
pub struct Grant<'a> {
    /// Its name in the config, or else its place there.
    pub name: &'a str,
    namespaces: Option<&'a [Namespace]>,
}

impl<Scope: Clone + PartialEq + Debug> Tokens<Scope> {
    pub fn new(kind: &'static str, tokens: &[TokenConfig<Scope>]) -> Self {
        let entry = |(place, token): (usize, &TokenConfig<Scope>)| {
            let name = token.name.clone().or_else(|| Some(format!("{kind}_tokens[{place}]")));
            (digest(&SHA256, token.token.expose().as_bytes()), TokenConfig { name, ..token.clone() })
        };
        Self { kind, entries: tokens.iter().enumerate().map(entry).collect() }
    }

    pub fn check(&self, headers: &HeaderMap, scope: Scope) -> Result<Grant<'_>, Problem> {
        let given = digest(&SHA256, bearer(super::authorization(headers))?.as_bytes());
        let Some((_, entry)) = self.entries.iter().find(|(known, _)| known.as_ref() == given.as_ref()) else {
            return Err(Problem::unauthorized(format!("the token is not a configured {} token", self.kind)));
        };
        if entry.scopes.as_ref().is_some_and(|scopes| !scopes.contains(&scope)) {
            return Err(Problem::forbidden(format!("the token lacks the scope \"{scope:?}\"").to_lowercase()));
        }
        Ok(Grant { name: entry.name.as_deref().unwrap_or_default(), namespaces: entry.namespaces.as_deref() })
    }
}

impl Grant<'_> {
    pub fn covers(self, ns: &Namespace) -> Result<(), Problem> {
        match self.namespaces {
            Some(allowed) if !allowed.contains(ns) => {
                Err(Problem::forbidden(format!("the token is not good for \"{ns}\"")))
            }
            _ => Ok(()),
        }
    }

    pub fn covers_all(self) -> Result<(), Problem> {
        match self.namespaces {
            Some(_) => Err(Problem::forbidden("this concerns every namespace, and the token is limited to some")),
            None => Ok(()),
        }
    }
}
