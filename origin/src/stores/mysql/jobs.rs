//! The tables `jobs` and `job_queue`.

use std::time::Duration;

use async_trait::async_trait;

use super::client::{Row, sql};
use super::{Mysql, datetime, micros_of};
use crate::ledger::{JobState, JobTable, Purpose, Run, StoredJob};
use crate::support::{StoreResult, clock};

const COLUMNS: &str = "id,state,done,added_at,body";

#[async_trait]
impl JobTable for Mysql {
    async fn lease(&self, job: &str, holder: &str, life: Duration) -> StoreResult<bool> {
        let (name, holder) = (job.as_bytes(), holder.as_bytes());
        let claim = sql! {
            "INSERT IGNORE INTO jobs (name) VALUES (", name, ");",
            "UPDATE jobs SET holder=", holder, ", held_until=NOW(6) + INTERVAL ", clock::millis(life) * 1_000,
            " MICROSECOND WHERE name=", name, " AND (holder IS NULL OR holder=", holder, " OR held_until < NOW(6));",
            "SELECT 1 FROM jobs WHERE name=", name, " AND holder=", holder,
        };
        Ok(self.number(Purpose::Background, &claim).await? == 1)
    }

    async fn release(&self, job: &str, holder: &str) -> StoreResult<()> {
        let release =
            sql!("UPDATE jobs SET holder=NULL WHERE name=", job.as_bytes(), " AND holder=", holder.as_bytes());
        self.pool.execute(Purpose::Background, &release).await
    }

    async fn last_run(&self, job: &str) -> StoreResult<Option<Run>> {
        let select = sql! {
            "SELECT ", &micros_of("last_start"), ",report FROM jobs WHERE report IS NOT NULL AND name=", job.as_bytes(),
        };
        let read = |mut row: Row| Ok(Run { started_us: row.take()?, report: row.take()? });
        Ok(self.pool.query(Purpose::Background, &select, read).await?.pop())
    }

    async fn record_run(&self, job: &str, Run { started_us, report }: Run) -> StoreResult<()> {
        let record = sql! {
            "INSERT INTO jobs (name,last_start,report) VALUES (", job.as_bytes(), ",", &datetime(started_us), ",",
            report.as_bytes(), ")", &self.pool.dialect().or_update("last_start=new.last_start, report=new.report"),
        };
        self.pool.execute(Purpose::Background, &record).await
    }

    async fn add_job(&self, StoredJob { id, state, done, added_us, body }: &StoredJob) -> StoreResult<()> {
        let insert = sql! {
            "INSERT INTO job_queue (", COLUMNS, ") VALUES (", id.as_bytes(), ",'", state.name(), "',", *done, ",",
            *added_us, ",", &body[..], ")",
        };
        self.pool.execute(Purpose::Background, &insert).await
    }

    async fn save_job(&self, StoredJob { id, state, done, body, .. }: &StoredJob) -> StoreResult<()> {
        let update = sql! {
            "UPDATE job_queue SET state='", state.name(), "', done=", *done, ", body=", &body[..],
            " WHERE state='running' AND id=", id.as_bytes(),
        };
        self.pool.execute(Purpose::Background, &update).await
    }

    async fn job(&self, id: &str) -> StoreResult<Option<StoredJob>> {
        let select = sql!("SELECT ", COLUMNS, " FROM job_queue WHERE id=", id.as_bytes());
        Ok(self.pool.query(Purpose::Background, &select, read_job).await?.pop())
    }

    async fn running_jobs(&self, limit: usize) -> StoreResult<Vec<StoredJob>> {
        let select =
            sql!("SELECT ", COLUMNS, " FROM job_queue WHERE state='running' ORDER BY added_at,id LIMIT ", limit);
        self.pool.query(Purpose::Background, &select, read_job).await
    }

    async fn count_running_jobs(&self) -> StoreResult<u64> {
        self.number(Purpose::Background, &sql!("SELECT COUNT(*) FROM job_queue WHERE state='running'")).await
    }

    async fn expire_jobs(&self, before_us: u64) -> StoreResult<()> {
        let delete = sql!("DELETE FROM job_queue WHERE state IN ('done','failed') AND added_at<", before_us);
        self.pool.execute(Purpose::Background, &delete).await
    }
}

fn read_job(mut row: Row) -> StoreResult<StoredJob> {
    let (id, state) = (row.take()?, JobState::named(&row.take::<String>()?));
    Ok(StoredJob { id, state, done: row.take()?, added_us: row.take()?, body: row.take()? })
}
