//! The Ledger on MySQL, MariaDB or Vitess, and the sources that read a site's own tables. `schema/schema.sql` has the tables.

mod client;
mod counts;
pub mod doctor;
mod facts;
mod items;
mod jobs;
mod likes;
mod log;
mod queues;
mod records;
mod roster;
pub mod schema;
pub mod source;
mod sums;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use futures_util::future::join_all;
use mysql_async::Conn;
use seawall_shared::lanes::{Lane, Lanes};

use self::client::{Pool, Sql, Usage, run_all, sql};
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
        let pool =
            Pool::new(Usage::Ledger, &config.url, config.ca_file.as_deref(), config.timeout).context("mysql.url")?;
        anyhow::ensure!(pool.database().is_some(), "mysql.url names no database");
        Ok(Arc::new(Self { pool, lanes }))
    }

    /// Runs `write` for each shard's entries, side by side, and waits for all whether or not one fails.
    async fn on_each_shard<T, R, F: Future<Output = StoreResult<R>>>(
        &self,
        entries: impl IntoIterator<Item = T>,
        lane_of: impl Fn(&T) -> Lane,
        write: impl Fn(Vec<T>) -> F,
    ) -> StoreResult<Vec<R>> {
        let parts = self.pool.shards.load().split(entries, lane_of);
        join_all(parts.into_values().map(write)).await.into_iter().collect()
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
        self.pool.directly(schema::settings).await
    }

    async fn record_settings(&self, values: &[(&'static str, u64)], replace: bool) -> StoreResult<()> {
        let record = async |connection: &mut Conn| {
            run_all(connection, &schema::record(self.pool.dialect(), values, replace)).await.map(drop)
        };
        self.pool.directly(record).await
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
