//! Drains the outboxes into Kafka, where there is one that takes them, and otherwise into the Ledger.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use prometheus_client::metrics::counter::Counter;
use seawall_shared::lanes::Lane;

use crate::commit::{Cause, Committer};
use crate::events::EventTopic;
use crate::ledger::{Hints, Queue, QueueTables};
use crate::live::{Keeper, Lease, Outboxes, Replication};
use crate::model::{SliceChanges, fold};
use crate::support::{Reported, StoreResult};

/// MySQL gives a transaction one core, so the lanes are dealt out to this many loops.
const SHARES: usize = 2;
/// With a backlog a batch takes only this many lanes, which leaves the rest to other origins.
const LEAST_WIDTH: usize = 16;
const OPERATIONS_PER_BATCH: usize = 8_192;
/// Until there is a backlog, this pause lets likes gather into one transaction.
const PAUSE: Duration = Duration::from_millis(100);
/// Each lane in a batch costs some calls and a row of roll-ups, so the more there were, the longer likes gather.
const PAUSE_PER_LANE: Duration = Duration::from_millis(4);
const MOST_PAUSE: Duration = Duration::from_millis(400);
/// A frozen or dead origin holds a lane back for this long.
const LEASE: Duration = Duration::from_secs(4);

pub struct Relay {
    pub outboxes: Arc<dyn Outboxes>,
    pub ledger: Arc<dyn QueueTables>,
    pub topic: Option<Arc<dyn EventTopic>>,
    pub committer: Arc<Committer>,
    pub relayed: Counter,
    pub produced: Counter,
}

impl Relay {
    pub async fn run(self) {
        let lanes = || self.outboxes.lanes().all();
        join_all((0..SHARES).map(|share| self.relay(lanes().skip(share).step_by(SHARES).collect()))).await;
    }

    async fn relay(&self, share: Vec<Lane>) {
        let mut width = LEAST_WIDTH;
        loop {
            let mut leased = 0;
            if !self.relay_batch(&share, &mut width, &mut leased).await {
                tokio::time::sleep((PAUSE_PER_LANE * leased as u32).clamp(PAUSE, MOST_PAUSE)).await;
            }
        }
    }

    /// Takes from up to `width` lanes, and sets that for the next batch. Returns whether more is waiting.
    async fn relay_batch(&self, share: &[Lane], width: &mut usize, leased: &mut usize) -> bool {
        let is_ledger_up = self.ledger.breaker().is_up();
        let topic = self.topic.as_deref().filter(|topic| topic.takes_events(is_ledger_up));
        if topic.is_none() && !is_ledger_up {
            return false;
        }
        let waiting = self.outboxes.waiting(share).await;
        let lanes = fastrand::choose_multiple(waiting.iter().copied(), waiting.len().min(*width));
        let operations =
            if topic.is_some() { OPERATIONS_PER_BATCH } else { OPERATIONS_PER_BATCH.min(self.committer.pace.limit()) };
        let operations_each = operations.div_ceil(lanes.len().max(1));
        let (leases, groups) = self.outboxes.take(&lanes, operations_each, LEASE).await;
        *leased = leases.len();
        if leases.is_empty() {
            return false;
        }
        let taken: usize = leases.iter().map(|lease| lease.operations).sum();
        // As many as would half fill a batch, so that more lanes do not mean more and smaller transactions.
        *width = LEAST_WIDTH.max(leases.len() * operations / (2 * taken).max(1));
        let groups = fold(groups);
        // Every step of the work has a time limit, so this cannot keep a lease for a relay that is getting nowhere.
        let renew = async {
            loop {
                tokio::time::sleep(LEASE / 4).await;
                self.outboxes.renew(&leases, LEASE).await;
            }
        };
        let keeper = tokio::select! {
            biased;
            keeper = self.hand_over(topic, &leases, &groups) => keeper.reported("relaying likes").ok(),
            never = renew => never,
        };
        let held = self.outboxes.release(&leases, keeper).await;
        if keeper.is_none() {
            return false;
        }
        self.relayed.inc_by(taken as u64);

        // Redis may have been wiped, and a subject loaded from the Ledger just before this batch got there.
        let lost: Vec<_> = leases.iter().zip(held).filter(|(_, held)| !held).map(|(lease, _)| lease.lane).collect();
        if !lost.is_empty() && keeper == Some(Keeper::Ledger) {
            let groups = groups.iter().filter(|group| lost.contains(&group.lane));
            _ = self.committer.repair(groups).await.reported("recording repairs");
        }
        waiting.len() > lanes.len() || leases.iter().any(|lease| lease.operations >= operations_each)
    }

    /// Does all that must be done before the entries may be trimmed.
    async fn hand_over(
        &self,
        topic: Option<&dyn EventTopic>,
        leases: &[Lease],
        groups: &[SliceChanges],
    ) -> StoreResult<Keeper> {
        let unreadable = leases
            .iter()
            .flat_map(|lease| lease.unreadable.iter().map(|entry| Queue::StuckLikes.unreadable(lease.lane, entry)));
        let unreadable: Vec<_> = unreadable.collect();
        if !unreadable.is_empty() {
            tracing::warn!(entries = unreadable.len(), "setting aside outbox entries that this release cannot read");
            self.ledger.enqueue(Queue::Unreadable, &unreadable).await?;
        }
        if let Some(topic) = topic
            && topic.produce(groups).await.reported("producing events").is_ok()
        {
            self.produced.inc_by(groups.iter().map(|group| group.changes.len() as u64).sum());
            return Ok(Keeper::Kafka);
        }
        // Lanes without a replica cost repairs and share their locks with callers, so the others go by themselves.
        let (replicated, bare): (Vec<_>, Vec<_>) =
            leases.iter().partition(|lease| lease.replication == Replication::Confirmed);
        if bare.is_empty() {
            self.commit(&replicated, groups, true).await?;
        } else {
            let (of_bare, others): (Vec<_>, Vec<_>) =
                groups.iter().cloned().partition(|group| bare.iter().any(|lease| lease.lane == group.lane));
            self.commit(&replicated, &others, true).await?;
            self.commit(&bare, &of_bare, false).await?;
        }
        Ok(Keeper::Ledger)
    }

    async fn commit(&self, leases: &[&Lease], groups: &[SliceChanges], is_replicated: bool) -> StoreResult<()> {
        let new_slices = leases.iter().flat_map(|lease| lease.new_subjects.iter().map(|it| (it.clone(), lease.lane)));
        let known_users = leases.iter().flat_map(|lease| lease.known_users.iter().cloned());
        let hints = Arc::new(Hints { new_slices: new_slices.collect(), known_users: known_users.collect() });
        self.committer.commit_or_set_aside(groups, Cause::Outbox { is_replicated, hints }).await
    }
}
