//! Reading counts: memory, then the total in Redis, then the lanes and MySQL.

mod fetch;
mod overdue;
mod top;
mod total;
mod totals;

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::freshness::COUNT;
use seawall_shared::ids::Subject;
use seawall_shared::problem::Problem;
use tokio::time::Instant;

use self::fetch::Fetcher;
pub use self::overdue::refresh_overdue;
#[cfg(test)]
pub use self::top::Ranked;
pub use self::top::{MOST_TOP, Top};
pub use self::total::Total;
pub use self::totals::Totals;
use crate::cache::{Aged, Front, Policies};
use crate::hot::HotKeys;
use crate::stores::Stores;
use crate::support::only;

/// A like's reply waits no longer than this for its count.
const REPLY_WAIT: Duration = Duration::from_millis(1_000);

pub struct Counts {
    hot: Arc<HotKeys>,
    fetcher: Fetcher,
    pub totals: Arc<Totals>,
    pub front: Arc<Front<Total>>,
}

impl Counts {
    pub fn new(stores: Stores, hot: Arc<HotKeys>, policies: Policies, memory_bytes: u64) -> Arc<Self> {
        let totals = Totals::new(stores.clone());
        Arc::new(Self {
            fetcher: Fetcher::new(stores, hot.clone(), totals.clone()),
            front: Front::new(COUNT, policies, memory_bytes, Total::bytes),
            totals,
            hot,
        })
    }

    pub async fn read(&self, subjects: &[Subject]) -> Vec<Result<Aged<Total>, Problem>> {
        self.hot.record(subjects);
        let counts = self.front.read(subjects, None, |tickets| self.fetcher.start(tickets)).await;
        self.front.tally(counts.iter().flatten());
        counts
    }

    pub async fn read_one(&self, subject: &Subject) -> Result<Aged<Total>, Problem> {
        let subjects = std::slice::from_ref(subject);
        let Some(total) = self.front.hit(subject) else { return only(Box::pin(self.read(subjects)).await) };
        self.hot.record(subjects);
        self.front.tally([&total]);
        Ok(total)
    }

    /// The totals for the replies to likes. One that may be wrong is left out.
    pub async fn for_replies(&self, subjects: &[Subject], deadline: Instant) -> Vec<Option<Total>> {
        let deadline = deadline.min(Instant::now() + REPLY_WAIT);
        let totals = self.front.read(subjects, Some(deadline), |tickets| self.fetcher.start(tickets)).await.into_iter();
        totals.map(|total| total.ok().filter(|total| COUNT.is_fresh(total.age_ms)).map(|total| total.value)).collect()
    }

    pub fn refresh_ahead(&self, subjects: &[Subject]) {
        self.front.refresh_ahead(subjects, |tickets| self.fetcher.start(tickets));
    }
}
