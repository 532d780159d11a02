//! The background work on slices.

use std::time::Duration;

use async_trait::async_trait;
use seawall_shared::ids::{Subject, User};
use seawall_shared::lanes::{Lane, shard_of};
use seawall_shared::register::Register;

use super::likes::by_lane;
use super::{LaneState, SimulatedRedis, each};
use crate::live::{Inspection, LiveUpkeep, Loss, Replication};
use crate::model::{Slice, SliceChanges, Tally};
use crate::support::{Defence, StoreResult, clock, grouped};

const SWEPT_TOTAL_LIFE_MS: u64 = 600_000;
const NOTE_EVERY_MS: u64 = 500;

impl LaneState {
    fn note_alive(&mut self, mended: Option<String>) -> Option<Loss> {
        let age_ms = self.note.as_ref().map(|(_, at_ms)| self.now_ms() - at_ms);
        let is_noted =
            self.note.as_ref().is_some_and(|(history, _)| *history == self.history || Defence::Failovers.is_out());
        if !is_noted && mended.as_ref() != Some(&self.history) {
            return Some(Loss { reach: age_ms.map(Duration::from_millis), history: self.history.clone() });
        }
        if !is_noted || age_ms >= Some(NOTE_EVERY_MS) {
            self.note = Some((self.history.clone(), self.now_ms()));
        }
        None
    }

    fn sweep(&mut self, idle: Duration, most: usize) -> usize {
        let now_ms = self.now_ms();
        let cutoff_ms = (now_ms - clock::millis(idle)).min(self.outbox.unstored_since_ms().unwrap_or(u64::MAX));
        let idle = self.slices.residents.extract_if(.., |_, used_ms| *used_ms < cutoff_ms).take(most);
        let swept = idle.map(|(subject, _)| {
            self.slices.held.remove(&subject);
            let kept = self.totals.stored.get_mut(&subject).filter(|(_, ends_ms)| *ends_ms == u64::MAX);
            kept.into_iter().for_each(|(_, ends_ms)| *ends_ms = now_ms + SWEPT_TOTAL_LIFE_MS);
        });
        swept.fold(0, |count, ()| count + 1)
    }
}

#[async_trait]
impl LiveUpkeep for SimulatedRedis {
    async fn forget(&self, groups: &[SliceChanges]) -> Vec<StoreResult<Replication>> {
        let script = |state: &mut LaneState, SliceChanges { subject, changes, .. }| {
            if changes.iter().any(|change| change.register.liked()) {
                state.totals.mark_changed(&subject, state.now_ms());
            }
            let Some(slice) = state.slices.held.get_mut(&subject) else { return };
            for change in changes {
                if slice.members.get(&change.user) == Some(&change.register) {
                    slice.members.remove(&change.user);
                    slice.tally.change(change.register.said(), None);
                    slice.revision += 1;
                }
            }
        };
        self.confirm(by_lane(groups), script).await
    }

    async fn unload(&self, lanes: &[Lane], subjects: &[Subject]) -> StoreResult<()> {
        let script = |state: &mut LaneState, subject: Subject| {
            let now_ms = state.now_ms();
            let Some(slice) = state.slices.held.get_mut(&subject) else { return };
            (slice.is_loaded, slice.token, slice.cursor) = (false, None, String::new());
            slice.forced_ms = (slice.revision > 0).then_some(now_ms);
        };
        let entries = lanes.iter().flat_map(|lane| subjects.iter().map(|subject| (*lane, subject.clone())));
        self.run(Vec::from_iter(entries), script).await.into_iter().collect()
    }

    async fn sweep(&self, lane: Lane, idle: Duration, most: usize) -> StoreResult<usize> {
        self.run_one(lane, move |state| state.sweep(idle, most)).await
    }

    fn memory(&self, _: Lane) -> (u64, u64) {
        (0, 0)
    }

    async fn evictable_bytes(&self, _: Lane) -> StoreResult<u64> {
        Ok(0)
    }

    async fn note_alive(&self, lanes: &[Lane]) -> Vec<StoreResult<Option<Loss>>> {
        self.run(each(lanes), |state, _| state.note_alive(None)).await
    }

    async fn note_mended(&self, losses: &[(Lane, Loss)]) -> StoreResult<()> {
        self.run(losses.to_vec(), |state, loss| _ = state.note_alive(Some(loss.history))).await.into_iter().collect()
    }

    async fn residents(&self, lane: Lane, since_ms: u64, _: u64) -> StoreResult<(Vec<Subject>, Option<u64>)> {
        let script = move |state: &mut LaneState| {
            let used = state.slices.residents.iter().filter(|(_, used_ms)| **used_ms >= since_ms);
            (used.map(|(subject, _)| subject.clone()).collect(), None)
        };
        self.run_one(lane, script).await
    }

    async fn inspect(&self, slices: &[&Slice], most: u64) -> Vec<StoreResult<Option<Inspection>>> {
        let script = move |state: &mut LaneState, subject: Subject| {
            let slice = state.slices.held.get(&subject).filter(|slice| slice.is_loaded)?.clone();
            let members = (slice.members.len() as u64 <= most).then(|| slice.members.into_iter().collect());
            Some(Inspection { token: slice.token?, revision: slice.revision, tally: slice.tally, members })
        };
        self.run(Vec::from_iter(slices.iter().map(|(subject, lane)| (*lane, subject.clone()))), script).await
    }

    /// Each step gives one shard, and the cursor is the next that has members.
    async fn scan(&self, (subject, lane): &Slice, cursor: u64) -> StoreResult<(Vec<(User, Register)>, Option<u64>)> {
        let subject = subject.clone();
        let script = move |state: &mut LaneState| {
            let members = state.slices.held.get(&subject).map(|slice| slice.members.clone()).unwrap_or_default();
            let shards = grouped(members.into_iter().map(|member| (u64::from(shard_of(&member.0)), member)));
            let mut left = shards.into_iter().skip_while(|(shard, _)| *shard < cursor);
            (left.next().unwrap_or_default().1, left.next().map(|(shard, _)| shard))
        };
        self.run_one(*lane, script).await
    }

    async fn correct(&self, (subject, lane): &Slice, token: &str, excess: &Tally) -> StoreResult<()> {
        let (subject, token, excess) = (subject.clone(), Some(token.to_owned()), excess.clone());
        let script = move |state: &mut LaneState| {
            let slice = state.slices.held.get_mut(&subject).filter(|slice| slice.token == token);
            slice.into_iter().for_each(|slice| slice.tally.subtract(&excess));
        };
        self.run_one(*lane, script).await
    }
}
