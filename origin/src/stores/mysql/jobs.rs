//! The table `jobs`.

use std::time::Duration;

use async_trait::async_trait;

use super::client::{Row, sql};
use super::{Mysql, datetime, micros_of};
use crate::ledger::{JobTable, Purpose, Run};
use crate::support::{StoreResult, clock};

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
            "UPDATE jobs SET last_start=", &datetime(started_us), ", report=", report.as_bytes(),
            " WHERE name=", job.as_bytes(),
        };
        self.pool.execute(Purpose::Background, &record).await
    }
}
