//! Work that one origin at a time does for all, under a lease that expires.

use std::time::Duration;

use async_trait::async_trait;

use super::Database;
use crate::support::{StoreError, StoreResult, unique_token};

const LEASE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);

#[async_trait]
pub trait JobTable: Database {
    /// Takes or renews the lease, unless another holds it. Returns whether `holder` does now.
    async fn lease(&self, job: &str, holder: &str, life: Duration) -> StoreResult<bool>;

    async fn release(&self, job: &str, holder: &str) -> StoreResult<()>;

    /// The last that finished.
    async fn last_run(&self, job: &str) -> StoreResult<Option<Run>>;

    /// For a job that has been leased.
    async fn record_run(&self, job: &str, run: Run) -> StoreResult<()>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// By the Ledger's clock.
    pub started_us: u64,
    pub report: String,
}

/// Runs `work` unless another origin holds the job, and stops it if the lease is lost.
pub async fn exclusively<T>(
    jobs: &dyn JobTable,
    job: &str,
    work: impl Future<Output = StoreResult<T>>,
) -> StoreResult<Option<T>> {
    let holder = unique_token();
    if !jobs.lease(job, &holder, LEASE).await? {
        return Ok(None);
    }
    let renew = async {
        loop {
            tokio::time::sleep(RENEW_EVERY).await;
            if !jobs.lease(job, &holder, LEASE).await? {
                return Err(StoreError::Refused(jobs.breaker().store, "another origin has taken this job over".into()));
            }
        }
    };
    let result = tokio::select! {
        biased;
        result = work => result,
        lost = renew => lost,
    };
    _ = jobs.release(job, &holder).await;
    result.map(Some)
}
