//! `[namespaces.NAME]`

use std::path::PathBuf;
use std::time::Duration;

use regex_lite::Regex;
use serde::Deserialize;

use super::Secret;
use crate::model::Policy;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Public,
    Service,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct NamespaceConfig {
    pub likes: Access,
    pub counts: Access,
    pub items: Access,
    pub top: Access,
    pub visitors: bool,
    pub id_pattern: Option<IdPattern>,
    #[serde(with = "humantime_serde")]
    pub memory_ttl: Duration,
    #[serde(with = "humantime_serde")]
    pub redis_ttl: Duration,
    #[serde(with = "humantime_serde")]
    pub missing_ttl: Duration,
    #[serde(with = "humantime_serde")]
    pub source_lag: Duration,
    #[serde(with = "humantime_serde")]
    pub max_stale: Duration,
    pub source: Option<SourceConfig>,
}

impl Default for NamespaceConfig {
    fn default() -> Self {
        let Policy { memory_ttl, redis_ttl, missing_ttl, max_stale, .. } = Policy::default();
        Self {
            likes: Access::Public,
            counts: Access::Public,
            items: Access::Service,
            top: Access::Service,
            visitors: false,
            id_pattern: None,
            memory_ttl,
            redis_ttl,
            missing_ttl,
            source_lag: Duration::from_millis(500),
            max_stale,
            source: None,
        }
    }
}

impl NamespaceConfig {
    pub fn policy(&self) -> Policy {
        let Self { memory_ttl, redis_ttl, missing_ttl, max_stale, source_lag, .. } = *self;
        Policy { memory_ttl, redis_ttl, missing_ttl, max_stale, source_lag, is_filtered: self.source.is_none() }
    }
}

/// The site's own table, in place of Seawall's.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceConfig {
    pub url: Option<Secret>,
    pub ca_file: Option<PathBuf>,
    #[serde(default, with = "humantime_serde")]
    pub timeout: Option<Duration>,
    pub query: String,
}

/// A regular expression that the whole of an id must match.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct IdPattern(Regex);

impl IdPattern {
    pub fn matches(&self, id: &str) -> bool {
        self.0.is_match(id)
    }
}

impl TryFrom<String> for IdPattern {
    type Error = regex_lite::Error;

    fn try_from(pattern: String) -> Result<Self, Self::Error> {
        Regex::new(&pattern)?;
        Regex::new(&format!("^(?:{pattern})$")).map(Self)
    }
}
