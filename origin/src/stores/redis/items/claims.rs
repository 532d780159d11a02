//! Reading items. One that is cached and far from its end takes two plain commands, which cost Redis a fraction of what a
//! script does. Only the others go on to the script that leases their loads.

use redis::Value;
use seawall_shared::ids::Subject;
use seawall_shared::keys::NamespaceKey::{FilterBits, FilterState, Generation};
use seawall_shared::keys::SubjectKey::Item;

use super::filter_hashes;
use crate::live::{Claim, Claiming};
use crate::stores::redis::client::{Call, Redis, Scatter, parse, script};
use crate::support::{StoreResult, fill_gaps};

script!(CLAIM, "allow-oom", "generation.lua", "filter.lua", "claim.lua");

/// That of a namespace that has never been flushed, as in `generation.lua`.
const FIRST_GENERATION: &[u8] = b"0000000000000000";

impl Redis {
    pub(super) async fn read_or_claim(&self, subjects: &[&Subject], how: &Claiming<'_>) -> Vec<StoreResult<Claim>> {
        let mut calls = Vec::with_capacity(2 * subjects.len());
        for subject in subjects {
            let lane = self.keys.lanes.home_of(subject);
            let (generation, item) =
                (self.keys.of_namespace(Generation, lane, &subject.ns), self.keys.of_subject(Item, lane, subject));
            // In this order, a value that is replaced between the two is not given the life of a later one.
            calls.extend([Call::new(lane, "PTTL").arg(&item), Call::new(lane, "MGET").arg(generation).arg(item)]);
        }
        let mut replies = self.run::<Value>(calls).await.into_iter();
        let read = std::iter::from_fn(|| Some(lasting(replies.next()?, replies.next()?, how).transpose()));
        let known = Vec::from_iter(read);
        fill_gaps(subjects.to_vec(), known, |open| async move { self.claim_by_script(&open, how).await }).await
    }

    async fn claim_by_script(&self, subjects: &[&Subject], how: &Claiming<'_>) -> Vec<StoreResult<Claim>> {
        let call = |lane, subjects: &[&&Subject]| {
            let fixed = [Generation, FilterState, FilterBits];
            let call = self.call_on_items(&CLAIM, lane, &fixed, subjects.iter().map(|subject| **subject));
            let call = call.arg(how.token).arg(how.lease_ms).arg(how.least_left_ms).arg(how.due_left_ms);
            subjects.iter().fold(call, |call, subject| call.arg(how.is_filtered.then(|| filter_hashes(&subject.id))))
        };
        let read = |(verdict, value, left_ms): (u8, Vec<u8>, u64)| match verdict {
            _ if !value.is_empty() => Claim::Cached { value, left_ms, is_won: verdict == 1 },
            1 => Claim::Won,
            3 => Claim::NeverWritten,
            _ => Claim::Taken,
        };
        let scatter = Scatter::new(subjects, |subject| self.keys.lanes.home_of(subject), call);
        scatter.gather(self).await.into_iter().map(|reply| reply.map(read)).collect()
    }
}

/// The value, if it is of the present generation and not due to be loaded again.
fn lasting(life: StoreResult<Value>, values: StoreResult<Value>, how: &Claiming<'_>) -> StoreResult<Option<Claim>> {
    let left_ms = parse::<i64>(life?)?.max(0) as u64;
    let (generation, value): (Option<Vec<u8>>, Option<Vec<u8>>) = parse(values?)?;
    let is_lasting = left_ms > how.least_left_ms && left_ms >= how.due_left_ms;
    let generation = generation.as_deref().unwrap_or(FIRST_GENERATION);
    Ok(value.filter(|value| is_lasting && value.starts_with(generation)).map(|mut value| {
        value.drain(..generation.len());
        Claim::Cached { value, left_ms, is_won: false }
    }))
}
