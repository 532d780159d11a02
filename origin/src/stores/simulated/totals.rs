//! Totals, and the rounds in which changed subjects are published into them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use async_trait::async_trait;
use seawall_shared::ids::Subject;
use seawall_shared::lanes::Lane;

use super::{LaneState, SimulatedRedis, each};
use crate::live::{Begun, LEFT_TO_ONE_MS, LiveTotals, Tier, Unpublished};
use crate::model::TotalParts;
use crate::support::{Defence, StoreResult, jittered_ms};

const GATHERING_MS: u64 = 40;
const MOST_DELAY_US: u64 = 5_000_000;

#[derive(Clone, Default)]
pub struct Totals {
    /// Each with its end, which is `u64::MAX` if it has none.
    pub stored: BTreeMap<Subject, (TotalParts, u64)>,
    /// These two are subjects, and the time of the first change.
    changed: (BTreeSet<Subject>, u64),
    publishing: (BTreeSet<Subject>, u64),
    round: u64,
    given_at_ms: u64,
}

impl Totals {
    pub fn mark_changed(&mut self, subject: &Subject, now_ms: u64) {
        if self.changed.0.is_empty() {
            self.changed.1 = now_ms;
        }
        self.changed.0.insert(subject.clone());
    }

    fn lag(&self, now_ms: u64) -> Duration {
        let oldest = [&self.publishing, &self.changed].into_iter().find(|(subjects, _)| !subjects.is_empty());
        let oldest = oldest.filter(|_| !Defence::MeasuredAge.is_out());
        Duration::from_millis(oldest.map_or(0, |(_, since_ms)| now_ms - since_ms))
    }
}

impl LaneState {
    fn total(&self, subject: &Subject) -> (TotalParts, u64) {
        self.totals.stored.get(subject).filter(|(_, ends_ms)| *ends_ms > self.now_ms()).cloned().unwrap_or_default()
    }

    fn next_ticket(&self, total: &TotalParts) -> u64 {
        let last = total.outdated_at.max(total.ledger.as_ref().map(|(ticket, _)| *ticket));
        self.now_us.max(last.unwrap_or(0) + 1)
    }

    fn publish(&mut self, (subject, parts, life_ms): (Subject, TotalParts, u64)) {
        let (mut total, mut ends_ms) = self.total(&subject);
        ends_ms = ends_ms.max(self.now_ms() + life_ms);
        if parts.is_ahead_of_ledger() {
            ends_ms = u64::MAX;
            self.note_use(&subject, self.now_ms());
        }
        for part in parts.slices {
            match total.slices.binary_search_by_key(&part.0, |(lane, ..)| *lane) {
                Ok(index) if total.slices[index].1 <= part.1 => total.slices[index] = part,
                Ok(_) => {}
                Err(index) => total.slices.insert(index, part),
            }
        }
        let outdated_at = parts.outdated_at.map(|ticket| if ticket == 0 { self.next_ticket(&total) } else { ticket });
        total.outdated_at = total.outdated_at.max(outdated_at);
        let stored_ticket = total.ledger.as_ref().map_or(0, |(ticket, _)| *ticket);
        let ledger =
            parts.ledger.filter(|(ticket, _)| *ticket >= stored_ticket && ticket + MOST_DELAY_US > self.now_us);
        total.ledger = ledger.or(total.ledger);
        self.totals.stored.insert(subject, (total, ends_ms));
    }

    fn unpublished(&mut self, most: usize) -> Unpublished {
        let (now_ms, totals) = (self.now_ms(), &mut self.totals);
        if totals.publishing.0.is_empty() && totals.changed.0.is_empty() {
            return Unpublished::default();
        }
        if totals.publishing.0.is_empty() && now_ms >= totals.changed.1 + GATHERING_MS {
            (totals.publishing, totals.round) = (std::mem::take(&mut totals.changed), now_ms.max(totals.round + 1));
        }
        let is_given = now_ms.abs_diff(totals.given_at_ms) < LEFT_TO_ONE_MS;
        let subjects = fastrand::choose_multiple(totals.publishing.0.iter().filter(|_| !is_given).cloned(), most);
        let has_more = subjects.len() == most;
        if !subjects.is_empty() && !has_more {
            totals.given_at_ms = now_ms;
        }
        Unpublished { subjects, lists: Vec::new(), round: totals.round, lag: totals.lag(now_ms), has_more }
    }
}

impl SimulatedRedis {
    pub(super) fn at_home(&self, subjects: &[&Subject]) -> Vec<(Lane, Subject)> {
        subjects.iter().map(|subject| (self.lanes().home_of(subject), (*subject).clone())).collect()
    }
}

#[async_trait]
impl LiveTotals for SimulatedRedis {
    async fn totals(&self, subjects: &[&Subject]) -> Vec<StoreResult<Vec<u8>>> {
        self.run(self.at_home(subjects), |state, subject| state.total(&subject).0.encode()).await
    }

    async fn begin_totals(&self, subjects: &[&Subject]) -> Vec<StoreResult<Begun>> {
        let script = |state: &mut LaneState, subject: Subject| {
            let (total, _) = state.total(&subject);
            Begun { ticket: state.next_ticket(&total), total: total.encode() }
        };
        self.run(self.at_home(subjects), script).await
    }

    async fn publish(&self, totals: &[(&Subject, TotalParts, Duration)]) -> Vec<StoreResult<()>> {
        let entries = totals.iter().map(|(subject, parts, life)| {
            (self.lanes().home_of(subject), ((*subject).clone(), parts.clone(), jittered_ms(*life)))
        });
        self.run(Vec::from_iter(entries), LaneState::publish).await
    }

    async fn unpublished(&self, lanes: &[Lane], most: usize) -> Vec<StoreResult<Unpublished>> {
        let most = most.min(self.cluster.portion);
        self.run(each(lanes), move |state, _| state.unpublished(most)).await
    }

    async fn mark_published(&self, done: &[(Lane, Unpublished)]) -> Vec<StoreResult<Duration>> {
        let script = |state: &mut LaneState, done: Unpublished| {
            if done.round == state.totals.round {
                state.totals.publishing.0.retain(|subject| !done.subjects.contains(subject));
                state.totals.given_at_ms = 0;
            }
            state.totals.lag(state.now_ms())
        };
        self.run(done.to_vec(), script).await
    }
}
