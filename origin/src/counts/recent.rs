//! The slices that this origin has just written, so that a count that it serves includes the likes that it has
//! acknowledged, even before they are published.

use std::time::Duration;

use parking_lot::RwLock;
use seawall_shared::freshness::COUNT;
use seawall_shared::ids::Subject;
use seawall_shared::lanes::Lane;
use tokio::time::Instant;

use super::total::{Counted, Total};
use crate::model::Slice;
use crate::support::hash::{HashMap, HashSet};

/// A slice is remembered for at least this long. By then, a count that lacks it is marked stale.
const PERIOD: Duration = Duration::from_millis(COUNT.bound_ms);
const MOST_SUBJECTS: usize = 1 << 17;
/// A write's ticket has only whole milliseconds of its lane's clock.
const TICKET_BLUR: u64 = 1_000;

type Written = HashMap<Subject, Vec<(Counted, Instant)>>;

pub struct RecentWrites(RwLock<Periods>);

struct Periods {
    began_at: Instant,
    last_write: Instant,
    /// This one, and the one before.
    written: [Written; 2],
}

impl RecentWrites {
    pub fn new() -> Self {
        Self(RwLock::new(Periods { began_at: Instant::now(), last_write: Instant::now(), written: Default::default() }))
    }

    pub fn note<'a>(&self, slices: impl IntoIterator<Item = (&'a Subject, Counted)>) {
        let mut periods = self.0.write();
        let (now, mut forgotten) = (Instant::now(), Written::default());
        if now >= periods.began_at + PERIOD || periods.written[0].len() >= MOST_SUBJECTS {
            periods.written.swap(0, 1);
            std::mem::swap(&mut periods.written[0], &mut forgotten);
            periods.began_at = now;
        }
        for (subject, slice) in slices {
            periods.last_write = now;
            let known = periods.written[0].entry(subject.clone()).or_default();
            match known.binary_search_by_key(&slice.lane, |(known, _)| known.lane) {
                Ok(index) if known[index].0.ticket <= slice.ticket => known[index] = (slice, now),
                Ok(_) => {}
                Err(index) => known.insert(index, (slice, now)),
            }
        }
        // Freeing takes long, and readers must not wait for it.
        drop((periods, forgotten));
    }

    /// Those of some slices that are not remembered, each once.
    pub fn lacking<'a>(&self, slices: impl Iterator<Item = (&'a Subject, Lane)>) -> Vec<Slice> {
        let (slices, periods) = (HashSet::from_iter(slices), self.0.read());
        let is_in = |written: &Written, (subject, lane): (&Subject, Lane)| {
            written.get(subject).is_some_and(|known| known.binary_search_by_key(&lane, |(it, _)| it.lane).is_ok())
        };
        let lacking = slices.into_iter().filter(|slice| !periods.written.iter().any(|written| is_in(written, *slice)));
        lacking.map(|(subject, lane)| (subject.clone(), lane)).collect()
    }

    /// Takes each total with its age. A write from before that is in it already, and may have been followed by others.
    pub fn apply<'a>(&self, totals: impl IntoIterator<Item = (&'a Subject, &'a mut Total, u64)>) {
        let (now, periods) = (Instant::now(), self.0.read());
        for (subject, total, age_ms) in totals {
            let since = now.checked_sub(Duration::from_millis(age_ms + 1));
            let is_since = |at: Instant| Some(at) > since;
            if !is_since(periods.last_write) {
                continue;
            }
            let is_newer = |(slice, at): &&(Counted, Instant)| {
                is_since(*at) && total.slice(slice.lane).map_or(0, |known| known.ticket) < slice.ticket + TICKET_BLUR
            };
            let written = periods.written.iter().filter_map(|written| written.get(subject)).flatten();
            let mut newer: Vec<_> = written.filter(is_newer).map(|(slice, _)| slice.clone()).collect();
            if !newer.is_empty() {
                newer.sort_by_key(|slice| std::cmp::Reverse(slice.ticket));
                *total = total.with(newer);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{LedgerCount, SliceCount, Tally, TotalParts};

    #[test]
    fn the_latest_write_counts_until_a_later_part_is_published() {
        let (recent, post) = (RecentWrites::new(), Subject::parse("posts", "a").unwrap());
        let count_when_published_at = |ticket| {
            let parts =
                TotalParts { slices: vec![(2, ticket, SliceCount::Likes(Tally::of(10)))], ..TotalParts::default() };
            let mut total = Total::combine(&parts, &LedgerCount::default(), |_| true);
            recent.apply([(&post, &mut total, 60_000)]);
            total.count()
        };
        recent.note(
            [(6, 5_001), (5, 5_000)]
                .map(|(likes, ticket)| (&post, Counted { lane: 2, tally: Tally::of(likes), ticket })),
        );
        assert_eq!([4_000, 5_900, 6_100].map(count_when_published_at), [6, 6, 10]);
        assert_eq!(recent.lacking([2, 3, 3].map(|lane| (&post, lane)).into_iter()), [(post.clone(), 3)]);
    }
}
