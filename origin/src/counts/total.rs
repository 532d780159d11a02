//! One subject's count, slice by slice.

use std::sync::Arc;

use seawall_shared::lanes::Lane;

use crate::model::{LedgerCount, SliceCount, TotalParts};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Total {
    count: u64,
    /// Those that have or had likes, in the order of their lanes.
    slices: Arc<[Counted]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counted {
    pub lane: Lane,
    pub likes: u64,
    /// Under which it was published, or 0.
    pub ticket: u64,
}

impl Total {
    /// Takes each slice from its published part if that is believed and knows it, and otherwise from the Ledger.
    pub fn combine(parts: &TotalParts, ledger: &LedgerCount, is_believed: impl Fn(Lane) -> bool) -> Self {
        let published = parts.slices.iter().filter_map(|&(lane, ticket, count)| match count {
            SliceCount::Likes(likes) if is_believed(lane) => Some(Counted { lane, likes, ticket }),
            _ => None,
        });
        let ticket_of = |lane| {
            parts.slices.binary_search_by_key(&lane, |(lane, ..)| *lane).map_or(0, |index| parts.slices[index].1)
        };
        let stored = ledger.slices.iter().map(|&(lane, likes)| Counted { lane, likes, ticket: ticket_of(lane) });
        Self::of(ledger.base, published.chain(stored).collect())
    }

    /// With some slices swapped for others.
    pub fn with(&self, newer: impl IntoIterator<Item = Counted>) -> Self {
        let base = self.count - self.slices.iter().map(|slice| slice.likes).sum::<u64>();
        Self::of(base, newer.into_iter().chain(self.slices.iter().copied()).collect())
    }

    /// Of two for one lane, the first counts.
    fn of(base: u64, mut slices: Vec<Counted>) -> Self {
        slices.sort_by_key(|slice| slice.lane);
        slices.dedup_by_key(|slice| slice.lane);
        Self { count: base + slices.iter().map(|slice| slice.likes).sum::<u64>(), slices: slices.into() }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn slice(&self, lane: Lane) -> Counted {
        let found = self.slices.binary_search_by_key(&lane, |slice| slice.lane);
        found.map_or(Counted { lane, likes: 0, ticket: 0 }, |index| self.slices[index])
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.slices)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(is_believed: bool) -> Total {
        let slices = vec![(0, 7, SliceCount::Likes(5)), (1, 7, SliceCount::InLedger), (4, 7, SliceCount::Likes(30))];
        let ledger = LedgerCount { base: 100, slices: vec![(0, 1), (1, 2)] };
        Total::combine(&TotalParts { slices, ..TotalParts::default() }, &ledger, |_| is_believed)
    }

    #[test]
    fn a_published_slice_outranks_the_ledger_unless_it_is_doubted() {
        assert_eq!([total(true).count(), total(false).count()], [137, 103]);
    }

    #[test]
    fn a_slice_can_be_swapped_or_added() {
        let newer = [(0, 4), (9, 1)].map(|(lane, likes)| Counted { lane, likes, ticket: 8 });
        let total = total(true).with(newer);
        assert_eq!((total.count(), total.slice(0), total.slice(2).likes), (137, newer[0], 0));
    }
}
