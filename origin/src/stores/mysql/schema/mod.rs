//! Making the tables, and the lock under which that and every upgrade runs.

mod from_format_1;

use anyhow::{Context, ensure};
use mysql_async::Conn;

use super::Mysql;
use super::client::{Dialect, Row, Sql, run_all, sql};
use crate::ledger::{SCHEMA_VERSION, Settings};
use crate::support::StoreResult;

/// It holds its database against every other migration, until it is dropped.
pub struct Migration<'a> {
    mysql: &'a Mysql,
    connection: Conn,
    /// As they were when the lock was taken.
    pub settings: Settings,
}

impl<'a> Migration<'a> {
    pub async fn begin(mysql: &'a Mysql) -> anyhow::Result<Self> {
        let mut connection = mysql.pool.connect().await.context("mysql.url")?;
        let lock = sql! {
            "SET SESSION wait_timeout=86400, lock_wait_timeout=60;",
            "SELECT GET_LOCK(CONCAT('seawall-', CRC32(DATABASE())), 60)",
        };
        let is_locked = run_all(&mut connection, &lock).await?.pop().map(|mut row| row.take()).transpose()?;
        ensure!(is_locked == Some(true), "another migration has held the database for a minute");
        let mut migration = Self { mysql, settings: settings(&mut connection).await?, connection };
        migration.recognise_format_1().await?;
        Ok(migration)
    }

    /// Makes those that are missing.
    pub async fn create_tables(&mut self) -> StoreResult<()> {
        self.run(sql!(include_str!("schema.sql"))).await.map(drop)
    }

    /// From here on origins can start.
    pub async fn finish(mut self) -> StoreResult<()> {
        self.run(record(self.mysql.pool.dialect(), &[(Settings::SCHEMA, SCHEMA_VERSION)], true)).await.map(drop)
    }

    async fn run(&mut self, statements: Sql) -> StoreResult<Vec<Row>> {
        run_all(&mut self.connection, &statements).await
    }
}

/// Records those of these that have no value yet, or with `replace` all.
pub(super) fn record(dialect: Dialect, values: &[(&'static str, u64)], replace: bool) -> Sql {
    let (update, mut sql) =
        (dialect.or_update(if replace { "value=new.value" } else { "value=settings.value" }), Sql::default());
    sql.insert(
        "INSERT INTO settings (name,value)",
        values,
        |sql, (name, value)| sql.push(&sql!("'", *name, "',", *value)),
        &update,
    );
    sql
}

pub(super) async fn settings(connection: &mut Conn) -> StoreResult<Settings> {
    if !has_column(connection, "settings", "name").await? {
        return Ok(Settings::default());
    }
    let rows = run_all(connection, &sql!("SELECT name,value FROM settings")).await?.into_iter();
    rows.map(|mut row| Ok((row.take()?, row.count()?))).collect::<StoreResult<_>>().map(Settings)
}

async fn has_column(connection: &mut Conn, table: &'static str, column: &'static str) -> StoreResult<bool> {
    let select = sql! {
        "SELECT 1 FROM information_schema.columns WHERE table_schema=DATABASE()",
        " AND table_name='", table, "' AND column_name='", column, "'",
    };
    Ok(!run_all(connection, &select).await?.is_empty())
}
