//! The tables `jobs` and `job_queue`.

use std::time::Duration;

use async_trait::async_trait;

use super::Sqlite;
use super::client::{Now, Row, sql};
use crate::ledger::{JobState, JobTable, Purpose, Run, StoredJob};
use crate::support::{StoreResult, clock};

#[async_trait]
impl JobTable for Sqlite {
    async fn lease(&self, job: &str, holder: &str, life: Duration) -> StoreResult<bool> {
        let claim = sql! {
            "INSERT INTO jobs (name,holder,held_until) VALUES (?1,?2,?3+?4*1000) ON CONFLICT DO UPDATE
             SET holder=?2, held_until=excluded.held_until WHERE holder IS NULL OR holder=?2 OR held_until<?3",
            job, holder, Now, clock::millis(life),
        };
        Ok(self.write(Purpose::Background, move |connection| claim.run(connection)).await? == 1)
    }

    async fn release(&self, job: &str, holder: &str) -> StoreResult<()> {
        let release = sql!("UPDATE jobs SET holder=NULL WHERE name=? AND holder=?", job, holder);
        self.execute(Purpose::Background, vec![release]).await
    }

    async fn last_run(&self, job: &str) -> StoreResult<Option<Run>> {
        let select = sql!("SELECT last_start,report FROM jobs WHERE report IS NOT NULL AND name=?", job);
        let read = |row: &mut Row| Ok(Run { started_us: row.take()?, report: row.take()? });
        Ok(self.query(Purpose::Background, vec![select], read).await?.pop())
    }

    async fn record_run(&self, job: &str, Run { started_us, report }: Run) -> StoreResult<()> {
        let record = sql! {
            "INSERT INTO jobs (name,last_start,report) VALUES (?,?,?) ON CONFLICT DO UPDATE SET last_start=?2, report=?3",
            job, started_us, report.as_str(),
        };
        self.execute(Purpose::Background, vec![record]).await
    }

    async fn add_job(&self, StoredJob { id, state, done, added_us, body }: &StoredJob) -> StoreResult<()> {
        let insert =
            sql!("INSERT INTO job_queue VALUES (?,?,?,?,?)", id.as_str(), state.name(), *done, *added_us, &body[..]);
        self.execute(Purpose::Background, vec![insert]).await
    }

    async fn save_job(&self, StoredJob { id, state, done, body, .. }: &StoredJob) -> StoreResult<()> {
        let update = sql! {
            "UPDATE job_queue SET state=?, done=?, body=? WHERE state='running' AND id=?",
            state.name(), *done, &body[..], id.as_str(),
        };
        self.execute(Purpose::Background, vec![update]).await
    }

    async fn job(&self, id: &str) -> StoreResult<Option<StoredJob>> {
        Ok(self.query(Purpose::Background, vec![sql!("SELECT * FROM job_queue WHERE id=?", id)], read_job).await?.pop())
    }

    async fn running_jobs(&self, limit: usize) -> StoreResult<Vec<StoredJob>> {
        let select = sql!("SELECT * FROM job_queue WHERE state='running' ORDER BY added_at,id LIMIT ?", limit);
        self.query(Purpose::Background, vec![select], read_job).await
    }

    async fn count_running_jobs(&self) -> StoreResult<u64> {
        self.number(Purpose::Background, sql!("SELECT COUNT(*) FROM job_queue WHERE state='running'")).await
    }

    async fn expire_jobs(&self, before_us: u64) -> StoreResult<()> {
        let delete = sql!("DELETE FROM job_queue WHERE state IN ('done','failed') AND added_at<?", before_us);
        self.execute(Purpose::Background, vec![delete]).await
    }
}

fn read_job(row: &mut Row) -> StoreResult<StoredJob> {
    let (id, state) = (row.take()?, JobState::named(&row.take::<String>()?));
    Ok(StoredJob { id, state, done: row.take()?, added_us: row.take()?, body: row.take()? })
}
