//! Mends lanes that may have lost writes.
//!
//! Whatever the Ledger has changed since is loaded again, the lanes' items are dropped, and every part of a total that
//! was kept in one of them or came from one is published anew. All of it is safe to repeat, also side by side.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use seawall_shared::ids::{Namespace, Subject};
use seawall_shared::lanes::Lane;

use crate::cache::TieredCache;
use crate::counts::{Publisher, RollUp};
use crate::ledger::{Chosen, Ledger};
use crate::live::{Backlog, LiveTier, Loss};
use crate::model::Policies;
use crate::support::{StoreResult, clock};

/// The Ledger commits a repair a while before Redis is given it.
pub const OVERLAP: Duration = Duration::from_secs(30);
const SUBJECTS_PER_PAGE: usize = 2_048;
const SUBJECTS_PER_CALL: usize = 256;
/// On a busy site each trip to a store waits its turn, and counts are stale until the last. So they go side by side.
const LANES_AT_ONCE: usize = 8;
const CALLS_AT_ONCE: usize = 64;
/// Mending a long tail takes thousands of calls. If each that timed out made it start over, a busy site would never finish.
const TRIES_FOR_A_STEP: usize = 8;
const PAUSE_BETWEEN_TRIES: Duration = Duration::from_millis(250);

pub struct Mender {
    pub ledger: Arc<dyn Ledger>,
    pub live: Arc<dyn LiveTier>,
    pub publisher: Arc<Publisher>,
    pub roll_up: Arc<RollUp>,
    pub items: TieredCache,
    pub policies: Policies,
}

struct Damage {
    lanes: BTreeSet<Lane>,
    /// Those of them that may hold old values. The others are new or wiped.
    old: Vec<Lane>,
}

impl Mender {
    /// It looks back by at least `least_reach`. The lanes' notes are renewed last, so any origin finishes what another began.
    pub async fn mend(&self, losses: &[(Lane, Loss)], least_reach: Duration) -> StoreResult<()> {
        let reach = losses.iter().filter_map(|(_, loss)| loss.reach).fold(least_reach, Duration::max) + OVERLAP;
        let damage = Damage {
            lanes: losses.iter().map(|(lane, _)| *lane).collect(),
            old: losses.iter().filter(|(_, loss)| loss.reach.is_some()).map(|(lane, _)| *lane).collect(),
        };
        // A total has parts from every lane, so none can be made while any lane is away.
        let lanes = self.live.lanes();
        let backlogs = self.live.backlogs(&Vec::from_iter(lanes.all())).await.into_iter();
        let unstored =
            backlogs.collect::<StoreResult<Vec<_>>>()?.iter().map(Backlog::unstored_for).max().unwrap_or_default();
        // Nothing tells how old the likes were that a wiped outbox held.
        let is_any_wiped = damage.old.len() < damage.lanes.len();
        let used_since_ms =
            if is_any_wiped { 0 } else { clock::now_ms().saturating_sub(clock::millis(reach + unstored)) };

        self.load_changed(&damage, reach).await?;
        let publish = |lane| self.publish_residents(&damage, lane, used_since_ms);
        stream::iter(lanes.all()).map(Ok).try_for_each_concurrent(LANES_AT_ONCE, publish).await?;
        for ns in self.policies.namespaces() {
            let flushes = Vec::from_iter(damage.old.iter().map(|lane| (*lane, ns.clone())));
            patiently(|| self.flush(&flushes)).await?;
        }
        patiently(|| self.live.note_mended(losses)).await
    }

    async fn flush(&self, flushes: &[(Lane, Namespace)]) -> StoreResult<()> {
        self.items.flush_lanes(flushes).await.into_iter().try_for_each(|flushed| flushed.map(drop))
    }

    async fn load_changed(&self, damage: &Damage, reach: Duration) -> StoreResult<()> {
        let since_us = self.ledger.now_us().await?.saturating_sub(clock::millis(reach) * 1_000);
        // It is the roll-up that dates a subject's last change.
        self.roll_up.catch_up().await?;
        self.load_again(damage, &self.roll_up.stuck_subjects().await?).await?;
        let mut after = None;
        loop {
            let read = || self.ledger.subjects(Chosen::ChangedSince(since_us), after.as_ref(), SUBJECTS_PER_PAGE);
            let page = patiently(read).await?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            after = Some(last.clone());
            self.load_again(damage, &Vec::from_iter(page.into_iter().map(|(subject, _)| subject))).await?;
        }
    }

    async fn load_again(&self, damage: &Damage, subjects: &[Subject]) -> StoreResult<()> {
        let load = |subjects| async move {
            patiently(|| self.live.unload(&damage.old, subjects)).await?;
            self.republish_parts(damage, subjects).await?;
            patiently(|| self.publisher.outdate_all(subjects)).await
        };
        // Unloading is one call in each lane.
        let at_once = CALLS_AT_ONCE.div_ceil(damage.old.len().max(LANES_AT_ONCE));
        stream::iter(subjects.chunks(SUBJECTS_PER_CALL)).map(Ok).try_for_each_concurrent(at_once, load).await
    }

    /// A lost total may have been all that knew of a slice's likes, and a total that is left may know of lost ones.
    async fn publish_residents(&self, damage: &Damage, lane: Lane, since_ms: u64) -> StoreResult<()> {
        let mut next = Some(0);
        while let Some(cursor) = next {
            let mut subjects;
            (subjects, next) = patiently(|| self.live.residents(lane, since_ms, cursor)).await?;
            let suspects = subjects.iter().filter(|subject| self.is_suspect(damage, subject, lane));
            let slices = Vec::from_iter(suspects.map(|subject| (subject, lane)));
            patiently(|| self.publisher.publish_all(&slices)).await?;
            subjects.retain(|subject| self.live.lanes().home_of(subject) == lane);
            self.republish_parts(damage, &subjects).await?;
            if damage.lanes.contains(&lane) {
                patiently(|| self.publisher.outdate_all(&subjects)).await?;
            }
        }
        Ok(())
    }

    async fn republish_parts(&self, damage: &Damage, subjects: &[Subject]) -> StoreResult<()> {
        let is_suspect = |subject: &Subject, lane| self.is_suspect(damage, subject, lane);
        patiently(|| self.publisher.republish_parts(subjects, is_suspect)).await
    }

    /// A part can be wrong only if its slice or its total has lost writes.
    fn is_suspect(&self, damage: &Damage, subject: &Subject, lane: Lane) -> bool {
        damage.lanes.contains(&lane) || damage.lanes.contains(&self.live.lanes().home_of(subject))
    }
}

/// Repeats a step, which must be safe to repeat, through a short outage.
async fn patiently<T, F: Future<Output = StoreResult<T>>>(step: impl Fn() -> F) -> StoreResult<T> {
    for _ in 1..TRIES_FOR_A_STEP {
        match step().await {
            Err(error) if error.is_outage() => {}
            result => return result,
        }
        tokio::time::sleep(PAUSE_BETWEEN_TRIES).await;
    }
    step().await
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::support::StoreError;

    #[tokio::test(start_paused = true)]
    async fn a_step_outlasts_a_short_outage_but_not_a_long_one_or_a_refusal() {
        let outcome = async |failures: usize, error: StoreError| {
            let tries = Cell::new(0);
            let step = || async { if tries.replace(tries.get() + 1) < failures { Err(error.clone()) } else { Ok(()) } };
            (patiently(step).await.is_ok(), tries.get())
        };
        assert_eq!(outcome(3, StoreError::TimedOut("Redis")).await, (true, 4));
        assert_eq!(outcome(99, StoreError::Down("Redis")).await, (false, TRIES_FOR_A_STEP));
        assert_eq!(outcome(1, StoreError::Refused("Redis", "no".into())).await, (false, 1));
    }
}
