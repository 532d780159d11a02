//! What all the origins together are doing, for the dashboard. Each works out its own rates and leaves them in a roster.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use seawall_shared::ids::Subject;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use super::Core;
use crate::hot::largest;
use crate::items::Items;
use crate::ledger::Purpose;
use crate::likes::Writer;
use crate::support::hash::HashMap;
use crate::support::roster::CheckIn;
use crate::support::{Reported, clock, unique_token};

const TICK: Duration = Duration::from_secs(1);
/// Edges report their hits in lumps, seconds apart.
const TICKS_PER_RATE: usize = 4;
const TICKS_PER_IDLE_REPORT: u64 = 5;
const REPORT_LIFE: Duration = Duration::from_secs(8);
/// The dashboard takes an origin that is slower than this for one that is frozen.
pub const PATIENCE: Duration = Duration::from_millis(500);
const MOST_NAMED: usize = 8;

/// Origins of different releases read each other's, so it is JSON with defaults.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Rates {
    /// A second, by name.
    pub rates: BTreeMap<String, f64>,
    /// With the likes and unlikes that each gets in a minute.
    pub most_liked: Vec<(Subject, u64)>,
}

pub struct Activity {
    core: Arc<Core>,
    writer: Arc<Writer>,
    items: Arc<Items>,
    origin: String,
    own: Mutex<Rates>,
}

impl Activity {
    pub fn new(core: Arc<Core>, writer: Arc<Writer>, items: Arc<Items>) -> Arc<Self> {
        Arc::new(Self { core, writer, items, origin: unique_token(), own: Mutex::default() })
    }

    /// The sum over the origins, and how many they are. `None` if no roster answers, and this origin's are all there is.
    pub async fn of_all(&self) -> (Rates, Option<usize>) {
        let Core { ledger, live, .. } = &*self.core;
        let (in_live, in_ledger) =
            tokio::join!(timeout(PATIENCE, live.roll_call()), timeout(PATIENCE, ledger.roll_call()));
        let answers = [in_live.ok().filter(|_| live.is_shared()), in_ledger.ok()].into_iter().flatten().flatten();
        let answers = Vec::from_iter(answers);
        let is_known = !answers.is_empty();
        let mut others = Vec::from_iter(answers.into_iter().flatten());
        others.retain(|other| other.origin != self.origin && other.age_ms <= clock::millis(REPORT_LIFE) as i64);
        others.sort_by(|a, b| (&a.origin, a.age_ms).cmp(&(&b.origin, b.age_ms)));
        others.dedup_by(|older, newest| older.origin == newest.origin);

        let (own, mut rates, mut liked) = (self.own.lock().clone(), BTreeMap::new(), HashMap::default());
        let read = |other: &CheckIn| serde_json::from_slice::<Rates>(&other.report).ok();
        for each in others.iter().filter_map(read).chain([own]) {
            each.rates.into_iter().for_each(|(name, rate)| *rates.entry(name).or_default() += rate);
            each.most_liked.into_iter().for_each(|(subject, likes)| *liked.entry(subject).or_default() += likes);
        }
        let most_liked = largest(liked.into_iter().collect(), MOST_NAMED);
        (Rates { rates, most_liked }, is_known.then_some(others.len() + 1))
    }

    pub async fn run(self: Arc<Self>) {
        let (mut samples, mut was_busy) = (VecDeque::from([(Instant::now(), self.counters())]), false);
        for tick in 0u64.. {
            sleep(TICK).await;
            let (now, counters, mut liked) = (Instant::now(), self.counters(), HashMap::default());
            self.writer.most_liked.advance(now - samples[0].0, &mut liked);
            let (since, before) = &samples[samples.len() - 1];
            let rate = |((name, count), (_, earlier)): (&(&str, u64), &(_, u64))| {
                ((*name).to_owned(), count.saturating_sub(*earlier) as f64 / (now - *since).as_secs_f64())
            };
            let liked = liked.into_iter().map(|(subject, rate)| (subject, (60.0 * rate) as u64));
            let own = Rates {
                rates: counters.iter().zip(before).map(rate).collect(),
                most_liked: largest(liked.collect(), 2 * MOST_NAMED),
            };
            samples.push_front((now, counters));
            samples.truncate(TICKS_PER_RATE);

            let is_busy = !own.most_liked.is_empty() || own.rates.get("replies") > Some(&0.0);
            let report = serde_json::to_vec(&own).unwrap_or_default();
            *self.own.lock() = own;
            if std::mem::replace(&mut was_busy, is_busy) || is_busy || tick.is_multiple_of(TICKS_PER_IDLE_REPORT) {
                self.check_in(&report).await;
            }
        }
    }

    async fn check_in(&self, report: &[u8]) {
        let Core { ledger, live, .. } = &*self.core;
        if !live.is_shared() || live.check_in(&self.origin, report, REPORT_LIFE).await.is_err() {
            let check_in = ledger.check_in(&self.origin, report, REPORT_LIFE);
            _ = ledger.breaker().within(TICK, check_in).await.reported("reporting to the other origins");
        }
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        let Core { metrics, counts, ledger, .. } = &*self.core;
        let reads = |tier: usize| self.items.cache.memory().reads[tier].get() + counts.memory.reads[tier].get();
        let [.., unavailable, failed] = &metrics.replies;
        vec![
            ("reads_edge", metrics.edge_hits.get()),
            ("reads_memory", reads(0)),
            ("reads_redis", reads(1)),
            ("reads_database", reads(2)),
            ("reads_stale", reads(3)),
            ("likes_acknowledged", metrics.likes.acknowledged.get()),
            ("likes_refused", metrics.likes.refused.get()),
            ("likes_direct", metrics.likes.committed_directly.get()),
            ("batches", metrics.likes.batches.get()),
            ("batched_likes", metrics.likes.batched.get()),
            ("replies", metrics.replies.iter().map(|class| class.get()).sum()),
            ("replies_failed", unavailable.get() + failed.get()),
            ("queries_likes", ledger.round_trips(Purpose::Likes)),
            ("queries_counts", ledger.round_trips(Purpose::Counts)),
            ("queries_items", ledger.round_trips(Purpose::Items)),
            ("queries_background", ledger.round_trips(Purpose::Background) + ledger.round_trips(Purpose::Scan)),
        ]
    }
}
