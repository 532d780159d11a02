//! The background work on slices.

mod evictable;
mod history;
mod residents;

use std::time::Duration;

use async_trait::async_trait;
use seawall_shared::ids::{Subject, User};
use seawall_shared::keys::LaneKey;
use seawall_shared::lanes::Lane;
use seawall_shared::register::Register;

use super::client::{Call, Redis, script};
use super::likes::head::StoredHead;
use super::likes::layout::Stored;
use crate::live::{Inspection, LiveUpkeep, Loss, Replication};
use crate::model::{Slice, SliceChanges, Tally};
use crate::support::StoreResult;

script!(
    FORGET,
    "allow-oom",
    "../time.lua",
    "../lists.lua",
    "../likes/head.lua",
    "../likes/registers.lua",
    "forget.lua"
);
script!(UNLOAD, "allow-oom", "../time.lua", "../likes/head.lua", "unload.lua");
script!(INSPECT, "no-writes", "inspect.lua");
script!(CORRECT, "allow-oom", "../likes/head.lua", "correct.lua");

const MEMBERS_PER_SCAN: usize = 1_000;
/// A cursor over a slice has 0 for the head or the place of a shard in its lowest bits, and Redis's cursor in that shard
/// above them.
const SHARD_BITS: u32 = 11;

type Members = Vec<(String, Stored)>;

#[async_trait]
impl LiveUpkeep for Redis {
    async fn forget(&self, groups: &[SliceChanges]) -> Vec<StoreResult<Replication>> {
        self.change_groups(&FORGET, &[LaneKey::OutboxState, LaneKey::Changed], groups).await
    }

    async fn unload(&self, lanes: &[Lane], subjects: &[Subject]) -> StoreResult<()> {
        let heads = |lane| subjects.iter().map(|subject| self.head_key(subject, lane)).collect::<Vec<_>>();
        if subjects.is_empty() {
            return Ok(());
        }
        self.run::<()>(lanes.iter().map(|lane| UNLOAD.call(*lane, &heads(*lane))).collect()).await.into_iter().collect()
    }

    async fn sweep(&self, lane: Lane, idle: Duration, most: usize) -> StoreResult<usize> {
        self.sweep_residents(lane, idle, most).await
    }

    fn memory(&self, lane: Lane) -> (u64, u64) {
        let vitals = self.topology().owner(lane).map(|node| node.vitals()).unwrap_or_default();
        (vitals.used_bytes, vitals.max_bytes)
    }

    async fn evictable_bytes(&self, lane: Lane) -> StoreResult<u64> {
        match self.topology().owner(lane) {
            Some(node) if node.vitals().evicts => evictable::estimate(node).await,
            _ => Ok(0),
        }
    }

    async fn note_alive(&self, lanes: &[Lane]) -> Vec<StoreResult<Option<Loss>>> {
        self.renew_notes(&Vec::from_iter(lanes.iter().map(|lane| (*lane, None)))).await
    }

    async fn note_mended(&self, losses: &[(Lane, Loss)]) -> StoreResult<()> {
        let mended = Vec::from_iter(losses.iter().map(|(lane, loss)| (*lane, Some(&*loss.history))));
        self.renew_notes(&mended).await.into_iter().try_for_each(|noted| noted.map(drop))
    }

    async fn residents(&self, lane: Lane, since_ms: u64, cursor: u64) -> StoreResult<(Vec<Subject>, Option<u64>)> {
        self.residents_since(lane, since_ms, cursor).await
    }

    async fn inspect(&self, slices: &[&Slice], most: u64) -> Vec<StoreResult<Option<Inspection>>> {
        let calls =
            slices.iter().map(|(subject, lane)| INSPECT.call(*lane, &self.slice_keys(subject, *lane)).arg(most));
        let read = |(head, others): (StoredHead, Option<Members>)| {
            let members = others.map(|others| Vec::from_iter(head.members().chain(read_members(others))));
            let members = members.filter(|members| members.len() as u64 <= most);
            Inspection { token: head.token(), revision: head.revision, tally: head.tally, members }
        };
        self.run::<Option<_>>(calls.collect()).await.into_iter().map(|reply| Ok(reply?.map(read))).collect()
    }

    async fn scan(&self, (subject, lane): &Slice, cursor: u64) -> StoreResult<(Vec<(User, Register)>, Option<u64>)> {
        let place = cursor % (1 << SHARD_BITS);
        if place == 0 {
            let head: Option<StoredHead> =
                self.run_one(Call::new(*lane, "GET").arg(self.head_key(subject, *lane))).await?;
            return Ok((head.iter().flat_map(StoredHead::members).collect(), Some(1)));
        }
        let mut shards = self.keys.lanes.shards(*lane).skip(place as usize - 1);
        let key = self.keys.members(subject, shards.next().unwrap_or(*lane));
        let scan = Call::new(*lane, "HSCAN").arg(key).arg(cursor >> SHARD_BITS).arg("COUNT").arg(MEMBERS_PER_SCAN);
        let (within, members): (u64, Members) = self.run_one(scan).await?;
        let next = if within == 0 { shards.next().map(|_| place + 1) } else { Some(within << SHARD_BITS | place) };
        Ok((read_members(members), next))
    }

    async fn correct(&self, (subject, lane): &Slice, token: &str, excess: &Tally) -> StoreResult<()> {
        let call = CORRECT.call(*lane, &[self.head_key(subject, *lane)]).arg(token).arg(-excess.likes);
        self.run_one(excess.reactions().iter().map(|amount| -amount).fold(call, Call::arg)).await
    }
}

impl Redis {
    /// A slice's head, and then every key that can hold its members.
    fn slice_keys(&self, subject: &Subject, lane: Lane) -> Vec<String> {
        let members = self.keys.lanes.shards(lane).map(|shard| self.keys.members(subject, shard));
        [self.head_key(subject, lane)].into_iter().chain(members).collect()
    }
}

fn read_members(members: Members) -> Vec<(User, Register)> {
    members.into_iter().filter_map(|(key, Stored(register))| Some((User::from_key(&key).ok()?, register))).collect()
}
