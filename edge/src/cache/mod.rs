//! Public reads: the isolate's memory, then the region's cache, then the origin, with one load per key at a time.

mod load;
mod memory;
mod region;
mod snapshot;
mod source;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use seawall_shared::problem::Problem;

use self::load::{LOAD_MS, Load};
use self::memory::Memory;
use self::snapshot::Source;
pub use self::snapshot::{Key, Served, Value};
use crate::gate::Gate;
use crate::isolate::Scope;
use crate::origins::{READ_MS, no_answer};
use crate::platform::{Signal, now_ms};

const MEBIBYTE: usize = 1024 * 1024;

/// Counts and documents are kept apart, so that a few large items cannot push every count out.
pub struct Cache {
    counts: Shelf,
    documents: Shelf,
}

impl Cache {
    pub fn new(seed: u64) -> Self {
        let shelf = |limit_bytes, loads| Shelf {
            memory: RefCell::new(Memory::new(limit_bytes, seed)),
            flights: RefCell::default(),
            loading: Gate::new(loads),
        };
        Self { counts: shelf(12 * MEBIBYTE, 8_192), documents: shelf(32 * MEBIBYTE, 256) }
    }

    fn shelf(&self, key: &Key) -> &Shelf {
        if matches!(key, Key::Count(_)) { &self.counts } else { &self.documents }
    }
}

struct Shelf {
    memory: RefCell<Memory>,
    flights: RefCell<BTreeMap<Key, Rc<Flight>>>,
    loading: Gate,
}

/// A load in progress, as its waiters see it.
struct Flight {
    started_ms: u64,
    /// How many readers wait for it beside the one that started it.
    joined: Cell<u32>,
    result: Signal<Result<Served, Problem>>,
}

enum Found {
    Now(Served),
    Later(Rc<Flight>),
}

/// One result per key, in order.
pub async fn read(scope: &Scope, keys: &[Key]) -> Vec<Result<Served, Problem>> {
    let cache = &scope.isolate.cache;
    let now_ms = now_ms();
    let mut loads = Vec::new();
    let found: Vec<_> = keys.iter().map(|key| cache.shelf(key).look(key, now_ms, &mut loads)).collect();
    if !loads.is_empty() {
        scope.spawn(|scope| load::run_all(scope, loads));
    }
    let awaited = found.iter().filter(|found| matches!(found, Ok(Found::Later(_)))).count();
    let pass = scope.isolate.waiting_reads.enter(awaited, now_ms);

    let mut results = Vec::with_capacity(keys.len());
    for (key, found) in keys.iter().zip(found) {
        let shelf = cache.shelf(key);
        let result = match (found, &pass) {
            (Ok(Found::Now(served)), _) => Ok(served),
            (Ok(Found::Later(flight)), Ok(_)) => shelf.wait(key, &flight).await,
            (Ok(Found::Later(_)), Err(problem)) => Err(problem.clone()),
            (Err(problem), _) => Err(problem),
        };
        results.push(match result {
            Err(problem) if problem.status >= 500 => shelf.last_good(key).ok_or(problem),
            result => result,
        });
    }
    results
}

impl Shelf {
    /// Adds to `loads` if the key must be loaded and nobody is at it.
    fn look(&self, key: &Key, now_ms: u64, loads: &mut Vec<Load>) -> Result<Found, Problem> {
        if let Some(entry) = self.memory.borrow_mut().get(key) {
            let snapshot = Rc::clone(&entry.snapshot);
            let in_outage = now_ms < entry.outage_until_ms;
            if snapshot.freshness.is_fresh(snapshot.age_ms(now_ms)) || (in_outage && snapshot.is_usable(now_ms)) {
                entry.hits = entry.hits.saturating_add(1);
                let is_due = snapshot.needs_refresh(now_ms) && now_ms >= entry.rest_until_ms;
                if is_due && self.flight(key, now_ms).is_none() && self.start(key, now_ms, loads).is_ok() && in_outage {
                    entry.outage_until_ms = now_ms + LOAD_MS;
                }
                return Ok(Found::Now(Served { snapshot, source: Source::Isolate }));
            }
        }
        match self.flight(key, now_ms) {
            Some(flight) => {
                flight.joined.set(flight.joined.get().saturating_add(1));
                Ok(Found::Later(flight))
            }
            None => self.start(key, now_ms, loads).map(Found::Later),
        }
    }

    /// A flight past its time has lost the request that ran it.
    fn flight(&self, key: &Key, now_ms: u64) -> Option<Rc<Flight>> {
        self.flights.borrow().get(key).filter(|flight| now_ms < flight.started_ms + LOAD_MS).cloned()
    }

    fn start(&self, key: &Key, now_ms: u64, loads: &mut Vec<Load>) -> Result<Rc<Flight>, Problem> {
        let pass = self.loading.enter(1, now_ms)?;
        let flight = Rc::new(Flight { started_ms: now_ms, joined: Cell::new(0), result: Signal::default() });
        self.flights.borrow_mut().insert(key.clone(), Rc::clone(&flight));
        loads.push(Load { key: key.clone(), flight: Rc::clone(&flight), _pass: pass });
        Ok(flight)
    }

    async fn wait(&self, key: &Key, flight: &Flight) -> Result<Served, Problem> {
        // A reader with a stale value to fall back on waits for one origin, and not for the next as well.
        let patience_ms = if self.last_good(key).is_some() { READ_MS } else { LOAD_MS };
        flight.result.wait(flight.started_ms + patience_ms).await.cloned().unwrap_or_else(|| Err(no_answer()))
    }

    fn last_good(&self, key: &Key) -> Option<Served> {
        let snapshot = Rc::clone(&self.memory.borrow_mut().get(key)?.snapshot);
        snapshot.is_usable(now_ms()).then_some(Served { snapshot, source: Source::Isolate })
    }
}
