//! Slices: a head and its members.

use std::collections::BTreeMap;

use async_trait::async_trait;
use seawall_shared::ids::{Subject, User};
use seawall_shared::lanes::Lane;
use seawall_shared::register::Register;

use super::{LaneState, NAME, SimulatedRedis};
use crate::live::{Accepted, Fence, Head, LiveLikes, Member, Page, Replication, Tier};
use crate::model::{Slice, SliceChanges, Tally};
use crate::support::{StoreError, StoreResult, grouped, unique_token};

#[derive(Clone, Default)]
pub struct Slices {
    pub held: BTreeMap<Subject, HeldSlice>,
    /// When each subject was last used.
    pub residents: BTreeMap<Subject, u64>,
    last_ticket: u64,
}

#[derive(Clone, Default)]
pub struct HeldSlice {
    pub token: Option<String>,
    pub cursor: String,
    pub is_loaded: bool,
    pub tally: Tally,
    pub revision: u64,
    pub forced_ms: Option<u64>,
    pub members: BTreeMap<User, Register>,
}

pub fn by_lane(groups: &[SliceChanges]) -> Vec<(Lane, SliceChanges)> {
    groups.iter().map(|group| (group.lane, group.clone())).collect()
}

impl LaneState {
    pub fn note_use(&mut self, subject: &Subject, at_ms: u64) {
        let used_ms = self.slices.residents.entry(subject.clone()).or_default();
        *used_ms = at_ms.max(*used_ms);
    }

    fn slice(&mut self, subject: &Subject) -> &mut HeldSlice {
        self.slices.held.entry(subject.clone()).or_default()
    }

    fn is_loaded(&self, subject: &Subject) -> bool {
        self.slices.held.get(subject).is_some_and(|slice| slice.is_loaded)
    }

    /// Returns what each change met.
    fn merge(&mut self, group: &SliceChanges) -> Vec<Option<Register>> {
        self.note_use(&group.subject, self.now_ms());
        let slice = self.slice(&group.subject);
        slice.revision += 1;
        let met = group.changes.iter().map(|change| {
            let previous = slice.members.get(&change.user).copied();
            if Some(change.register) > previous {
                slice.members.insert(change.user.clone(), change.register);
                slice.tally.replace(previous, change.register);
            }
            previous
        });
        met.collect()
    }

    fn accept(&mut self, groups: &[SliceChanges], force: bool, limit: u64) -> StoreResult<Vec<Option<Accepted>>> {
        let taken = Vec::from_iter(groups.iter().filter(|group| force || self.is_loaded(&group.subject)).cloned());
        if !taken.is_empty() && self.outbox.operations() >= limit {
            return Err(StoreError::Refused(NAME, "the outbox is full".into()));
        }
        let now_ms = self.now_ms();
        let ticket = self.outbox.append(now_ms, taken);
        let accept = |group: &SliceChanges| {
            let loaded = Some(self.is_loaded(&group.subject)).filter(|loaded| *loaded || force)?;
            let previous = self.merge(group);
            self.totals.mark_changed(&group.subject, now_ms);
            let slice = self.slice(&group.subject);
            slice.forced_ms = if loaded { slice.forced_ms } else { Some(now_ms) };
            Some(Accepted { loaded, likes: slice.tally.count(), ticket, previous, replication: Replication::NoReplica })
        };
        Ok(groups.iter().map(accept).collect())
    }

    fn load(&mut self, Page { rows, fence, next }: Page) -> bool {
        let slice = self.slices.held.get(&rows.subject);
        if !slice.is_some_and(|it| !it.is_loaded && it.token == Some(fence.token) && it.cursor == fence.cursor) {
            return false;
        }
        if !rows.changes.is_empty() {
            self.merge(&rows);
        }
        let slice = self.slice(&rows.subject);
        (slice.is_loaded, slice.cursor) = (next.is_none(), next.unwrap_or_default());
        true
    }

    fn head(&mut self, subject: Subject) -> (Head, u64) {
        self.slices.last_ticket = self.now_us.max(self.slices.last_ticket + 1);
        let head = match (self.slices.held.get(&subject), self.outbox.unstored_since_ms()) {
            (Some(slice), _) if slice.is_loaded => Head::Loaded(slice.tally.clone()),
            (Some(slice), Some(since_ms)) if slice.forced_ms >= Some(since_ms) => Head::Unknown { since_ms },
            _ => Head::InLedger,
        };
        (head, self.slices.last_ticket)
    }
}

#[async_trait]
impl LiveLikes for SimulatedRedis {
    async fn accept(&self, groups: &[SliceChanges], force: bool, limit: u64) -> Vec<StoreResult<Option<Accepted>>> {
        let batches = Vec::from_iter(grouped(by_lane(groups)));
        let lanes = Vec::from_iter(batches.iter().map(|(lane, _)| *lane));
        let script =
            move |state: &mut LaneState, groups: Vec<_>| state.accept(&groups, force, limit).map(Vec::into_iter);
        let mut replies = BTreeMap::from_iter(lanes.into_iter().zip(self.send(batches, true, script).await));
        let result = |group: &SliceChanges| match replies.get_mut(&group.lane).unwrap() {
            Ok((Ok(each), replication)) => {
                Ok(each.next().flatten().map(|it| Accepted { replication: *replication, ..it }))
            }
            Ok((Err(error), _)) | Err(error) => Err(error.clone()),
        };
        groups.iter().map(result).collect()
    }

    async fn merge(&self, groups: &[SliceChanges]) -> Vec<StoreResult<Replication>> {
        let script = |state: &mut LaneState, group: SliceChanges| {
            if state.slices.held.contains_key(&group.subject) {
                state.merge(&group);
            }
            state.totals.mark_changed(&group.subject, state.now_ms());
        };
        self.confirm(by_lane(groups), script).await
    }

    async fn open(&self, slices: &[Slice]) -> Vec<StoreResult<Option<Fence>>> {
        let script = |state: &mut LaneState, subject: Subject| {
            let slice = state.slice(&subject);
            let token = slice.token.get_or_insert_with(unique_token).clone();
            (!slice.is_loaded).then(|| Fence { token, cursor: slice.cursor.clone() })
        };
        self.run(Vec::from_iter(slices.iter().map(|(subject, lane)| (*lane, subject.clone()))), script).await
    }

    async fn load(&self, pages: &[Page]) -> Vec<StoreResult<bool>> {
        self.run(Vec::from_iter(pages.iter().map(|page| (page.rows.lane, page.clone()))), LaneState::load).await
    }

    async fn heads(&self, slices: &[(&Subject, Lane)]) -> Vec<StoreResult<(Head, u64)>> {
        self.run(Vec::from_iter(slices.iter().map(|&(subject, lane)| (lane, subject.clone()))), LaneState::head).await
    }

    async fn members(&self, pairs: &[(Subject, User)]) -> Vec<StoreResult<Member>> {
        let script = |state: &mut LaneState, (subject, user): (Subject, User)| {
            let register = state.slices.held.get(&subject).and_then(|slice| slice.members.get(&user)).copied();
            Member { register, loaded: state.is_loaded(&subject) }
        };
        self.run(Vec::from_iter(pairs.iter().map(|pair| (self.lanes().of_user(&pair.1), pair.clone()))), script).await
    }
}
