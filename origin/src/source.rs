//! What the item cache needs of a site's own tables: their rows, and word of which have changed.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use bytes::Bytes;
use seawall_shared::ids::{Id, Namespace};
use tokio::time::Instant;

use crate::support::StoreResult;
use crate::support::breaker::Breaker;

/// Beyond this many at a time, it is cheaper to flush their namespace.
pub const MOST_CHANGED_IDS: usize = 10_000;

#[async_trait]
pub trait ItemSource: Send + Sync {
    fn breaker(&self) -> &Breaker;

    fn round_trips(&self) -> u64;

    /// The body of each row. An id can come twice, if the query is faulty.
    async fn load(&self, ids: &[Id]) -> StoreResult<Vec<(Id, Bytes)>>;

    /// The same, for work in the background, which must not take readers' connections.
    async fn look_up(&self, ids: &[Id]) -> StoreResult<Vec<(Id, Bytes)>>;

    /// The ids under which the rows that these name may be cached, where the table takes several spellings for one.
    async fn spellings(&self, ids: &[Id]) -> StoreResult<Vec<Id>>;
}

/// One server's record of its commits.
#[async_trait]
pub trait ChangeLog: Send + Sync {
    /// The same at every origin.
    fn name(&self) -> &str;

    /// Its namespaces, each with the hash of how it is watched.
    fn watched(&self) -> &BTreeMap<Namespace, u64>;

    /// Where the log cannot be read from `start`, it is read from its end, and the first reading flushes everything.
    async fn open(&self, start: Start<'_>) -> StoreResult<Box<dyn LogReader>>;
}

pub enum Start<'a> {
    /// That of a [`Mark`].
    Position(&'a str),
    /// With the reason for the flush.
    End(&'a str),
}

#[async_trait]
pub trait LogReader: Send {
    /// What has changed since the last call, and a new mark if one has been passed. It returns soon, if only with nothing.
    async fn read(&mut self) -> StoreResult<(Changes, Option<Mark>)>;
}

/// Where the log ended at some time. A reader that has passed it has seen every commit from before then.
pub struct Mark {
    pub position: String,
    pub at: Instant,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Changes(pub BTreeMap<Namespace, Changed>);

#[derive(Clone, Debug, PartialEq)]
pub enum Changed {
    Ids(BTreeSet<Id>),
    /// With the reason why the ids are not known.
    Everything(String),
}

impl Changes {
    pub fn add(&mut self, ns: &Namespace, more: impl IntoIterator<Item = Id>) {
        if let Changed::Ids(ids) = self.0.entry(ns.clone()).or_insert(Changed::Ids(BTreeSet::new())) {
            ids.extend(more);
            if ids.len() > MOST_CHANGED_IDS {
                self.flush(ns, &format!("more than {MOST_CHANGED_IDS} items changed at once"));
            }
        }
    }

    /// The first reason stands.
    pub fn flush(&mut self, ns: &Namespace, reason: &str) {
        if !self.flushes(ns) {
            self.0.insert(ns.clone(), Changed::Everything(reason.into()));
        }
    }

    pub fn flushes(&self, ns: &Namespace) -> bool {
        matches!(self.0.get(ns), Some(Changed::Everything(_)))
    }

    pub fn merge(&mut self, other: Self) {
        for (ns, changed) in other.0 {
            match changed {
                Changed::Ids(ids) => self.add(&ns, ids),
                Changed::Everything(reason) => self.flush(&ns, &reason),
            }
        }
    }
}
