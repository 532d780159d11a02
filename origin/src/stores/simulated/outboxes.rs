//! The outboxes, their leases and their marks.

use std::collections::VecDeque;
use std::time::Duration;

use async_trait::async_trait;
use seawall_shared::lanes::Lane;

use super::{LaneState, SimulatedRedis, each};
use crate::live::{Backlog, KafkaMark, Keeper, Lease, Outboxes};
use crate::model::SliceChanges;
use crate::support::{StoreResult, clock, unique_token};

#[derive(Clone, Default)]
pub struct Outbox {
    /// Each with its id: the millisecond at which it was accepted, times 1,000, plus its place in that.
    entries: VecDeque<(u64, Vec<SliceChanges>)>,
    last_id: u64,
    /// A token, and its end.
    lease: Option<(String, u64)>,
    /// When the first and the last were accepted of those that have gone to Kafka.
    in_kafka: Option<(u64, u64)>,
}

fn size(groups: &[SliceChanges]) -> usize {
    groups.iter().map(|group| group.changes.len()).sum()
}

impl Outbox {
    /// Returns the entry's id.
    pub fn append(&mut self, now_ms: u64, groups: Vec<SliceChanges>) -> u64 {
        if !groups.is_empty() {
            self.last_id = (now_ms * 1_000).max(self.last_id + 1);
            self.entries.push_back((self.last_id, groups));
        }
        self.last_id
    }

    pub fn operations(&self) -> u64 {
        self.entries.iter().map(|(_, groups)| size(groups) as u64).sum()
    }

    pub fn unstored_since_ms(&self) -> Option<u64> {
        self.oldest_ms().into_iter().chain(self.in_kafka.map(|(since_ms, _)| since_ms)).min()
    }

    fn oldest_ms(&self) -> Option<u64> {
        self.entries.front().map(|(id, _)| id / 1_000)
    }

    fn release(&mut self, lease: &Lease, keeper: Option<Keeper>) -> bool {
        let is_held = self.lease.take_if(|(token, _)| *token == lease.token).is_some();
        let last_id: u64 = lease.last_id.parse().unwrap();
        if is_held && keeper == Some(Keeper::Kafka) {
            let (since_ms, until_ms) = self.in_kafka.unwrap_or((self.oldest_ms().unwrap_or(last_id / 1_000), 0));
            self.in_kafka = Some((since_ms, until_ms.max(last_id / 1_000)));
        }
        if is_held && keeper.is_some() {
            self.entries.retain(|(id, _)| *id > last_id);
        }
        is_held
    }
}

#[async_trait]
impl Outboxes for SimulatedRedis {
    async fn backlogs(&self, lanes: &[Lane]) -> Vec<StoreResult<Backlog>> {
        let script = |state: &mut LaneState, _| Backlog {
            operations: state.outbox.operations(),
            oldest_ms: state.outbox.oldest_ms().unwrap_or(state.now_ms()),
            now_ms: state.now_ms(),
            in_kafka_since_ms: state.outbox.in_kafka.map(|(since_ms, _)| since_ms),
            alive_at_ms: state.note.as_ref().map(|(_, at_ms)| *at_ms),
        };
        self.run(each(lanes), script).await
    }

    async fn waiting(&self, lanes: &[Lane]) -> Vec<Lane> {
        let replies = self.run(each(lanes), |state, lane| state.outbox.oldest_ms().map(|_| lane)).await;
        replies.into_iter().flatten().flatten().collect()
    }

    async fn take(&self, lanes: &[Lane], operations_each: usize, life: Duration) -> (Vec<Lease>, Vec<SliceChanges>) {
        let token = unique_token();
        let holder = token.clone();
        let script = move |state: &mut LaneState, lane| {
            let (now_ms, outbox) = (state.now_ms(), &mut state.outbox);
            if outbox.entries.is_empty() || outbox.lease.as_ref().is_some_and(|(_, until_ms)| *until_ms > now_ms) {
                return None;
            }
            let (mut last_id, mut groups) = (0, Vec::new());
            for (id, entry) in &outbox.entries {
                if size(&groups) < operations_each {
                    last_id = *id;
                    groups.extend(entry.iter().cloned());
                }
            }
            outbox.lease = Some((holder.clone(), now_ms + clock::millis(life)));
            Some((lane, last_id, groups))
        };
        let (mut leases, mut all) = (Vec::new(), Vec::new());
        for (taken, replication) in self.send(each(lanes), true, script).await.into_iter().flatten() {
            let Some((lane, last_id, groups)) = taken else { continue };
            let (token, last_id, operations) = (token.clone(), last_id.to_string(), size(&groups));
            leases.push(Lease {
                lane,
                token,
                last_id,
                operations,
                replication,
                new_subjects: Vec::new(),
                known_users: Vec::new(),
                unreadable: Vec::new(),
            });
            all.extend(groups);
        }
        (leases, all)
    }

    async fn release(&self, leases: &[Lease], keeper: Option<Keeper>) -> Vec<bool> {
        let replies = self.run(by_lane(leases), move |state, lease| state.outbox.release(&lease, keeper)).await;
        replies.into_iter().map(|held| held.unwrap_or(false)).collect()
    }

    async fn renew(&self, leases: &[Lease], life: Duration) {
        let script = move |state: &mut LaneState, lease: Lease| {
            let until_ms = state.now_ms() + clock::millis(life);
            state.outbox.lease.iter_mut().filter(|(token, _)| *token == lease.token).for_each(|held| held.1 = until_ms);
        };
        self.run(by_lane(leases), script).await;
    }

    async fn mark(&self, step: KafkaMark, times_ms: &[(Lane, u64)]) {
        let script = move |state: &mut LaneState, time_ms: u64| {
            let mark = &mut state.outbox.in_kafka;
            *mark = match step {
                KafkaMark::Restore => mark.or(Some((time_ms, time_ms))),
                KafkaMark::Advance => {
                    mark.filter(|(_, until)| *until >= time_ms).map(|(since, until)| (since.max(time_ms), until))
                }
            };
        };
        self.run(times_ms.to_vec(), script).await;
    }
}

fn by_lane(leases: &[Lease]) -> Vec<(Lane, Lease)> {
    leases.iter().map(|lease| (lease.lane, lease.clone())).collect()
}
