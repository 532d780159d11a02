//! Replays repairs into the LiveTier. Every origin does, without a lock, since replaying twice is harmless.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use prometheus_client::metrics::counter::Counter;
use seawall_shared::lanes::Lane;
use tokio::sync::watch;

use crate::cache::TieredCache;
use crate::counts::Publisher;
use crate::ledger::{Ledger, Queue, filter_by_stored, read_rows};
use crate::live::{LiveUpkeep, Replication};
use crate::model::{Repair, fold};
use crate::support::{Reported, StoreResult, grouped};

const LANES_PER_ROUND: usize = 16;
/// A round costs the same trips to both stores, however little it holds, and a row may hold one like or hundreds.
/// So it takes as many rows as make about these bytes, within the two bounds below.
const BYTES_PER_ROUND: usize = 128 << 10;
const FEWEST_ROWS: usize = 64;
const MOST_ROWS: usize = 1_024;

pub struct Replayer {
    pub ledger: Arc<dyn Ledger>,
    pub live: Arc<dyn LiveUpkeep>,
    pub publisher: Arc<Publisher>,
    pub items: TieredCache,
    pub retired: Counter,
}

/// How a lane's replay went. The worst of its calls decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    Settled,
    /// The primary has it, so readers are served right; it is replayed again until a replica confirms.
    Unconfirmed,
    Failed,
}

impl Replayer {
    /// `due` brings the lanes that have repairs due.
    pub async fn run(self, mut due: watch::Receiver<Vec<Lane>>) {
        let mut rows_wanted = FEWEST_ROWS;
        while due.changed().await.is_ok() {
            let mut lanes = due.borrow_and_update().clone();
            lanes.retain(|lane| self.live.is_up(*lane));
            fastrand::shuffle(&mut lanes);
            // Lanes that have more go to the back of the line, until the next look brings a new list.
            while !lanes.is_empty() && !due.has_changed().unwrap_or(true) {
                let round: Vec<_> = lanes.drain(..lanes.len().min(LANES_PER_ROUND)).collect();
                let more = self.replay(&round, &mut rows_wanted).await;
                lanes.extend(more.reported("replaying repairs").unwrap_or_default());
            }
            if lanes.is_empty() {
                rows_wanted = FEWEST_ROWS;
            }
        }
    }

    /// Returns the lanes that may have more, and sets how many rows the next round asks for.
    async fn replay(&self, lanes: &[Lane], rows_wanted: &mut usize) -> StoreResult<Vec<Lane>> {
        let rows_per_lane = *rows_wanted / lanes.len();
        let mut rows = self.ledger.due(Queue::Repairs, lanes, rows_per_lane).await?;
        let bytes: usize = rows.iter().map(|row| row.records.len()).sum();
        *rows_wanted = (BYTES_PER_ROUND * rows.len() / bytes.max(1)).clamp(FEWEST_ROWS, MOST_ROWS);
        let mut unfinished = grouped(rows.iter().map(|row| (row.lane, ())));
        unfinished.retain(|_, rows| rows.len() == rows_per_lane);

        let (mut taken, mut repairs) = (Vec::new(), Vec::new());
        rows.truncate(*rows_wanted);
        for ((lane, number), records) in read_rows(&*self.ledger, Queue::Repairs, rows).await? {
            taken.push((lane, number));
            repairs.extend(records.into_iter().map(|repair| (lane, repair)));
        }
        let progress = self.apply(repairs).await;
        let with =
            |wanted| Vec::from_iter(taken.iter().copied().filter(|(lane, _)| progress.get(lane) == Some(&wanted)));
        let (settled, unconfirmed) = (with(Progress::Settled), with(Progress::Unconfirmed));
        if settled.len() + unconfirmed.len() > 0 {
            self.ledger.finish(Queue::Repairs, &settled, &unconfirmed).await?;
            self.retired.inc_by(settled.len() as u64);
        }
        Ok(unfinished.into_keys().filter(|lane| progress.get(lane) != Some(&Progress::Failed)).collect())
    }

    async fn apply(&self, repairs: Vec<(Lane, Repair)>) -> BTreeMap<Lane, Progress> {
        let (mut groups, mut totals, mut items, mut flushes) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut removals = Vec::new();
        for (lane, repair) in repairs {
            match repair {
                Repair::Likes(group) => groups.push(group),
                Repair::Forget(group) => removals.push(group),
                Repair::Total(subject) => totals.push((lane, subject)),
                Repair::Item(subject) => items.push((lane, subject)),
                Repair::Flush(ns) => flushes.push((lane, ns)),
            }
        }
        let mut progress = BTreeMap::new();
        let mut note = |lane: Lane, result: StoreResult<Replication>| {
            let step = match result.reported("replaying a repair") {
                Ok(replication) if replication.is_settled() => Progress::Settled,
                Ok(_) => Progress::Unconfirmed,
                Err(_) => Progress::Failed,
            };
            progress.entry(lane).and_modify(|worst: &mut Progress| *worst = step.max(*worst)).or_insert(step);
        };

        let groups = fold(groups);
        let merged = self.live.merge(&groups).await;
        // Whatever of this fails is left to the publisher, and so holds no lane up while another is away.
        self.publisher.publish(&Vec::from_iter(groups.iter().map(|group| (&group.subject, group.lane)))).await;
        groups.iter().zip(merged).for_each(|(group, result)| note(group.lane, result));
        removals.iter().zip(self.live.forget(&removals).await).for_each(|(group, result)| note(group.lane, result));
        // A circle of merges can bring removed likes back. A removal is no merge, so it must not be the last word on them.
        match filter_by_stored(&*self.ledger, &removals, |change, stored| stored == Some(change.register)).await {
            Ok(back) => {
                back.iter().zip(self.live.merge(&back).await).for_each(|(group, result)| note(group.lane, result))
            }
            Err(error) => removals.iter().for_each(|group| note(group.lane, Err(error.clone()))),
        }
        let (lanes, totals): (Vec<_>, Vec<_>) = BTreeSet::from_iter(totals).into_iter().unzip();
        for (lane, result) in lanes.into_iter().zip(self.publisher.outdate(&totals).await) {
            // After a failover the totals are made anew, so this needs no replica.
            note(lane, result.map(|()| Replication::NoReplica));
        }
        let (lanes, items): (Vec<_>, Vec<_>) = BTreeSet::from_iter(items).into_iter().unzip();
        for (lane, result) in lanes.into_iter().zip(self.items.invalidate_many(&items).await) {
            note(lane, result);
        }
        for ((lane, _), result) in flushes.iter().zip(self.items.flush_lanes(&flushes).await) {
            note(*lane, result);
        }
        progress
    }
}
