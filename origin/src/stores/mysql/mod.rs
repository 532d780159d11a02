//! The Ledger on MySQL, and the sources that read a site's own tables. `schema/schema.sql` has the tables.

mod client;
mod counts;
pub mod doctor;
mod items;
mod jobs;
mod likes;
mod queues;
pub mod schema;
pub mod source;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use seawall_shared::lanes::Lanes;

use self::client::{Pool, Sql, run_all, sql};
use crate::config::MysqlConfig;
use crate::ledger::{Database, Purpose, Settings};
use crate::support::StoreResult;
use crate::support::breaker::Breaker;

pub struct Mysql {
    pool: Arc<Pool>,
    lanes: Lanes,
}

impl Mysql {
    /// It reaches no server yet.
    pub fn new(config: &MysqlConfig, lanes: Lanes) -> anyhow::Result<Arc<Self>> {
        let pool = Pool::new(&config.url, config.ca_file.as_deref()).context("mysql.url")?;
        anyhow::ensure!(pool.names_a_database(), "mysql.url names no database");
        Ok(Arc::new(Self { pool, lanes }))
    }

    /// The one number that a statement selects, or 0.
    async fn number(&self, purpose: Purpose, select: &Sql) -> StoreResult<u64> {
        Ok(self.pool.query(purpose, select, |mut row| row.count()).await?.pop().unwrap_or(0))
    }
}

#[async_trait]
impl Database for Mysql {
    fn breaker(&self) -> &Breaker {
        &self.pool.breaker
    }

    fn round_trips(&self, purpose: Purpose) -> u64 {
        self.pool.queries[purpose as usize].get()
    }

    async fn settings(&self) -> StoreResult<Settings> {
        schema::settings(&mut self.pool.connect().await?).await
    }

    async fn record_settings(&self, values: &[(&'static str, u64)], replace: bool) -> StoreResult<()> {
        let (into, mut sql) =
            (if replace { "REPLACE INTO settings" } else { "INSERT IGNORE INTO settings" }, Sql::default());
        sql.insert(into, values, |sql, (name, value)| sql.push(name.as_bytes()).push(",").push(*value), "");
        run_all(&mut self.pool.connect().await?, &sql).await.map(drop)
    }

    async fn open(self: Arc<Self>) {
        self.pool.start_probing().await;
    }

    async fn now_us(&self) -> StoreResult<u64> {
        self.number(Purpose::Background, &sql!("SELECT ", &micros_of("NOW(6)"))).await
    }
}

/// A `DATETIME` as Unix microseconds. Every session is in UTC.
fn micros_of(time: &'static str) -> Sql {
    sql!("TIMESTAMPDIFF(MICROSECOND,'1970-01-01',", time, ")")
}

/// The other way.
fn datetime(unix_us: u64) -> Sql {
    sql!("(TIMESTAMP'1970-01-01 00:00:00' + INTERVAL ", unix_us, " MICROSECOND)")
}
