//! Keeps the totals in Redis up with the slices, so that reading a count costs one look-up.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use parking_lot::Mutex;
use seawall_shared::ids::Subject;
use seawall_shared::lanes::Lane;

use super::Total;
use crate::cache::MemoryTier;
use crate::ledger::{CountTables, Purpose, StoredCounts};
use crate::live::{Doubts, LiveTier, Replication};
use crate::model::{Repair, format};
use crate::support::{Reported, StoreError, StoreResult, clock};

const RECOMPUTE_EVERY: Duration = Duration::from_millis(200);
/// With the time between looks, this stays under `Freshness::redis_lag_ms`.
const OVERDUE: Duration = Duration::from_millis(350);
/// The rest wait for the relay.
const MOST_OVERDUE_PER_LANE: usize = 512;
const HEADS_PER_ROUND: usize = 8_192;
/// Beyond this, marks are dropped, and the relay's refresh stands in for them.
const MOST_MARKS: usize = 65_536;
/// How long the Ledger is waited for, with and without an earlier total to fall back on.
const SHORT_WAIT: Duration = Duration::from_millis(400);
const LONG_WAIT: Duration = Duration::from_millis(1_400);

pub struct Totals {
    ledger: Arc<dyn CountTables>,
    live: Arc<dyn LiveTier>,
    doubts: Arc<Doubts>,
    /// With no Redis, this has the only cached totals.
    memory: Arc<MemoryTier<Total>>,
    changed: Mutex<HashSet<Subject>>,
}

struct Computed {
    /// `None` if it was skipped.
    total: StoreResult<Option<Total>>,
    stored: StoreResult<Replication>,
}

impl Totals {
    pub fn new(
        ledger: Arc<dyn CountTables>,
        live: Arc<dyn LiveTier>,
        doubts: Arc<Doubts>,
        memory: Arc<MemoryTier<Total>>,
    ) -> Arc<Self> {
        Arc::new(Self { ledger, live, doubts, memory, changed: Mutex::default() })
    }

    pub fn mark_changed<'a>(&self, subjects: impl Iterator<Item = &'a Subject>) {
        if !self.live.is_shared() {
            return subjects.for_each(|subject| self.memory.invalidate(subject));
        }
        let mut changed = self.changed.lock();
        for subject in subjects {
            if changed.len() < MOST_MARKS && !changed.contains(subject) {
                changed.insert(subject.clone());
            }
        }
    }

    pub async fn run(self: Arc<Self>) {
        let mut ticks = tokio::time::interval(RECOMPUTE_EVERY);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            self.refresh_changed().await;
        }
    }

    /// An origin may die before it has recomputed the totals of the likes that it took. The relay recomputes them too,
    /// but it can be seconds late: behind a backlog, or behind the dead origin's own lease. Then this stands in.
    pub async fn refresh_overdue(self: Arc<Self>) {
        loop {
            tokio::time::sleep(RECOMPUTE_EVERY).await;
            let subjects = self.live.overdue(OVERDUE, MOST_OVERDUE_PER_LANE).await;
            if !subjects.is_empty() {
                self.mark_changed(subjects.iter());
                self.refresh_changed().await;
            }
        }
    }

    pub async fn refresh_changed(&self) {
        let changed: Vec<_> = std::mem::take(&mut *self.changed.lock()).into_iter().collect();
        // One lost call must not leave a total old. A store that is down is left to the relay's repairs.
        let is_mishap = |result: &StoreResult<Replication>| !matches!(result, Ok(_) | Err(StoreError::Down(_)));
        let results = changed.iter().zip(self.refresh(&changed).await);
        self.mark_changed(results.filter(|(_, result)| is_mishap(result)).map(|(subject, _)| subject));
    }

    /// Recomputes those of the totals that are cached.
    pub async fn refresh(&self, subjects: &[Subject]) -> Vec<StoreResult<Replication>> {
        self.compute(subjects, true).await.into_iter().map(|computed| computed.stored).collect()
    }

    /// Returns a repair for each total that may still be old.
    pub async fn refresh_or_repair(&self, mut subjects: Vec<Subject>) -> Vec<(Lane, Repair)> {
        subjects.sort_unstable();
        subjects.dedup();
        {
            let mut changed = self.changed.lock();
            subjects.iter().for_each(|subject| _ = changed.remove(subject));
        }
        let results = self.refresh(&subjects).await;
        let failed = subjects
            .into_iter()
            .zip(results)
            .filter(|(_, result)| !result.as_ref().is_ok_and(|replication| replication.is_settled()));
        failed.map(|(subject, _)| (self.live.lanes().home_of(&subject), Repair::Total(subject))).collect()
    }

    /// Computes totals for a reader, and caches them if Redis is there.
    pub(super) async fn load(&self, subjects: &[Subject]) -> Vec<StoreResult<Total>> {
        let computed = self.compute(subjects, false).await.into_iter();
        computed.map(|computed| computed.total?.ok_or(StoreError::Down("Redis"))).collect()
    }

    async fn compute(&self, subjects: &[Subject], only_cached: bool) -> Vec<Computed> {
        let mut computed = Vec::with_capacity(subjects.len());
        for subjects in subjects.chunks(HEADS_PER_ROUND / usize::from(self.live.lanes().count())) {
            computed.extend(self.compute_together(subjects, only_cached).await);
        }
        computed
    }

    async fn compute_together(&self, subjects: &[Subject], only_cached: bool) -> Vec<Computed> {
        let (mut computed, mut wanted, mut inputs) = (Vec::new(), Vec::new(), Vec::new());
        for (subject, begun) in subjects.iter().zip(self.live.begin_totals(subjects, only_cached).await) {
            let cached = begun.as_ref().ok().and_then(|begun| begun.total.as_deref());
            if !only_cached || cached.is_some() {
                wanted.push((computed.len(), begun.as_ref().ok().map(|begun| begun.ticket)));
                inputs.push((subject, cached.and_then(Total::decode)));
            }
            computed.push(Computed { total: Ok(None), stored: begun.map(|begun| begun.replication) });
        }
        let (totals, ledger) = self.add_up(&inputs).await;

        let (mut written, mut writes) = (Vec::new(), Vec::new());
        for ((index, ticket), total) in wanted.into_iter().zip(totals) {
            match (&total, ticket) {
                (Some(total), Some(ticket)) => {
                    written.push(index);
                    writes.push((&subjects[index], ticket, format::encode(total)));
                }
                _ => computed[index].stored = Err(StoreError::Down("Redis")),
            }
            let cause = || ledger.clone().err().unwrap_or(StoreError::Down(self.ledger.breaker().store));
            computed[index].total = total.map(Some).ok_or_else(cause);
        }
        for (index, stored) in written.into_iter().zip(self.live.store_totals(&writes).await) {
            // Without the Ledger the base is the old one, so whoever asked for this refresh must ask again.
            computed[index].stored = ledger.clone().and(stored);
        }
        computed
    }

    /// Each subject comes with its previous total. Also says whether the Ledger answered.
    async fn add_up(&self, inputs: &[(&Subject, Option<Total>)]) -> (Vec<Option<Total>>, StoreResult<()>) {
        if inputs.is_empty() {
            return (Vec::new(), Ok(()));
        }
        let (lanes, subjects) = (self.live.lanes(), inputs.iter().map(|(subject, _)| *subject).collect::<Vec<_>>());
        // The LiveTier first: a slice that it does not hold at this moment is whole in the Ledger from now on.
        let heads = self.live.heads(&subjects).await.into_iter().zip(lanes.all().cycle());
        let heads: Vec<_> = heads.map(|(head, lane)| head.ok().filter(|_| !self.doubts.cover(lane))).collect();
        let wait = if inputs.iter().all(|(_, previous)| previous.is_some()) { SHORT_WAIT } else { LONG_WAIT };
        let stored = self.ledger.breaker().within(wait, self.ledger.counts(Purpose::Counts, &subjects));
        let stored = stored.await.reported("reading counts");

        let (nothing, now_ms) = (StoredCounts::default(), clock::now_ms());
        let totals = inputs.iter().zip(heads.chunks(lanes.count().into())).map(|((subject, previous), heads)| {
            let stored = stored.as_ref().ok().map(|stored| stored.get(*subject).unwrap_or(&nothing));
            Total::combine(heads, stored, previous.as_ref(), now_ms)
        });
        (totals.collect(), stored.map(drop))
    }
}
