//! Compares Redis with MySQL, and counts with rows, and mends what differs. It is a safety net: nothing relies on
//! it, and in a healthy system it finds nothing.

mod members;
mod residents;
mod rows;

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::ids::Subject;
use serde::{Deserialize, Serialize};

use self::residents::Residents;
use crate::counts::Totals;
use crate::likes::tables;
use crate::stores::mysql::{Purpose, jobs, sql};
use crate::stores::{Reported, StoreResult, Stores};
use crate::support::clock;

const JOB: &str = "reconcile";
/// A transaction sets `changed_at` a moment before it commits.
const OVERLAP_SECONDS: u8 = 5;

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
    /// Lanes that changed while they were counted. They are checked again next time.
    pub busy: u64,
    pub finished_at: jiff::Timestamp,
}

#[derive(Clone)]
pub struct Reconciler {
    pub stores: Stores,
    pub totals: Arc<Totals>,
    pub tombstone_ttl: Duration,
}

/// Is told how many subjects have been checked, and of how many.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);

impl Reconciler {
    /// `None` if another run is under way.
    pub async fn reconcile(&self, scope: Scope, progress: Progress<'_>) -> StoreResult<Option<Report>> {
        jobs::exclusively(&self.stores.database, JOB, self.run_once(scope, progress)).await
    }

    pub async fn last_report(&self) -> StoreResult<Option<Report>> {
        let sql = sql!("SELECT report FROM jobs WHERE report IS NOT NULL AND name=", JOB.as_bytes());
        let reports = self.stores.database.query(Purpose::Background, &sql, |mut row| row.take::<String>()).await?;
        Ok(reports.first().and_then(|report| serde_json::from_str(report).ok()))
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
        let database = &self.stores.database;
        let times = sql! {
            "SELECT CAST(NOW(6) AS CHAR), CAST(last_start - INTERVAL ", OVERLAP_SECONDS,
            " SECOND AS CHAR), FLOOR(UNIX_TIMESTAMP(last_start) - ", OVERLAP_SECONDS, ") * 1000",
            " FROM jobs WHERE name=", JOB.as_bytes(),
        };
        let times = database.query(Purpose::Background, &times, |mut row| {
            Ok((row.take::<String>()?, row.take::<Option<String>>()?.zip(row.take::<Option<u64>>()?)))
        });
        let (now, since) = times.await?.pop().unwrap_or_default();
        let (chosen, since_ms) = match since.filter(|_| !scope.all) {
            Some((since, since_ms)) => (sql!("changed_at >= CAST(", since.as_bytes(), " AS DATETIME(6))"), since_ms),
            None => (sql!("TRUE"), 0),
        };
        let count = sql!("SELECT COUNT(*) FROM subjects WHERE ", &chosen);
        let expected = database.query(Purpose::Scan, &count, |mut row| row.count()).await?.into_iter().sum();

        let (mut report, mut after) = (Report::default(), None);
        loop {
            progress(report.checked, expected);
            let subjects = tables::subjects(database, &chosen, after.as_ref()).await?;
            if subjects.is_empty() {
                break;
            }
            self.check(&subjects, scope.dry_run, &mut report).await?;
            after = subjects.last().cloned();
        }
        let mut residents = Residents::new(&self.stores, &chosen, since_ms);
        while let Some(subjects) = residents.next_page().await? {
            for subjects in subjects.chunks(tables::SUBJECTS_PER_PAGE) {
                self.check(subjects, scope.dry_run, &mut report).await?;
                progress(report.checked, expected);
            }
        }
        report.finished_at = clock::timestamp(clock::now_us());
        tracing::info!(report.checked, report.repaired, report.busy, scope.dry_run, "reconciled");
        if !scope.dry_run {
            let text = serde_json::to_string(&report).unwrap_or_default();
            let record = sql! {
                "UPDATE jobs SET last_start=CAST(", now.as_bytes(), " AS DATETIME(6)), report=", text.as_bytes(),
                " WHERE name=", JOB.as_bytes(),
            };
            database.execute(Purpose::Background, &record).await?;
        }
        Ok(report)
    }

    async fn check(&self, subjects: &[Subject], dry_run: bool, report: &mut Report) -> StoreResult<()> {
        let before = report.repaired;
        report.repaired += rows::check(&self.stores.database, subjects, dry_run).await?;
        members::check(self, subjects, dry_run, report).await?;
        report.checked += subjects.len() as u64;
        if report.repaired > before && !dry_run {
            self.totals.refresh(subjects).await.into_iter().collect::<StoreResult<Vec<_>>>()?;
        }
        Ok(())
    }
}
