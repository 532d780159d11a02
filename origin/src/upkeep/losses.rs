//! Mends the lanes of a Redis that has restarted, failed over or been wiped.
//!
//! A disk may lack its last seconds, and a replica all that came after it fell silent. With them go likes that the
//! Ledger has and invalidations whose repairs are retired. Each lane carries a note of when it was last in use, which
//! goes back in time with the rest. Whatever the Ledger has changed since is loaded again, the lane's items are dropped,
//! and the totals are made anew. The note is renewed only then, so any origin finishes what another began.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use seawall_shared::ids::Subject;
use seawall_shared::lanes::Lane;
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;

use crate::cache::TieredCache;
use crate::counts::{Publisher, RollUp};
use crate::ledger::{Chosen, CountTables};
use crate::live::{Backlog, Doubts, LiveTier, Loss, Lost};
use crate::model::Policies;
use crate::support::{Reported, StoreResult, clock};

/// Well under `Freshness::redis_lag_ms`, for a restart that is too quick for any call to fail.
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// The Ledger commits a repair a while before Redis is given it.
const OVERLAP: Duration = Duration::from_secs(30);
const SUBJECTS_PER_PAGE: usize = 2_048;
const SUBJECTS_PER_CALL: usize = 256;
/// On a busy site each trip to a store waits its turn, and counts are stale until the last. So they go side by side.
const LANES_AT_ONCE: usize = 8;
const CALLS_AT_ONCE: usize = 64;

pub struct Losses {
    pub ledger: Arc<dyn CountTables>,
    pub live: Arc<dyn LiveTier>,
    pub doubts: Arc<Doubts>,
    pub publisher: Arc<Publisher>,
    pub roll_up: Arc<RollUp>,
    pub items: TieredCache,
    pub policies: Policies,
    /// Keeps an earlier look from ending after a later one.
    pub looking: Mutex<()>,
}

impl Losses {
    pub async fn run(self) {
        let (found, mut to_mend) = watch::channel(Default::default());
        let look = async {
            // Two times at which every lane was whole. The older is from before any outage whose repairs may have been
            // replayed only just now.
            let mut whole_at = [Instant::now(); 2];
            loop {
                tokio::time::sleep(LOOK_EVERY).await;
                let (losses, is_whole) = self.look().await;
                if is_whole && whole_at[1].elapsed() > OVERLAP {
                    whole_at = [whole_at[1], Instant::now()];
                }
                found.send_replace((losses, whole_at[0].elapsed()));
            }
        };
        let mend = async {
            while to_mend.changed().await.is_ok() {
                let (losses, reach): (Vec<_>, _) = to_mend.borrow().clone();
                self.mend_any(&losses, reach).await;
                to_mend.mark_unchanged();
            }
        };
        tokio::join!(look, mend);
    }

    /// For the start of an origin.
    pub async fn check(&self) {
        self.mend_any(&self.look().await.0, Duration::ZERO).await;
    }

    /// Returns the lanes that need mending, and whether all are whole. Until the next look, neither those that may hold
    /// old values nor those that did not answer are believed.
    ///
    /// It returns none while any lane is silent. That one may need mending too, and mending some costs as much as all.
    async fn look(&self) -> (Vec<(Lane, Loss)>, bool) {
        let (lanes, _turn) = (Vec::from_iter(self.live.lanes().all()), self.looking.lock().await);
        let (mut losses, mut lost) = (Vec::new(), Lost { checked_at: Some(Instant::now()), ..Lost::default() });
        let notes = self.live.note_alive(&lanes).await;
        let have_all_answered = notes.iter().all(Result::is_ok);
        for (&lane, loss) in lanes.iter().zip(notes) {
            match &loss {
                Ok(None) => {}
                Ok(Some(Loss { reach: None, .. })) => lost.is_any_empty = true,
                _ => lost.lanes.push(lane),
            }
            losses.extend(loss.ok().flatten().filter(|_| have_all_answered).map(|loss| (lane, loss)));
        }
        let is_whole = lost.lanes.is_empty() && !lost.is_any_empty;
        self.doubts.set_lost(lost);
        (losses, is_whole)
    }

    async fn mend_any(&self, losses: &[(Lane, Loss)], reach: Duration) {
        if !losses.is_empty() && self.mend(losses, reach).await.reported("mending Redis").is_ok() {
            tracing::info!(lanes = losses.len(), "checked Redis after a start, a failover or a wipe");
            self.look().await;
        }
    }

    async fn mend(&self, losses: &[(Lane, Loss)], least_reach: Duration) -> StoreResult<()> {
        let reach = losses.iter().filter_map(|(_, loss)| loss.reach).fold(least_reach, Duration::max) + OVERLAP;
        let old: Vec<_> = losses.iter().filter(|(_, loss)| loss.reach.is_some()).map(|(lane, _)| *lane).collect();
        // A total has parts from every lane, so none can be made while any lane is away.
        let lanes = self.live.lanes();
        let backlogs = self.live.backlogs(&Vec::from_iter(lanes.all())).await.into_iter();
        let unstored =
            backlogs.collect::<StoreResult<Vec<_>>>()?.iter().map(Backlog::unstored_for).max().unwrap_or_default();
        // Nothing tells how old the likes were that a wiped outbox held.
        let used_since_ms =
            if old.len() < losses.len() { 0 } else { clock::now_ms().saturating_sub(clock::millis(reach + unstored)) };

        let since_us = self.ledger.now_us().await?.saturating_sub(clock::millis(reach) * 1_000);
        // It is the roll-up that dates a subject's last change.
        self.roll_up.catch_up().await?;
        self.load_again(&old, &self.roll_up.stuck_subjects().await?).await?;
        let mut after = None;
        loop {
            let page = self.ledger.subjects(Chosen::ChangedSince(since_us), after.as_ref(), SUBJECTS_PER_PAGE).await?;
            let Some((last, _)) = page.last() else { break };
            after = Some(last.clone());
            self.load_again(&old, &Vec::from_iter(page.into_iter().map(|(subject, _)| subject))).await?;
        }
        let publish = |lane| self.publish_residents(lane, used_since_ms);
        stream::iter(lanes.all()).map(Ok).try_for_each_concurrent(LANES_AT_ONCE, publish).await?;
        for ns in self.policies.namespaces() {
            let flushes: Vec<_> = old.iter().map(|lane| (*lane, ns.clone())).collect();
            self.items.flush_lanes(&flushes).await.into_iter().try_for_each(|flushed| flushed.map(drop))?;
        }
        self.live.note_mended(losses).await
    }

    async fn load_again(&self, lanes: &[Lane], subjects: &[Subject]) -> StoreResult<()> {
        let load = |subjects| async move {
            self.live.unload(lanes, subjects).await?;
            self.publisher.republish(subjects).await
        };
        // Unloading is one call in each lane.
        let at_once = CALLS_AT_ONCE.div_ceil(lanes.len().max(LANES_AT_ONCE));
        stream::iter(subjects.chunks(SUBJECTS_PER_CALL)).map(Ok).try_for_each_concurrent(at_once, load).await
    }

    /// A lost total may have been all that knew of a slice's likes, and a total that is left may know of lost ones.
    async fn publish_residents(&self, lane: Lane, since_ms: u64) -> StoreResult<()> {
        let mut next = Some(0);
        while let Some(cursor) = next {
            let mut subjects;
            (subjects, next) = self.live.residents(lane, since_ms, cursor).await?;
            self.publisher.publish_all(&Vec::from_iter(subjects.iter().map(|subject| (subject, lane)))).await?;
            subjects.retain(|subject| self.live.lanes().home_of(subject) == lane);
            self.publisher.republish(&subjects).await?;
        }
        Ok(())
    }
}
