//! The LiveTier of a deployment without Redis. It holds nothing but this origin's pins, so every like goes to the
//! Ledger before it is answered, and every miss in memory goes to its source.

use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use seawall_shared::ids::{Namespace, Subject, User};
use seawall_shared::lanes::{Lane, Lanes};
use seawall_shared::register::Register;

use super::*;
use crate::model::{Slice, SliceChanges, Tally, TotalParts};
use crate::support::hash::HashMap;
use crate::support::roster::{CheckIn, Roster};
use crate::support::{StoreResult, clock};

pub struct NoLiveTier {
    lanes: Lanes,
    pins: Mutex<HashMap<Subject, Pin>>,
}

impl NoLiveTier {
    pub fn new(lanes: Lanes) -> Self {
        Self { lanes, pins: Mutex::default() }
    }
}

/// The same answer for every entry of a batch.
fn each<T, R>(batch: &[T], answer: impl Fn() -> R) -> Vec<StoreResult<R>> {
    batch.iter().map(|_| Ok(answer())).collect()
}

/// There is nothing to write, and so nothing that a failover could undo.
fn settled<T>(batch: &[T]) -> Vec<StoreResult<Replication>> {
    each(batch, || Replication::NoReplica)
}

impl Tier for NoLiveTier {
    fn lanes(&self) -> Lanes {
        self.lanes
    }
    fn is_shared(&self) -> bool {
        false
    }
    fn is_up(&self, _: Lane) -> bool {
        true
    }
    fn has_replicas(&self) -> bool {
        false
    }
    fn primaries(&self) -> Vec<Primary> {
        Vec::new()
    }
}

#[async_trait]
impl LiveLikes for NoLiveTier {
    async fn accept(&self, groups: &[SliceChanges], _: &Unloaded, _: u64) -> Vec<StoreResult<Offered>> {
        each(groups, || Offered::Opened(Fence::default()))
    }
    async fn merge(&self, groups: &[SliceChanges]) -> Vec<StoreResult<Replication>> {
        settled(groups)
    }
    async fn open(&self, slices: &[Slice]) -> Vec<StoreResult<Option<Fence>>> {
        each(slices, || None)
    }
    async fn load(&self, pages: &[Page]) -> Vec<StoreResult<bool>> {
        each(pages, || false)
    }
    async fn members(&self, pairs: &[(Subject, User)]) -> Vec<StoreResult<Member>> {
        each(pairs, Member::default)
    }
    async fn heads(&self, slices: &[(&Subject, Lane)]) -> Vec<StoreResult<(Head, u64)>> {
        each(slices, || (Head::InLedger, 0))
    }
}

#[async_trait]
impl LiveUpkeep for NoLiveTier {
    async fn forget(&self, groups: &[SliceChanges]) -> Vec<StoreResult<Replication>> {
        settled(groups)
    }
    async fn unload(&self, _: &[Lane], _: &[Subject]) -> StoreResult<()> {
        Ok(())
    }
    async fn sweep(&self, _: Lane, _: Duration, _: usize) -> StoreResult<usize> {
        Ok(0)
    }
    fn memory(&self, _: Lane) -> (u64, u64) {
        (0, 0)
    }
    async fn evictable_bytes(&self, _: Lane) -> StoreResult<u64> {
        Ok(0)
    }
    async fn note_alive(&self, lanes: &[Lane]) -> Vec<StoreResult<Option<Loss>>> {
        each(lanes, || None)
    }
    async fn note_mended(&self, _: &[(Lane, Loss)]) -> StoreResult<()> {
        Ok(())
    }
    async fn residents(&self, _: Lane, _: u64, _: u64) -> StoreResult<(Vec<Subject>, Option<u64>)> {
        Ok((Vec::new(), None))
    }
    async fn inspect(&self, slices: &[&Slice], _: u64) -> Vec<StoreResult<Option<Inspection>>> {
        each(slices, || None)
    }
    async fn scan(&self, _: &Slice, _: u64) -> StoreResult<(Vec<(User, Register)>, Option<u64>)> {
        Ok((Vec::new(), None))
    }
    async fn correct(&self, _: &Slice, _: &str, _: &Tally) -> StoreResult<()> {
        Ok(())
    }
}

#[async_trait]
impl Outboxes for NoLiveTier {
    async fn backlogs(&self, lanes: &[Lane]) -> Vec<StoreResult<Backlog>> {
        each(lanes, Backlog::default)
    }
    async fn waiting(&self, _: &[Lane]) -> Vec<Lane> {
        Vec::new()
    }
    async fn take(&self, _: &[Lane], _: usize, _: Duration) -> (Vec<Lease>, Vec<SliceChanges>) {
        Default::default()
    }
    async fn release(&self, leases: &[Lease], _: Option<Keeper>) -> Vec<bool> {
        vec![false; leases.len()]
    }
    async fn renew(&self, _: &[Lease], _: Duration) {}
    async fn mark(&self, _: KafkaMark, _: &[(Lane, u64)]) {}
}

#[async_trait]
impl LiveTotals for NoLiveTier {
    async fn totals(&self, subjects: &[&Subject]) -> Vec<StoreResult<Vec<u8>>> {
        each(subjects, Vec::new)
    }
    async fn begin_totals(&self, subjects: &[&Subject]) -> Vec<StoreResult<Begun>> {
        each(subjects, || Begun { ticket: 0, total: Vec::new() })
    }
    async fn publish(&self, totals: &[(&Subject, TotalParts, Duration)]) -> Vec<StoreResult<()>> {
        each(totals, || ())
    }
    async fn unpublished(&self, lanes: &[Lane], _: usize) -> Vec<StoreResult<Unpublished>> {
        each(lanes, Unpublished::default)
    }
    async fn mark_published(&self, done: &[(Lane, Unpublished)]) -> Vec<StoreResult<Duration>> {
        each(done, Duration::default)
    }
}

#[async_trait]
impl LiveItems for NoLiveTier {
    async fn claim(&self, subjects: &[&Subject], _: &Claiming<'_>) -> Vec<StoreResult<Claim>> {
        each(subjects, || Claim::Unshared)
    }
    async fn step_leases(&self, steps: &[(&Subject, LeaseStep)], _: &str) -> Vec<StoreResult<bool>> {
        each(steps, || false)
    }
    async fn invalidate(&self, subjects: &[Subject]) -> Vec<StoreResult<Replication>> {
        settled(subjects)
    }
    async fn flush(&self, shares: &[(Lane, Namespace)]) -> Vec<StoreResult<Replication>> {
        settled(shares)
    }
    async fn announce(&self, _: &[Invalidation]) {}
    async fn listen(&self, _: &(dyn Fn(Invalidation) + Sync)) {}
    async fn is_filter_due(&self, _: &Namespace) -> StoreResult<bool> {
        Ok(false)
    }
    async fn build_filter(&self, _: &Namespace, _: &str, _: u64, _: FilterStep<'_>) -> StoreResult<()> {
        Ok(())
    }
}

#[async_trait]
impl HotBoard for NoLiveTier {
    fn copy_lanes(&self, _: Lane) -> Vec<Lane> {
        Vec::new()
    }
    async fn fill_copies(&self, _: CopyKind, _: &[(Vacancy, Vec<u8>)]) {}
    async fn remove_copies(&self, _: CopyKind, _: &[(&Subject, Lane)]) {}
    async fn sample(&self, _: u64) -> Vec<NodeSample> {
        Vec::new()
    }
    async fn read_copies(&self, _: CopyKind, places: &[(&Subject, Lane)]) -> Vec<StoreResult<CopyRead>> {
        each(places, || CopyRead::Vacant { now_ms: 0 })
    }

    async fn exchange(
        &self,
        _: &str,
        _: &[(Subject, u64)],
        _: &[Subject],
        _: Duration,
        _: usize,
    ) -> StoreResult<Exchange> {
        let mut pins = self.pins.lock();
        pins.retain(|_, pin| pin.until_ms.is_none_or(|until| until > clock::now_ms()));
        Ok(Exchange { pins: pins.clone().into_iter().collect(), ..Exchange::default() })
    }

    async fn pin(&self, subject: &Subject, pin: Pin, most_pins: usize) -> StoreResult<bool> {
        let mut pins = self.pins.lock();
        let has_room = pins.len() < most_pins || pins.contains_key(subject);
        pins.extend(has_room.then(|| (subject.clone(), pin)));
        Ok(has_room)
    }

    async fn unpin(&self, subject: &Subject) -> StoreResult<()> {
        self.pins.lock().remove(subject);
        Ok(())
    }
}

#[async_trait]
impl Roster for NoLiveTier {
    async fn check_in(&self, _: &str, _: &[u8], _: Duration) -> StoreResult<()> {
        Ok(())
    }
    async fn roll_call(&self) -> StoreResult<Vec<CheckIn>> {
        Ok(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    conformance::suite!(std::sync::Arc::new(NoLiveTier::new(Lanes::default())));
}
