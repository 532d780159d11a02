//! Keeps the totals in Redis up with the lanes, so that reading a count costs one look-up.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use parking_lot::Mutex;
use seawall_shared::ids::Subject;
use seawall_shared::keys::{Lane, SubjectKey};

use super::total::{TICKET_BYTES, Total};
use crate::likes::{lanes, tables};
use crate::repairs::Repair;
use crate::stores::redis::{Copies, Scatter, script};
use crate::stores::{Reported, StoreError, StoreResult, Stores, format};
use crate::support::{clock, jittered_ms};

script!(BEGIN, "allow-oom", "begin.lua");
script!(STORE, "allow-oom", "store.lua");

const RECOMPUTE_EVERY: Duration = Duration::from_millis(200);
const TOTAL_TTL: Duration = Duration::from_secs(600);
/// Longer than any computation, which is bounded by its timeouts.
const FENCE_MS: u64 = 10_000;
const HEADS_PER_ROUND: usize = 8_192;
/// Beyond this, marks are dropped, and the relay's refresh stands in for them.
const MOST_MARKS: usize = 65_536;
/// How long MySQL is waited for, with and without an earlier total to fall back on.
const SHORT_WAIT: Duration = Duration::from_millis(400);
const LONG_WAIT: Duration = Duration::from_millis(1_400);

pub struct Totals {
    stores: Stores,
    changed: Mutex<HashSet<Subject>>,
}

struct Computed {
    /// `None` if it was skipped.
    total: StoreResult<Option<Total>>,
    stored: StoreResult<Copies>,
}

impl Totals {
    pub fn new(stores: Stores) -> Arc<Self> {
        Arc::new(Self { stores, changed: Mutex::default() })
    }

    pub fn mark_changed<'a>(&self, subjects: impl Iterator<Item = &'a Subject>) {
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

    pub async fn refresh_changed(&self) {
        let changed: Vec<_> = std::mem::take(&mut *self.changed.lock()).into_iter().collect();
        // One lost call must not leave a total old. A store that is down is left to the relay's repairs.
        let is_mishap = |result: &StoreResult<Copies>| !matches!(result, Ok(_) | Err(StoreError::Down(_)));
        let results = changed.iter().zip(self.refresh(&changed).await);
        self.mark_changed(results.filter(|(_, result)| is_mishap(result)).map(|(subject, _)| subject));
    }

    /// Recomputes those of the totals that are cached.
    pub async fn refresh(&self, subjects: &[Subject]) -> Vec<StoreResult<Copies>> {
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
            .filter(|(_, result)| !result.as_ref().is_ok_and(|copies| copies.is_settled()));
        failed.map(|(subject, _)| (self.stores.redis.keys.home_of(&subject), Repair::Total(subject))).collect()
    }

    /// Computes totals for a reader, and caches them if Redis is there.
    pub(super) async fn load(&self, subjects: &[Subject]) -> Vec<StoreResult<Total>> {
        let computed = self.compute(subjects, false).await.into_iter();
        computed.map(|computed| computed.total?.ok_or(StoreError::Down("Redis"))).collect()
    }

    async fn compute(&self, subjects: &[Subject], only_cached: bool) -> Vec<Computed> {
        let mut computed = Vec::with_capacity(subjects.len());
        for subjects in subjects.chunks(HEADS_PER_ROUND / usize::from(self.stores.redis.keys.lane_count())) {
            computed.extend(self.compute_together(subjects, only_cached).await);
        }
        computed
    }

    async fn compute_together(&self, subjects: &[Subject], only_cached: bool) -> Vec<Computed> {
        let redis = &self.stores.redis;
        let key = |lane, subject: &Subject| redis.keys.of_subject(SubjectKey::Total, lane, subject);
        let begin = Scatter::new(
            subjects,
            |subject| redis.keys.home_of(subject),
            |lane, subjects| {
                let keys: Vec<_> = subjects.iter().map(|subject| key(lane, subject)).collect();
                BEGIN.call(lane, &keys).arg(only_cached).arg(FENCE_MS)
            },
        );
        let begun: Vec<StoreResult<(Vec<u8>, Copies)>> = match only_cached {
            true => begin.gather_replicated(redis).await,
            false => begin.gather(redis).await.into_iter().map(|value| Ok((value?, Copies::Unconfirmed))).collect(),
        };

        let mut computed: Vec<_> = begun
            .iter()
            .map(|begun| Computed {
                total: Ok(None),
                stored: begun.as_ref().map(|(_, copies)| *copies).map_err(Clone::clone),
            })
            .collect();
        let value = |index: usize| begun[index].as_ref().map_or(&[][..], |(value, _)| value);
        let wanted: Vec<_> =
            (0..subjects.len()).filter(|index| !only_cached || value(*index).len() > TICKET_BYTES).collect();
        let inputs: Vec<_> = wanted.iter().map(|index| (&subjects[*index], Total::decode(value(*index)))).collect();
        let (totals, database) = self.add_up(&inputs).await;

        let mut writes = Vec::new();
        for (index, total) in wanted.into_iter().zip(totals) {
            match (&total, value(index).get(..TICKET_BYTES)) {
                (Some(total), Some(ticket)) => writes.push((index, [ticket, &format::encode(total)].concat())),
                _ => computed[index].stored = Err(StoreError::Down("Redis")),
            }
            computed[index].total =
                total.map(Some).ok_or_else(|| database.clone().err().unwrap_or(StoreError::Down("MySQL")));
        }
        let store = Scatter::new(
            &writes,
            |(index, _)| redis.keys.home_of(&subjects[*index]),
            |lane, writes| {
                let keys: Vec<_> = writes.iter().map(|(index, _)| key(lane, &subjects[*index])).collect();
                writes
                    .iter()
                    .fold(STORE.call(lane, &keys), |call, (_, value)| call.arg(value).arg(jittered_ms(TOTAL_TTL)))
            },
        );
        for ((index, _), stored) in writes.iter().zip(store.confirm(redis).await) {
            // Without MySQL the base is the old one, so whoever asked for this refresh must ask again.
            computed[*index].stored = database.clone().and(stored);
        }
        computed
    }

    /// Each subject comes with its previous total. Also says whether MySQL answered.
    async fn add_up(&self, inputs: &[(&Subject, Option<Total>)]) -> (Vec<Option<Total>>, StoreResult<()>) {
        if inputs.is_empty() {
            return (Vec::new(), Ok(()));
        }
        let Stores { redis, database, behind, .. } = &self.stores;
        let subjects: Vec<_> = inputs.iter().map(|(subject, _)| *subject).collect();
        // Redis first: a lane that it does not hold at this moment is whole in MySQL from now on.
        let heads = lanes::heads(redis, &subjects).await.into_iter().zip(redis.keys.lanes().cycle());
        let heads: Vec<_> = heads.map(|(head, lane)| head.ok().filter(|_| !behind.lane(lane))).collect();
        let wait = if inputs.iter().all(|(_, previous)| previous.is_some()) { SHORT_WAIT } else { LONG_WAIT };
        let stored =
            database.breaker.within(wait, tables::counts(database, &subjects)).await.reported("reading counts");

        let (nothing, now_ms) = (tables::StoredCounts::default(), clock::now_ms());
        let totals =
            inputs.iter().zip(heads.chunks(redis.keys.lane_count().into())).map(|((subject, previous), heads)| {
                let stored = stored.as_ref().ok().map(|stored| stored.get(*subject).unwrap_or(&nothing));
                Total::combine(heads, stored, previous.as_ref(), now_ms)
            });
        (totals.collect(), stored.map(drop))
    }
}
