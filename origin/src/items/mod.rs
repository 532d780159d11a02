//! Items: where they come from, and how a change reaches every tier.

mod filters;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use seawall_shared::ids::{Id, Namespace, Subject};
use seawall_shared::lanes::Lane;
use seawall_shared::problem::Problem;
use serde_json::value::RawValue;

use crate::cache::{Loaded, Parts, TieredCache};
use crate::ledger::{Ledger, Purpose, Repairs};
use crate::live::LiveItems;
use crate::model::Repair;
use crate::source::ItemSource;
use crate::support::Reported;
use crate::support::tasks::Tasks;

pub struct Items {
    pub cache: TieredCache,
    /// For the namespaces that read the site's own tables. The others are in the Ledger.
    pub sources: Arc<Sources>,
    ledger: Arc<dyn Ledger>,
    live: Arc<dyn LiveItems>,
    source_lags: HashMap<Namespace, Duration>,
}

pub type Sources = HashMap<Namespace, Box<dyn ItemSource>>;

impl Items {
    /// `source_lags` has every namespace.
    pub fn new(
        ledger: Arc<dyn Ledger>,
        sources: Sources,
        source_lags: HashMap<Namespace, Duration>,
        parts: Parts,
    ) -> Self {
        let (sources, live) = (Arc::new(sources), parts.live.clone());
        let tables = (ledger.clone(), sources.clone());
        let cache = TieredCache::assemble(parts, Tasks::default(), move |ns: Namespace, ids: Vec<Id>| {
            let (ledger, sources) = tables.clone();
            async move {
                let found = match sources.get(&ns) {
                    Some(source) => source.load(&ids).await,
                    None => ledger.items(&ns, &ids).await,
                };
                Loaded::Ok(found.reported("loading items")?)
            }
        });
        Self { cache, sources, ledger, live, source_lags }
    }

    /// Keeps the Bloom filters of the namespaces in Seawall's own table.
    pub fn keep_filters(&self) -> impl Future<Output = ()> + use<> {
        let own = self.source_lags.keys().filter(|ns| !self.sources.contains_key(*ns)).cloned().collect();
        filters::keep(self.ledger.clone(), self.live.clone(), own)
    }

    /// Stores a document in Seawall's own table, or with `None` deletes it.
    pub async fn write(&self, subject: &Subject, body: Option<&[u8]>) -> Result<(), Problem> {
        if self.sources.contains_key(&subject.ns) {
            let detail =
                format!("\"{}\" reads the site's own table: change the row there, and then invalidate it", subject.ns);
            return Err(Problem::new(409, detail));
        }
        body.map(check_json).transpose()?;
        // A failed write leaves the cache alone, where the old value may be the only copy that can be reached.
        self.ledger.write_item(subject, body, self.repair_of(subject)).await.reported("changing an item")?;
        _ = self.cache.invalidate(subject).await;
        Ok(())
    }

    /// The site's own table has changed whether or not that can be recorded, so the cache is told either way.
    pub async fn invalidate(&self, subject: &Subject) -> Result<(), Problem> {
        let recorded = self.record(self.repair_of(subject)).await;
        _ = self.cache.invalidate(subject).await;
        recorded
    }

    pub async fn flush(&self, ns: &Namespace) -> Result<(), Problem> {
        let flushes = self.live.lanes().all().map(|lane| (lane, Repair::Flush(ns.clone())));
        let recorded = self.record(self.repairs(ns, flushes)).await;
        _ = self.cache.flush(ns).await;
        recorded
    }

    fn repair_of(&self, subject: &Subject) -> Repairs {
        self.repairs(&subject.ns, [(self.live.lanes().home_of(subject), Repair::Item(subject.clone()))])
    }

    /// A repair falls due after the source's lag. So it is both the retry of an invalidation that was lost, and
    /// the second delete that removes whatever was read from a lagging replica in between.
    fn repairs(&self, ns: &Namespace, repairs: impl IntoIterator<Item = (Lane, Repair)>) -> Repairs {
        let delay = self.source_lags.get(ns).copied().unwrap_or_default();
        Repairs { delay, ..Repairs::new(repairs.into_iter().filter(|_| self.live.is_shared())) }
    }

    async fn record(&self, repairs: Repairs) -> Result<(), Problem> {
        if repairs.entries.is_empty() {
            return Ok(());
        }
        Ok(self.ledger.record_repairs(Purpose::Likes, repairs).await.reported("changing an item")?)
    }
}

/// Any depth of nesting is fine, since the document is never built up in memory.
fn check_json(body: &[u8]) -> Result<(), Problem> {
    serde_json::from_slice::<&RawValue>(body)
        .map(drop)
        .map_err(|error| Problem::bad_request(format!("the item is not valid JSON: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_json_passes() {
        for good in ["1e999", " {\"a\": 12345678901234567890123} ", &("[".repeat(50_000) + &"]".repeat(50_000))] {
            assert_eq!(check_json(good.as_bytes()), Ok(()));
        }
        for bad in [&b""[..], b"{", b"{} {}", b"\"\xff\"", b"{'a':1}"] {
            assert_eq!(check_json(bad).unwrap_err().status, 400);
        }
    }
}
