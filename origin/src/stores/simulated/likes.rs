//! Slices: a head and its members.

use std::collections::BTreeMap;

use async_trait::async_trait;
use seawall_shared::ids::{Subject, User};
use seawall_shared::lanes::Lane;
use seawall_shared::register::Register;

use super::{LaneState, NAME, SimulatedRedis};
use crate::live::{Accepted, Fence, Head, LiveLikes, Member, Offered, Page, Replication, Tier, Unloaded};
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

    fn open(&mut self, subject: &Subject) -> Fence {
        let slice = self.slice(subject);
        Fence { token: slice.token.get_or_insert_with(unique_token).clone(), cursor: slice.cursor.clone() }
    }

    /// Each group comes with the fence under which its slice was found empty, if it was.
    fn accept(
        &mut self,
        offers: &[(SliceChanges, Option<Fence>)],
        force: bool,
        limit: u64,
    ) -> StoreResult<Vec<Offered>> {
        let is_whole = |(group, fence): &(SliceChanges, Option<Fence>)| {
            let is_empty = |token: &String| fence.as_ref().is_some_and(|fence| fence.token == *token);
            self.slices.held.get(&group.subject).is_some_and(|it| it.is_loaded || it.token.iter().any(is_empty))
        };
        let offers = Vec::from_iter(offers.iter().map(|offer| (&offer.0, is_whole(offer))));
        let taken = offers.iter().filter(|(_, loaded)| *loaded || force);
        let taken = Vec::from_iter(taken.map(|(group, _)| (*group).clone()));
        if !taken.is_empty() && self.outbox.operations() >= limit {
            return Err(StoreError::Refused(NAME, "the outbox is full".into()));
        }
        let now_ms = self.now_ms();
        let ticket = self.outbox.append(now_ms, taken);
        let accept = |(group, loaded): (&SliceChanges, bool)| {
            if !loaded && !force {
                return Offered::Opened(self.open(&group.subject));
            }
            let previous = self.merge(group);
            self.totals.mark_changed(&group.subject, now_ms);
            let slice = self.slice(&group.subject);
            (slice.is_loaded, slice.forced_ms) = (loaded, if loaded { slice.forced_ms } else { Some(now_ms) });
            let (tally, replication) = (slice.tally.clone(), Replication::NoReplica);
            Offered::Taken(Accepted { loaded, tally, ticket, previous, replication })
        };
        Ok(offers.into_iter().map(accept).collect())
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
    async fn accept(&self, groups: &[SliceChanges], unloaded: &Unloaded, limit: u64) -> Vec<StoreResult<Offered>> {
        let offer = |group: &SliceChanges| (group.lane, (group.clone(), unloaded.empty.get(&group.slice()).cloned()));
        let (batches, force) = (Vec::from_iter(grouped(groups.iter().map(offer))), unloaded.force);
        let lanes = Vec::from_iter(batches.iter().map(|(lane, _)| *lane));
        let script =
            move |state: &mut LaneState, offers: Vec<_>| state.accept(&offers, force, limit).map(Vec::into_iter);
        let mut replies = BTreeMap::from_iter(lanes.into_iter().zip(self.send(batches, true, script).await));
        let result = |group: &SliceChanges| match replies.get_mut(&group.lane).unwrap() {
            Ok((Ok(each), replication)) => Ok(match each.next().unwrap() {
                Offered::Taken(accepted) => Offered::Taken(Accepted { replication: *replication, ..accepted }),
                opened => opened,
            }),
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
        let script =
            |state: &mut LaneState, subject: Subject| (!state.is_loaded(&subject)).then(|| state.open(&subject));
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
