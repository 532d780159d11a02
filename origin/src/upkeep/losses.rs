//! Finds the lanes of a Redis that has restarted, failed over or been wiped, and has them mended.
//!
//! A disk may lack its last seconds, and a replica all that came after it fell silent. With them go likes that the
//! Ledger has and invalidations whose repairs are retired. Each lane carries a note of when it was last in use, which
//! goes back in time with the rest.

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::lanes::Lane;
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep};

use super::mending::{Mender, OVERLAP};
use crate::ledger::in_turn;
use crate::live::{Doubts, Loss, Lost};
use crate::support::Reported;

/// Well under `Freshness::redis_lag_ms`, for a restart that is too quick for any call to fail.
const LOOK_EVERY: Duration = Duration::from_millis(200);
const JOB: &str = "mending";

pub struct Losses {
    pub mender: Mender,
    pub doubts: Arc<Doubts>,
    /// Keeps an earlier look from ending after a later one.
    pub looking: Mutex<()>,
}

impl Losses {
    pub async fn run(self) {
        let (found, mut to_mend) = watch::channel(None);
        let look = async {
            // Two times at which every lane was whole. The older is from before any outage whose repairs may have been
            // replayed only just now.
            let mut whole_at = [Instant::now(); 2];
            loop {
                sleep(LOOK_EVERY).await;
                let (losses, is_whole) = self.look().await;
                if is_whole && whole_at[1].elapsed() > OVERLAP {
                    whole_at = [whole_at[1], Instant::now()];
                }
                found.send_replace((!losses.is_empty()).then_some(whole_at[0]));
            }
        };
        let mend = async {
            while to_mend.changed().await.is_ok() {
                let Some(whole_at) = *to_mend.borrow() else { continue };
                in_turn(&*self.mender.ledger, JOB, self.check(whole_at)).await;
                to_mend.mark_unchanged();
            }
        };
        tokio::join!(look, mend);
    }

    /// Mends what needs it, from at least as far back as a time at which every lane was whole.
    pub async fn check(&self, whole_at: Instant) {
        let (losses, _) = self.look().await;
        if !losses.is_empty() && self.mender.mend(&losses, whole_at.elapsed()).await.reported("mending Redis").is_ok() {
            tracing::info!(lanes = losses.len(), "checked Redis after a start, a failover or a wipe");
            self.look().await;
        }
    }

    /// Returns the lanes that need mending, and whether all are whole. Until the next look, neither those that may hold
    /// old values nor those that did not answer are believed.
    ///
    /// It returns none while any lane is silent. That one may need mending too, and mending some costs as much as all.
    async fn look(&self) -> (Vec<(Lane, Loss)>, bool) {
        let (lanes, _turn) = (Vec::from_iter(self.mender.live.lanes().all()), self.looking.lock().await);
        let (mut losses, mut lost) = (Vec::new(), Lost { checked_at: Some(Instant::now()), ..Lost::default() });
        let notes = self.mender.live.note_alive(&lanes).await;
        let have_all_answered = notes.iter().all(Result::is_ok);
        for (&lane, loss) in lanes.iter().zip(notes) {
            match &loss {
                Ok(None) => {}
                Ok(Some(Loss { reach: None, .. })) => lost.is_any_empty = true,
                _ => lost.lanes.push(lane),
            }
            losses.extend(loss.ok().flatten().filter(|_| have_all_answered).map(|loss| (lane, loss)));
        }
        let is_whole = lost.lanes.is_empty() && !lost.is_any_empty;
        self.doubts.set_lost(lost);
        (losses, is_whole)
    }
}
