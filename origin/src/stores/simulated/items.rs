//! Cached items, their leases, and filters that make no mistakes.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use seawall_shared::ids::{Id, Namespace, Subject};
use seawall_shared::lanes::Lane;
use tokio::sync::mpsc::unbounded_channel;

use super::{LaneState, NAME, SimulatedRedis, each};
use crate::live::{Claim, Claiming, FilterStep, Invalidation, LeaseStep, LiveItems, Replication, Tier};
use crate::support::{StoreError, StoreResult};

#[derive(Clone, Default)]
pub struct Items {
    /// These two have their ends.
    values: BTreeMap<Subject, (Vec<u8>, u64)>,
    leases: BTreeMap<Subject, (String, u64)>,
    filters: BTreeMap<Namespace, Filter>,
}

#[derive(Clone, Default)]
struct Filter {
    ids: BTreeSet<Id>,
    token: String,
    steps: u64,
    is_ready: bool,
}

impl Items {
    fn holder(&self, subject: &Subject, now_ms: u64) -> Option<&str> {
        self.leases.get(subject).filter(|(_, ends_ms)| *ends_ms > now_ms).map(|(token, _)| token.as_str())
    }

    fn claim(&mut self, subject: Subject, how: &Claiming<'_>, now_ms: u64) -> Claim {
        let (value, ends_ms) = self.values.get(&subject).cloned().unwrap_or_default();
        let (left_ms, filter) = (ends_ms.saturating_sub(now_ms), self.filters.get(&subject.ns));
        let is_excluded =
            how.is_filtered && filter.is_some_and(|filter| filter.is_ready && !filter.ids.contains(&subject.id));
        let mut take_lease = || {
            let is_free = how.lease_ms > 0 && self.holder(&subject, now_ms).is_none();
            self.leases.extend(is_free.then(|| (subject.clone(), (how.token.to_owned(), now_ms + how.lease_ms))));
            is_free
        };
        match () {
            () if left_ms > how.least_left_ms => {
                Claim::Cached { value, left_ms, is_won: left_ms < how.due_left_ms && take_lease() }
            }
            () if is_excluded => Claim::NeverWritten,
            () if take_lease() => Claim::Won,
            () => Claim::Taken,
        }
    }
}

#[async_trait]
impl LiveItems for SimulatedRedis {
    async fn claim(&self, subjects: &[&Subject], how: &Claiming<'_>) -> Vec<StoreResult<Claim>> {
        let (token, how) = (how.token.to_owned(), Claiming { token: "", ..*how });
        let script = move |state: &mut LaneState, subject| {
            state.items.claim(subject, &Claiming { token: &token, ..how }, state.now_ms())
        };
        self.run(self.at_home(subjects), script).await
    }

    async fn step_leases(&self, steps: &[(&Subject, LeaseStep)], token: &str) -> Vec<StoreResult<bool>> {
        let token = token.to_owned();
        let script = move |state: &mut LaneState, (subject, step): (Subject, LeaseStep)| {
            let (now_ms, items) = (state.now_ms(), &mut state.items);
            if items.holder(&subject, now_ms) != Some(&token) {
                return false;
            }
            items.leases.remove(&subject);
            match step {
                LeaseStep::Renew { lease_ms } => _ = items.leases.insert(subject, (token.clone(), now_ms + lease_ms)),
                LeaseStep::Fill { value, ttl_ms } => _ = items.values.insert(subject, (value, now_ms + ttl_ms)),
                LeaseStep::GiveUp => {}
            }
            true
        };
        let entries =
            steps.iter().map(|(subject, step)| (self.lanes().home_of(subject), ((*subject).clone(), step.clone())));
        self.run(Vec::from_iter(entries), script).await
    }

    async fn invalidate(&self, subjects: &[Subject]) -> Vec<StoreResult<Replication>> {
        let script = |LaneState { items, .. }: &mut LaneState, subject: Subject| {
            items.values.remove(&subject);
            items.leases.remove(&subject);
            items.filters.entry(subject.ns).and_modify(|filter| _ = filter.ids.insert(subject.id));
        };
        self.confirm(self.at_home(&Vec::from_iter(subjects)), script).await
    }

    async fn flush(&self, shares: &[(Lane, Namespace)]) -> Vec<StoreResult<Replication>> {
        let script = |LaneState { items, .. }: &mut LaneState, ns: Namespace| {
            items.values.retain(|subject, _| subject.ns != ns);
            items.leases.retain(|subject, _| subject.ns != ns);
            items.filters.remove(&ns);
        };
        self.confirm(shares.to_vec(), script).await
    }

    async fn announce(&self, invalidations: &[Invalidation]) {
        let (cluster, invalidations) = (self.cluster.clone(), invalidations.to_vec());
        let publish = move |_: &mut LaneState| {
            cluster
                .listeners
                .lock()
                .retain(|listener| invalidations.iter().all(|each| listener.send(each.clone()).is_ok()));
        };
        if let Some(lane) = self.lanes().all().find(|lane| self.is_up(*lane)) {
            _ = self.run_one(lane, publish).await;
        }
    }

    async fn listen(&self, heard: &(dyn Fn(Invalidation) + Sync)) {
        let (listener, mut messages) = unbounded_channel();
        self.cluster.listeners.lock().push(listener);
        while let Some(invalidation) = messages.recv().await {
            if self.links.iter().all(|(link, _)| link.breaker.is_up() && !link.is_cut()) {
                heard(invalidation);
            }
        }
    }

    async fn is_filter_due(&self, ns: &Namespace) -> StoreResult<bool> {
        let ns = ns.clone();
        let is_ready =
            move |state: &mut LaneState, _| state.items.filters.get(&ns).is_some_and(|filter| filter.is_ready);
        let replies = self.run(each(&Vec::from_iter(self.lanes().all())), is_ready).await;
        Ok(replies.into_iter().collect::<StoreResult<Vec<_>>>()?.contains(&false))
    }

    async fn build_filter(&self, ns: &Namespace, token: &str, number: u64, step: FilterStep<'_>) -> StoreResult<()> {
        let ids = if let FilterStep::Add(ids) = step { ids.to_vec() } else { Vec::new() };
        let (begins, finishes) = (matches!(step, FilterStep::Begin { .. }), matches!(step, FilterStep::Finish));
        let (ns, token) = (ns.clone(), token.to_owned());
        let script = move |LaneState { items, .. }: &mut LaneState, _| {
            items.filters.extend(begins.then(|| (ns.clone(), Filter { token: token.clone(), ..Filter::default() })));
            let filter = items.filters.get_mut(&ns).filter(|filter| filter.token == token && filter.steps == number);
            let filter = filter.ok_or(StoreError::Refused(NAME, "the filter was dropped".into()))?;
            filter.ids.extend(ids.iter().cloned());
            (filter.steps, filter.is_ready) = (number + 1, finishes);
            Ok(())
        };
        self.run(each(&Vec::from_iter(self.lanes().all())), script).await.into_iter().try_for_each(|reply| reply?)
    }
}
