//! `[auth]`

use seawall_shared::ids::Namespace;
use seawall_shared::token::Issuer;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};

use super::secret::{self, Secret};

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct AuthConfig {
    #[serde(deserialize_with = "secret::list")]
    pub jwt_secrets: Vec<Secret>,
    #[serde(deserialize_with = "secret::list")]
    pub visitor_secrets: Vec<Secret>,
    #[serde(deserialize_with = "tokens")]
    pub service_tokens: Vec<TokenConfig<ServiceScope>>,
    #[serde(deserialize_with = "tokens")]
    pub admin_tokens: Vec<TokenConfig<AdminScope>>,
    pub jwks_url: Option<String>,
    pub issuer: Option<String>,
    pub audience: Option<String>,
    issuers: Vec<Issuer>,
    user_claim: Option<String>,
}

impl AuthConfig {
    pub fn user_claim(&self) -> &str {
        self.user_claim.as_deref().unwrap_or("sub")
    }

    /// The one that `jwks_url` names, and then those of `[[auth.issuers]]`.
    pub fn issuers(&self) -> Vec<Issuer> {
        let plain = || Some(Issuer::plain(self.jwks_url.clone()?, self.issuer.clone()?, self.audience.clone()?));
        plain().into_iter().chain(self.issuers.iter().cloned()).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ServiceScope {
    Likes,
    Read,
    Edge,
    Changes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AdminScope {
    Read,
    Write,
}

/// A limit that is left out does not apply.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenConfig<Scope> {
    pub token: Secret,
    /// For the log.
    pub name: Option<String>,
    pub scopes: Option<Vec<Scope>>,
    pub namespaces: Option<Vec<Namespace>>,
}

/// Each entry is a table, or just the token.
fn tokens<'de, D: Deserializer<'de>, Scope: DeserializeOwned>(from: D) -> Result<Vec<TokenConfig<Scope>>, D::Error> {
    let read = |entry: toml::Value| match entry {
        toml::Value::Table(table) => table.try_into(),
        token => Ok(TokenConfig { token: token.try_into()?, name: None, scopes: None, namespaces: None }),
    };
    let entries = secret::list::<D, toml::Value>(from)?.into_iter();
    entries.map(|entry| read(entry).map_err(|error| D::Error::custom(error.message()))).collect()
}
