//! All that a Ledger holds for good, in a form that is the same for every store and any number of lanes. Tallies, sums
//! and queues are not among it, since they follow from the records.

use async_trait::async_trait;
use seawall_shared::ids::{Subject, User};
use serde::{Deserialize, Serialize};

use super::{Database, Fact};
use crate::model::Change;
use crate::support::StoreResult;

#[async_trait]
pub trait RecordTables: Database {
    /// A page of one kind, in an order that depends on the number of lanes.
    async fn records(&self, kind: Kind, after: Option<&RecordKey>, limit: usize) -> StoreResult<Vec<Record>>;
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Kind {
    /// Tombstones included.
    Likes,
    Bases,
    Aliases,
    Bans,
    Items,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::Likes, Self::Bases, Self::Aliases, Self::Bans, Self::Items];

    pub fn name(self) -> &'static str {
        match self {
            Self::Likes => "likes and unlikes",
            Self::Bases => "imported totals",
            Self::Aliases => "aliases",
            Self::Bans => "bans",
            Self::Items => "items",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Record {
    Like(Subject, Change),
    /// With its version.
    Fact(Fact, u64),
    Item(Subject, Vec<u8>),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum RecordKey {
    Member(Subject, User),
    Subject(Subject),
    User(User),
}

impl Record {
    pub fn key(&self) -> RecordKey {
        match self {
            Self::Like(subject, change) => RecordKey::Member(subject.clone(), change.user.clone()),
            Self::Fact(Fact::Base(subject, _) | Fact::Alias(subject, _), _) | Self::Item(subject, _) => {
                RecordKey::Subject(subject.clone())
            }
            Self::Fact(Fact::Ban(user, _), _) => RecordKey::User(user.clone()),
        }
    }
}
