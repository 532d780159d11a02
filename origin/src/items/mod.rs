//! Items: where they come from, and how a change reaches every tier.

mod filters;

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use seawall_shared::ids::{Id, Namespace, Subject};
use seawall_shared::lanes::Lane;
use seawall_shared::problem::Problem;
use serde_json::value::RawValue;

use crate::cache::{Loaded, Parts, TieredCache};
use crate::commit::insist;
use crate::ledger::{Ledger, Purpose, Repairs};
use crate::live::LiveItems;
use crate::model::{Policies, Repair};
use crate::source::ItemSource;
use crate::support::Reported;
use crate::support::tasks::Tasks;

pub struct Items {
    pub cache: TieredCache,
    /// For the namespaces that read the site's own tables. The others are in the Ledger.
    pub sources: Arc<ArcSwap<Sources>>,
    ledger: Arc<dyn Ledger>,
    live: Arc<dyn LiveItems>,
    policies: Policies,
}

pub type Sources = HashMap<Namespace, Arc<dyn ItemSource>>;

impl Items {
    pub fn new(ledger: Arc<dyn Ledger>, sources: Sources, parts: Parts) -> Self {
        let (sources, live) = (Arc::new(ArcSwap::from_pointee(sources)), parts.live.clone());
        let policies = parts.policies.clone();
        let tables = (ledger.clone(), sources.clone());
        let cache = TieredCache::assemble(parts, Tasks::default(), move |ns: Namespace, ids: Vec<Id>| {
            let (ledger, source) = (tables.0.clone(), tables.1.load().get(&ns).cloned());
            async move {
                let found = match source {
                    Some(source) => source.load(&ids).await,
                    None => ledger.items(&ns, &ids).await,
                };
                Loaded::Ok(found.reported("loading items")?)
            }
        });
        Self { cache, sources, ledger, live, policies }
    }

    /// Keeps the Bloom filters of the namespaces in Seawall's own table.
    pub fn keep_filters(&self) -> impl Future<Output = ()> + use<> {
        filters::keep(self.ledger.clone(), self.live.clone(), self.policies.clone())
    }

    /// Stores a document in Seawall's own table, or with `None` deletes it.
    pub async fn write(&self, subject: &Subject, body: Option<&[u8]>) -> Result<(), Problem> {
        if self.sources.load().contains_key(&subject.ns) {
            let detail =
                format!("\"{}\" reads the site's own table: change the row there, and then invalidate it", subject.ns);
            return Err(Problem::new(409, detail));
        }
        body.map(check_json).transpose()?;
        // A failed write leaves the cache alone, where the old value may be the only copy that can be reached.
        self.ledger.write_item(subject, body, self.repair_of(subject)).await.reported("changing an item")?;
        self.tell_cache(subject, true).await;
        Ok(())
    }

    /// The site's own table has changed whether or not that can be recorded, so the cache is told either way.
    pub async fn invalidate(&self, subject: &Subject) -> Result<(), Problem> {
        let recorded = self.record(self.repair_of(subject)).await;
        self.tell_cache(subject, recorded.is_ok()).await;
        recorded
    }

    pub async fn flush(&self, ns: &Namespace) -> Result<(), Problem> {
        let flushes = self.live.lanes().all().map(|lane| (lane, Repair::Flush(ns.clone())));
        let recorded = self.record(self.repairs(ns, flushes)).await;
        let shares = Arc::new(Vec::from_iter(self.live.lanes().all().map(|lane| (lane, ns.clone()))));
        let (cache, lanes) = (self.cache.clone(), self.live.lanes().all().collect());
        let flush = move || {
            let (cache, shares) = (cache.clone(), shares.clone());
            async move { cache.flush_lanes(&shares).await.iter().all(Result::is_ok) }
        };
        if !flush().await && recorded.is_ok() {
            insist(self.ledger.clone(), self.live.clone(), lanes, flush);
        }
        recorded
    }

    async fn tell_cache(&self, subject: &Subject, is_acknowledged: bool) {
        let (cache, home, subject) = (self.cache.clone(), self.live.lanes().home_of(subject), subject.clone());
        let invalidate = move || {
            let (cache, subjects) = (cache.clone(), [subject.clone()]);
            async move { cache.invalidate_many(&subjects).await.iter().all(Result::is_ok) }
        };
        if !invalidate().await && is_acknowledged {
            insist(self.ledger.clone(), self.live.clone(), vec![home], invalidate);
        }
    }

    fn repair_of(&self, subject: &Subject) -> Repairs {
        self.repairs(&subject.ns, [(self.live.lanes().home_of(subject), Repair::Item(subject.clone()))])
    }

    /// A repair falls due after the source's lag. So it is both the retry of an invalidation that was lost, and
    /// the second delete that removes whatever was read from a lagging replica in between.
    fn repairs(&self, ns: &Namespace, repairs: impl IntoIterator<Item = (Lane, Repair)>) -> Repairs {
        let delay = self.policies.of(ns).source_lag;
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
