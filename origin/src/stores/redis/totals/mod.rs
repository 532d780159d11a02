//! A total is one string in its subject's home lane. The subjects that have changed in a lane are two sets there: one
//! that is being published, and one that gathers meanwhile.

use std::time::Duration;

use async_trait::async_trait;
use seawall_shared::ids::Subject;
use seawall_shared::keys::LaneKey::{Changed, OutboxState, Publishing, Resident};
use seawall_shared::keys::SubjectKey;
use seawall_shared::lanes::Lane;

use super::client::{Call, Redis, Scatter, Script, script};
use crate::live::{Begun, LEFT_TO_ONE_MS, LiveTotals, Unpublished};
use crate::model::{TotalParts, format};
use crate::support::hash::HashSet;
use crate::support::{StoreResult, jittered_ms};

script!(BEGIN, "no-writes", "parts.lua", "begin.lua");
script!(PUBLISH, "allow-oom", "../lists.lua", "parts.lua", "publish.lua");
script!(UNPUBLISHED, "allow-oom", "../time.lua", "lag.lua", "unpublished.lua");
script!(MARK_PUBLISHED, "allow-oom", "../time.lua", "lag.lua", "mark_published.lua");

/// However many origins publish, a slice that keeps changing is published no more often than this.
const GATHERING_MS: u64 = 40;
const SUBJECTS_PER_LANE: std::ops::RangeInclusive<usize> = 32..=1_024;

#[async_trait]
impl LiveTotals for Redis {
    async fn totals(&self, subjects: &[&Subject]) -> Vec<StoreResult<Vec<u8>>> {
        let call = |lane, subjects: &[&&Subject]| {
            Call::new(lane, "MGET").arg(Vec::from_iter(subjects.iter().map(|subject| self.total_key(subject, lane))))
        };
        let stored = Scatter::new(subjects, |subject| self.keys.lanes.home_of(subject), call).gather::<Option<_>>(self);
        stored.await.into_iter().map(|stored| Ok(stored?.unwrap_or_default())).collect()
    }

    async fn begin_totals(&self, subjects: &[&Subject]) -> Vec<StoreResult<Begun>> {
        let call = |lane, subjects: &[&&Subject]| {
            BEGIN.call(lane, &Vec::from_iter(subjects.iter().map(|subject| self.total_key(subject, lane))))
        };
        let replies = Scatter::new(subjects, |subject| self.keys.lanes.home_of(subject), call).gather(self).await;
        replies.into_iter().map(|reply| reply.map(|(ticket, total)| Begun { ticket, total })).collect()
    }

    async fn publish(&self, totals: &[(&Subject, TotalParts, Duration)]) -> Vec<StoreResult<()>> {
        let call = |lane, totals: &[&(&Subject, TotalParts, Duration)]| {
            let mut keys = self.lane_keys(lane, &[Resident]);
            keys.extend(totals.iter().map(|(subject, ..)| self.total_key(subject, lane)));
            totals.iter().fold(PUBLISH.call(lane, &keys), |call, (subject, parts, life)| {
                let life_ms = if parts.is_ahead_of_ledger() { 0 } else { jittered_ms(*life) };
                call.arg(format::subject_name(subject)).arg(parts.encode()).arg(life_ms)
            })
        };
        Scatter::new(totals, |(subject, ..)| self.keys.lanes.home_of(subject), call).send(self).await
    }

    async fn unpublished(&self, lanes: &[Lane], most: usize) -> Vec<StoreResult<Unpublished>> {
        // Most lanes are quiet most of the time, and then cost one command.
        let look = |&lane| Call::new(lane, "EXISTS").arg(self.lane_keys(lane, &[Changed, Publishing]));
        let sets = self.run::<u8>(lanes.iter().map(look).collect()).await;
        let busy: Vec<_> = (0..lanes.len()).filter(|index| matches!(sets[*index], Ok(1..))).collect();
        let each = (most / busy.len().max(1)).clamp(*SUBJECTS_PER_LANE.start(), *SUBJECTS_PER_LANE.end());
        let calls = busy
            .iter()
            .map(|index| self.call_on_sets(&UNPUBLISHED, lanes[*index]).arg((each, GATHERING_MS, LEFT_TO_ONE_MS)));
        let replies = self.run::<(u64, u64, Vec<String>)>(calls.collect()).await;

        let mut results: Vec<_> = sets.into_iter().map(|sets| sets.map(|_| Unpublished::default())).collect();
        for (index, reply) in busy.into_iter().zip(replies) {
            results[index] = reply.and_then(|reply| portion(reply, each));
        }
        results
    }

    async fn mark_published(&self, done: &[(Lane, Unpublished)]) -> Vec<StoreResult<Duration>> {
        let calls = done.iter().map(|(lane, Unpublished { subjects, lists, round, .. })| {
            let names = HashSet::from_iter(subjects.iter().map(format::subject_name));
            let whole = lists.iter().filter(|list| list.lines().all(|name| names.contains(name)));
            whole.fold(self.call_on_sets(&MARK_PUBLISHED, *lane).arg(round), Call::arg)
        });
        self.run(calls.collect()).await.into_iter().map(|lag_ms| lag_ms.map(Duration::from_millis)).collect()
    }
}

impl Redis {
    pub(super) fn total_key(&self, subject: &Subject, lane: Lane) -> String {
        self.keys.of_subject(SubjectKey::Total, lane, subject)
    }

    fn call_on_sets(&self, script: &'static Script, lane: Lane) -> Call {
        script.call(lane, &self.lane_keys(lane, &[Changed, Publishing, OutboxState]))
    }
}

/// Takes whole lists until they name about `most` subjects.
fn portion((round, lag_ms, given): (u64, u64, Vec<String>), most: usize) -> StoreResult<Unpublished> {
    let (mut names, mut subjects, mut taken) = (HashSet::default(), Vec::new(), 0);
    while let Some(list) = given.get(taken).filter(|_| subjects.len() < most) {
        for name in list.lines().filter(|name| names.insert(*name)) {
            subjects.push(format::named_subject(name)?);
        }
        taken += 1;
    }
    let (lists, has_more) = (given[..taken].to_vec(), taken < given.len() || given.len() == most);
    Ok(Unpublished { subjects, lists, round, lag: Duration::from_millis(lag_ms), has_more })
}
