//! Cached items, their leases and their Bloom filters, each in its subject's home lane.

mod claims;

use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use seawall_shared::ids::{Id, Namespace, Subject};
use seawall_shared::keys::NamespaceKey::{self, FilterBits, FilterState, Generation};
use seawall_shared::keys::SubjectKey::{Item, ItemLease};
use seawall_shared::lanes::{Lane, stable_hash};

use super::client::{Call, NAME, Redis, Scatter, Script, script};
use crate::live::{Claim, Claiming, FilterStep, Invalidation, LeaseStep, LiveItems, Replication, Tier};
use crate::model::format;
use crate::support::{Reported, StoreError, StoreResult, unique_token};

script!(LEASE, "allow-oom", "generation.lua", "lease.lua");
script!(INVALIDATE, "allow-oom", "filter.lua", "invalidate.lua");
script!(FLUSH, "allow-oom", "flush.lua");
script!(BUILD_FILTER, "", "../time.lua", "filter.lua", "build_filter.lua");

const LEAST_FILTER_CAPACITY: u64 = 4_096;
/// A Redis string holds 2³² bits.
const MOST_FILTER_CAPACITY: u64 = 400_000_000;
const SUBSCRIBE_AGAIN_AFTER: Duration = Duration::from_millis(200);

#[async_trait]
impl LiveItems for Redis {
    async fn claim(&self, subjects: &[&Subject], how: &Claiming<'_>) -> Vec<StoreResult<Claim>> {
        self.read_or_claim(subjects, how).await
    }

    async fn step_leases(&self, steps: &[(&Subject, LeaseStep)], token: &str) -> Vec<StoreResult<bool>> {
        let call = |lane, steps: &[&(&Subject, LeaseStep)]| {
            let call = self.call_on_items(&LEASE, lane, &[Generation], steps.iter().map(|(subject, _)| *subject));
            steps.iter().fold(call.arg(token), |call, (_, step)| match step {
                LeaseStep::Renew { lease_ms } => call.arg("").arg(lease_ms),
                LeaseStep::Fill { value, ttl_ms } => call.arg(value).arg(ttl_ms),
                LeaseStep::GiveUp => call.arg("").arg(0),
            })
        };
        Scatter::new(steps, |(subject, _)| self.keys.lanes.home_of(subject), call).gather(self).await
    }

    async fn invalidate(&self, subjects: &[Subject]) -> Vec<StoreResult<Replication>> {
        let calls = subjects.iter().map(|subject| {
            let lane = self.keys.lanes.home_of(subject);
            self.call_on_items(&INVALIDATE, lane, &[FilterState, FilterBits], [subject]).arg(filter_hashes(&subject.id))
        });
        self.confirm(calls.collect()).await
    }

    async fn flush(&self, shares: &[(Lane, Namespace)]) -> Vec<StoreResult<Replication>> {
        let calls = shares.iter().map(|(lane, ns)| {
            FLUSH
                .call(*lane, &self.namespace_keys(*lane, ns, &[Generation, FilterState, FilterBits]))
                .arg(unique_token())
        });
        self.confirm(calls.collect()).await
    }

    /// Each line of the message is an item's name. Any other stands for everything.
    async fn announce(&self, invalidations: &[Invalidation]) {
        let lines = invalidations.iter().map(|invalidation| match invalidation {
            Invalidation::Item(subject) => format::subject_name(subject),
            Invalidation::Everything => "*".into(),
        });
        let message = lines.collect::<Vec<_>>().join("\n");
        if let Some(lane) = self.keys.lanes.all().find(|lane| self.is_up(*lane)) {
            _ = self.run_one::<()>(Call::new(lane, "PUBLISH").arg(self.keys.invalidations()).arg(message)).await;
        }
    }

    async fn listen(&self, heard: &(dyn Fn(Invalidation) + Sync)) {
        loop {
            let up: Vec<_> = self.topology().primaries.iter().filter(|node| node.breaker.is_up()).cloned().collect();
            if let Some(node) = fastrand::choice(up)
                && let Ok(messages) = node.subscribe(&self.keys.invalidations()).await.reported("subscribing")
            {
                let mut messages = std::pin::pin!(messages.take_until(node.breaker.opened()));
                while let Some(message) = messages.next().await {
                    for line in String::from_utf8_lossy(message.get_payload_bytes()).lines() {
                        heard(format::named_subject(line).map_or(Invalidation::Everything, Invalidation::Item));
                    }
                }
            }
            tokio::time::sleep(SUBSCRIBE_AGAIN_AFTER).await;
        }
    }

    async fn is_filter_due(&self, ns: &Namespace) -> StoreResult<bool> {
        Ok(!self.all_true(self.filter_calls(ns, "check", "", 0)).await?)
    }

    async fn build_filter(&self, ns: &Namespace, token: &str, number: u64, step: FilterStep<'_>) -> StoreResult<()> {
        let (lanes, calls) = (self.keys.lanes, |step| self.filter_calls(ns, step, token, number));
        let calls = match step {
            FilterStep::Begin { ids } => {
                // This leaves room for as many ids again.
                let capacity = (2 * ids / u64::from(lanes.count())).clamp(LEAST_FILTER_CAPACITY, MOST_FILTER_CAPACITY);
                calls("begin").into_iter().map(|call| call.arg(capacity)).collect()
            }
            FilterStep::Add(ids) => ids.iter().fold(calls("add"), |mut calls, id| {
                calls[usize::from(lanes.home_of(&Subject { ns: ns.clone(), id: id.clone() }))].push(filter_hashes(id));
                calls
            }),
            FilterStep::Finish => calls("finish"),
        };
        let dropped = || StoreError::Refused(NAME, "the filter was dropped while it was being built".into());
        self.all_true(calls).await?.then_some(()).ok_or_else(dropped)
    }
}

impl Redis {
    fn namespace_keys(&self, lane: Lane, ns: &Namespace, kinds: &[NamespaceKey]) -> Vec<String> {
        kinds.iter().map(|kind| self.keys.of_namespace(*kind, lane, ns)).collect()
    }

    /// The keys are the first subject's namespace's, and then an item and its lease for each subject.
    fn call_on_items<'a>(
        &self,
        script: &'static Script,
        lane: Lane,
        fixed: &[NamespaceKey],
        subjects: impl IntoIterator<Item = &'a Subject>,
    ) -> Call {
        let mut keys = Vec::new();
        for subject in subjects {
            if keys.is_empty() {
                keys = self.namespace_keys(lane, &subject.ns, fixed);
            }
            keys.extend([Item, ItemLease].map(|kind| self.keys.of_subject(kind, lane, subject)));
        }
        script.call(lane, &keys)
    }

    fn filter_calls(&self, ns: &Namespace, step: &str, token: &str, number: u64) -> Vec<Call> {
        let call = |lane| BUILD_FILTER.call(lane, &self.namespace_keys(lane, ns, &[FilterState, FilterBits]));
        self.keys.lanes.all().map(|lane| call(lane).arg(step).arg(token).arg(number)).collect()
    }

    async fn all_true(&self, calls: Vec<Call>) -> StoreResult<bool> {
        self.run::<bool>(calls).await.into_iter().try_fold(true, |all, each| Ok(each? && all))
    }
}

fn filter_hashes(id: &Id) -> (u32, u32) {
    let hash = stable_hash(id.as_str().as_bytes());
    ((hash >> 32) as u32, hash as u32 | 1)
}
