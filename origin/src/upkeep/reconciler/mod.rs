//! Compares the LiveTier with the Ledger, and counts with rows, and mends what differs. It is a safety net: nothing relies on
//! it, and in a healthy system it finds nothing.

mod large;
mod members;
mod residents;
mod rows;

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::ids::Subject;
use serde::{Deserialize, Serialize};

use self::large::Scans;
use self::residents::Residents;
use crate::commit::Committer;
use crate::counts::{Publisher, RollUp};
use crate::ledger::{Chosen, Ledger, Queue, RolledUp, Run, exclusively, worked_off};
use crate::likes::Drain;
use crate::live::LiveUpkeep;
use crate::support::{Reported, StoreResult, clock};

const JOB: &str = "reconcile";
/// A transaction dates a change a moment before it commits.
const OVERLAP_US: u64 = 5_000_000;
const SUBJECTS_PER_PAGE: usize = 64;
const SETTLE_PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Default)]
pub struct Scope {
    /// Every subject, and not only those changed since the last run.
    pub all: bool,
    /// Counts what it would repair, and changes nothing.
    pub dry_run: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Report {
    pub checked: u64,
    pub repaired: u64,
    /// Slices that changed while they were counted. They are checked again next time.
    pub busy: u64,
    pub finished_at: jiff::Timestamp,
}

/// What a run leaves for the next.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    #[serde(flatten)]
    report: Report,
    #[serde(default)]
    scans: Scans,
}

#[derive(Clone)]
pub struct Reconciler {
    pub ledger: Arc<dyn Ledger>,
    pub live: Arc<dyn LiveUpkeep>,
    pub drain: Drain,
    pub committer: Arc<Committer>,
    pub roll_up: Arc<RollUp>,
    pub publisher: Arc<Publisher>,
    pub tombstone_ttl: Duration,
}

/// Is told how many subjects have been checked, and of how many.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);

impl Reconciler {
    /// `None` if another run is under way.
    pub async fn reconcile(&self, scope: Scope, progress: Progress<'_>) -> StoreResult<Option<Report>> {
        exclusively(&*self.ledger, JOB, self.run_once(scope, progress)).await
    }

    pub async fn last_report(&self) -> StoreResult<Option<Report>> {
        Ok(self.ledger.last_run(JOB).await?.and_then(|run| serde_json::from_str(&run.report).ok()))
    }

    pub async fn run_every(self, period: Duration) {
        let started_at = clock::timestamp(clock::now_us());
        loop {
            tokio::time::sleep((period / 8).min(Duration::from_secs(60))).await;
            let Ok(last) = self.last_report().await else { continue };
            let since =
                clock::timestamp(clock::now_us()).duration_since(last.map_or(started_at, |last| last.finished_at));
            if since.as_secs_f64() >= period.as_secs_f64() {
                _ = self.reconcile(Scope::default(), &|_, _| {}).await.reported("reconciling");
            }
        }
    }

    async fn run_once(&self, scope: Scope, progress: Progress<'_>) -> StoreResult<Report> {
        let (started_us, last) = (self.ledger.now_us().await?, self.ledger.last_run(JOB).await?);
        let last = last.filter(|_| !scope.all);
        let since_us = last.as_ref().map(|last| last.started_us.saturating_sub(OVERLAP_US));
        let Record { scans, .. } = last.and_then(|last| serde_json::from_str(&last.report).ok()).unwrap_or_default();
        let chosen = since_us.map_or(Chosen::All, Chosen::ChangedSince);
        // It is the roll-up that dates a subject's last change.
        self.roll_up.catch_up().await?;
        let (expected, _) = self.ledger.size(chosen).await?;

        let (mut record, mut after) = (Record { report: Report::default(), scans }, None);
        loop {
            progress(record.report.checked, expected);
            let page = self.ledger.subjects(chosen, after.as_ref(), SUBJECTS_PER_PAGE).await?;
            let subjects: Vec<_> = page.into_iter().map(|(subject, _)| subject).collect();
            if subjects.is_empty() {
                break;
            }
            self.check(&subjects, scope.dry_run, &mut record).await?;
            after = subjects.last().cloned();
        }
        // A like that never reached the Ledger leaves no mark there, so its list misses the drift that matters most.
        let mut residents = Residents::new(&*self.live, since_us.unwrap_or(0) / 1_000);
        while let Some(mut subjects) = residents.next_page().await? {
            let stored = self.ledger.rolled_up(&Vec::from_iter(&subjects)).await?;
            let was_checked = |sum: &RolledUp| Some(sum.at_us) >= since_us;
            subjects.retain(|subject| !stored.get(subject).is_some_and(was_checked));
            for subjects in subjects.chunks(SUBJECTS_PER_PAGE) {
                self.check(subjects, scope.dry_run, &mut record).await?;
                progress(record.report.checked, expected);
            }
        }
        let report = &mut record.report;
        report.finished_at = clock::timestamp(clock::now_us());
        tracing::info!(report.checked, report.repaired, report.busy, scope.dry_run, "reconciled");
        if !scope.dry_run {
            let run = Run { started_us, report: serde_json::to_string(&record).unwrap_or_default() };
            self.ledger.record_run(JOB, run).await?;
        }
        Ok(record.report)
    }

    async fn check(&self, subjects: &[Subject], dry_run: bool, record: &mut Record) -> StoreResult<()> {
        let (scanned, report) = (record.scans.choose(self, subjects).await?, &mut record.report);
        let before = report.repaired;
        report.repaired += rows::check(&*self.ledger, &self.roll_up, subjects, &scanned, dry_run).await?;
        members::check(self, &scanned, dry_run, report).await?;
        report.checked += subjects.len() as u64;
        if report.repaired > before && !dry_run {
            self.publisher.republish(subjects).await?;
        }
        Ok(())
    }

    /// Waits until each tier has what was on its way from the other.
    async fn settle(&self) -> StoreResult<()> {
        self.drain.all(SETTLE_PATIENCE).await?;
        worked_off(&*self.ledger, Queue::Repairs, SETTLE_PATIENCE).await
    }
}
