//! Reading counts: memory, then the total in Redis, then the slices and the Ledger.

mod fetch;
mod roll_up;
mod top;
mod total;
mod totals;

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::freshness::COUNT;
use seawall_shared::ids::Subject;
use seawall_shared::problem::Problem;
use tokio::time::Instant;

use self::fetch::{Fetcher, Tiers};
pub use self::roll_up::RollUp;
#[cfg(test)]
pub use self::top::Ranked;
pub use self::top::{MOST_TOP, Top};
pub use self::total::Total;
pub use self::totals::Totals;
use crate::cache::{Aged, Copies, MemoryTier, Parts};
use crate::hot::HotKeys;
use crate::ledger::CountTables;
use crate::live::CopyKind;
use crate::support::only;

/// A like's reply waits no longer than this for its count.
const REPLY_WAIT: Duration = Duration::from_millis(1_000);

pub struct Counts {
    hot: Arc<HotKeys>,
    fetcher: Fetcher,
    pub totals: Arc<Totals>,
    pub memory: Arc<MemoryTier<Total>>,
}

impl Counts {
    pub fn new(ledger: Arc<dyn CountTables>, parts: Parts) -> Arc<Self> {
        let Parts { live, doubts, hot, policies, memory_bytes } = parts;
        let memory = MemoryTier::new(COUNT, policies, memory_bytes, Total::bytes);
        let totals = Totals::new(ledger, live.clone(), doubts.clone(), memory.clone());
        let copies = Copies { board: live.clone(), hot: hot.clone(), kind: CopyKind::Total, rule: COUNT };
        Arc::new(Self {
            fetcher: Fetcher::new(Tiers { live, doubts, copies, totals: totals.clone() }),
            memory,
            totals,
            hot,
        })
    }

    pub async fn read(&self, subjects: &[Subject]) -> Vec<Result<Aged<Total>, Problem>> {
        self.hot.record(subjects);
        let counts = self.memory.read(subjects, None, |fetches| self.fetcher.start(fetches)).await;
        self.memory.count_reads(counts.iter().flatten());
        counts
    }

    pub async fn read_one(&self, subject: &Subject) -> Result<Aged<Total>, Problem> {
        let subjects = std::slice::from_ref(subject);
        let Some(total) = self.memory.hit(subject) else { return only(Box::pin(self.read(subjects)).await) };
        self.hot.record(subjects);
        self.memory.count_reads([&total]);
        Ok(total)
    }

    /// The totals for the replies to likes. One that may be wrong is left out.
    pub async fn for_replies(&self, subjects: &[Subject], deadline: Instant) -> Vec<Option<Total>> {
        let deadline = deadline.min(Instant::now() + REPLY_WAIT);
        let totals =
            self.memory.read(subjects, Some(deadline), |fetches| self.fetcher.start(fetches)).await.into_iter();
        totals.map(|total| total.ok().filter(|total| COUNT.is_fresh(total.age_ms)).map(|total| total.value)).collect()
    }

    pub fn refresh_ahead(&self, subjects: &[Subject]) {
        self.memory.refresh_ahead(subjects, |fetches| self.fetcher.start(fetches));
    }
}
