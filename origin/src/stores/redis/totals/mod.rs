//! A total is one string in its subject's home lane: a ticket of 16 digits, and then the value, if there is one.

use std::time::Duration;

use async_trait::async_trait;
use seawall_shared::ids::Subject;
use seawall_shared::keys::SubjectKey;
use seawall_shared::lanes::Lane;

use super::client::{Call, Redis, Scatter, script};
use crate::live::{Begun, LiveTotals, Replication};
use crate::support::{StoreResult, jittered_ms};

script!(BEGIN, "allow-oom", "begin.lua");
script!(STORE, "allow-oom", "store.lua");

const TICKET_DIGITS: usize = 16;
const TOTAL_TTL: Duration = Duration::from_secs(600);
/// Longer than any computation, which is bounded by its timeouts.
const FENCE_MS: u64 = 10_000;

#[async_trait]
impl LiveTotals for Redis {
    async fn totals(&self, subjects: &[&Subject]) -> Vec<StoreResult<Option<Vec<u8>>>> {
        let call = |lane, subjects: &[&&Subject]| {
            Call::new(lane, "MGET").arg(self.total_keys(lane, subjects.iter().map(|subject| **subject)))
        };
        let stored = Scatter::new(subjects, |subject| self.keys.lanes.home_of(subject), call).gather::<Option<_>>(self);
        stored.await.into_iter().map(|stored| Ok(stored?.and_then(without_ticket))).collect()
    }

    async fn begin_totals(&self, subjects: &[Subject], fence: bool) -> Vec<StoreResult<Begun>> {
        let call = |lane, subjects: &[&Subject]| {
            BEGIN.call(lane, &self.total_keys(lane, subjects.iter().copied())).arg(fence).arg(FENCE_MS)
        };
        let begin = Scatter::new(subjects, |subject| self.keys.lanes.home_of(subject), call);
        let replies: Vec<StoreResult<(Vec<u8>, _)>> = match fence {
            true => begin.gather_replicated(self).await,
            false => begin.gather(self).await.into_iter().map(|value| Ok((value?, Replication::Unconfirmed))).collect(),
        };
        let read = |(stored, replication): (Vec<u8>, _)| {
            let ticket = stored.get(..TICKET_DIGITS).and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
            Begun { ticket: ticket.unwrap_or(0), total: without_ticket(stored), replication }
        };
        replies.into_iter().map(|reply| reply.map(read)).collect()
    }

    async fn store_totals(&self, totals: &[(&Subject, u64, Vec<u8>)]) -> Vec<StoreResult<Replication>> {
        let call = |lane, totals: &[&(&Subject, u64, Vec<u8>)]| {
            let call = STORE.call(lane, &self.total_keys(lane, totals.iter().map(|(subject, ..)| *subject)));
            totals.iter().fold(call, |call, (_, ticket, total)| {
                call.arg([format!("{ticket:0TICKET_DIGITS$}").as_bytes(), total].concat()).arg(jittered_ms(TOTAL_TTL))
            })
        };
        Scatter::new(totals, |(subject, ..)| self.keys.lanes.home_of(subject), call).confirm(self).await
    }
}

impl Redis {
    fn total_keys<'a>(&self, lane: Lane, subjects: impl Iterator<Item = &'a Subject>) -> Vec<String> {
        subjects.map(|subject| self.keys.of_subject(SubjectKey::Total, lane, subject)).collect()
    }
}

fn without_ticket(mut stored: Vec<u8>) -> Option<Vec<u8>> {
    stored.drain(..TICKET_DIGITS.min(stored.len()));
    (!stored.is_empty()).then_some(stored)
}
