//! Spares the windows' indexes the likes of subjects that no list will reach.
//!
//! A rank only has to be a bound. Once enough subjects to fill a list have each got many likes in one step, no list reads down
//! to the small subjects of that step. These then all get the same bound, so that another like moves nothing in the index.
//! Lists stay right whatever becomes of the leaders; without them they only read further.

use seawall_shared::ids::{Id, Namespace, Subject};

use super::MOST_TOP;
use crate::ledger::Summary;
use crate::model::Window;
use crate::model::windows::{bound_of, step_of, with_bound};
use crate::support::hash::{HashMap, HashSet};

const SMALL: i64 = 16;

/// For each namespace and window, the latest step, and the first subjects that got more than [`SMALL`] likes in it.
#[derive(Default)]
pub struct Leaders(HashMap<Namespace, [(u64, HashSet<Id>); 4]>);

impl Leaders {
    pub fn loosen(&mut self, summaries: &mut [(&Subject, Summary)]) {
        for (subject, Summary { ranks, buckets, .. }) in summaries {
            let windows = self.0.entry(subject.ns.clone()).or_default();
            for ((window, rank), (step, leaders)) in Window::ALL.into_iter().zip(ranks).zip(windows) {
                if step_of(*rank) > *step {
                    (*step, *leaders) = (step_of(*rank), HashSet::default());
                }
                if step_of(*rank) < *step {
                    continue;
                }
                if leaders.len() == MOST_TOP {
                    *rank = with_bound(*rank, bound_of(*rank).max(SMALL));
                } else if buckets.likes_since(*step * window.step()) > SMALL {
                    leaders.insert(subject.id.clone());
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::windows::TICK_US;

    /// The start of a step of every window.
    const START_US: u64 = 672 * 7_000 * TICK_US;

    fn bounds(leaders: &mut Leaders, (ns, id): (&str, usize), likes: i64, now_us: u64) -> [i64; 4] {
        let (subject, mut summary) = (Subject::parse(ns, &id.to_string()).unwrap(), Summary::default());
        summary.buckets.at(now_us, now_us).unwrap().likes = likes;
        summary.ranks = summary.buckets.ranks(now_us, |tally| tally.likes);
        let mut summaries = [(&subject, summary)];
        leaders.loosen(&mut summaries);
        summaries[0].1.ranks.map(bound_of)
    }

    #[test]
    fn small_subjects_share_a_bound_only_behind_a_full_list_of_their_own_step_and_namespace() {
        let leaders = &mut Leaders::default();
        for id in (0..99).chain(0..99) {
            bounds(leaders, ("posts", id), 17, START_US);
        }
        assert_eq!(bounds(leaders, ("posts", 500), 16, START_US), [16; 4]);
        assert_eq!(bounds(leaders, ("posts", 501), 2, START_US), [2; 4]);

        bounds(leaders, ("posts", 99), 17, START_US);
        assert_eq!(bounds(leaders, ("posts", 501), 3, START_US), [16; 4]);
        assert_eq!(bounds(leaders, ("posts", 502), 40, START_US), [40; 4]);
        assert_eq!(bounds(leaders, ("goods", 501), 3, START_US), [3; 4]);
        assert_eq!(bounds(leaders, ("posts", 503), 3, START_US + TICK_US), [3, 16, 16, 16]);
        assert_eq!(bounds(leaders, ("posts", 504), 3, START_US), [3, 16, 16, 16]);
    }
}
