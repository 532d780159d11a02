//! Mends the lanes of a Redis that has restarted from its disk.
//!
//! Its log may lack its last seconds, and with them likes that the Ledger has and invalidations whose repairs are retired.
//! Each lane carries a note of when it was last in use, which goes back in time with the rest. Whatever the Ledger has
//! changed since is loaded again, and the lane's items are dropped. The note is renewed only then, so any origin
//! finishes what another began.

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::ids::Namespace;
use seawall_shared::lanes::Lane;

use crate::cache::TieredCache;
use crate::commit::Committer;
use crate::counts::RollUp;
use crate::ledger::{Chosen, CountTables, Repairs};
use crate::live::{Doubts, LiveUpkeep};
use crate::support::{Reported, StoreResult, clock};

/// Well under `Freshness::redis_lag_ms`, for a restart that is too quick for any call to fail.
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// The Ledger commits a repair a while before Redis is given it.
const OVERLAP: Duration = Duration::from_secs(30);
const SUBJECTS_PER_PAGE: usize = 64;

pub struct Restarts {
    pub ledger: Arc<dyn CountTables>,
    pub live: Arc<dyn LiveUpkeep>,
    pub doubts: Arc<Doubts>,
    pub committer: Arc<Committer>,
    pub roll_up: Arc<RollUp>,
    pub items: TieredCache,
    pub namespaces: Vec<Namespace>,
}

impl Restarts {
    pub async fn run(self) {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let (restarted, ages): (Vec<_>, Vec<_>) = self.look().await.into_iter().unzip();
            if let Some(age) = ages.into_iter().max()
                && self.mend(&restarted, age + OVERLAP).await.reported("mending Redis after its restart").is_ok()
            {
                tracing::info!(lanes = restarted.len(), "mended Redis after its restart");
                self.look().await;
            }
        }
    }

    /// The lanes that need mending, each with the age of its note. Neither they nor those that did not answer are
    /// believed until the next look.
    pub async fn look(&self) -> Vec<(Lane, Duration)> {
        let lanes: Vec<_> = self.live.lanes().all().collect();
        let (mut restarted, mut unchecked) = (Vec::new(), Vec::new());
        for (lane, age) in lanes.iter().zip(self.live.note_alive(&lanes, false).await) {
            match age {
                Ok(None) => continue,
                Ok(Some(age)) => restarted.push((*lane, age)),
                Err(_) => {}
            }
            unchecked.push(*lane);
        }
        self.doubts.set_unchecked(unchecked);
        restarted
    }

    async fn mend(&self, restarted: &[Lane], reach: Duration) -> StoreResult<()> {
        let since_us = self.ledger.now_us().await?.saturating_sub(clock::millis(reach) * 1_000);
        // It is the roll-up that dates a subject's last change.
        self.roll_up.catch_up().await?;
        let mut after = None;
        loop {
            let page = self.ledger.subjects(Chosen::ChangedSince(since_us), after.as_ref(), SUBJECTS_PER_PAGE).await?;
            let subjects: Vec<_> = page.into_iter().map(|(subject, _)| subject).collect();
            after = subjects.last().cloned();
            if after.is_none() {
                break;
            }
            self.live.unload(restarted, &subjects).await?;
            self.committer.refresh_totals(subjects, Repairs::default()).await?;
        }
        for ns in &self.namespaces {
            let flushes: Vec<_> = restarted.iter().map(|lane| (*lane, ns.clone())).collect();
            self.items.flush_lanes(&flushes).await.into_iter().try_for_each(|flushed| flushed.map(drop))?;
        }
        self.live.note_alive(restarted, true).await.into_iter().try_for_each(|noted| noted.map(drop))
    }
}
