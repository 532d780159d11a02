//! What the LiveTier may lack of what the Ledger has, and the other way round.
//!
//! A tier that comes back from an outage answers at once, with old values. Every origin keeps watch, also during the
//! outage, and does not take it at its word until it is mended. Each doubt is as narrow as its cause.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use seawall_shared::ids::{Namespace, Subject};
use seawall_shared::lanes::Lane;
use tokio::time::Instant;

use crate::support::hash::{HashMap, HashSet};

#[derive(Default)]
pub struct Doubts {
    overdue: ArcSwap<Doubted>,
    /// An earlier state of that. A repair is retired once its slice has it, and the total has it only after a round of
    /// publishing. So totals go by the last state from before such a round.
    published: ArcSwap<Doubted>,
    lost: ArcSwap<Lost>,
    stuck: ArcSwap<Stuck>,
    /// For each watched namespace, the hash of its watch, and the time before which its commits have been followed.
    followed: ArcSwap<HashMap<Namespace, (u64, Instant)>>,
}

/// What late repairs are about. A lane stands for them where they are too many to read.
#[derive(Clone, Default)]
pub struct Doubted {
    pub lanes: Vec<Lane>,
    pub subjects: HashSet<Subject>,
    /// Any other repair from before this time is through. `None` while the Ledger is away, and so gets no new ones.
    pub repaired_until: Option<Instant>,
}

/// The lanes that may have lost writes, which no repair would show.
#[derive(Default)]
pub struct Lost {
    /// Those that may hold old values, or could not be asked.
    pub lanes: Vec<Lane>,
    /// Whether another is new or wiped. It holds nothing wrong, but the totals may lack its part.
    pub is_any_empty: bool,
    pub checked_at: Option<Instant>,
}

/// The subjects with likes that are set aside, which neither an outbox nor a repair shows.
#[derive(Clone, Default)]
pub struct Stuck {
    pub subjects: HashSet<Subject>,
    /// `None` while the Ledger is away, and so gets no new ones.
    pub checked_at: Option<Instant>,
}

impl Doubts {
    /// Whether what a lane holds of a subject may be old.
    pub fn cover(&self, subject: &Subject, lane: Lane) -> bool {
        let overdue = self.overdue.load();
        overdue.lanes.contains(&lane) || overdue.subjects.contains(subject) || self.lost.load().lanes.contains(&lane)
    }

    /// Whether any part of a subject's total may be old.
    pub fn cover_total(&self, subject: &Subject) -> bool {
        let covers = |doubted: &Doubted| !doubted.lanes.is_empty() || doubted.subjects.contains(subject);
        let lost = self.lost.load();
        !lost.lanes.is_empty() || lost.is_any_empty || covers(&self.overdue.load()) || covers(&self.published.load())
    }

    /// Whether some of a subject's likes have been set aside, so that the Ledger lacks them and the LiveTier may.
    pub fn is_stuck(&self, subject: &Subject) -> bool {
        self.stuck.load().subjects.contains(subject)
    }

    /// The totals have all that the Ledger committed or set aside before this time, apart from what is doubted.
    pub fn checked_until(&self) -> Instant {
        let repaired = [self.overdue.load().repaired_until, self.published.load().repaired_until];
        let checked = [self.lost.load().checked_at, self.stuck.load().checked_at];
        repaired.into_iter().chain(checked).flatten().min().unwrap_or_else(Instant::now)
    }

    /// For how long a watched namespace's rows may have changed unnoticed. `None` if it has not been followed in this way.
    pub fn follower_lag(&self, ns: &Namespace, watch: u64) -> Option<Duration> {
        self.followed.load().get(ns).filter(|(followed, _)| *followed == watch).map(|(_, until)| until.elapsed())
    }

    pub fn set_followed(&self, ns: &Namespace, watch: u64, until: Instant) {
        self.followed.rcu(|followed| {
            let mut followed = HashMap::clone(followed);
            followed.insert(ns.clone(), (watch, until));
            followed
        });
    }

    pub fn set_ledger_away(&self) {
        self.overdue.rcu(|doubted| Doubted { repaired_until: None, ..Doubted::clone(doubted) });
        self.stuck.rcu(|stuck| Stuck { checked_at: None, ..Stuck::clone(stuck) });
    }

    pub fn set_overdue(&self, doubted: Doubted) {
        self.overdue.store(Arc::new(doubted));
    }

    pub fn overdue(&self) -> Arc<Doubted> {
        self.overdue.load_full()
    }

    /// Every change that the LiveTier had taken when `overdue` was read is in the totals now.
    pub fn set_published(&self, overdue: Arc<Doubted>) {
        self.published.store(overdue);
    }

    pub fn set_lost(&self, lost: Lost) {
        self.lost.store(Arc::new(lost));
    }

    pub fn set_stuck(&self, stuck: Stuck) {
        self.stuck.store(Arc::new(stuck));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_count_is_no_younger_than_the_last_look_for_likes_that_are_set_aside() {
        let (doubts, looked_at) = (Doubts::default(), Instant::now());
        doubts.set_stuck(Stuck { checked_at: Some(looked_at), ..Stuck::default() });
        tokio::time::advance(Duration::from_millis(150)).await;
        doubts.set_overdue(Doubted { repaired_until: Some(Instant::now()), ..Doubted::default() });
        assert_eq!(doubts.checked_until(), looked_at);

        doubts.set_ledger_away();
        assert_eq!(doubts.checked_until(), Instant::now());
    }
}
