//! Reading counts: memory, then the total in the LiveTier, then the Ledger.

mod fetch;
mod leaders;
mod publisher;
mod recent;
mod roll_up;
mod summaries;
mod top;
mod total;

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::freshness::COUNT;
use seawall_shared::ids::Subject;
use seawall_shared::lanes::Lane;
use seawall_shared::problem::Problem;
use tokio::time::Instant;

use self::fetch::{Fetcher, Tiers};
pub use self::publisher::Publisher;
use self::recent::RecentWrites;
pub use self::roll_up::RollUp;
#[cfg(test)]
pub use self::top::Ranked;
pub use self::top::{List, MOST_TOP, Top};
pub use self::total::{Counted, Total};
use crate::cache::{Aged, Copies, MemoryTier, Parts};
use crate::facts::Facts;
use crate::hot::HotKeys;
use crate::ledger::{CountTables, Purpose};
use crate::live::{CopyKind, Doubts, Head, LiveLikes};
use crate::support::only;

/// A like's reply waits no longer than this for its count.
const REPLY_WAIT: Duration = Duration::from_millis(1_000);
const SLICE_WAIT: Duration = Duration::from_millis(400);

pub struct Counts {
    ledger: Arc<dyn CountTables>,
    live: Arc<dyn LiveLikes>,
    doubts: Arc<Doubts>,
    hot: Arc<HotKeys>,
    pub facts: Arc<Facts>,
    fetcher: Fetcher,
    pub recent: RecentWrites,
    pub publisher: Arc<Publisher>,
    pub memory: Arc<MemoryTier<Total>>,
}

impl Counts {
    pub fn new(ledger: Arc<dyn CountTables>, facts: Arc<Facts>, parts: Parts) -> Arc<Self> {
        let Parts { live, doubts, hot, policies, memory_bytes } = parts;
        let publisher = Publisher::new(live.clone(), doubts.clone());
        let fetcher = Fetcher::new(Tiers {
            ledger: ledger.clone(),
            live: live.clone(),
            doubts: doubts.clone(),
            facts: facts.clone(),
            copies: Copies { board: live.clone(), hot: hot.clone(), kind: CopyKind::Total, rule: COUNT },
            publisher: publisher.clone(),
            unliked: Default::default(),
        });
        let memory = MemoryTier::new(COUNT, policies, memory_bytes);
        Arc::new(Self { ledger, live, doubts, hot, facts, fetcher, recent: RecentWrites::new(), publisher, memory })
    }

    /// An alias has the count of the subject that it stands for.
    pub async fn read(&self, subjects: &[Subject]) -> Vec<Result<Aged<Total>, Problem>> {
        let subjects = self.facts.aliases().resolve_all(subjects);
        let subjects = &*subjects;
        self.hot.record(subjects);
        let counts = self.read_until(subjects, None).await;
        self.memory.count_reads(counts.iter().flatten());
        counts
    }

    pub async fn read_one(&self, subject: &Subject) -> Result<Aged<Total>, Problem> {
        let (subjects, is_alias) = (std::slice::from_ref(subject), self.facts.aliases().target_of(subject).is_some());
        let Some(total) = self.remembered(subject).filter(|_| !is_alias) else {
            return only(Box::pin(self.read(subjects)).await);
        };
        self.hot.record(subjects);
        self.memory.count_reads([&total]);
        Ok(total)
    }

    /// The totals for the replies to likes. One that may be wrong is left out.
    pub async fn for_replies(&self, subjects: &[Subject], deadline: Instant) -> Vec<Option<Aged<Total>>> {
        // Fetching these would cost the Ledger a read for each like, just when it also has to take the likes.
        if subjects.iter().all(|subject| self.doubts.cover_total(subject)) {
            return subjects.iter().map(|subject| self.remembered(subject)).collect();
        }
        let totals = self.read_until(subjects, Some(deadline.min(Instant::now() + REPLY_WAIT))).await.into_iter();
        totals.map(|total| total.ok().filter(|total| COUNT.is_fresh(total.age_ms))).collect()
    }

    /// Swaps into some totals their slices in one lane as they are now, which is how a viewer who has just clicked
    /// through another origin gets a count that agrees. One that cannot be read in time stays as it is.
    pub async fn bring_up_to_date(&self, lane: Lane, totals: Vec<(&Subject, &mut Aged<Total>)>) {
        let slices: Vec<_> = totals.iter().map(|(subject, _)| (*subject, lane)).collect();
        let mut in_ledger = Vec::new();
        for (head, (subject, total)) in self.live.heads(&slices).await.into_iter().zip(totals) {
            let (is_fresh, total) = (COUNT.is_fresh(total.age_ms), &mut total.value);
            match head {
                Ok((Head::Loaded(tally), ticket)) if !self.doubts.cover(subject, lane) => {
                    *total = total.with([Counted { lane, tally, ticket }])
                }
                Ok((Head::InLedger, _)) => in_ledger.push((subject, total)),
                // The Ledger trails the lane's outbox by an unknown time, so a fresh total must not take from it.
                _ if is_fresh => {}
                _ => in_ledger.push((subject, total)),
            }
        }
        if in_ledger.is_empty() {
            return;
        }
        let subjects: Vec<_> = in_ledger.iter().map(|(subject, _)| *subject).collect();
        let Ok(stored) = self.ledger.breaker().within(SLICE_WAIT, self.ledger.counts(Purpose::Counts, &subjects)).await
        else {
            return;
        };
        for (subject, total) in in_ledger {
            let tally =
                stored.get(subject).and_then(|stored| stored.slices.iter().find(|(its_lane, _)| *its_lane == lane));
            *total = total.with([Counted {
                lane,
                tally: tally.map(|(_, tally)| tally.clone()).unwrap_or_default(),
                ticket: 0,
            }]);
        }
    }

    pub fn refresh_ahead(&self, subjects: &[Subject]) {
        self.memory.refresh_ahead(subjects, |fetches| self.fetcher.start(fetches));
    }

    /// A fresh total from memory.
    fn remembered(&self, subject: &Subject) -> Option<Aged<Total>> {
        let mut total = self.memory.hit(subject)?;
        self.recent.apply([(subject, &mut total.value, total.age_ms)]);
        Some(total)
    }

    async fn read_until(&self, subjects: &[Subject], deadline: Option<Instant>) -> Vec<Result<Aged<Total>, Problem>> {
        let mut totals = self.memory.read(subjects, deadline, |fetches| self.fetcher.start(fetches)).await;
        let known =
            subjects.iter().zip(&mut totals).filter_map(|(subject, total)| Some((subject, total.as_mut().ok()?)));
        self.recent.apply(known.map(|(subject, total)| (subject, &mut total.value, total.age_ms)));
        totals
    }
}
