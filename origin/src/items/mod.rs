//! Items: where they come from, and how a change reaches every tier.

mod auditor;
mod filters;
mod followers;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arc_swap::ArcSwap;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use seawall_shared::ids::{Id, Namespace, Subject};
use seawall_shared::lanes::Lane;
use seawall_shared::problem::Problem;
use serde_json::value::RawValue;

pub use self::auditor::{Audit, Auditor};
pub use self::followers::{Followers, Logs, WatchStatus};
use crate::cache::{Bodies, Parts, TieredCache, all_sound};
use crate::commit::insist;
use crate::ledger::{Ledger, Purpose, Queue, Repairs, next_number};
use crate::live::{Doubts, LiveItems};
use crate::model::{Policies, Repair};
use crate::source::ItemSource;
use crate::support::tasks::{Tasks, spawn};
use crate::support::{Reported, StoreResult, grouped};

/// So that a long list does not hold up the reads that share its connections to Redis.
const IDS_PER_STEP: usize = 1_000;

pub struct Items {
    pub cache: TieredCache,
    /// For the namespaces that read the site's own tables. The others are in the Ledger.
    pub sources: Arc<ArcSwap<Sources>>,
    ledger: Arc<dyn Ledger>,
    live: Arc<dyn LiveItems>,
    doubts: Arc<Doubts>,
    policies: Policies,
}

pub type Sources = HashMap<Namespace, Arc<dyn ItemSource>>;

impl Items {
    pub fn new(ledger: Arc<dyn Ledger>, sources: Sources, parts: Parts) -> Self {
        let (sources, live) = (Arc::new(ArcSwap::from_pointee(sources)), parts.live.clone());
        let (doubts, policies) = (parts.doubts.clone(), parts.policies.clone());
        let tables = (ledger.clone(), sources.clone());
        let cache = TieredCache::assemble(parts, Tasks::default(), move |ns: Namespace, ids: Vec<Id>| {
            let (ledger, source) = (tables.0.clone(), tables.1.load().get(&ns).cloned());
            async move {
                let found = match source {
                    Some(source) => source.load(&ids).await.map(|rows| one_row_each(&ns, rows)),
                    None => ledger.items(&ns, &ids).await.map(all_sound),
                };
                Ok(found.reported("loading items")?)
            }
        });
        Self { cache, sources, ledger, live, doubts, policies }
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
        let (subjects, number) = (std::slice::from_ref(subject), next_number());
        let repairs = Repairs { number: Some(number), ..self.repairs_of(&subject.ns, subjects) };
        self.ledger.write_item(subject, body, repairs).await.reported("changing an item")?;
        if self.tell_cache(subjects.into(), true).await && self.live.is_shared() {
            // The Ledger is read where it is written, so a second delete would only cost another load.
            let (ledger, row) = (self.ledger.clone(), (self.live.lanes().home_of(subject), number));
            spawn(async move { _ = ledger.finish(Queue::Repairs, &[row], &[]).await.reported("retiring a repair") });
        }
        Ok(())
    }

    /// The site's own table has changed whether or not that can be recorded, so the cache is told either way.
    pub async fn invalidate(&self, ns: &Namespace, ids: Vec<Id>) -> StoreResult<()> {
        let source = self.sources.load().get(ns).cloned();
        let spellings = OptionFuture::from(source.as_ref().map(|source| source.spellings(&ids))).await.transpose();
        let spellings = spellings.reported("finding the spellings of changed items");
        let ids = BTreeSet::from_iter(ids.into_iter().chain(spellings.iter().flatten().flatten().cloned()));
        let subjects = Arc::<[_]>::from_iter(ids.into_iter().map(|id| Subject { ns: ns.clone(), id }));
        let recorded = self.record(self.repairs_of(ns, &subjects)).await;
        self.tell_cache(subjects, recorded.is_ok()).await;
        recorded.and(spellings.map(drop))
    }

    pub async fn flush(&self, ns: &Namespace) -> StoreResult<()> {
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

    /// Returns whether that is settled, as a repair must be before it is retired.
    async fn tell_cache(&self, subjects: Arc<[Subject]>, is_acknowledged: bool) -> bool {
        let homes = BTreeSet::from_iter(subjects.iter().map(|subject| self.live.lanes().home_of(subject)));
        let cache = self.cache.clone();
        let invalidate = move || {
            let (cache, subjects) = (cache.clone(), subjects.clone());
            async move {
                let mut results = Vec::with_capacity(subjects.len());
                for part in subjects.chunks(IDS_PER_STEP) {
                    results.extend(cache.invalidate_many(part).await);
                }
                results.into_iter().try_fold(true, |is_settled, result| Some(result.ok()?.is_settled() && is_settled))
            }
        };
        let is_settled = invalidate().await;
        if is_settled.is_none() && is_acknowledged {
            let tell = move || invalidate().map(|is_settled| is_settled.is_some());
            insist(self.ledger.clone(), self.live.clone(), homes.into_iter().collect(), tell);
        }
        is_settled == Some(true)
    }

    fn repairs_of(&self, ns: &Namespace, subjects: &[Subject]) -> Repairs {
        self.repairs(
            ns,
            subjects.iter().map(|subject| (self.live.lanes().home_of(subject), Repair::Item(subject.clone()))),
        )
    }

    /// A repair falls due after the source's lag. So it is both the retry of an invalidation that was lost, and
    /// the second delete that removes whatever was read from a lagging replica in between.
    fn repairs(&self, ns: &Namespace, repairs: impl IntoIterator<Item = (Lane, Repair)>) -> Repairs {
        let delay = self.policies.of(ns).source_lag;
        Repairs { delay, ..Repairs::new(repairs.into_iter().filter(|_| self.live.is_shared())) }
    }

    async fn record(&self, repairs: Repairs) -> StoreResult<()> {
        if repairs.entries.is_empty() {
            return Ok(());
        }
        self.ledger.record_repairs(Purpose::Likes, repairs).await.reported("changing an item")
    }
}

/// Which of two rows was meant cannot be known, unless they are alike.
fn one_row_each(ns: &Namespace, rows: Vec<(Id, Bytes)>) -> Bodies {
    let choose = |(id, mut bodies): (Id, Vec<Bytes>)| {
        bodies.dedup();
        let fault = |bodies: Vec<_>| {
            let detail =
                format!("namespaces.{ns}.source.query gives {} rows for this id, and must give one", bodies.len());
            Problem::unavailable(detail)
        };
        (id, <[_; 1]>::try_from(bodies).map(|[body]| body).map_err(fault))
    };
    grouped(rows).into_iter().map(choose).collect()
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
