//! `[namespaces.NAME]`

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{bail, ensure};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use regex_lite::Regex;
use seawall_shared::ids::is_reaction;
use seawall_shared::lanes::stable_hash;
use seawall_shared::limits::MOST_AMOUNT;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Secret;
use crate::model::{Declared, Policy};

const MOST_REACTIONS: usize = 16;
const MOST_WEIGHT: i64 = 1_000;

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
    reactions: Option<Vec<String>>,
    weights: BTreeMap<String, i64>,
    max_amount: u8,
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
            reactions: None,
            weights: BTreeMap::new(),
            max_amount: 1,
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
        let (is_filtered, watch) = (self.source.is_none(), self.source.as_ref().and_then(SourceConfig::watch_hash));
        let is_audited = self.source.as_ref().and_then(|source| source.audit).unwrap_or(watch.is_some());
        Policy { memory_ttl, redis_ttl, missing_ttl, max_stale, source_lag, is_filtered, watch, is_audited }
    }

    pub fn reactions(&self) -> Option<Declared> {
        let weighted = |name: &String| (name.clone(), self.weights.get(name).copied().unwrap_or(1));
        Some(Declared {
            reactions: self.reactions.as_ref()?.iter().map(weighted).collect(),
            max_amount: self.max_amount,
        })
    }

    /// An error starts with the key.
    pub(super) fn check_reactions(&self) -> anyhow::Result<()> {
        let names = self.reactions.as_deref().unwrap_or_default();
        ensure!(
            self.reactions.is_none() || (1..=MOST_REACTIONS).contains(&names.len()),
            "reactions: must have 1 to {MOST_REACTIONS} names"
        );
        for (place, name) in names.iter().enumerate() {
            ensure!(is_reaction(name), "reactions: {name:?} must be 1 to 16 of the characters a-z, 0-9 and _");
            ensure!(!names[..place].contains(name), "reactions: {name:?} comes twice");
        }
        for (name, weight) in &self.weights {
            ensure!(names.contains(name), "weights: {name:?} is not among the reactions");
            ensure!(
                (-MOST_WEIGHT..=MOST_WEIGHT).contains(weight),
                "weights.{name}: must be from -{MOST_WEIGHT} to {MOST_WEIGHT}"
            );
        }
        match self.max_amount {
            2.. if names.is_empty() => bail!("max_amount: needs reactions, such as [\"clap\"]"),
            1..=MOST_AMOUNT => Ok(()),
            _ => bail!("max_amount: must be from 1 to {MOST_AMOUNT}"),
        }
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
    pub id_type: Option<BinaryId>,
    pub time_zone: Option<Zone>,
    #[serde(default)]
    pub watch: Vec<WatchConfig>,
    pub audit: Option<bool>,
}

impl SourceConfig {
    /// It changes with anything that leaves cached items unaccounted for. `None` if nothing is watched.
    pub fn watch_hash(&self) -> Option<u64> {
        let described = json!([self.query, self.id_type, self.watch]).to_string();
        (!self.watch.is_empty()).then(|| stable_hash(described.as_bytes()))
    }
}

/// A table whose rows make the items. Either `id` is set, or the other two.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WatchConfig {
    pub table: String,
    /// The column that holds an item's id.
    pub id: Option<String>,
    pub key: Option<String>,
    /// The query from values of the column `key` to ids.
    pub ids: Option<String>,
}

/// How the bytes of a binary key are spelled as an id.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BinaryId {
    Uuid,
    /// As MySQL's `UUID_TO_BIN(…, 1)` stores it.
    UuidSwapped,
    Hex,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Zone(pub TimeZone);

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let zone = DateTimeParser::new().parse_time_zone(&text);
        zone.map(Self)
            .map_err(|_| format!("{text:?} is neither an offset such as +08:00 nor a zone in the system's tzdata"))
    }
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
