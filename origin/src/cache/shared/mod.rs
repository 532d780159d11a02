//! The item cache's tier in Redis, which all origins share.

use std::time::Duration;

use seawall_shared::ids::{Namespace, Subject};
use seawall_shared::keys::{Lane, NamespaceKey, SubjectKey};

use super::{Policy, filter, life};
use crate::stores::StoreResult;
use crate::stores::redis::{Call, Copies, Redis, Scatter, Script, script};
use crate::support::{clock, unique_token};

script!(CLAIM, "allow-oom", "generation.lua", "../filter/bits.lua", "claim.lua");
script!(LEASE, "allow-oom", "generation.lua", "lease.lua");
script!(INVALIDATE, "allow-oom", "../filter/bits.lua", "invalidate.lua");
script!(FLUSH, "allow-oom", "flush.lua");

/// Those who wait for a holder that has died take over after this long, which is within a reader's patience.
pub const LEASE_LIFE: Duration = Duration::from_millis(1_000);

pub enum Claim {
    /// With `is_won`, the caller also holds the lease, and must load it again.
    Cached {
        value: Vec<u8>,
        left_ms: u64,
        is_won: bool,
    },
    Won,
    Taken,
    NeverWritten,
}

/// The subjects of each of these calls must all be in one namespace.
pub async fn claim(redis: &Redis, subjects: &[&Subject], policy: &Policy, token: &str) -> Vec<StoreResult<Claim>> {
    use NamespaceKey::*;
    let scatter = Scatter::new(
        subjects,
        |subject| redis.keys.home_of(subject),
        |lane, subjects| {
            let call = begin(
                &CLAIM,
                redis,
                lane,
                &[Generation, FilterState, FilterBits],
                subjects.iter().map(|subject| **subject),
            );
            let call = call.arg(token).arg(clock::millis(LEASE_LIFE)).arg(life::RESERVE_MS).arg(life::due_ms(policy));
            subjects
                .iter()
                .fold(call, |call, subject| call.arg(policy.is_filtered.then(|| filter::hashes(&subject.id))))
        },
    );
    let read = |(verdict, value, left_ms): (u8, Vec<u8>, u64)| match verdict {
        _ if !value.is_empty() => Claim::Cached { value, left_ms, is_won: verdict == 1 },
        1 => Claim::Won,
        3 => Claim::NeverWritten,
        _ => Claim::Taken,
    };
    scatter.gather(redis).await.into_iter().map(|reply| reply.map(read)).collect()
}

pub enum LeaseStep {
    Renew,
    Fill { value: Vec<u8>, ttl_ms: u64 },
    GiveUp,
}

/// Whether each lease was still held, and so the step taken.
pub async fn step_leases(redis: &Redis, steps: &[(&Subject, LeaseStep)], token: &str) -> Vec<StoreResult<bool>> {
    let scatter = Scatter::new(
        steps,
        |(subject, _)| redis.keys.home_of(subject),
        |lane, steps| {
            let call =
                begin(&LEASE, redis, lane, &[NamespaceKey::Generation], steps.iter().map(|(subject, _)| *subject));
            steps.iter().fold(call.arg(token), |call, (_, step)| match step {
                LeaseStep::Renew => call.arg("").arg(clock::millis(LEASE_LIFE)),
                LeaseStep::Fill { value, ttl_ms } => call.arg(value).arg(ttl_ms),
                LeaseStep::GiveUp => call.arg("").arg(0),
            })
        },
    );
    scatter.gather(redis).await
}

/// These may be in any namespaces.
pub async fn invalidate(redis: &Redis, subjects: &[Subject]) -> Vec<StoreResult<Copies>> {
    let calls = subjects.iter().map(|subject| {
        let fixed = [NamespaceKey::FilterState, NamespaceKey::FilterBits];
        begin(&INVALIDATE, redis, redis.keys.home_of(subject), &fixed, [subject].into_iter())
            .arg(filter::hashes(&subject.id))
    });
    confirm(redis, calls.collect()).await
}

pub async fn flush(redis: &Redis, lanes: &[(Lane, Namespace)]) -> Vec<StoreResult<Copies>> {
    use NamespaceKey::*;
    let calls = lanes.iter().map(|(lane, ns)| {
        let keys = [Generation, FilterState, FilterBits].map(|kind| redis.keys.of_namespace(kind, *lane, ns));
        FLUSH.call(*lane, &keys).arg(unique_token())
    });
    confirm(redis, calls.collect()).await
}

async fn confirm(redis: &Redis, calls: Vec<Call>) -> Vec<StoreResult<Copies>> {
    redis.run_replicated(calls).await.into_iter().map(|reply| reply.map(|((), copies)| copies)).collect()
}

fn begin<'a>(
    script: &'static Script,
    redis: &Redis,
    lane: Lane,
    fixed: &[NamespaceKey],
    subjects: impl Iterator<Item = &'a Subject>,
) -> Call {
    let mut keys = Vec::new();
    for subject in subjects {
        if keys.is_empty() {
            keys.extend(fixed.iter().map(|kind| redis.keys.of_namespace(*kind, lane, &subject.ns)));
        }
        keys.extend([SubjectKey::Item, SubjectKey::ItemLease].map(|kind| redis.keys.of_subject(kind, lane, subject)));
    }
    script.call(lane, &keys)
}
