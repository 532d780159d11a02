//! Publishes the count of each slice that has changed into its subject's total, and measures how far that trails.
//!
//! The LiveTier notes a change in the same step as it takes it, and any origin publishes what any has noted. So a
//! count waits neither for the origin that took the like nor for the Ledger.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use seawall_shared::freshness::COUNT;
use seawall_shared::ids::Subject;
use seawall_shared::lanes::Lane;
use tokio::time::Instant;

use crate::live::{Doubted, Doubts, Head, LiveTier};
use crate::model::{SliceCount, TotalParts};
use crate::support::hash::HashSet;
use crate::support::{Reported, StoreError, StoreResult, grouped};

const PAUSE: Duration = Duration::from_millis(100);
/// A round costs some calls for each lane that has changed, however little. So with many, changes gather for longer.
const GATHERING_PER_LANE: Duration = Duration::from_millis(2);
/// So they do with many slices, of which the busy ones are published once for all their changes.
const GATHERING_PER_SLICE: Duration = Duration::from_micros(200);
const MOST_GATHERING: Duration = Duration::from_millis(400);
const MOST_ROUNDS_BEHIND: usize = 32;
const SLICES_PER_ROUND: usize = 8_192;
/// For a total that only says that the Ledger has changed. It must outlast any read of the Ledger that began before.
const NOTICE_LIFE: Duration = Duration::from_secs(10);

pub struct Publisher {
    live: Arc<dyn LiveTier>,
    /// For each lane, the time before which all its changes are in the totals.
    published_until: Mutex<Vec<Instant>>,
    doubts: Arc<Doubts>,
    /// What was known of the repairs as each round began, until all that had changed by then is published.
    rounds: Mutex<VecDeque<(Instant, Arc<Doubted>)>>,
}

impl Publisher {
    pub fn new(live: Arc<dyn LiveTier>, doubts: Arc<Doubts>) -> Arc<Self> {
        let (now, bound) = (Instant::now(), Duration::from_millis(COUNT.bound_ms));
        let unknown = vec![now.checked_sub(bound).unwrap_or(now); live.lanes().count().into()];
        Arc::new(Self { live, published_until: Mutex::new(unknown), doubts, rounds: Mutex::default() })
    }

    /// A total that is read from now on has every change that the LiveTier took before this time.
    pub fn published_until(&self) -> Instant {
        self.published_until.lock().iter().copied().min().unwrap_or_else(Instant::now)
    }

    pub async fn run(self: Arc<Self>) {
        loop {
            let pause = self.round().await;
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
        }
    }

    /// Returns how long to wait before the next.
    pub async fn round(&self) -> Duration {
        {
            let mut rounds = self.rounds.lock();
            rounds.truncate(MOST_ROUNDS_BEHIND);
            rounds.push_back((Instant::now(), self.doubts.overdue()));
        }
        let pause = self.publish_changes().await;
        let (until, mut rounds) = (self.published_until(), self.rounds.lock());
        while let Some((_, overdue)) = rounds.pop_front_if(|(began_at, _)| *began_at <= until) {
            self.doubts.set_published(overdue);
        }
        pause
    }

    async fn publish_changes(&self) -> Duration {
        let (lanes, asked_at): (Vec<_>, _) = (self.live.lanes().all().collect(), Instant::now());
        let mut work = Vec::new();
        for (&lane, unpublished) in lanes.iter().zip(self.live.unpublished(&lanes, SLICES_PER_ROUND).await) {
            let Ok(unpublished) = unpublished.reported("looking for changed counts") else { continue };
            self.advance(lane, asked_at, unpublished.lag);
            work.extend((!unpublished.subjects.is_empty()).then_some((lane, unpublished)));
        }
        let slices =
            work.iter().flat_map(|(lane, unpublished)| unpublished.subjects.iter().map(|subject| (subject, *lane)));
        let slices = Vec::from_iter(slices);
        let gathering = GATHERING_PER_LANE * work.len() as u32 + GATHERING_PER_SLICE * slices.len() as u32;
        let failed = self.publish(&slices).await;

        work.iter_mut().for_each(|(_, unpublished)| unpublished.subjects.retain(|subject| !failed.contains(subject)));
        let (marked_at, mut has_more, mut longest_lag) = (Instant::now(), false, Duration::ZERO);
        for ((lane, done), lag) in work.iter().zip(self.live.mark_published(&work).await) {
            let Ok(lag) = lag else { continue };
            self.advance(*lane, marked_at, lag);
            (has_more, longest_lag) = (has_more || done.has_more, longest_lag.max(lag));
        }
        match (failed.is_empty(), has_more) {
            (false, _) => PAUSE,
            (true, true) => Duration::ZERO,
            // The next round has been gathering since its oldest change.
            (true, false) => gathering.clamp(PAUSE, MOST_GATHERING).saturating_sub(longest_lag),
        }
    }

    /// Publishes these slices as they are now. Returns the subjects for which that failed.
    pub async fn publish(&self, slices: &[(&Subject, Lane)]) -> HashSet<Subject> {
        let (mut failed, mut counts) = (HashSet::default(), Vec::with_capacity(slices.len()));
        for (&(subject, lane), head) in slices.iter().zip(self.live.heads(slices).await) {
            match head.reported("reading counts to publish") {
                Ok((Head::Loaded(tally), ticket)) => counts.push((subject, (lane, ticket, SliceCount::Likes(tally)))),
                Ok((Head::InLedger, ticket)) => counts.push((subject, (lane, ticket, SliceCount::InLedger))),
                Ok((Head::Unknown { since_ms }, ticket)) => {
                    counts.push((subject, (lane, ticket, SliceCount::Unknown(since_ms))))
                }
                Err(_) => _ = failed.insert(subject.clone()),
            }
        }
        let totals = grouped(counts).into_iter().map(|(subject, slices)| {
            let is_outdated = slices.iter().any(|(.., count)| *count == SliceCount::InLedger);
            (subject, TotalParts { slices, ledger: None, outdated_at: is_outdated.then_some(0) }, NOTICE_LIFE)
        });
        let totals: Vec<_> = totals.collect();
        for ((subject, ..), result) in totals.iter().zip(self.live.publish(&totals).await) {
            failed.extend(result.reported("publishing counts").err().map(|_| (*subject).clone()));
        }
        failed
    }

    pub async fn publish_all(&self, slices: &[(&Subject, Lane)]) -> StoreResult<()> {
        self.publish(slices).await.is_empty().then_some(()).ok_or(StoreError::Down("Redis"))
    }

    /// Publishes again every part that these totals have, and drops what the Ledger had said.
    pub async fn republish(&self, subjects: &[Subject]) -> StoreResult<()> {
        self.republish_parts(subjects, |_, _| true).await?;
        self.outdate_all(subjects).await
    }

    /// Publishes again the parts of these totals that `is_suspect` picks.
    pub async fn republish_parts(
        &self,
        subjects: &[Subject],
        is_suspect: impl Fn(&Subject, Lane) -> bool,
    ) -> StoreResult<()> {
        let (mut slices, mut tickets) = (Vec::new(), Vec::new());
        for (subject, total) in subjects.iter().zip(self.live.totals(&Vec::from_iter(subjects)).await) {
            let parts = TotalParts::decode(&total?).unwrap_or_default().slices.into_iter();
            for (lane, ticket, _) in parts.filter(|(lane, ..)| is_suspect(subject, *lane)) {
                slices.push((subject, lane));
                tickets.push(ticket);
            }
        }
        for (head, published) in self.live.heads(&slices).await.into_iter().zip(tickets) {
            if head?.1 < published {
                return Err(StoreError::Refused(
                    "Redis",
                    "a primary's clock is behind that of the one before it".into(),
                ));
            }
        }
        self.publish_all(&slices).await
    }

    pub async fn outdate_all(&self, subjects: &[Subject]) -> StoreResult<()> {
        self.outdate(subjects).await.into_iter().collect()
    }

    /// For subjects whose bases have changed.
    pub async fn outdate(&self, subjects: &[Subject]) -> Vec<StoreResult<()>> {
        let notice = |subject| (subject, TotalParts { outdated_at: Some(0), ..TotalParts::default() }, NOTICE_LIFE);
        self.live.publish(&subjects.iter().map(notice).collect::<Vec<_>>()).await
    }

    fn advance(&self, lane: Lane, asked_at: Instant, lag: Duration) {
        if let (Some(until), Some(time)) =
            (self.published_until.lock().get_mut(usize::from(lane)), asked_at.checked_sub(lag))
        {
            *until = time.max(*until);
        }
    }
}
