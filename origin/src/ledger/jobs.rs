//! Work that one origin at a time does for all, under a lease that expires, and the queue of the jobs that were asked for.

use std::time::Duration;

use async_trait::async_trait;

use super::Database;
use crate::model::{Job, format};
use crate::support::{StoreError, StoreResult, unique_token};

const LEASE: Duration = Duration::from_secs(10);
/// An origin that dies in its turn holds the others back for this long.
const TURN: Duration = Duration::from_secs(3);
const RENEWALS_PER_LIFE: u32 = 5;

#[async_trait]
pub trait JobTable: Database {
    /// Takes or renews the lease, unless another holds it. Returns whether `holder` does now.
    async fn lease(&self, job: &str, holder: &str, life: Duration) -> StoreResult<bool>;

    async fn release(&self, job: &str, holder: &str) -> StoreResult<()>;

    /// The last that finished.
    async fn last_run(&self, job: &str) -> StoreResult<Option<Run>>;

    async fn record_run(&self, job: &str, run: Run) -> StoreResult<()>;

    /// Adds a running job to the queue.
    async fn add_job(&self, job: &StoredJob) -> StoreResult<()>;

    /// Changes a job only while it is running.
    async fn save_job(&self, job: &StoredJob) -> StoreResult<()>;

    async fn job(&self, id: &str) -> StoreResult<Option<StoredJob>>;

    /// Oldest first.
    async fn running_jobs(&self, limit: usize) -> StoreResult<Vec<StoredJob>>;

    async fn count_running_jobs(&self) -> StoreResult<u64>;

    /// Removes those that have ended, and were added before this time.
    async fn expire_jobs(&self, before_us: u64) -> StoreResult<()>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredJob {
    pub id: String,
    pub state: JobState,
    /// How many rows it has moved or removed.
    pub done: u64,
    pub added_us: u64,
    /// An encoded [`Job`]. It may name a user, so it is emptied when the job is done.
    pub body: Vec<u8>,
}

impl StoredJob {
    pub fn new(job: &Job, added_us: u64) -> Self {
        Self { id: unique_token(), state: JobState::Running, done: 0, added_us, body: format::encode(job) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JobState {
    Running,
    Done,
    /// Its body cannot be read. Any other trouble is retried.
    Failed,
}

impl JobState {
    /// As it is stored and shown.
    pub fn name(self) -> &'static str {
        ["running", "done", "failed"][self as usize]
    }

    pub fn named(name: &str) -> Self {
        [Self::Running, Self::Done].into_iter().find(|state| state.name() == name).unwrap_or(Self::Failed)
    }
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
    Lease { job, holder: &unique_token(), life: LEASE }.hold(jobs, work).await
}

/// For work that is safe to do side by side, where the lease only spares other origins the same work. It does not start
/// while another holds the job, and goes on if the lease cannot be asked for or renewed.
pub async fn in_turn<T>(jobs: &dyn JobTable, job: &str, work: impl Future<Output = T>) -> Option<T> {
    let holder = unique_token();
    if matches!(jobs.lease(job, &holder, TURN).await, Ok(false)) {
        return None;
    }
    let renew = async {
        loop {
            tokio::time::sleep(TURN / 3).await;
            _ = jobs.lease(job, &holder, TURN).await;
        }
    };
    let result = tokio::select! {
        biased;
        result = work => result,
        never = renew => never,
    };
    _ = jobs.release(job, &holder).await;
    Some(result)
}

pub struct Lease<'a> {
    pub job: &'a str,
    pub holder: &'a str,
    pub life: Duration,
}

impl Lease<'_> {
    /// As [`exclusively`] does.
    pub async fn hold<T>(
        &self,
        jobs: &dyn JobTable,
        work: impl Future<Output = StoreResult<T>>,
    ) -> StoreResult<Option<T>> {
        let Self { job, holder, life } = *self;
        if !jobs.lease(job, holder, life).await? {
            return Ok(None);
        }
        let renew = async {
            loop {
                tokio::time::sleep(life / RENEWALS_PER_LIFE).await;
                if !jobs.lease(job, holder, life).await? {
                    return Err(StoreError::Refused(
                        jobs.breaker().store,
                        "another origin has taken this job over".into(),
                    ));
                }
            }
        };
        let result = tokio::select! {
            biased;
            result = work => result,
            lost = renew => lost,
        };
        _ = jobs.release(job, holder).await;
        result.map(Some)
    }
}
