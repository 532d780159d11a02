//! The table `origins`.

use std::time::Duration;

use async_trait::async_trait;

use super::Mysql;
use super::client::{Row, sql};
use crate::ledger::Purpose;
use crate::support::roster::{CheckIn, Roster};
use crate::support::{StoreResult, clock};

#[async_trait]
impl Roster for Mysql {
    async fn check_in(&self, origin: &str, report: &[u8], life: Duration) -> StoreResult<()> {
        let statements = sql! {
            "DELETE FROM origins WHERE seen_at < NOW(6) - INTERVAL ", clock::millis(life) * 1_000, " MICROSECOND;",
            "INSERT INTO origins (name,seen_at,report) VALUES (", origin.as_bytes(), ",NOW(6),", report, ")",
            " ON DUPLICATE KEY UPDATE seen_at=NOW(6), report=", report,
        };
        self.pool.execute(Purpose::Background, &statements).await
    }

    async fn roll_call(&self) -> StoreResult<Vec<CheckIn>> {
        let select = sql!("SELECT name,TIMESTAMPDIFF(MICROSECOND,seen_at,NOW(6)) DIV 1000,report FROM origins");
        let read = |mut row: Row| Ok(CheckIn { origin: row.take()?, age_ms: row.take()?, report: row.take()? });
        self.pool.query(Purpose::Background, &select, read).await
    }
}
