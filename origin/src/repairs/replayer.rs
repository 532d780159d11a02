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
use crate::stores::mysql::{Purpose, Sql};
use crate::stores::redis::Copies;
use crate::stores::{Reported, StoreResult, Stores, format};

const LANES_PER_ROUND: usize = 16;
const ROWS_PER_ROUND: usize = 64;

pub struct Replayer {
    pub stores: Stores,
    pub totals: Arc<Totals>,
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
    pub async fn run(self) {
        let mut due = self.stores.behind.due.subscribe();
        while due.changed().await.is_ok() {
            let mut lanes = due.borrow_and_update().clone();
            lanes.retain(|lane| self.stores.redis.is_up(*lane));
            fastrand::shuffle(&mut lanes);
            // Lanes that have more go to the back of the line, until the next look brings a new list.
            while !lanes.is_empty() && !due.has_changed().unwrap_or(true) {
                let round: Vec<_> = lanes.drain(..lanes.len().min(LANES_PER_ROUND)).collect();
                lanes.extend(self.replay(&round).await.reported("replaying repairs").unwrap_or_default());
            }
        }
    }

    /// Returns the lanes that may have more.
    async fn replay(&self, lanes: &[Lane]) -> StoreResult<Vec<Lane>> {
        let rows_per_lane = ROWS_PER_ROUND / lanes.len();
        let mut select = Sql::default();
        select.list(" UNION ALL ", lanes, |sql, lane| {
            sql.push("(SELECT lane,number,body FROM repairs WHERE due_at <= NOW(6) AND lane=").push(*lane);
            sql.push(" ORDER BY due_at LIMIT ").push(rows_per_lane).push(")")
        });
        let database = &self.stores.database;
        let rows = database.query(Purpose::Background, &select, |mut row| {
            Ok((row.take::<Lane>()?, row.take::<u64>()?, format::decode_all::<Repair>(&row.take::<Vec<u8>>()?)?))
        });

        let (mut numbers, mut repairs) = (BTreeMap::<Lane, Vec<u64>>::new(), Vec::new());
        for (lane, number, body) in rows.await? {
            numbers.entry(lane).or_default().push(number);
            repairs.extend(body.into_iter().map(|repair| (lane, repair)));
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
        if !settled.is_empty() {
            finish.push("DELETE FROM repairs WHERE number IN ").tuple(settled.iter().copied()).push(";");
        }
        if !unconfirmed.is_empty() {
            finish.push("UPDATE repairs SET due_at=NOW(6) + INTERVAL 1 SECOND WHERE number IN ");
            finish.tuple(unconfirmed.iter().copied()).push(";");
        }
        if settled.len() + unconfirmed.len() > 0 {
            database.transact(Purpose::Background, &finish).await?;
            self.retired.inc_by(settled.len() as u64);
        }
        numbers.retain(|lane, rows| rows.len() == rows_per_lane && progress.get(lane) != Some(&Progress::Failed));
        Ok(numbers.into_keys().collect())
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
