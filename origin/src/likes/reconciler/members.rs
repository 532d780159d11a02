//! Redis against MySQL, lane by lane and in pages, so that memory stays flat.
//!
//! Under live traffic either side may be ahead of the other. So a difference is only a suspicion, and counts once it
//! has outlasted everything that was in flight when it was seen.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use seawall_shared::ids::{Subject, User};
use seawall_shared::keys::{Lane, SubjectKey};
use seawall_shared::register::Register;

use super::{Reconciler, Report};
use crate::likes::lanes::{self, Head};
use crate::likes::tables::{self, Merging};
use crate::likes::{Change, LaneChanges, SubjectLane, fold, outbox};
use crate::repairs;
use crate::stores::mysql::Purpose;
use crate::stores::redis::{Call, Redis, script};
use crate::stores::{StoreResult, Stores};
use crate::support::clock;

script!(HEAD, "allow-oom", "head.lua");
script!(SMALL_LANE, "allow-oom", "small_lane.lua");

/// A lane with at most this many members is read whole, together with others.
const SMALL_MEMBERS: u64 = 256;
const SMALL_LANES_AT_ONCE: usize = 64;
const PAGE_ROWS: usize = 1_000;
const SUSPECTS_PER_ROUND: usize = 2_000;
const SETTLE_PATIENCE: Duration = Duration::from_secs(120);
/// A tombstone may come of age while it is a suspect, and it does so by MySQL's clock.
const EXPIRY_MARGIN: Duration = Duration::from_secs(600);

/// A register that one side had and the other lacked.
struct Suspect {
    subject: Subject,
    change: Change,
    seen_in_redis: bool,
}

struct Pass<'a> {
    stores: &'a Stores,
    dry_run: bool,
    tombstone_ttl: Duration,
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
    let mut pass = Pass { stores, dry_run, tombstone_ttl: reconciler.tombstone_ttl, suspects: Vec::new(), report };
    let heads = lanes::heads(&stores.redis, &subjects.iter().collect::<Vec<_>>()).await;
    let places = subjects.iter().flat_map(|subject| stores.redis.keys.lanes().map(move |lane| (subject, lane)));
    let mut loaded = Vec::new();
    for ((subject, lane), head) in places.zip(heads) {
        if let Head::Loaded(_) = head? {
            loaded.push((subject.clone(), lane));
        }
    }
    for lanes in loaded.chunks(SMALL_LANES_AT_ONCE) {
        for (subject, lane) in pass.compare_small(lanes).await? {
            pass.walk_redis(subject, *lane).await?;
            pass.walk_database(subject, *lane).await?;
        }
    }
    pass.settle().await
}

impl Pass<'_> {
    /// Takes one round trip to each side. Returns the lanes that are too large for that.
    async fn compare_small<'l>(&mut self, lanes: &'l [SubjectLane]) -> StoreResult<Vec<&'l SubjectLane>> {
        let Stores { redis, database, .. } = self.stores;
        let lanes: Vec<_> = lanes.iter().collect();
        let mut stored = tables::small_lanes(database, Purpose::Background, &lanes, SMALL_MEMBERS).await?;
        let (small, mut large): (Vec<_>, Vec<_>) =
            lanes.into_iter().partition(|key| stored.get(key).is_none_or(|size| size.members <= SMALL_MEMBERS));
        let calls = small.iter().map(|(subject, lane)| {
            SMALL_LANE.call(*lane, &lanes::keys_of(&redis.keys, subject, *lane)).arg(SMALL_MEMBERS).arg(!self.dry_run)
        });
        let replies = redis.run::<Option<(i64, i64, Vec<(String, u64)>)>>(calls.collect()).await;

        for (key @ (subject, lane), reply) in small.into_iter().zip(replies) {
            let Some((counted, likes, members)) = reply? else {
                large.push(key);
                continue;
            };
            self.compare_head(subject, *lane, counted, likes);
            let mut members: HashMap<_, _> = members.into_iter().filter_map(read_member).collect();
            for row in stored.remove(key).unwrap_or_default().rows {
                match members.remove(&row.user) {
                    Some(member) if member > row.register => {
                        self.compare(subject, in_redis(row.user, member), Some(row.register), true).await?
                    }
                    member => self.compare(subject, row, member, false).await?,
                }
            }
            for (user, member) in members {
                self.compare(subject, in_redis(user, member), None, true).await?;
            }
        }
        Ok(large)
    }

    /// Counts the members against the head, and looks each up in MySQL.
    async fn walk_redis(&mut self, subject: &Subject, lane: Lane) -> StoreResult<()> {
        let Stores { redis, database, .. } = self.stores;
        let Some((version, counted)) = head(redis, subject, lane, None).await? else { return Ok(()) };
        let mut likes = 0;
        for shard in redis.keys.shards(lane) {
            let (key, mut seen, mut next) = (redis.keys.members(subject, shard), HashSet::default(), Some(0));
            while let Some(cursor) = next {
                let scan = Call::new(lane, "HSCAN").arg(&key).arg(cursor).arg("COUNT").arg(PAGE_ROWS);
                let (cursor, members): (u64, Vec<(String, u64)>) = redis.run_one(scan).await?;
                next = (cursor != 0).then_some(cursor);
                // A scan may return a member twice.
                let members = members.into_iter().filter(|(key, _)| seen.insert(key.clone()));
                let found: Vec<_> = members.filter_map(read_member).collect();
                likes += found.iter().filter(|(_, register)| register.liked()).count() as i64;

                let pairs: Vec<_> = found.iter().map(|(user, _)| (subject.clone(), user.clone())).collect();
                let stored = tables::registers(database, Purpose::Background, &redis.keys, &pairs).await?;
                for ((user, register), stored) in found.into_iter().zip(stored) {
                    self.compare(subject, in_redis(user, register), stored, true).await?;
                }
            }
        }

        let mend = (likes != counted && !self.dry_run).then_some((version.as_str(), likes));
        if head(redis, subject, lane, mend).await?.is_none_or(|(now, _)| now != version) {
            self.report.busy += 1;
        } else {
            self.compare_head(subject, lane, counted, likes);
        }
        Ok(())
    }

    fn compare_head(&mut self, subject: &Subject, lane: Lane, counted: i64, likes: i64) {
        if likes != counted {
            tracing::warn!(%subject.ns, %subject.id, lane, counted, likes, "a head differs from its members");
            self.report.repaired += 1;
        }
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
        if Some(change.register) > other && !self.is_expiring(change.register, other) {
            self.suspects.push(Suspect { subject: subject.clone(), change, seen_in_redis });
        }
        if self.suspects.len() >= SUSPECTS_PER_ROUND {
            self.settle().await?;
        }
        Ok(())
    }

    /// An old tombstone leaves one side before the other.
    fn is_expiring(&self, register: Register, other: Option<Register>) -> bool {
        let age = Duration::from_micros(clock::now_us().saturating_sub(register.version()));
        other.is_none() && !register.liked() && age + EXPIRY_MARGIN >= self.tombstone_ttl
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
            // A register that has been replaced since is of no interest: its successor travels by itself.
            let lacks = match seen_in_redis {
                true => stored < seen && member.register == seen,
                false => member.loaded && member.register < seen && stored == seen,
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

fn read_member((key, stamp): (String, u64)) -> Option<(User, Register)> {
    Some((User::from_key(&key).ok()?, Register::from_stamp(stamp)))
}

/// Redis does not keep when a like was made, so its version stands in.
fn in_redis(user: User, register: Register) -> Change {
    Change { user, register, at_us: register.version() }
}

async fn head(
    redis: &Redis,
    subject: &Subject,
    lane: Lane,
    mend: Option<(&str, i64)>,
) -> StoreResult<Option<(String, i64)>> {
    redis.run_one(HEAD.call(lane, &[redis.keys.of_subject(SubjectKey::Head, lane, subject)]).arg(mend)).await
}
