//! Invalidates items as their sources' logs show them changing.
//!
//! One origin follows each log, under a lease. It stores each mark that it has passed in the Ledger, once the
//! invalidations before it are safe. Every origin reads that mark, and so knows how old a cached item can be.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, pending};
use parking_lot::Mutex;
use seawall_shared::ids::Namespace;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::Items;
use crate::ledger::{Lease, Run};
use crate::source::{ChangeLog, Changed, Changes, Mark, Start};
use crate::support::{Reported, StoreResult, clock, unique_token};

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// Short enough that another origin has taken over before any item turns stale.
const LEASE_LIFE: Duration = Duration::from_millis(1_500);
/// While the mark is newer than this, somebody is following, and nobody else asks for the lease.
const ABANDONED_AFTER: Duration = Duration::from_secs(1);
/// This also gives the other origins their turn, since the trouble may be this one's alone.
const REST_AFTER_FAILURE: Duration = Duration::from_millis(500);
const REST_AFTER_FLUSH: Duration = Duration::from_millis(250);
/// A log that breaks off this often before the next mark is given up as unreadable.
const MOST_BREAKS: u32 = 3;

pub type Logs = Vec<Arc<dyn ChangeLog>>;

pub struct Followers {
    items: Arc<Items>,
    logs: watch::Sender<Logs>,
    notes: Mutex<BTreeMap<Namespace, WatchStatus>>,
}

#[derive(Clone, Default, Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct WatchStatus {
    /// How long ago the last commit was that is sure to have reached the cache. Null until the log has been followed.
    pub lag_ms: Option<u64>,
    /// When and why the follower last flushed the namespace.
    pub last_flush: Option<String>,
    /// Why this origin could not follow the log, while nobody does.
    pub trouble: Option<String>,
}

/// What the Ledger keeps of a log.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    position: String,
    watched: BTreeMap<Namespace, u64>,
    last_flushes: BTreeMap<Namespace, String>,
}

/// What an origin keeps from one attempt to follow a log to the next.
#[derive(Default)]
struct Attempts {
    /// How often the log has broken off since the last mark.
    breaks: u32,
    /// What was read before the last mark and since. Only these can lie beyond the stored position.
    recent: [Changes; 2],
}

impl Attempts {
    fn all_recent(&self) -> Changes {
        let [mut all, newer] = self.recent.clone();
        all.merge(newer);
        all
    }
}

impl Followers {
    pub fn new(items: Arc<Items>, logs: Logs) -> Arc<Self> {
        Arc::new(Self { items, logs: watch::Sender::new(logs), notes: Mutex::default() })
    }

    pub fn replace(&self, logs: Logs) {
        self.logs.send_replace(logs);
    }

    /// `None` if the namespace is not followed.
    pub fn status(&self, ns: &Namespace) -> Option<WatchStatus> {
        let hash = self.logs.borrow().iter().find_map(|log| log.watched().get(ns).copied())?;
        let lag_ms = self.items.doubts.follower_lag(ns, hash).map(clock::millis);
        Some(WatchStatus { lag_ms, ..self.notes.lock().get(ns).cloned().unwrap_or_default() })
    }

    pub async fn run(self: Arc<Self>) {
        // It outlasts a reload, so that this origin need not wait for its own lease to end.
        let (mut changing, holder) = (self.logs.subscribe(), unique_token());
        loop {
            let logs = changing.borrow_and_update().clone();
            let each =
                logs.iter().map(|log| async { tokio::join!(self.observe(&**log), self.stand_by(&**log, &holder)) });
            tokio::select! {
                biased;
                _ = changing.changed() => {}
                _ = async { tokio::join!(join_all(each), pending::<()>()) } => {}
            }
        }
    }

    async fn observe(&self, log: &dyn ChangeLog) {
        loop {
            _ = self.read_mark(log).await.reported("reading a follower's mark");
            sleep(LOOK_EVERY).await;
        }
    }

    async fn read_mark(&self, log: &dyn ChangeLog) -> StoreResult<()> {
        let (ledger, asked_at) = (&self.items.ledger, Instant::now());
        let Some(run) = ledger.last_run(log.name()).await? else { return Ok(()) };
        let lag = Duration::from_micros(ledger.now_us().await?.saturating_sub(run.started_us));
        let mut progress: Progress = serde_json::from_str(&run.report).unwrap_or_default();
        for (ns, hash) in progress.watched {
            if let Some(until) = asked_at.checked_sub(lag) {
                self.items.doubts.set_followed(&ns, hash, until);
            }
            let mut notes = self.notes.lock();
            let note = notes.entry(ns.clone()).or_default();
            note.last_flush = progress.last_flushes.remove(&ns);
            note.trouble.take_if(|_| lag < ABANDONED_AFTER);
        }
        Ok(())
    }

    async fn stand_by(&self, log: &dyn ChangeLog, holder: &str) {
        let (lease, mut attempts) = (Lease { job: log.name(), holder, life: LEASE_LIFE }, Attempts::default());
        let is_followed =
            |(ns, hash): (_, &u64)| self.items.doubts.follower_lag(ns, *hash).is_some_and(|lag| lag < ABANDONED_AFTER);
        loop {
            if !log.watched().iter().all(is_followed)
                && let Err(error) = lease.hold(&*self.items.ledger, self.follow(log, &mut attempts)).await
            {
                let trouble = error.to_string();
                for ns in log.watched().keys() {
                    let last = self.notes.lock().entry(ns.clone()).or_default().trouble.replace(trouble.clone());
                    if last.as_ref() != Some(&trouble) {
                        tracing::warn!(namespace = %ns, %error, "cannot follow the binary log");
                    }
                }
                // A failover may undo these commits, and no log would show that.
                if self.apply(attempts.all_recent(), &mut BTreeMap::new()).await.is_ok() {
                    attempts.recent = Default::default();
                }
                sleep(REST_AFTER_FAILURE).await;
            }
            sleep(LOOK_EVERY / 2).await;
        }
    }

    async fn follow(&self, log: &dyn ChangeLog, attempts: &mut Attempts) -> StoreResult<Infallible> {
        let stored = self.items.ledger.last_run(log.name()).await?;
        let mut progress: Progress = stored.and_then(|run| serde_json::from_str(&run.report).ok()).unwrap_or_default();
        let start = match &*progress.position {
            "" => Start::End("its log has not been followed before"),
            _ if attempts.breaks >= MOST_BREAKS => Start::End("its log keeps breaking off"),
            position => Start::Position(position),
        };
        let mut reader = log.open(start).await?;
        tracing::info!(namespaces = ?Vec::from_iter(log.watched().keys().map(Namespace::as_str)), "following the binary log");

        let mut unheard = attempts.all_recent();
        for (ns, _) in log.watched().iter().filter(|(ns, hash)| progress.watched.get(*ns) != Some(hash)) {
            unheard.flush(ns, "its query or its watch is new");
        }
        progress.watched.clone_from(log.watched());
        loop {
            let (mut changes, mark) = reader.read().await.inspect_err(|_| attempts.breaks += 1)?;
            changes.merge(std::mem::take(&mut unheard));
            attempts.recent[1].merge(changes.clone());
            let has_flushed = self.apply(changes, &mut progress.last_flushes).await?;
            if let Some(mark) = mark {
                self.store(log, &mut progress, mark).await?;
                *attempts =
                    Attempts { breaks: 0, recent: [std::mem::take(&mut attempts.recent[1]), Changes::default()] };
            }
            if has_flushed {
                sleep(REST_AFTER_FLUSH).await;
            }
        }
    }

    /// Returns whether it flushed a namespace.
    async fn apply(&self, changes: Changes, last_flushes: &mut BTreeMap<Namespace, String>) -> StoreResult<bool> {
        let mut has_flushed = false;
        for (ns, changed) in changes.0 {
            let reason = match changed {
                Changed::Everything(reason) => reason,
                Changed::Ids(ids) => match self.items.invalidate(&ns, ids.into_iter().collect()).await {
                    Ok(()) => continue,
                    Err(error) if error.is_outage() => return Err(error),
                    Err(error) => format!("single items could not be invalidated: {error}"),
                },
            };
            self.items.flush(&ns).await?;
            tracing::warn!(namespace = %ns, reason, "flushed a watched namespace");
            last_flushes.insert(ns, format!("{:.0}: {reason}", jiff::Timestamp::now()));
            has_flushed = true;
        }
        Ok(has_flushed)
    }

    /// Its time is by the Ledger's clock, so the origins' clocks do not matter. An origin that has lost the lease may
    /// still store one, which is older but just as true.
    async fn store(&self, log: &dyn ChangeLog, progress: &mut Progress, mark: Mark) -> StoreResult<()> {
        let ledger = &self.items.ledger;
        progress.position = mark.position;
        let started_us = ledger.now_us().await?.saturating_sub(mark.at.elapsed().as_micros() as u64);
        ledger.record_run(log.name(), Run { started_us, report: serde_json::json!(progress).to_string() }).await
    }
}
