//! What the cache holds.

use std::rc::Rc;

use seawall_shared::bodies::Count;
use seawall_shared::freshness::{Freshness, Tier};
use seawall_shared::ids::{Namespace, Subject};
use seawall_shared::problem::Problem;
use seawall_shared::{url, wire};
use serde::{Deserialize, Serialize};
use wasm_bindgen::JsValue;

/// Nothing in a key, and so nothing in the cache, depends on the viewer.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Count(Subject),
    Item(Subject),
    /// The query is encoded, and has only what decides the list.
    Top {
        ns: Namespace,
        query: String,
    },
}

impl Key {
    /// Its name in the regional cache and, for a document, its route at the origin.
    pub fn path(&self) -> String {
        let under = |route: &str, Subject { ns, id }: &Subject| format!("{route}/{ns}/{}", url::encode(id.as_str()));
        match self {
            Self::Count(subject) => under(wire::COUNTS_PATH, subject),
            Self::Item(subject) => under(wire::ITEMS_PATH, subject),
            Self::Top { ns, query } if query.is_empty() => format!("/v1/top/{ns}"),
            Self::Top { ns, query } => format!("/v1/top/{ns}?{query}"),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Value {
    Count(Count),
    /// Its bytes are the snapshot's body.
    Document {
        etag: Option<String>,
        bytes: usize,
    },
    /// An item that does not exist.
    Missing(Problem),
}

/// A value as it was at some time.
pub struct Snapshot {
    pub value: Value,
    /// A blob in JavaScript's memory, so that serving it copies nothing through wasm.
    pub body: JsValue,
    /// When its age was 0, by the edge's clock.
    pub born_ms: u64,
    pub max_stale_ms: u64,
    pub freshness: Freshness,
}

impl Snapshot {
    pub fn age_ms(&self, now_ms: u64) -> u64 {
        now_ms.saturating_sub(self.born_ms)
    }

    pub fn is_usable(&self, now_ms: u64) -> bool {
        self.freshness.is_usable(self.age_ms(now_ms), self.max_stale_ms)
    }

    pub fn needs_refresh(&self, now_ms: u64) -> bool {
        self.age_ms(now_ms) >= self.freshness.edge_refresh_ms
    }
}

/// A snapshot, and the tier that it came from.
#[derive(Clone)]
pub struct Served {
    pub snapshot: Rc<Snapshot>,
    pub source: Source,
}

#[derive(Clone)]
pub enum Source {
    Isolate,
    Region,
    /// `members` are the origin's own, in `Cache-Status`.
    Origin {
        members: Rc<str>,
        missed_region: bool,
    },
}

impl Served {
    pub fn cache_status(&self, ttl_seconds: i64) -> String {
        let members = match &self.source {
            Source::Isolate => return Tier::Isolate.hit(ttl_seconds),
            Source::Region => [Some(Tier::Region.hit(ttl_seconds)), None],
            Source::Origin { members, missed_region } => [
                Some(members.to_string()).filter(|members| !members.is_empty()),
                missed_region.then(|| Tier::Region.miss(ttl_seconds)),
            ],
        };
        members.into_iter().flatten().chain([Tier::Isolate.miss(ttl_seconds)]).collect::<Vec<_>>().join(", ")
    }
}
