//! Compares the LiveTier with the Ledger, and counts with rows, and mends what differs. It is a safety net: nothing relies on
//! it, and in a healthy system it finds nothing.

mod members;
mod residents;
mod rows;

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::ids::Subject;
use serde::{Deserialize, Serialize};

use self::residents::Residents;
use crate::commit::Committer;
use crate::counts::{RollUp, Totals};
use crate::ledger::{Chosen, Ledger, Run, exclusively};
use crate::likes::Drain;
use crate::live::LiveUpkeep;
use crate::support::{Reported, StoreResult, clock};

const JOB: &str = "reconcile";
/// A transaction dates a change a moment before it commits.
const OVERLAP_US: u64 = 5_000_000;
const SUBJECTS_PER_PAGE: usize = 64;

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

#[derive(Clone)]
pub struct Reconciler {
    pub ledger: Arc<dyn Ledger>,
    pub live: Arc<dyn LiveUpkeep>,
    pub drain: Drain,
    pub committer: Arc<Committer>,
    pub roll_up: Arc<RollUp>,
    pub totals: Arc<Totals>,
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
        let started_at = jiff::Timestamp::now();
        loop {
            tokio::time::sleep((period / 8).min(Duration::from_secs(60))).await;
            let Ok(last) = self.last_report().await else { continue };
            let since = jiff::Timestamp::now().duration_since(last.map_or(started_at, |last| last.finished_at));
            if since.as_secs_f64() >= period.as_secs_f64() {
                _ = self.reconcile(Scope::default(), &|_, _| {}).await.reported("reconciling");
            }
        }
    }

    async fn run_once(&self, scope: Scope, progress: Progress<'_>) -> StoreResult<Report> {
        let (started_us, last) = (self.ledger.now_us().await?, self.ledger.last_run(JOB).await?);
        let since_us = last.filter(|_| !scope.all).map(|last| last.started_us.saturating_sub(OVERLAP_US));
        let chosen = since_us.map_or(Chosen::All, Chosen::ChangedSince);
        // It is the roll-up that dates a subject's last change.
        self.roll_up.catch_up().await?;
        let (expected, _) = self.ledger.size(chosen).await?;

        let (mut report, mut after) = (Report::default(), None);
        loop {
            progress(report.checked, expected);
            let page = self.ledger.subjects(chosen, after.as_ref(), SUBJECTS_PER_PAGE).await?;
            let subjects: Vec<_> = page.into_iter().map(|(subject, _)| subject).collect();
            if subjects.is_empty() {
                break;
            }
            self.check(&subjects, scope.dry_run, &mut report).await?;
            after = subjects.last().cloned();
        }
        let mut residents = Residents::new(&*self.ledger, &*self.live, since_us);
        while let Some(subjects) = residents.next_page().await? {
            for subjects in subjects.chunks(SUBJECTS_PER_PAGE) {
                self.check(subjects, scope.dry_run, &mut report).await?;
                progress(report.checked, expected);
            }
        }
        report.finished_at = clock::timestamp(clock::now_us());
        tracing::info!(report.checked, report.repaired, report.busy, scope.dry_run, "reconciled");
        if !scope.dry_run {
            let run = Run { started_us, report: serde_json::to_string(&report).unwrap_or_default() };
            self.ledger.record_run(JOB, run).await?;
        }
        Ok(report)
    }

    async fn check(&self, subjects: &[Subject], dry_run: bool, report: &mut Report) -> StoreResult<()> {
        let before = report.repaired;
        report.repaired += rows::check(&*self.ledger, &self.roll_up, subjects, dry_run).await?;
        members::check(self, subjects, dry_run, report).await?;
        report.checked += subjects.len() as u64;
        if report.repaired > before && !dry_run {
            self.totals.refresh(subjects).await.into_iter().collect::<StoreResult<Vec<_>>>()?;
        }
        Ok(())
    }
}
