//! One subject's count, lane by lane.

use std::sync::Arc;

use seawall_shared::lanes::Lane;
use serde::{Deserialize, Serialize};

use crate::ledger::StoredCounts;
use crate::live::Head;
use crate::model::format;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Total {
    base: u64,
    lanes: Arc<[u64]>,
    /// Set while an outage hides part of the count: when that began, in Unix milliseconds.
    pub doubted_since_ms: Option<u64>,
}

impl Total {
    /// Takes each lane from whoever knows it. `heads` has `None` where Redis cannot be asked or believed, `stored`
    /// is `None` if the Ledger did not answer, and `previous` fills in what is then missing.
    pub fn combine(
        heads: &[Option<Head>],
        stored: Option<&StoredCounts>,
        previous: Option<&Self>,
        now_ms: u64,
    ) -> Option<Self> {
        let (base, mut lanes) = match stored {
            Some(stored) => {
                let mut lanes = vec![0; heads.len()];
                for (lane, tally) in &stored.slices {
                    *lanes.get_mut(usize::from(*lane))? = tally.count();
                }
                (stored.base, lanes)
            }
            None => previous.map(|previous| (previous.base, previous.lanes.to_vec()))?,
        };
        let mut is_exact = true;
        for (likes, head) in lanes.iter_mut().zip(heads) {
            match head {
                Some(Head::Loaded(loaded)) => *likes = loaded.count(),
                Some(Head::InLedger) if stored.is_some() => {}
                _ => is_exact = false,
            }
        }
        let doubted_since_ms =
            (!is_exact).then(|| previous.and_then(|previous| previous.doubted_since_ms).unwrap_or(now_ms));
        Some(Self { base, lanes: lanes.into(), doubted_since_ms })
    }

    pub fn decode(value: &[u8]) -> Option<Self> {
        format::decode(value).ok()
    }

    pub fn count(&self) -> u64 {
        self.base + self.lanes.iter().sum::<u64>()
    }

    pub fn lane(&self, lane: Lane) -> u64 {
        self.lanes.get(usize::from(lane)).copied().unwrap_or(0)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.lanes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Tally;

    const IN_LEDGER: Option<Head> = Some(Head::InLedger);

    fn tally(likes: i64) -> Tally {
        Tally::decode(likes, None).unwrap()
    }

    fn loaded(likes: i64) -> Option<Head> {
        Some(Head::Loaded(tally(likes)))
    }

    fn exact() -> Total {
        let stored = StoredCounts { base: 100, slices: vec![(0, tally(1)), (1, tally(2))], ..StoredCounts::default() };
        Total::combine(&[loaded(5), IN_LEDGER], Some(&stored), None, 7).unwrap()
    }

    #[test]
    fn a_loaded_slice_outranks_its_stored_tally() {
        assert_eq!((exact().count(), exact().doubted_since_ms), (107, None));
    }

    #[test]
    fn without_the_ledger_a_count_is_doubted_or_unknown_and_never_zero() {
        assert_eq!(Total::combine(&[loaded(5), IN_LEDGER], None, None, 7), None);
        let first = Total::combine(&[loaded(6), IN_LEDGER], None, Some(&exact()), 8).unwrap();
        assert_eq!((first.count(), first.doubted_since_ms), (108, Some(8)));
        assert_eq!(Total::combine(&[loaded(5), IN_LEDGER], None, Some(&first), 9).unwrap().doubted_since_ms, Some(8));
        assert_eq!(Total::combine(&[loaded(5), loaded(5)], None, Some(&first), 9).unwrap().doubted_since_ms, None);
    }

    #[test]
    fn the_stored_form_is_pinned() {
        assert_eq!(Total::decode(b"\x01\x64\x02\x05\x02\x00"), Some(exact()));
    }
}
