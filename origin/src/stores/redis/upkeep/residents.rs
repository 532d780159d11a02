//! A lane's resident set, which names every head and total there that has no TTL.
//!
//! Each is listed once, when it stops expiring, and records its later uses in itself. So a like never moves anything in
//! the set. A list's score is no later than the last use of any that it names, and the sweeper lists again what it finds
//! in use. A list's first line is its kind:
//!
//! | Kind | Names |
//! |---|---|
//! | `head` | slices |
//! | `spilled` | one slice that has members outside its head |
//! | `total` | totals |

use std::time::Duration;

use redis::FromRedisValue;
use seawall_shared::ids::Subject;
use seawall_shared::keys::LaneKey;
use seawall_shared::lanes::Lane;

use crate::model::{TotalParts, format};
use crate::stores::redis::client::{Call, Redis, Scatter, script};
use crate::stores::redis::likes::head::StoredHead;
use crate::support::{StoreResult, clock, jittered_ms};

script!(IDLE, "no-writes", "../time.lua", "../outboxes/oldest.lua", "idle.lua");
script!(SWEEP_HEADS, "allow-oom", "../lists.lua", "../likes/head.lua", "sweep_heads.lua");
script!(SWEEP_TOTALS, "allow-oom", "../lists.lua", "../totals/parts.lua", "sweep_totals.lua");

const TOTAL_LIFE: Duration = Duration::from_secs(600);
/// A sweep that keeps finding slices in use ends after so many steps.
const MOST_STEPS: usize = 64;
const LISTS_PER_PAGE: usize = 64;

impl Redis {
    pub(super) async fn sweep_residents(&self, lane: Lane, idle: Duration, most: usize) -> StoreResult<usize> {
        let (keys, mut swept) = (self.lane_keys(lane, &[LaneKey::Outbox, LaneKey::OutboxState, LaneKey::Resident]), 0);
        for _ in 0..MOST_STEPS {
            let oldest = IDLE.call(lane, &keys).arg(clock::millis(idle)).arg(most - swept);
            let (cutoff_ms, lists): (i64, Vec<String>) = self.run_one(oldest).await?;
            let (mut calls, mut named) = (Vec::new(), swept);
            while let Some(list) = lists.get(calls.len()).filter(|_| named < most) {
                calls.push(self.sweep_list(lane, list, cutoff_ms)?);
                named += list.lines().count() - 1;
            }
            swept += self.run::<usize>(calls).await.into_iter().sum::<StoreResult<usize>>()?;
            if lists.is_empty() || swept >= most {
                break;
            }
        }
        Ok(swept)
    }

    /// The cursor is a score. What the sweeper lists again gets a later one, so the walk misses nothing that stays.
    pub(super) async fn residents_since(
        &self,
        lane: Lane,
        since_ms: u64,
        cursor: u64,
    ) -> StoreResult<(Vec<Subject>, Option<u64>)> {
        let up_to = |last: Option<u64>| {
            let range = Call::new(lane, "ZRANGE").arg(self.keys.of_lane(LaneKey::Resident, lane)).arg(cursor);
            range.arg(last.map_or("+inf".into(), |last| last.to_string())).arg(("BYSCORE", "WITHSCORES"))
        };
        let last: Vec<(String, f64)> = self.run_one(up_to(None).arg(("LIMIT", LISTS_PER_PAGE, 1))).await?;
        let last = last.first().map(|(_, score)| *score as u64);
        let (mut used, mut heads, mut totals) = (Vec::new(), Vec::new(), Vec::new());
        for (list, listed_ms) in self.run_one::<Vec<(String, f64)>>(up_to(last)).await? {
            match read_list(&list)? {
                (_, subjects) if listed_ms >= since_ms as f64 => used.extend(subjects),
                ("total", subjects) => totals.extend(subjects),
                (_, subjects) => heads.extend(subjects),
            }
        }
        let is_head_used = |head: StoredHead| head.used_ms >= since_ms;
        let is_total_used = |total: Vec<u8>| TotalParts::used_ms(&total) >= Some(since_ms);
        used.extend(self.filtered(lane, heads, Self::head_key, is_head_used).await?);
        used.extend(self.filtered(lane, totals, Self::total_key, is_total_used).await?);
        used.sort_unstable();
        used.dedup();
        Ok((used, last.map(|last| last + 1)))
    }

    fn sweep_list(&self, lane: Lane, list: &str, cutoff_ms: i64) -> StoreResult<Call> {
        let ((kind, subjects), mut keys) = (read_list(list)?, self.lane_keys(lane, &[LaneKey::Resident]));
        for subject in &subjects {
            match kind {
                "total" => keys.push(self.total_key(subject, lane)),
                "spilled" => keys.extend(self.slice_keys(subject, lane)),
                _ => keys.push(self.head_key(subject, lane)),
            }
        }
        let (script, life_ms) =
            if kind == "total" { (&SWEEP_TOTALS, Some(jittered_ms(TOTAL_LIFE))) } else { (&SWEEP_HEADS, None) };
        Ok(list.lines().skip(1).fold(script.call(lane, &keys).arg((list, cutoff_ms)), Call::arg).arg(life_ms))
    }

    /// The subjects whose keys of one kind exist and pass a test.
    async fn filtered<T: FromRedisValue>(
        &self,
        lane: Lane,
        subjects: Vec<Subject>,
        key_of: fn(&Self, &Subject, Lane) -> String,
        passes: impl Fn(T) -> bool,
    ) -> StoreResult<Vec<Subject>> {
        let read = |lane, subjects: &[&Subject]| {
            subjects.iter().fold(Call::new(lane, "MGET"), |call, subject| call.arg(key_of(self, subject, lane)))
        };
        let (values, mut passing) =
            (Scatter::new(&subjects, |_| lane, read).gather::<Option<T>>(self).await, Vec::new());
        for (subject, value) in subjects.into_iter().zip(values) {
            passing.extend(value?.is_some_and(&passes).then_some(subject));
        }
        Ok(passing)
    }
}

fn read_list(list: &str) -> StoreResult<(&str, Vec<Subject>)> {
    let (kind, names) = list.split_once('\n').unwrap_or(("", list));
    Ok((kind, names.split('\n').map(format::named_subject).collect::<StoreResult<_>>()?))
}
