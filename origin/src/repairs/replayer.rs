//! Replays repairs into Redis. Every origin does, without a lock, since replaying twice is harmless.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use seawall_shared::keys::Lane;

use super::journal::{Repair, record};
use crate::cache::TieredCache;
use crate::counts::Totals;
use crate::likes::{self, lanes};
use crate::stores::mysql::{Purpose, Sql, sql};
use crate::stores::redis::Copies;
use crate::stores::{Reported, StoreResult, Stores, format};
use crate::support::grouped;

const LANES_PER_ROUND: usize = 16;
/// A round costs the same trips to both stores, however little it holds, and a row may hold one like or hundreds.
/// So it takes as many rows as make about these bytes, within the two bounds below.
const BYTES_PER_ROUND: usize = 128 << 10;
const FEWEST_ROWS: usize = 64;
const MOST_ROWS: usize = 1_024;

pub struct Replayer {
    pub stores: Stores,
    pub totals: Arc<Totals>,
    pub items: TieredCache,
    pub retired: Counter,
}

struct Row {
    lane: Lane,
    number: u64,
    body: Vec<u8>,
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
    pub async fn run(self) {
        let (mut due, mut rows_wanted) = (self.stores.behind.due.subscribe(), FEWEST_ROWS);
        while due.changed().await.is_ok() {
            let mut lanes = due.borrow_and_update().clone();
            lanes.retain(|lane| self.stores.redis.is_up(*lane));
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

    async fn oldest(&self, lanes: &[Lane], rows_per_lane: usize) -> StoreResult<Vec<Row>> {
        let mut select = Sql::default();
        select.list(" UNION ALL ", lanes, |sql, lane| {
            sql.push("(SELECT lane,number,body FROM repairs WHERE due_at <= NOW(6) AND lane=").push(*lane);
            sql.push(" ORDER BY due_at LIMIT ").push(rows_per_lane).push(")")
        });
        let rows = self.stores.database.query(Purpose::Background, &select, |mut row| {
            Ok(Row { lane: row.take()?, number: row.take()?, body: row.take()? })
        });
        rows.await
    }

    /// Returns the lanes that may have more, and sets how many rows the next round asks for.
    async fn replay(&self, lanes: &[Lane], rows_wanted: &mut usize) -> StoreResult<Vec<Lane>> {
        let rows_per_lane = *rows_wanted / lanes.len();
        let rows = self.oldest(lanes, rows_per_lane).await?;
        let bytes: usize = rows.iter().map(|row| row.body.len()).sum();
        *rows_wanted = (BYTES_PER_ROUND * rows.len() / bytes.max(1)).clamp(FEWEST_ROWS, MOST_ROWS);
        let mut unfinished = grouped(rows.iter().map(|row| (row.lane, ())));
        unfinished.retain(|_, rows| rows.len() == rows_per_lane);

        let (mut numbers, mut repairs) = (BTreeMap::<Lane, Vec<u64>>::new(), Vec::new());
        for Row { lane, number, body } in rows.into_iter().take(*rows_wanted) {
            // A row that a later release wrote stays, and holds up no other lane.
            let Ok(decoded) = format::decode_all::<Repair>(&body).reported("reading a repair") else {
                unfinished.remove(&lane);
                continue;
            };
            numbers.entry(lane).or_default().push(number);
            repairs.extend(decoded.into_iter().map(|repair| (lane, repair)));
        }
        let mut finish = Sql::default();
        let progress = self.apply(repairs, &mut finish).await;

        let with = |wanted: Progress| -> Vec<u64> {
            numbers
                .iter()
                .filter(|(lane, _)| progress.get(lane) == Some(&wanted))
                .flat_map(|(_, rows)| rows)
                .copied()
                .collect()
        };
        let (settled, unconfirmed) = (with(Progress::Settled), with(Progress::Unconfirmed));
        finish.delete_by_key(("repairs", "number"), &settled.iter().map(|number| sql!(*number)).collect::<Vec<_>>());
        if !unconfirmed.is_empty() {
            finish.push("UPDATE repairs SET due_at=NOW(6) + INTERVAL 1 SECOND WHERE number IN ");
            finish.tuple(unconfirmed.iter().copied()).push(";");
        }
        if settled.len() + unconfirmed.len() > 0 {
            self.stores.database.transact(Purpose::Background, &finish).await?;
            self.retired.inc_by(settled.len() as u64);
        }
        Ok(unfinished.into_keys().filter(|lane| progress.get(lane) != Some(&Progress::Failed)).collect())
    }

    /// Adds to `finish` the repairs that these give rise to.
    async fn apply(&self, repairs: Vec<(Lane, Repair)>, finish: &mut Sql) -> BTreeMap<Lane, Progress> {
        let redis = &self.stores.redis;
        let (mut groups, mut totals, mut items, mut flushes) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (lane, repair) in repairs {
            match repair {
                Repair::Likes(group) => groups.push(group),
                Repair::Total(subject) => totals.push(subject),
                Repair::Item(subject) => items.push(subject),
                Repair::Flush(ns) => flushes.push((lane, ns)),
            }
        }
        let mut progress = BTreeMap::new();
        let mut note = |lane: Lane, result: StoreResult<Copies>| {
            let step = match result.reported("replaying a repair") {
                Ok(copies) if copies.is_settled() => Progress::Settled,
                Ok(_) => Progress::Unconfirmed,
                Err(_) => Progress::Failed,
            };
            progress.entry(lane).and_modify(|worst: &mut Progress| *worst = step.max(*worst)).or_insert(step);
        };

        let groups = likes::fold(groups);
        let mut merged = Vec::new();
        for (group, result) in groups.iter().zip(lanes::merge(redis, &groups).await) {
            if result.is_ok() {
                merged.push(group.subject.clone());
            }
            note(group.lane, result);
        }
        // A total lives in another lane, whose outage must not hold this one's repairs back.
        record(finish, Duration::ZERO, self.totals.refresh_or_repair(merged).await);

        totals.sort();
        totals.dedup();
        for (subject, result) in totals.iter().zip(self.totals.refresh(&totals).await) {
            note(redis.keys.home_of(subject), result);
        }
        items.sort();
        items.dedup();
        for (subject, result) in items.iter().zip(self.items.invalidate_many(&items).await) {
            note(redis.keys.home_of(subject), result);
        }
        for ((lane, _), result) in flushes.iter().zip(self.items.flush_lanes(&flushes).await) {
            note(*lane, result);
        }
        progress
    }
}
