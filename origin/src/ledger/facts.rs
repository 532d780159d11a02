//! The few things that every origin must know besides likes. Each is a versioned register of text.

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::Database;
use crate::support::StoreResult;

#[async_trait]
pub trait FactTable: Database {
    /// The higher version wins, and on a tie the higher value. No fact may come twice.
    async fn merge_facts(&self, facts: &[Fact]) -> StoreResult<()>;

    /// Stores a fact, unless there is one of its kind and name.
    async fn claim_fact(&self, fact: &Fact) -> StoreResult<()>;

    /// In the order of their names.
    async fn facts(&self, kind: FactKind, after: &str, limit: usize) -> StoreResult<Vec<Fact>>;

    /// Those that exist. No name may come twice.
    async fn named_facts(&self, kind: FactKind, names: &[String]) -> StoreResult<Vec<Fact>>;

    /// Those that were written this lately, apart from kinds that this release does not know.
    async fn changed_facts(&self, within: Duration, limit: usize) -> StoreResult<Vec<Fact>>;
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fact {
    pub kind: FactKind,
    pub name: String,
    pub value: String,
    pub version: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum FactKind {
    /// From `ns:id` to the id that it stands for.
    Alias,
    /// From a user's hash to `1`, or to `0` once it is lifted.
    Ban,
    /// A user's hash. None of their changes up to its version may be stored.
    Erasure,
    /// From `users` to the key of those hashes.
    Key,
    /// From `ns:slot` to a reaction's name.
    Reaction,
    /// From a namespace to its reactions' weights by slot, as JSON.
    Weights,
}

impl FactKind {
    pub const ALL: [Self; 6] = [Self::Alias, Self::Ban, Self::Erasure, Self::Key, Self::Reaction, Self::Weights];

    /// As it is stored.
    pub fn name(self) -> &'static str {
        ["alias", "ban", "erasure", "key", "reaction", "weights"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}
