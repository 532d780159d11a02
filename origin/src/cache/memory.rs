//! The tier in an origin's memory, for items and counts alike: it merges concurrent misses into one fetch, fences
//! fetches against invalidation, and keeps the last good value for an outage.

use std::collections::hash_map::Entry as Slot;
use std::hash::BuildHasher;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use seawall_shared::freshness::Freshness;
use seawall_shared::ids::Subject;
use seawall_shared::problem::Problem;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::shelf::{Shelf, Values};
use crate::model::Policies;
use crate::support::clock;
use crate::support::hash::{HashMap, Hasher};

/// A reader waits this long for a fetch, and then gets the last good value or 503. The fetch goes on.
const READER_PATIENCE: Duration = Duration::from_millis(1_500);
/// A value that is stale on arrival is still kept this long, so that an outage does not multiply the load.
const STALE_REST: Duration = Duration::from_millis(250);
const REFRESH_AHEAD: Duration = Duration::from_millis(120);
const MOST_FETCHES: usize = 32_768;
/// A read of many keys is refused sooner, so that a crawler's wide reads leave room for single ones and feed pages.
const RESERVED_FOR_EACH_KEY: usize = 128;
const EPOCH_STRIPES: usize = 4_096;

/// What a memory tier can hold.
pub trait Cached: Clone + Send + Sync + 'static {
    const KIND: Values;

    /// What it holds beside its own size.
    fn bytes(&self) -> usize;
}

/// Which tier answered a read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// Also for a read that waited for another reader's fetch.
    Memory,
    Redis,
    Loader,
}

/// A value with the most by which it can trail the truth.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Aged<V> {
    pub value: V,
    pub age_ms: u64,
    pub source: Source,
}

#[derive(Clone)]
pub struct Fetched<V> {
    value: V,
    source: Source,
    asked_at: Instant,
    age_then_ms: u64,
    keep: bool,
}

impl<V: Clone> Fetched<V> {
    pub fn new(value: V, source: Source, asked_at: Instant, age_then_ms: u64) -> Self {
        Self { value, source, asked_at, age_then_ms, keep: true }
    }

    /// Good for those who are waiting, but not to be served from memory.
    pub fn for_waiters_only(self) -> Self {
        Self { keep: false, ..self }
    }

    fn aged(self, now: Instant, source: Source) -> Aged<V> {
        Aged { value: self.value, age_ms: self.age_then_ms + clock::millis(now - self.asked_at), source }
    }
}

#[derive(Clone)]
struct Entry<V> {
    fetched: Fetched<V>,
    serve_until: Instant,
    epoch: u64,
}

impl<V> Entry<V> {
    fn serves(&self, epoch: u64, at: Instant) -> bool {
        self.epoch == epoch && at < self.serve_until
    }
}

type Outcome<V> = Result<Fetched<V>, Problem>;
type Waiters<V> = Vec<oneshot::Sender<Outcome<V>>>;

pub struct MemoryTier<V> {
    rule: Freshness,
    policies: Policies,
    entries: Shelf<Entry<V>>,
    /// An entry or a fetch counts only in the epoch in which the fetch began. Removing the entry would not do:
    /// a fetch that is under way would put the old value back. Keys share stripes, which keeps this bounded.
    epochs: Box<[AtomicU64]>,
    flushes: AtomicU64,
    hasher: Hasher,
    waiters: Mutex<HashMap<(Subject, u64), Waiters<V>>>,
    /// Reads that were answered from memory, by Redis, by the loader, and stale.
    pub reads: [Counter; 4],
}

impl<V: Cached> MemoryTier<V> {
    pub fn new(rule: Freshness, policies: Policies, memory_bytes: u64) -> Arc<Self> {
        Arc::new(Self {
            rule,
            policies,
            entries: Shelf::new(V::KIND, memory_bytes, |entry| entry.fetched.value.bytes()),
            epochs: (0..EPOCH_STRIPES).map(|_| AtomicU64::new(0)).collect(),
            flushes: AtomicU64::new(0),
            hasher: Hasher::default(),
            waiters: Mutex::default(),
            reads: Default::default(),
        })
    }

    /// A hit in memory, without the allocations of a batch.
    pub fn hit(&self, subject: &Subject) -> Option<Aged<V>> {
        let (epoch, now) = (self.epoch(subject), Instant::now());
        let aged =
            self.entries.get(subject).filter(|entry| entry.serves(epoch, now))?.fetched.aged(now, Source::Memory);
        self.rule.is_fresh(aged.age_ms).then_some(aged)
    }

    /// One result for each subject. `start_fetch` gets those that nobody is fetching yet. It must fetch them in
    /// another task, so that a reader who hangs up takes nobody with them.
    pub async fn read(
        self: &Arc<Self>,
        subjects: &[Subject],
        deadline: Option<Instant>,
        start_fetch: impl FnOnce(Vec<PendingFetch<V>>),
    ) -> Vec<Result<Aged<V>, Problem>> {
        let now = Instant::now();
        let (mut results, mut waits, mut fetches) = (Vec::with_capacity(subjects.len()), Vec::new(), Vec::new());
        for subject in subjects {
            let epoch = self.epoch(subject);
            match self.entries.get(subject) {
                Some(entry) if entry.serves(epoch, now) => results.push(Ok(entry.fetched.aged(now, Source::Memory))),
                last => {
                    let (waiter, outcome) = oneshot::channel();
                    let fetch = self.join(subject, epoch, Some(waiter), subjects.len());
                    waits.push((results.len(), outcome, last, fetch.is_some()));
                    fetches.extend(fetch);
                    results.push(Err(Problem::unavailable("no tier could answer in time")));
                }
            }
        }
        if !fetches.is_empty() {
            start_fetch(fetches);
        }

        let mut patience = pin!(tokio::time::sleep_until(deadline.unwrap_or(now + READER_PATIENCE)));
        for (index, outcome, last, is_own_fetch) in waits {
            let outcome = tokio::select! {
                biased;
                outcome = outcome => outcome.ok(),
                () = &mut patience => None,
            };
            results[index] = match (outcome, last) {
                (Some(Ok(fetched)), _) => {
                    // A reader who joined another's fetch cost the tiers behind this one nothing.
                    let source = if is_own_fetch { fetched.source } else { Source::Memory };
                    Ok(fetched.aged(Instant::now(), source))
                }
                (_, Some(last)) => Ok(last.fetched.aged(Instant::now(), Source::Memory)),
                (Some(Err(problem)), None) => Err(problem),
                (None, None) => continue,
            };
        }
        for (subject, result) in subjects.iter().zip(&mut results) {
            if result.as_ref().is_ok_and(|aged| self.is_too_stale(subject, aged.age_ms)) {
                *result = Err(Problem::unavailable("a tier is unavailable, and the last good value is past max_stale"));
            }
        }
        results
    }

    /// Fetches those that are missing or about to run out, with nobody waiting.
    pub fn refresh_ahead(self: &Arc<Self>, subjects: &[Subject], start_fetch: impl FnOnce(Vec<PendingFetch<V>>)) {
        let soon = Instant::now() + REFRESH_AHEAD;
        let fetches = subjects.iter().filter_map(|subject| {
            let epoch = self.epoch(subject);
            let lasts = self.entries.get(subject).is_some_and(|entry| entry.serves(epoch, soon));
            let is_off = self.policies.of(&subject.ns).memory_ttl.is_zero();
            if lasts || is_off { None } else { self.join(subject, epoch, None, subjects.len()) }
        });
        let fetches: Vec<_> = fetches.collect();
        if !fetches.is_empty() {
            start_fetch(fetches);
        }
    }

    pub fn invalidate(&self, subject: &Subject) {
        self.stripe(subject).fetch_add(1, SeqCst);
    }

    pub fn invalidate_all(&self) {
        self.flushes.fetch_add(1, SeqCst);
    }

    pub fn count_reads<'a>(&self, reads: impl IntoIterator<Item = &'a Aged<V>>) {
        for aged in reads {
            self.reads[if self.rule.is_fresh(aged.age_ms) { aged.source as usize } else { 3 }].inc();
        }
    }

    fn is_too_stale(&self, subject: &Subject, age_ms: u64) -> bool {
        !self.rule.is_fresh(age_ms)
            && !self.rule.is_usable(age_ms, clock::millis(self.policies.of(&subject.ns).max_stale))
    }

    fn stripe(&self, subject: &Subject) -> &AtomicU64 {
        &self.epochs[self.hasher.hash_one(subject) as usize % EPOCH_STRIPES]
    }

    fn epoch(&self, subject: &Subject) -> u64 {
        self.stripe(subject).load(SeqCst) + self.flushes.load(SeqCst)
    }

    /// Returns the duty to fetch it, unless another has that.
    fn join(
        self: &Arc<Self>,
        subject: &Subject,
        epoch: u64,
        waiter: Option<oneshot::Sender<Outcome<V>>>,
        keys_in_read: usize,
    ) -> Option<PendingFetch<V>> {
        let mut fetches = self.waiters.lock();
        let is_full = fetches.len() + (keys_in_read * RESERVED_FOR_EACH_KEY).min(MOST_FETCHES / 2) >= MOST_FETCHES;
        match fetches.entry((subject.clone(), epoch)) {
            Slot::Occupied(mut slot) => {
                let waiters = slot.get_mut();
                if waiters.len() == waiters.capacity() {
                    waiters.retain(|waiter| !waiter.is_closed());
                }
                waiters.extend(waiter);
                None
            }
            Slot::Vacant(_) if is_full => {
                _ = waiter?.send(Err(Problem::unavailable("the origin has too many reads waiting")));
                None
            }
            Slot::Vacant(slot) => {
                slot.insert(waiter.into_iter().collect());
                Some(PendingFetch { subject: subject.clone(), epoch, memory: Some(self.clone()) })
            }
        }
    }

    fn remember(&self, subject: &Subject, epoch: u64, fetched: &Fetched<V>) {
        let memory_ttl = self.policies.of(&subject.ns).memory_ttl;
        let life = match self.rule.is_fresh(fetched.age_then_ms) {
            true => Duration::from_millis(self.rule.origin_limit_ms.saturating_sub(fetched.age_then_ms)),
            false => fetched.asked_at.elapsed() + STALE_REST,
        };
        // One that is out of date already is still the last good value, unless there is another.
        let is_current = fetched.keep && epoch == self.epoch(subject);
        if is_current || !self.entries.holds(subject) {
            let serve_until = fetched.asked_at + if is_current { life.min(memory_ttl) } else { Duration::ZERO };
            self.entries.offer(subject, Entry { fetched: fetched.clone(), serve_until, epoch });
        }
    }
}

/// The duty to fetch one subject. Dropping it releases the waiters with an error.
pub struct PendingFetch<V> {
    pub subject: Subject,
    epoch: u64,
    memory: Option<Arc<MemoryTier<V>>>,
}

impl<V: Cached> PendingFetch<V> {
    pub fn complete(mut self, outcome: Outcome<V>) {
        if let (Some(memory), Ok(fetched)) = (&self.memory, &outcome) {
            memory.remember(&self.subject, self.epoch, fetched);
        }
        for waiter in self.take_waiters() {
            _ = waiter.send(outcome.clone());
        }
    }
}

impl<V> PendingFetch<V> {
    fn take_waiters(&mut self) -> Waiters<V> {
        let waiters =
            self.memory.take().and_then(|memory| memory.waiters.lock().remove(&(self.subject.clone(), self.epoch)));
        waiters.unwrap_or_default()
    }
}

impl<V> Drop for PendingFetch<V> {
    fn drop(&mut self) {
        self.take_waiters();
    }
}
