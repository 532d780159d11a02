//! One subject's count, slice by slice.

use std::sync::Arc;

use seawall_shared::lanes::Lane;

use crate::cache::{Cached, Values};
use crate::model::{LedgerCount, SliceCount, Tally, TotalParts};

const REACTIONS_OVERHEAD_BYTES: usize = 48;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Total {
    /// With the base, which counts as plain likes.
    pub tally: Tally,
    /// Those that have or had likes, in the order of their lanes.
    slices: Arc<[Counted]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counted {
    pub lane: Lane,
    pub tally: Tally,
    /// Under which it was published, or 0.
    pub ticket: u64,
}

impl Total {
    /// Takes each slice from its published part if that is believed and knows it, and otherwise from the Ledger.
    pub fn combine(parts: &TotalParts, ledger: &LedgerCount, is_believed: impl Fn(Lane) -> bool) -> Self {
        let published = parts.slices.iter().filter_map(|&(lane, ticket, ref count)| match count {
            SliceCount::Likes(tally) if is_believed(lane) => Some(Counted { lane, tally: tally.clone(), ticket }),
            _ => None,
        });
        let ticket_of = |lane| {
            parts.slices.binary_search_by_key(&lane, |(lane, ..)| *lane).map_or(0, |index| parts.slices[index].1)
        };
        let stored =
            ledger.slices.iter().cloned().map(|(lane, tally)| Counted { lane, tally, ticket: ticket_of(lane) });
        let mut slices = Vec::with_capacity(parts.slices.len() + ledger.slices.len());
        slices.extend(published.chain(stored));
        Self::of(ledger.base, slices)
    }

    /// With some slices swapped for others.
    pub fn with(&self, newer: impl IntoIterator<Item = Counted>) -> Self {
        let base = self.count() - self.slices.iter().map(|slice| slice.tally.count()).sum::<u64>();
        Self::of(base, newer.into_iter().chain(self.slices.iter().cloned()).collect())
    }

    /// Of two for one lane, the first counts. One that is damaged and below zero counts as empty.
    fn of(base: u64, mut slices: Vec<Counted>) -> Self {
        slices.sort_by_key(|slice| slice.lane);
        slices.dedup_by_key(|slice| slice.lane);
        let mut tally = Tally::of(base);
        slices.iter().filter(|slice| slice.tally.likes > 0).for_each(|slice| tally.add(&slice.tally));
        Self { tally, slices: slices.into() }
    }

    /// Unlike `==`, this takes no longer with more lanes.
    pub fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.slices, &other.slices)
    }

    pub fn count(&self) -> u64 {
        self.tally.count()
    }

    pub fn slice(&self, lane: Lane) -> Option<&Counted> {
        self.slices.binary_search_by_key(&lane, |slice| slice.lane).ok().map(|index| &self.slices[index])
    }
}

impl Cached for Total {
    const KIND: Values = Values::Small;

    fn bytes(&self) -> usize {
        let of_reactions = |slice: &Counted| match slice.tally.reactions() {
            [] => 0,
            reactions => REACTIONS_OVERHEAD_BYTES + size_of_val(reactions),
        };
        size_of_val(&*self.slices) + self.slices.iter().map(of_reactions).sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(is_believed: bool) -> Total {
        let slices = vec![
            (0, 7, SliceCount::Likes(Tally::of(5))),
            (1, 7, SliceCount::InLedger),
            (4, 7, SliceCount::Likes(Tally::of(30))),
        ];
        let ledger = LedgerCount { base: 100, slices: vec![(0, Tally::of(1)), (1, Tally::of(2))] };
        Total::combine(&TotalParts { slices, ..TotalParts::default() }, &ledger, |_| is_believed)
    }

    #[test]
    fn a_published_slice_outranks_the_ledger_unless_it_is_doubted() {
        assert_eq!([total(true).count(), total(false).count()], [137, 103]);
    }

    #[test]
    fn a_slice_can_be_swapped_or_added() {
        let newer = [(0, 4), (9, 1)].map(|(lane, likes)| Counted { lane, tally: Tally::of(likes), ticket: 8 });
        let total = total(true).with(newer.clone());
        assert_eq!((total.count(), total.slice(0), total.slice(2)), (137, Some(&newer[0]), None));
    }
}
