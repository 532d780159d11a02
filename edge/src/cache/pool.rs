//! The values of one kind that the isolate holds, and the loads that are under way for them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use seawall_shared::problem::Problem;

use super::memory::Memory;
use super::region;
use super::snapshot::{Key, Served, Source};
use crate::batcher::no_answer;
use crate::origins::{READ_BUDGET_MS, READ_MS};
use crate::platform::{Signal, now_ms};
use crate::semaphore::{Permit, Semaphore};

/// The longest that a load takes.
const LOAD_MS: u64 = region::LOOK_UP_MS + READ_BUDGET_MS + 300;
/// The least time from the end of a load to the next background refresh.
const REST_MS: u64 = 100;
/// For how long a load that brought nothing fresh spares readers the wait for the next.
const OUTAGE_MS: u64 = 1_000;

pub struct Pool {
    pub memory: RefCell<Memory>,
    flights: RefCell<BTreeMap<Key, Rc<Flight>>>,
    loading: Semaphore,
}

/// A load in progress, as its waiters see it.
pub struct Flight {
    started_ms: u64,
    /// How many readers wait for it beside the one that started it.
    pub joined: Cell<u32>,
    result: Signal<Result<Served, Problem>>,
}

pub enum Lookup {
    Hit(Served),
    Miss(Rc<Flight>),
}

/// A load that has a flight, and is yet to be run.
pub struct Load {
    pub key: Key,
    pub flight: Rc<Flight>,
    _permit: Permit,
}

impl Pool {
    pub fn new(memory: Memory, most_loads: usize) -> Self {
        Self { memory: RefCell::new(memory), flights: RefCell::default(), loading: Semaphore::new(most_loads) }
    }

    /// Adds to `loads` if the key must be loaded and nobody is at it.
    pub fn look_up(&self, key: &Key, now_ms: u64, loads: &mut Vec<Load>) -> Result<Lookup, Problem> {
        if let Some(entry) = self.memory.borrow_mut().get(key) {
            let snapshot = Rc::clone(&entry.snapshot);
            let in_outage = now_ms < entry.outage_until_ms;
            if snapshot.freshness.is_fresh(snapshot.age_ms(now_ms)) || (in_outage && snapshot.is_usable(now_ms)) {
                entry.hits = entry.hits.saturating_add(1);
                let is_due = snapshot.needs_refresh(now_ms) && now_ms >= entry.rest_until_ms;
                if is_due && self.flight(key, now_ms).is_none() && self.start(key, now_ms, loads).is_ok() && in_outage {
                    entry.outage_until_ms = now_ms + LOAD_MS;
                }
                return Ok(Lookup::Hit(Served { snapshot, source: Source::Isolate }));
            }
        }
        match self.flight(key, now_ms) {
            Some(flight) => {
                flight.joined.set(flight.joined.get().saturating_add(1));
                Ok(Lookup::Miss(flight))
            }
            None => self.start(key, now_ms, loads).map(Lookup::Miss),
        }
    }

    /// A flight past its time has lost the request that ran it.
    fn flight(&self, key: &Key, now_ms: u64) -> Option<Rc<Flight>> {
        self.flights.borrow().get(key).filter(|flight| now_ms < flight.started_ms + LOAD_MS).cloned()
    }

    fn start(&self, key: &Key, now_ms: u64, loads: &mut Vec<Load>) -> Result<Rc<Flight>, Problem> {
        let permit = self.loading.try_acquire(1, now_ms)?;
        let flight = Rc::new(Flight { started_ms: now_ms, joined: Cell::new(0), result: Signal::default() });
        self.flights.borrow_mut().insert(key.clone(), Rc::clone(&flight));
        loads.push(Load { key: key.clone(), flight: Rc::clone(&flight), _permit: permit });
        Ok(flight)
    }

    pub async fn wait(&self, key: &Key, flight: &Flight) -> Result<Served, Problem> {
        // A reader with a stale value to fall back on waits for one origin, and not for the next as well.
        let patience_ms = if self.last_good(key).is_some() { READ_MS } else { LOAD_MS };
        flight.result.wait(flight.started_ms + patience_ms).await.cloned().unwrap_or_else(|| Err(no_answer()))
    }

    pub fn last_good(&self, key: &Key) -> Option<Served> {
        let snapshot = Rc::clone(&self.memory.borrow_mut().get(key)?.snapshot);
        snapshot.is_usable(now_ms()).then_some(Served { snapshot, source: Source::Isolate })
    }

    pub fn finish(&self, load: &Load, result: Result<Served, Problem>, in_outage: bool) {
        let now_ms = now_ms();
        if let Some(entry) = self.memory.borrow_mut().get(&load.key) {
            entry.hits = entry.hits.saturating_add(load.flight.joined.get());
            entry.rest_until_ms = now_ms + REST_MS;
            entry.outage_until_ms = if in_outage { now_ms + OUTAGE_MS } else { 0 };
        }
        let mut flights = self.flights.borrow_mut();
        if flights.get(&load.key).is_some_and(|flight| Rc::ptr_eq(flight, &load.flight)) {
            flights.remove(&load.key);
        }
        load.flight.result.set(result);
    }
}
