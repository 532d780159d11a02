//! The slices that this origin has just written, so that a count that it serves includes the likes that it has
//! acknowledged, even before they are published.

use std::time::Duration;

use parking_lot::{Mutex, RwLock};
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
const MOST_SWAPPED: usize = 256;
/// A write's ticket has only whole milliseconds of its lane's clock.
const TICKET_BLUR: u64 = 1_000;

type Written = HashMap<Subject, Vec<(Counted, Instant)>>;

pub struct RecentWrites(RwLock<Periods>);

struct Periods {
    began_at: Instant,
    last_write: Instant,
    /// This one, and the one before.
    written: [Written; 2],
    /// Totals before and after a swap, since the last write. Without these, each request on a busy post would pay for all its lanes.
    swapped: Mutex<HashMap<Subject, (Total, Total)>>,
}

impl Periods {
    /// The total with the slices that were written after `since`, if it lacks any.
    fn swap_into(&self, subject: &Subject, total: &Total, since: Option<Instant>) -> Option<Total> {
        let written = self.written.each_ref().map(|written| written.get(subject).map_or(&[][..], Vec::as_slice));
        let is_busy = written.iter().any(|slices| slices.len() > 1);
        if is_busy
            && let Some((before, after)) = self.swapped.lock().get(subject)
            && before.is_clone_of(total)
        {
            return Some(after.clone());
        }
        let is_newer = |(slice, at): &&(Counted, Instant)| {
            Some(*at) > since && total.slice(slice.lane).map_or(0, |known| known.ticket) < slice.ticket + TICKET_BLUR
        };
        let mut newer: Vec<_> =
            written.into_iter().flatten().filter(is_newer).map(|(slice, _)| slice.clone()).collect();
        if newer.is_empty() {
            return None;
        }
        newer.sort_by_key(|slice| std::cmp::Reverse(slice.ticket));
        let after = total.with(newer);
        if let Some(mut swapped) = is_busy.then(|| self.swapped.lock()).filter(|swapped| swapped.len() < MOST_SWAPPED) {
            swapped.insert(subject.clone(), (total.clone(), after.clone()));
        }
        Some(after)
    }
}

impl RecentWrites {
    pub fn new() -> Self {
        let now = Instant::now();
        Self(RwLock::new(Periods {
            began_at: now,
            last_write: now,
            written: Default::default(),
            swapped: Mutex::default(),
        }))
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
        let outdated = std::mem::take(periods.swapped.get_mut());
        // Freeing takes long, and readers must not wait for it.
        drop((periods, forgotten, outdated));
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
            if Some(periods.last_write) > since
                && let Some(newer) = periods.swap_into(subject, total, since)
            {
                *total = newer;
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

    #[test]
    fn readers_share_a_swap_until_the_next_write_or_total() {
        let (recent, post) = (RecentWrites::new(), Subject::parse("posts", "a").unwrap());
        let write = |lane, likes| recent.note([(&post, Counted { lane, tally: Tally::of(likes), ticket: likes })]);
        let cached = |base| Total::combine(&TotalParts::default(), &LedgerCount { base, slices: Vec::new() }, |_| true);
        let read = |cached: &Total| {
            let mut total = cached.clone();
            recent.apply([(&post, &mut total, 60_000)]);
            total
        };
        let (old, new) = (cached(100), cached(200));
        write(0, 1);
        write(1, 2);
        assert!(read(&old).is_clone_of(&read(&old)));
        assert_eq!([&old, &new, &old].map(|cached| read(cached).count()), [103, 203, 103]);
        write(1, 3);
        assert_eq!(read(&old).count(), 104);
    }
}
