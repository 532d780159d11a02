//! The values of one kind that the isolate holds, and the loads that are under way for them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use seawall_shared::freshness::COUNT;
use seawall_shared::problem::Problem;
use wasm_bindgen::JsValue;

use super::memory::Memory;
use super::region;
use super::snapshot::{Key, Served, Snapshot, Source, Value};
use crate::acknowledged::{Acknowledged, Dated, Latest, Turn};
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
    acknowledged: Rc<Acknowledged>,
}

/// A load in progress, as its waiters see it.
pub struct Flight {
    started_ms: u64,
    started_turn: Turn,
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
    pub fn new(memory: Memory, acknowledged: Rc<Acknowledged>, most_loads: usize) -> Self {
        Self {
            memory: RefCell::new(memory),
            flights: RefCell::default(),
            loading: Semaphore::new(most_loads),
            acknowledged,
        }
    }

    /// Adds to `loads` if the key must be loaded and nobody is at it.
    pub fn look_up(&self, key: &Key, now_ms: u64, loads: &mut Vec<Load>) -> Result<Lookup, Problem> {
        let clicks = self.clicks(key);
        let last_turn = clicks.as_ref().map_or(0, |clicks| clicks.turn);
        if let Some(entry) = self.memory.borrow_mut().get(key) {
            let (snapshot, is_complete) = with_clicks(&entry.snapshot, clicks);
            let is_good = is_complete && snapshot.freshness.is_fresh(snapshot.age_ms(now_ms));
            let in_outage = now_ms < entry.outage_until_ms;
            if is_good || (in_outage && snapshot.is_usable(now_ms)) {
                entry.hits = entry.hits.saturating_add(1);
                let is_due = snapshot.needs_refresh(now_ms) && now_ms >= entry.rest_until_ms;
                if is_due && self.flight(key, now_ms).is_none() && self.start(key, now_ms, loads).is_ok() && in_outage {
                    entry.outage_until_ms = now_ms + LOAD_MS;
                }
                return Ok(Lookup::Hit(Served { snapshot, source: Source::Isolate }));
            }
        }
        // A load that started before a click was acknowledged may lack it.
        match self.flight(key, now_ms).filter(|flight| last_turn <= flight.started_turn) {
            Some(flight) => {
                flight.joined.set(flight.joined.get().saturating_add(1));
                Ok(Lookup::Miss(flight))
            }
            None => self.start(key, now_ms, loads).map(Lookup::Miss),
        }
    }

    fn clicks(&self, key: &Key) -> Option<Latest> {
        let Key::Count(subject) = key else { return None };
        self.acknowledged.latest(subject)
    }

    /// Whether another isolate's count could be fresh and yet lack a click that this one has acknowledged.
    pub fn was_just_clicked(&self, key: &Key) -> bool {
        self.clicks(key).is_some_and(|clicks| now_ms() < clicks.at_ms + COUNT.bound_ms)
    }

    pub fn note_from_origin(&self, load: &Load, snapshot: &Snapshot) {
        if let (Key::Count(subject), Value::Count(count)) = (&load.key, &snapshot.value) {
            let count = Dated { count: count.clone(), born_ms: snapshot.born_ms };
            self.acknowledged.note_load(subject, load.flight.started_turn, count, now_ms());
        }
    }

    /// A flight past its time has lost the request that ran it.
    fn flight(&self, key: &Key, now_ms: u64) -> Option<Rc<Flight>> {
        self.flights.borrow().get(key).filter(|flight| now_ms < flight.started_ms + LOAD_MS).cloned()
    }

    fn start(&self, key: &Key, now_ms: u64, loads: &mut Vec<Load>) -> Result<Rc<Flight>, Problem> {
        let permit = self.loading.try_acquire(1, now_ms)?;
        let flight = Rc::new(Flight {
            started_ms: now_ms,
            started_turn: self.acknowledged.turn(),
            joined: Cell::new(0),
            result: Signal::default(),
        });
        self.flights.borrow_mut().insert(key.clone(), Rc::clone(&flight));
        loads.push(Load { key: key.clone(), flight: Rc::clone(&flight), _permit: permit });
        Ok(flight)
    }

    pub async fn wait(&self, key: &Key, flight: &Flight) -> Result<Served, Problem> {
        // A reader with a stale value to fall back on waits for one origin, and not for the next as well.
        let patience_ms = if self.last_good(key).is_some() { READ_MS } else { LOAD_MS };
        let served = flight.result.wait(flight.started_ms + patience_ms).await.cloned().ok_or_else(no_answer)??;
        Ok(match with_clicks(&served.snapshot, self.clicks(key)) {
            (snapshot, true) if snapshot.freshness.is_fresh(snapshot.age_ms(now_ms())) => Served { snapshot, ..served },
            _ => served,
        })
    }

    pub fn last_good(&self, key: &Key) -> Option<Served> {
        let (snapshot, _) = with_clicks(&self.memory.borrow_mut().get(key)?.snapshot, self.clicks(key));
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

/// What to serve in place of `held`, and whether that includes every acknowledged click. A count from a like's reply
/// only amends a snapshot and never makes it younger, so reads still ask the origin whether the count is public.
fn with_clicks(held: &Rc<Snapshot>, clicks: Option<Latest>) -> (Rc<Snapshot>, bool) {
    match clicks.filter(|clicks| held.born_ms <= clicks.at_ms) {
        Some(Latest { best: Some(Dated { count, born_ms }), is_complete, .. })
            if is_complete || born_ms >= held.born_ms =>
        {
            let (value, born_ms) = (Value::Count(count), born_ms.min(held.born_ms));
            (Rc::new(Snapshot { value, body: JsValue::NULL, born_ms, ..**held }), is_complete)
        }
        lacking => (Rc::clone(held), lacking.is_none()),
    }
}
