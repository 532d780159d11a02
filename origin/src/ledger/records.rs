//! All that a Ledger holds for good, in a form that is the same for every store and any number of lanes. Tallies, sums
//! and queues are not among it, since they follow from the records.

use async_trait::async_trait;
use seawall_shared::ids::{Subject, User};
use serde::{Deserialize, Serialize};

use super::{Database, Fact, FactKind, FactTable};
use crate::model::Change;
use crate::support::StoreResult;

#[async_trait]
pub trait RecordTables: Database {
    /// A page of one kind, in an order that depends on the number of lanes.
    async fn records(&self, kind: Kind, after: Option<&RecordKey>, limit: usize) -> StoreResult<Vec<Record>>;
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Kind {
    /// These come first, since rolling up depends on them.
    Facts,
    /// Tombstones included.
    Likes,
    Bases,
    Items,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Facts, Self::Likes, Self::Bases, Self::Items];

    pub fn name(self) -> &'static str {
        match self {
            Self::Likes => "likes and unlikes",
            Self::Bases => "imported totals",
            Self::Facts => "aliases, bans, erasures and names of reactions",
            Self::Items => "items",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Record {
    Like(Subject, Change),
    /// With its version.
    Base(Subject, u64, u64),
    Fact(Fact),
    Item(Subject, Vec<u8>),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum RecordKey {
    Member(Subject, User),
    Subject(Subject),
    Fact(FactKind, String),
}

impl Record {
    pub fn key(&self) -> RecordKey {
        match self {
            Self::Like(subject, change) => RecordKey::Member(subject.clone(), change.user.clone()),
            Self::Base(subject, ..) | Self::Item(subject, _) => RecordKey::Subject(subject.clone()),
            Self::Fact(fact) => RecordKey::Fact(fact.kind, fact.name.clone()),
        }
    }
}

/// A page of [`Kind::Facts`], which is the same in every store.
pub async fn fact_records(table: &dyn FactTable, after: Option<&RecordKey>, limit: usize) -> StoreResult<Vec<Record>> {
    let (first, name) = match after {
        Some(RecordKey::Fact(kind, name)) => (*kind, name.as_str()),
        _ => (FactKind::ALL[0], ""),
    };
    let mut records = Vec::new();
    for kind in FactKind::ALL.into_iter().filter(|kind| *kind >= first) {
        let facts = table.facts(kind, if kind == first { name } else { "" }, limit - records.len()).await?;
        records.extend(facts.into_iter().map(Record::Fact));
    }
    Ok(records)
}
