//! Fills the isolate's memory from the tiers behind it.

use std::mem;
use std::rc::Rc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use seawall_shared::problem::Problem;

use super::snapshot::{Key, Served, Source};
use super::source::{self, Loaded};
use super::{Flight, Shelf, region};
use crate::gate::Pass;
use crate::isolate::Scope;
use crate::origins::READ_BUDGET_MS;
use crate::platform::now_ms;

/// The longest that a load takes.
pub const LOAD_MS: u64 = region::LOOK_UP_MS + READ_BUDGET_MS + 300;
/// Each use of the regional cache is a subrequest, and a request may have as few as 50. With more misses than this,
/// one call to the origin is quicker too.
const REGIONAL_KEYS: usize = 4;
/// With this many hits to report, a load goes to the origin, which would otherwise not learn that the key is hot.
const HITS_WORTH_A_CALL: u32 = 200;
/// The least time from the end of a load to the next background refresh.
const REST_MS: u64 = 100;
/// For how long a load that brought nothing fresh spares readers the wait for the next.
const OUTAGE_MS: u64 = 1_000;

pub struct Load {
    pub key: Key,
    pub flight: Rc<Flight>,
    pub _pass: Pass,
}

pub async fn run_all(scope: Scope, loads: Vec<Load>) {
    let few = loads.len() <= REGIONAL_KEYS;
    loads.into_iter().map(|load| load.run(&scope, few)).collect::<FuturesUnordered<_>>().collect().await
}

impl Load {
    async fn run(self, scope: &Scope, may_use_region: bool) {
        let (key, shelf) = (&self.key, scope.isolate.cache.shelf(&self.key));
        let uses_region = may_use_region && !matches!(key, Key::Top { .. });
        let is_hot = shelf.memory.borrow_mut().get(key).is_some_and(|entry| entry.hits >= HITS_WORTH_A_CALL);
        let asks_region = uses_region && !is_hot;
        if asks_region && let Some(snapshot) = region::get(scope, key).await.map(Rc::new) {
            // Even an old one saves a transfer if it is unchanged, and is what is left if the origin fails.
            shelf.memory.borrow_mut().offer(key, &snapshot);
            if !snapshot.needs_refresh(now_ms()) {
                self.flight.joined.set(self.flight.joined.get().saturating_add(1));
                return self.finish(shelf, Ok(Served { snapshot, source: Source::Region }), false);
            }
        }

        let held = shelf.memory.borrow_mut().get(key).map(|entry| (mem::take(&mut entry.hits), entry.snapshot.clone()));
        let (hits, held) = held.unzip();
        let was_held = held.is_some();
        match source::ask(scope, key, hits.unwrap_or(0), held).await {
            Ok(Loaded { snapshot, members, stale }) => {
                let snapshot = Rc::new(snapshot);
                shelf.memory.borrow_mut().offer(key, &snapshot);
                let source = Source::Origin { members: members.into(), missed_region: asks_region };
                self.finish(shelf, Ok(Served { snapshot: Rc::clone(&snapshot), source }), stale);
                if uses_region {
                    region::put(scope, key, &snapshot).await;
                }
            }
            Err(problem) if problem.status < 500 => {
                // The namespace may have been closed to the public: no outage may bring its values out again.
                shelf.memory.borrow_mut().remove(key);
                self.finish(shelf, Err(problem), false);
                if uses_region && was_held {
                    region::delete(scope, key).await;
                }
            }
            Err(problem) => self.finish(shelf, Err(problem), true),
        }
    }

    fn finish(&self, shelf: &Shelf, result: Result<Served, Problem>, in_outage: bool) {
        let now_ms = now_ms();
        if let Some(entry) = shelf.memory.borrow_mut().get(&self.key) {
            entry.hits = entry.hits.saturating_add(self.flight.joined.get());
            entry.rest_until_ms = now_ms + REST_MS;
            entry.outage_until_ms = if in_outage { now_ms + OUTAGE_MS } else { 0 };
        }
        let mut flights = shelf.flights.borrow_mut();
        if flights.get(&self.key).is_some_and(|flight| Rc::ptr_eq(flight, &self.flight)) {
            flights.remove(&self.key);
        }
        self.flight.result.set(result);
    }
}
