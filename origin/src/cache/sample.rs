//! What an audit needs of the cache: some of the subjects that it holds, and a look at their values.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use parking_lot::Mutex;
use seawall_shared::freshness::ITEM;
use seawall_shared::ids::Subject;
use seawall_shared::lanes::stable_hash;
use tokio::time::Instant;

use super::{Item, TieredCache, item, life};
use crate::live::{Claim, Claiming};

const SLOTS: u64 = 4_096;
/// Redis counts in whole milliseconds.
const ROUNDING: Duration = Duration::from_millis(2);

/// Subjects that this origin has fetched. Each has one slot, which a later one may take.
#[derive(Default)]
pub struct Sample(Mutex<(BTreeMap<u64, Subject>, u64)>);

impl Sample {
    pub(super) fn note<'a>(&self, subjects: impl IntoIterator<Item = &'a Subject>) {
        self.0.lock().0.extend(subjects.into_iter().map(|subject| (slot(subject), subject.clone())));
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().0.is_empty()
    }

    /// Each call goes on where the last one stopped.
    pub fn next(&self, most: usize) -> Vec<Subject> {
        let (slots, cursor) = &mut *self.0.lock();
        let next = Vec::from_iter(slots.range(*cursor..).chain(slots.range(..*cursor)).take(most));
        *cursor = next.last().map_or(0, |(slot, _)| *slot + 1);
        next.into_iter().map(|(_, subject)| subject.clone()).collect()
    }
}

fn slot(subject: &Subject) -> u64 {
    (stable_hash(subject.ns.as_str().as_bytes()) ^ stable_hash(subject.id.as_str().as_bytes())) % SLOTS
}

/// A value in Redis.
pub struct Held {
    pub subject: Subject,
    pub item: Option<Item>,
    expires: RangeInclusive<Instant>,
}

impl Held {
    /// One that was dropped and loaded again may have the same value, but expires at another time.
    pub fn is_same_copy(&self, other: &Self) -> bool {
        let overlap = self.expires.start() <= other.expires.end() && other.expires.start() <= self.expires.end();
        overlap && (&self.subject, &self.item) == (&other.subject, &other.item)
    }
}

impl TieredCache {
    pub(crate) fn sample(&self) -> &Sample {
        &self.tiers.sample
    }

    /// Those of one namespace that a reader would be given as fresh from Redis. What it no longer has leaves the sample.
    pub(crate) async fn peek(&self, subjects: &[Subject]) -> Vec<Held> {
        let tiers = &self.tiers;
        let is_trusted = |subject: &&Subject| {
            let is_doubted = tiers.doubts.cover(subject, tiers.live.lanes().home_of(subject));
            !is_doubted && ITEM.is_fresh(tiers.unheard_ms(&subject.ns))
        };
        let (subjects, asked_at) = (Vec::from_iter(subjects.iter().filter(is_trusted)), Instant::now());
        let how =
            Claiming { token: "", lease_ms: 0, least_left_ms: life::RESERVE_MS, due_left_ms: 0, is_filtered: false };
        let claims = tiers.live.claim(&subjects, &how).await;
        let mut held = Vec::new();
        for (subject, claim) in subjects.into_iter().zip(claims) {
            match claim {
                Ok(Claim::Cached { value, left_ms, .. })
                    if let Some(item) = item::decode(&value)
                        && tiers.policies.of(&subject.ns).is_audited =>
                {
                    let left = Duration::from_millis(left_ms);
                    let expires = asked_at + left..=Instant::now() + left + ROUNDING;
                    held.push(Held { subject: subject.clone(), item, expires });
                }
                Ok(_) => _ = tiers.sample.0.lock().0.remove(&slot(subject)),
                Err(_) => {}
            }
        }
        held
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_is_bounded_and_every_subject_in_it_gets_its_turn() {
        let subjects = Vec::from_iter((0..20_000).map(|id| Subject::parse("goods", &id.to_string()).unwrap()));
        let sample = Sample::default();
        sample.note(&subjects);
        let kept = sample.next(usize::MAX).len();
        assert!((4_000..=4_096).contains(&kept), "{kept}");
        let seen = std::collections::BTreeSet::from_iter((0..128).flat_map(|_| sample.next(32)));
        assert_eq!(seen.len(), kept);
    }
}
