//! Drains the outboxes into Kafka, where there is one that takes them, and otherwise into MySQL.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use prometheus_client::metrics::counter::Counter;
use seawall_shared::keys::Lane;

use super::{Keeper, Lease, nonempty_lanes, release, take};
use crate::counts::Totals;
use crate::kafka::Kafka;
use crate::likes::tables::{self, Merging};
use crate::likes::{LaneChanges, fold};
use crate::repairs;
use crate::stores::mysql::{Purpose, Sql};
use crate::stores::redis::Copies;
use crate::stores::{Reported, StoreResult, Stores};

/// MySQL gives a transaction one core, so the lanes are dealt out to this many loops.
const SHARES: usize = 2;
const LANES_PER_BATCH: usize = 16;
const OPERATIONS_PER_BATCH: usize = 8_192;
/// Until there is a backlog, this pause lets likes gather into one transaction.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Relay {
    pub stores: Stores,
    pub totals: Arc<Totals>,
    pub relayed: Counter,
    pub produced: Counter,
}

impl Relay {
    pub async fn run(self) {
        let lanes = || self.stores.redis.keys.lanes();
        join_all((0..SHARES).map(|share| self.relay(lanes().skip(share).step_by(SHARES).collect()))).await;
    }

    async fn relay(&self, share: Vec<Lane>) {
        loop {
            if !self.relay_batch(&share).await {
                tokio::time::sleep(PAUSE).await;
            }
        }
    }

    /// Returns whether more is waiting.
    async fn relay_batch(&self, share: &[Lane]) -> bool {
        let Stores { redis, database, .. } = &self.stores;
        let kafka = self.stores.kafka.as_deref().filter(|kafka| kafka.takes_events(&self.stores));
        if kafka.is_none() && !database.breaker.is_up() {
            return false;
        }
        let waiting = nonempty_lanes(redis, share).await;
        let lanes = fastrand::choose_multiple(waiting.iter().copied(), LANES_PER_BATCH);
        let operations_each = OPERATIONS_PER_BATCH / lanes.len().max(1);
        let (leases, groups) = take(redis, &lanes, operations_each).await;
        if leases.is_empty() {
            return false;
        }
        let groups = fold(groups);
        let keeper = self.hand_over(kafka, &leases, &groups).await.reported("relaying likes").ok();
        let held = release(redis, &leases, keeper).await;
        if keeper.is_none() {
            return false;
        }
        self.relayed.inc_by(leases.iter().map(|lease| lease.operations as u64).sum());

        // Redis may have been wiped, and a subject loaded from MySQL just before this batch got there.
        let lost: Vec<_> = leases.iter().zip(held).filter(|(_, held)| !held).map(|(lease, _)| lease.lane).collect();
        if !lost.is_empty() && keeper == Some(Keeper::Database) {
            let mut sql = Sql::default();
            repairs::record_likes(&mut sql, groups.iter().filter(|group| lost.contains(&group.lane)));
            _ = database.execute(Purpose::Background, &sql).await.reported("recording repairs");
        }
        waiting.len() > lanes.len() || leases.iter().any(|lease| lease.operations >= operations_each)
    }

    /// Does all that must be done before the entries may be trimmed.
    async fn hand_over(&self, kafka: Option<&Kafka>, leases: &[Lease], groups: &[LaneChanges]) -> StoreResult<Keeper> {
        if let Some(kafka) = kafka
            && kafka.produce(groups).await.reported("producing events").is_ok()
        {
            self.produced.inc_by(groups.iter().map(|group| group.changes.len() as u64).sum());
            self.totals.mark_changed(groups.iter().map(|group| &group.subject));
            return Ok(Keeper::Kafka);
        }
        self.store(leases, groups).await.map(|()| Keeper::Database)
    }

    async fn store(&self, leases: &[Lease], groups: &[LaneChanges]) -> StoreResult<()> {
        let database = &self.stores.database;
        // What no replica has, a failover could take from Redis after MySQL has committed it.
        let repair = leases.iter().any(|lease| lease.copies != Copies::Replicated);
        tables::merge(database, groups, Merging::in_background(repair)).await?;

        // The origin that took these likes may have died before it recomputed their totals.
        let failed = self.totals.refresh_or_repair(groups.iter().map(|group| group.subject.clone()).collect()).await;
        repairs::record_now(database, failed).await
    }
}
