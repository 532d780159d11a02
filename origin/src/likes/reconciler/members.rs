//! Redis against MySQL, lane by lane and in pages, so that memory stays flat.
//!
//! Under live traffic either side may be ahead of the other. So a difference is only a suspicion, and counts once it
//! has outlasted everything that was in flight when it was seen.

use std::time::Duration;

use foldhash::HashSet;
use seawall_shared::ids::{Subject, User};
use seawall_shared::keys::{Lane, SubjectKey};
use seawall_shared::register::Register;

use super::{Reconciler, Report};
use crate::likes::lanes::{self, Head};
use crate::likes::tables::{self, Merging};
use crate::likes::{Change, LaneChanges, fold, outbox};
use crate::repairs;
use crate::stores::mysql::Purpose;
use crate::stores::redis::{Call, Redis, script};
use crate::stores::{StoreResult, Stores};
use crate::support::clock;

script!(HEAD, "allow-oom", "head.lua");

const PAGE_ROWS: usize = 1_000;
const SUSPECTS_PER_ROUND: usize = 2_000;
const SETTLE_PATIENCE: Duration = Duration::from_secs(120);

/// A register that one side had and the other lacked.
struct Suspect {
    subject: Subject,
    change: Change,
    seen_in_redis: bool,
}

struct Pass<'a> {
    stores: &'a Stores,
    dry_run: bool,
    /// Older tombstones may be expiring, one side before the other.
    horizon_us: u64,
    suspects: Vec<Suspect>,
    report: &'a mut Report,
}

pub async fn check(
    reconciler: &Reconciler,
    subjects: &[Subject],
    dry_run: bool,
    report: &mut Report,
) -> StoreResult<()> {
    let stores = &reconciler.stores;
    let horizon_us = clock::now_us().saturating_sub(reconciler.tombstone_ttl.as_micros() as u64);
    let mut pass = Pass { stores, dry_run, horizon_us, suspects: Vec::new(), report };
    let heads = lanes::heads(&stores.redis, &subjects.iter().collect::<Vec<_>>()).await;
    let places = subjects.iter().flat_map(|subject| stores.redis.keys.lanes().map(move |lane| (subject, lane)));
    for ((subject, lane), head) in places.collect::<Vec<_>>().into_iter().zip(heads) {
        if let Head::Loaded(_) = head? {
            pass.walk_redis(subject, lane).await?;
            pass.walk_database(subject, lane).await?;
        }
    }
    pass.settle().await
}

impl Pass<'_> {
    /// Counts the members against the head, and looks each up in MySQL.
    async fn walk_redis(&mut self, subject: &Subject, lane: Lane) -> StoreResult<()> {
        let Stores { redis, database, .. } = self.stores;
        let Some((version, counted)) = head(redis, subject, lane, None).await? else { return Ok(()) };
        let mut likes = 0;
        let mut scans: Vec<_> = redis
            .keys
            .shards(lane)
            .map(|shard| Scan { key: redis.keys.members(subject, shard), cursor: 0, seen: HashSet::default() })
            .collect();
        // The first round takes a little of every shard, which finishes a small lane. After it, one at a time.
        let (mut at_once, mut rows_each) = (scans.len(), 16);
        while !scans.is_empty() {
            let round = scans.split_off(scans.len() - at_once);
            let calls = round
                .iter()
                .map(|scan| Call::new(lane, "HSCAN").arg(&scan.key).arg(scan.cursor).arg("COUNT").arg(rows_each));
            let replies = redis.run::<(u64, Vec<(String, u64)>)>(calls.collect()).await;
            let mut found = Vec::new();
            for (mut scan, reply) in round.into_iter().zip(replies) {
                let (cursor, members) = reply?;
                // A scan may return a member twice.
                let members = members.into_iter().filter(|(key, _)| scan.seen.insert(key.clone()));
                found.extend(
                    members.filter_map(|(key, stamp)| Some((User::from_key(&key).ok()?, Register::from_stamp(stamp)))),
                );
                scans.extend((cursor != 0).then_some(Scan { cursor, ..scan }));
            }
            (at_once, rows_each) = (1, PAGE_ROWS);

            likes += found.iter().filter(|(_, register)| register.liked()).count() as i64;
            for found in found.chunks(PAGE_ROWS) {
                let pairs: Vec<_> = found.iter().map(|(user, _)| (subject.clone(), user.clone())).collect();
                let stored = tables::registers(database, Purpose::Background, &redis.keys, &pairs).await?;
                for ((user, register), stored) in found.iter().cloned().zip(stored) {
                    self.compare(subject, Change { user, register, at_us: register.version() }, stored, true).await?;
                }
            }
        }

        let mend = (likes != counted && !self.dry_run).then_some((version.as_str(), likes));
        if head(redis, subject, lane, mend).await?.is_none_or(|(now, _)| now != version) {
            self.report.busy += 1;
        } else if likes != counted {
            tracing::warn!(%subject.ns, %subject.id, lane, counted, likes, "a head differs from its members");
            self.report.repaired += 1;
        }
        Ok(())
    }

    async fn walk_database(&mut self, subject: &Subject, lane: Lane) -> StoreResult<()> {
        let Stores { redis, database, .. } = self.stores;
        let mut after = None;
        loop {
            let rows = tables::page(database, subject, lane, after.as_ref(), PAGE_ROWS).await?;
            after = rows.get(PAGE_ROWS - 1).map(|last| last.user.clone());
            let pairs: Vec<_> = rows.iter().map(|row| (subject.clone(), row.user.clone())).collect();
            for (member, row) in lanes::members(redis, &pairs).await.into_iter().zip(rows) {
                let member = member?;
                if member.loaded {
                    self.compare(subject, row, member.register, false).await?;
                }
            }
            if after.is_none() {
                return Ok(());
            }
        }
    }

    async fn compare(
        &mut self,
        subject: &Subject,
        change: Change,
        other: Option<Register>,
        seen_in_redis: bool,
    ) -> StoreResult<()> {
        let is_expiring = other.is_none() && !change.register.liked() && change.register.version() < self.horizon_us;
        if Some(change.register) > other && !is_expiring {
            self.suspects.push(Suspect { subject: subject.clone(), change, seen_in_redis });
        }
        if self.suspects.len() >= SUSPECTS_PER_ROUND {
            self.settle().await?;
        }
        Ok(())
    }

    /// Waits for what is in flight, looks again, and merges what still lacks into both sides.
    async fn settle(&mut self) -> StoreResult<()> {
        let Stores { redis, database, .. } = self.stores;
        let suspects = std::mem::take(&mut self.suspects);
        if suspects.is_empty() {
            return Ok(());
        }
        outbox::drained(self.stores, &redis.keys.lanes().collect::<Vec<_>>(), SETTLE_PATIENCE).await?;
        repairs::replayed(database, SETTLE_PATIENCE).await?;

        let pairs: Vec<_> =
            suspects.iter().map(|suspect| (suspect.subject.clone(), suspect.change.user.clone())).collect();
        let members = lanes::members(redis, &pairs).await;
        let stored = tables::registers(database, Purpose::Background, &redis.keys, &pairs).await?;
        let mut drifted = Vec::new();
        for ((Suspect { subject, change, seen_in_redis }, member), stored) in
            suspects.into_iter().zip(members).zip(stored)
        {
            let (member, seen) = (member?, Some(change.register));
            let lacks = match seen_in_redis {
                true => stored < seen && member.register >= seen,
                false => member.loaded && member.register < seen && stored >= seen,
            };
            if lacks {
                drifted.push(LaneChanges {
                    subject,
                    lane: redis.keys.lane_of_user(&change.user),
                    changes: vec![change],
                });
            }
        }
        self.report.repaired += drifted.len() as u64;
        let drifted = fold(drifted);
        for LaneChanges { subject, lane, changes } in &drifted {
            tracing::warn!(%subject.ns, %subject.id, lane, members = changes.len(), "Redis and MySQL differ");
        }
        if !self.dry_run {
            tables::merge(database, &drifted, Merging::in_background(true)).await?;
            lanes::merge(redis, &drifted).await;
        }
        Ok(())
    }
}

struct Scan {
    key: String,
    cursor: u64,
    seen: HashSet<String>,
}

async fn head(
    redis: &Redis,
    subject: &Subject,
    lane: Lane,
    mend: Option<(&str, i64)>,
) -> StoreResult<Option<(String, i64)>> {
    redis.run_one(HEAD.call(lane, &[redis.keys.of_subject(SubjectKey::Head, lane, subject)]).arg(mend)).await
}
