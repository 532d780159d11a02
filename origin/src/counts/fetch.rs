//! Fetches the counts that memory lacks, for all waiting requests together: from the LiveTier, and then from the Ledger.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use seawall_shared::freshness::COUNT;
use seawall_shared::ids::Subject;
use seawall_shared::lanes::Lane;
use seawall_shared::problem::Problem;
use tokio::time::Instant;

use super::{Publisher, Total};
use crate::cache::{Copies, Fetched, PendingFetch, Source};
use crate::facts::{Aliases, Facts};
use crate::ledger::{CountTables, Purpose, StoredCounts};
use crate::live::{Doubts, LiveTotals};
use crate::model::{LedgerCount, TotalParts};
use crate::support::batcher::{Batcher, Bounds, MOST_STALL, OVERDUE_AFTER};
use crate::support::hash::HashMap;
use crate::support::tasks::spawn;
use crate::support::{Reported, StoreResult, clock};

/// The memory tier bounds the fetches that can exist, and so this queue.
const FROM_LIVE: Bounds = Bounds {
    batch_weight: 1_024,
    queue_weight: usize::MAX,
    batches_at_once: 32,
    most_stall: MOST_STALL,
    overdue_after: OVERDUE_AFTER,
};
/// Well under the memory tier's bound, so that a flood of unknown ids leaves room for the counts that Redis holds.
const FROM_LEDGER: Bounds = Bounds { queue_weight: 8_192, batches_at_once: 3, ..FROM_LIVE };
/// With no LiveTier every miss comes here. In one large batch, all readers would wait for one core of the Ledger.
const FROM_LEDGER_ALONE: Bounds = Bounds { batch_weight: 256, ..FROM_LEDGER };
/// How long the Ledger is waited for, with and without an earlier answer to fall back on.
const SHORT_WAIT: Duration = Duration::from_millis(400);
const LONG_WAIT: Duration = Duration::from_millis(1_400);
const TOTAL_LIFE: Duration = Duration::from_secs(600);
/// Anyone can ask for a subject that nobody has liked, so Redis gets only so many of those, and not for long.
const UNLIKED_PER_SECOND: u64 = 200;
const UNLIKED_LIFE: Duration = Duration::from_secs(60);

type Fetches = Vec<PendingFetch<Total>>;

/// One feed page touches nearly every lane, so pages that share their calls cost Redis a fraction of the commands.
pub struct Fetcher(Arc<Batcher<Fetches>>);

pub struct Tiers {
    pub ledger: Arc<dyn CountTables>,
    pub live: Arc<dyn LiveTotals>,
    pub doubts: Arc<Doubts>,
    pub facts: Arc<Facts>,
    pub copies: Copies,
    pub publisher: Arc<Publisher>,
    /// The present second, times the number above, plus how many have been cached in it.
    pub unliked: AtomicU64,
}

impl Fetcher {
    pub fn new(tiers: Tiers) -> Self {
        let tiers = Arc::new(tiers);
        let from_ledger = Batcher::new(if tiers.live.is_shared() { FROM_LEDGER } else { FROM_LEDGER_ALONE }, {
            let tiers = tiers.clone();
            move |jobs: Vec<Fetches>| tiers.clone().complete(jobs.into_iter().flatten().collect())
        });
        if !tiers.live.is_shared() {
            return Self(from_ledger);
        }
        let look_up =
            move |jobs: Vec<Fetches>| tiers.clone().look_up(jobs.into_iter().flatten().collect(), from_ledger.clone());
        Self(Batcher::new(FROM_LIVE, look_up))
    }

    pub fn start(&self, fetches: Fetches) {
        push(&self.0, fetches);
    }
}

fn push(queue: &Arc<Batcher<Fetches>>, fetches: Fetches) {
    let weight = fetches.len();
    for refused in queue.push(fetches, weight).err().into_iter().flatten() {
        refused.complete(Err(Problem::unavailable("the origin has too many reads waiting")));
    }
}

impl Tiers {
    async fn look_up(self: Arc<Self>, fetches: Fetches, from_ledger: Arc<Batcher<Fetches>>) {
        let (mut missed, fetches): (Vec<_>, _) = fetches.into_iter().partition(|fetch| self.is_doubted(&fetch.subject));
        let (fetches, vacancies) = self.copies.serve(fetches, exact).await;
        // A copy's life starts when it is found empty, which may have taken long. So this is judged only now.
        let (asked_at, age_ms, mut copies) = (Instant::now(), self.lag_ms(), Vec::new());
        let (doubted, fetches): (Vec<_>, Vec<_>) =
            fetches.into_iter().partition(|fetch| self.is_doubted(&fetch.subject));
        missed.extend(doubted);
        let values = self.live.totals(&fetches.iter().map(|fetch| &fetch.subject).collect::<Vec<_>>()).await;
        for (fetch, value) in fetches.into_iter().zip(values) {
            let value = value.unwrap_or_default();
            match exact(&value) {
                Some(total) => {
                    // A copy does not carry its age, and is taken to have had the most that this allows.
                    copies.extend(vacancies.filled(&fetch.subject, &value).filter(|_| age_ms <= COUNT.redis_lag_ms));
                    fetch.complete(Ok(Fetched::new(total, Source::Redis, asked_at, age_ms)));
                }
                None => missed.push(fetch),
            }
        }
        if !missed.is_empty() {
            push(&from_ledger, missed);
        }
        if !copies.is_empty() {
            spawn(async move { self.copies.fill(copies).await });
        }
    }

    /// Asks the Ledger for what the totals lack, and leaves its answer in them.
    async fn complete(self: Arc<Self>, fetches: Fetches) {
        let subjects: Vec<_> = fetches.iter().map(|fetch| &fetch.subject).collect();
        let (asked_at, lag_ms) = (Instant::now(), self.lag_ms());
        let was_doubted: Vec<_> = subjects.iter().map(|subject| self.is_doubted(subject)).collect();
        // The LiveTier first: a slice that it does not hold at this moment is whole in the Ledger from now on.
        let begun = self.begin(&subjects).await;
        let has_fallback = begun.iter().all(|begun| begun.as_ref().is_some_and(|(_, parts)| parts.ledger.is_some()));
        let aliases = self.facts.aliases().clone();
        let with_aliases = subjects.iter().flat_map(|subject| aliases.sources_of(subject).iter().chain([*subject]));
        let with_aliases = Vec::from_iter(with_aliases);
        let stored = self.ledger.counts(Purpose::Counts, &with_aliases);
        let stored = self.ledger.breaker().within(if has_fallback { SHORT_WAIT } else { LONG_WAIT }, stored);
        let stored = stored.await.reported("reading counts");

        let (mut fills, mut answers) = (Vec::new(), Vec::new());
        for ((subject, begun), was_doubted) in subjects.into_iter().zip(begun).zip(was_doubted) {
            let is_doubted = was_doubted || begun.is_none();
            let (ticket, parts) = begun.unwrap_or_default();
            // A subject that was invalidated while it waited is in the batch twice.
            let ledger = stored.as_ref().map(|stored| ledger_count(stored, subject, &aliases)).map_err(Clone::clone);
            let home = self.live.lanes().home_of(subject);
            let is_lane_doubted = |lane| self.doubts.cover(subject, home) || self.doubts.cover(subject, lane);
            let answer = best_total(&parts, &ledger, is_doubted.then_some(&is_lane_doubted), lag_ms);
            answers.push(answer.map(|(total, age_ms)| Fetched::new(total, Source::Loader, asked_at, age_ms)));
            if let Ok(count) = ledger
                && !is_doubted
                && self.live.is_shared()
                && let Some(life) = self.life_of(&count, &parts)
            {
                fills.push((
                    subject.clone(),
                    TotalParts { ledger: Some((ticket, count)), ..TotalParts::default() },
                    life,
                ));
            }
        }
        // Before the answers, so that a reader's next request finds it through any origin.
        let fills: Vec<_> =
            fills.iter_mut().map(|(subject, parts, life)| (&*subject, std::mem::take(parts), *life)).collect();
        self.live.publish(&fills).await;
        fetches.into_iter().zip(answers).for_each(|(fetch, answer)| fetch.complete(answer.map_err(Problem::from)));
    }

    /// Nothing tells when a slice that was unknown has become known, so its readers look.
    async fn begin(&self, subjects: &[&Subject]) -> Vec<Option<(u64, TotalParts)>> {
        let read = async || {
            let begun = self.live.begin_totals(subjects).await.into_iter();
            begun
                .map(|begun| begun.ok().and_then(|begun| Some((begun.ticket, TotalParts::decode(&begun.total)?))))
                .collect()
        };
        let begun: Vec<_> = read().await;
        let mut unknown = Vec::new();
        for (subject, (_, parts)) in
            subjects.iter().zip(&begun).filter_map(|(subject, begun)| Some((*subject, begun.as_ref()?)))
        {
            unknown.extend(parts.unknown().map(|(lane, _)| (subject, lane)));
        }
        if unknown.is_empty() {
            return begun;
        }
        self.publisher.publish(&unknown).await;
        read().await
    }

    /// `None` if it is not to be cached.
    fn life_of(&self, count: &LedgerCount, parts: &TotalParts) -> Option<Duration> {
        if *count != LedgerCount::default() || !parts.slices.is_empty() {
            return Some(TOTAL_LIFE);
        }
        let first = clock::now_seconds() * UNLIKED_PER_SECOND;
        let spend = |spent: u64| (spent < first + UNLIKED_PER_SECOND).then_some(spent.max(first) + 1);
        self.unliked.fetch_update(Relaxed, Relaxed, spend).ok().map(|_| UNLIKED_LIFE)
    }

    fn is_doubted(&self, subject: &Subject) -> bool {
        self.doubts.cover_total(subject) || self.doubts.is_stuck(subject)
    }

    /// The most by which a total that is read now trails: the changes that are unpublished or set aside, and the repairs.
    fn lag_ms(&self) -> u64 {
        if !self.live.is_shared() {
            return 0;
        }
        let right_until = self.publisher.published_until().min(self.doubts.checked_until());
        clock::millis(right_until.elapsed()).max(1)
    }
}

/// The best count that is to be had, and its age. Whatever is in doubt makes it stale from when that began.
///
/// `doubt` is `None` if the parts were believed when they were read. They then stand, whatever has been doubted since: the
/// Ledger trails the outboxes by an unknown time, so a fresh count must not take a published slice from it.
fn best_total(
    parts: &TotalParts,
    ledger: &StoreResult<LedgerCount>,
    doubt: Option<&dyn Fn(Lane) -> bool>,
    lag_ms: u64,
) -> StoreResult<(Total, u64)> {
    let ago = |unix_ms: u64| clock::now_ms().saturating_sub(unix_ms);
    let mut stale_ms = parts.unknown().map(|(_, since_ms)| ago(since_ms)).max().max(doubt.map(|_| 0));
    let total = match (ledger, &parts.ledger) {
        (Ok(count), _) => Total::combine(parts, count, |lane| !doubt.is_some_and(|covers| covers(lane))),
        (Err(_), Some((ticket, count))) => {
            stale_ms = stale_ms.max(parts.outdated_at.filter(|at| at >= ticket).map(|_| ago(ticket / 1_000)));
            stale_ms = stale_ms.map(|ms| ms.max(lag_ms));
            Total::combine(parts, count, |_| true)
        }
        (Err(error), None) => return Err(error.clone()),
    };
    Ok((total, stale_ms.map_or(lag_ms, |ms| COUNT.bound_ms + ms)))
}

/// The total, if its parts say all there is to know.
fn exact(value: &[u8]) -> Option<Total> {
    let parts = TotalParts::decode(value).filter(|parts| parts.unknown().next().is_none())?;
    Some(Total::combine(&parts, parts.current_ledger()?, |_| true))
}

/// The bases of its aliases count too.
fn ledger_count(stored: &HashMap<Subject, StoredCounts>, subject: &Subject, aliases: &Aliases) -> LedgerCount {
    let bases = aliases.sources_of(subject).iter().chain([subject]).filter_map(|each| Some(stored.get(each)?.base));
    LedgerCount { base: bases.sum(), slices: stored.get(subject).map(|it| it.slices.clone()).unwrap_or_default() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{SliceCount, Tally};

    #[test]
    fn a_count_that_takes_a_published_slice_from_the_ledger_is_stale() {
        let parts = TotalParts { slices: vec![(1, 7, SliceCount::Likes(Tally::of(0)))], ..TotalParts::default() };
        let ledger = Ok(LedgerCount { base: 0, slices: vec![(1, Tally::of(1))] });
        let read = |doubt| best_total(&parts, &ledger, doubt, 100).map(|(total, age_ms)| (total.count(), age_ms));
        assert_eq!(read(None).unwrap(), (0, 100));
        assert_eq!(read(Some(&|_| true)).unwrap(), (1, COUNT.bound_ms));
    }
}
