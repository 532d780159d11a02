//! Takes the running jobs through their steps in turn, so that a long one holds no other up.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::Jobs;
use crate::ledger::{JobState, Queue, StoredJob, exclusively, worked_off};
use crate::model::{Job, Stage, Work, format};
use crate::support::{Reported, StoreResult};

const LEASE: &str = "job_queue";
const LOOK_EVERY: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(200);
const JOBS_PER_ROUND: usize = 256;
/// By now every origin has read the job's fact, and has answered or given up the likes that it took before.
const NOTICE_US: u64 = 4_000_000;
const SETTLE_PATIENCE: Duration = Duration::from_secs(600);
/// The rest after a step, for each part of the time that it took. So a busy Ledger gets less of this work.
const REST_PER_WORK: u32 = 1;
/// The origins stop believing Redis when a repair is 500 ms late.
const GIVE_WAY_AFTER_MS: i64 = 250;
const KEPT_US: u64 = 7 * 24 * 3_600_000_000;

impl Jobs {
    pub async fn run(self: Arc<Self>) {
        loop {
            let work = async {
                if !self.ledger.running_jobs(1).await?.is_empty() {
                    exclusively(&*self.ledger, LEASE, self.work_off()).await?;
                }
                Ok(())
            };
            _ = work.await.reported("running jobs");
            _ = timeout(LOOK_EVERY, self.added.notified()).await;
        }
    }

    async fn work_off(&self) -> StoreResult<()> {
        loop {
            let (running, now_us) = (self.ledger.running_jobs(JOBS_PER_ROUND).await?, self.ledger.now_us().await?);
            if running.is_empty() {
                return self.ledger.expire_jobs(now_us.saturating_sub(KEPT_US)).await;
            }
            let ready = self.ready(running, now_us).await?;
            if ready.is_empty() {
                sleep(PAUSE).await;
            }
            if ready.iter().any(|(_, job)| job.stage == Stage::Waiting) {
                self.drain.all(SETTLE_PATIENCE).await?;
            }
            if ready.iter().any(|(_, job)| job.stage == Stage::Finishing) {
                worked_off(&*self.ledger, Queue::Repairs, SETTLE_PATIENCE).await?;
            }
            for (stored, job) in ready {
                // One job's trouble, such as a row that is locked, must not stop the others.
                _ = self.advance(stored, job).await.reported("running a job");
            }
        }
    }

    async fn ready(&self, running: Vec<StoredJob>, now_us: u64) -> StoreResult<Vec<(StoredJob, Job)>> {
        let (mut ready, mut merges) = (Vec::new(), Vec::new());
        for stored in running {
            let Ok(job) = format::decode::<Job>(&stored.body).reported("reading a job, which has failed") else {
                self.ledger.save_job(&StoredJob { state: JobState::Failed, ..stored }).await?;
                continue;
            };
            // An earlier merge is still bringing in likes that this job must cover.
            let is_held = match &job.work {
                Work::Merge(alias) => merges.contains(alias),
                Work::Remove(selection) => merges.iter().any(|alias| alias.ns == selection.ns),
                _ => false,
            };
            if let Work::Merge(alias) = &job.work {
                merges.push(alias.clone());
            }
            if !is_held && (job.stage != Stage::Waiting || now_us >= job.called_us + NOTICE_US) {
                ready.push((stored, job));
            }
        }
        Ok(ready)
    }

    async fn advance(&self, mut stored: StoredJob, mut job: Job) -> StoreResult<()> {
        let began_at = Instant::now();
        let result = match job.stage {
            Stage::Waiting => self.begin(&mut job).await.map(|()| 0),
            Stage::Walking => self.walk(&mut job).await,
            Stage::Finishing => {
                let is_through = self.finish(&job).await;
                if matches!(is_through, Ok(true)) {
                    tracing::info!(job = stored.id, stored.done, "finished a job");
                    return self
                        .ledger
                        .save_job(&StoredJob { state: JobState::Done, body: Vec::new(), ..stored })
                        .await;
                }
                is_through.map(|_| 0)
            }
        };
        sleep((began_at.elapsed() * REST_PER_WORK).max(if result.is_ok() { Duration::ZERO } else { PAUSE })).await;
        (stored.done, stored.body) = (stored.done + result?, format::encode(&job));
        self.ledger.save_job(&stored).await?;
        self.give_way().await
    }

    async fn give_way(&self) -> StoreResult<()> {
        let is_late = |lanes: Vec<_>| lanes.iter().any(|(_, late_ms)| *late_ms > GIVE_WAY_AFTER_MS);
        if self.committer.live.is_shared() && is_late(self.ledger.lateness(Queue::Repairs).await?) {
            sleep(PAUSE).await;
        }
        Ok(())
    }
}
