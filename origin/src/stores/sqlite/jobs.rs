//! The table `jobs`.

use std::time::Duration;

use async_trait::async_trait;

use super::Sqlite;
use super::client::{Now, Row, sql};
use crate::ledger::{JobTable, Purpose, Run};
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
        let record = sql!("UPDATE jobs SET last_start=?, report=? WHERE name=?", started_us, report.as_str(), job);
        self.execute(Purpose::Background, vec![record]).await
    }
}
