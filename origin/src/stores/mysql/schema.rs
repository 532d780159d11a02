//! Versioned migrations, and the check that a database fits this origin.

use anyhow::{Context, bail};
use mysql_async::Conn;

use super::{Database, Sql, run_all, sql};
use crate::stores::StoreResult;

/// A released migration is never edited. MySQL cannot roll DDL back, so each must be safe to run twice, and it
/// must leave the release before it able to run.
const MIGRATIONS: &[&str] = &[include_str!("../../../migrations/0001_likes_and_items.sql")];

/// The schema that this release needs.
pub const VERSION: usize = MIGRATIONS.len();

/// Applies the migrations that are missing, and returns the version that it started from.
pub async fn migrate(database: &Database) -> anyhow::Result<usize> {
    let connection = &mut database.connect().await.context("mysql.url")?;
    if number(connection, sql!("SELECT GET_LOCK(CONCAT('seawall-', CRC32(DATABASE())), 60)")).await? != Some(1) {
        bail!("mysql.url names no database, or another migration has held it for a minute");
    }
    let found = version(connection).await?;
    for (version, migration) in (1usize..).zip(MIGRATIONS).skip(found) {
        let statements = sql!(*migration, "REPLACE INTO settings VALUES ('schema',", version, ")");
        run_all(connection, &statements.0).await.with_context(|| format!("migration {version}"))?;
    }
    Ok(found)
}

pub async fn version(connection: &mut Conn) -> StoreResult<usize> {
    let tables =
        sql!("SELECT 1 FROM information_schema.tables WHERE table_schema=DATABASE() AND table_name='settings'");
    if number(connection, tables).await?.is_none() {
        return Ok(0);
    }
    Ok(number(connection, sql!("SELECT value FROM settings WHERE name='schema'")).await?.unwrap_or(0))
}

/// Records the number of lanes at the first start. The inner error says why this origin must not use the database.
pub async fn verify(database: &Database, lanes: u16) -> StoreResult<Result<(), String>> {
    if database.options.db_name().is_none() {
        return Ok(Err("mysql.url names no database".into()));
    }
    let connection = &mut database.connect().await?;
    let found = version(connection).await?;
    if found < VERSION {
        return Ok(Err(format!("the schema is at version {found} and {VERSION} is needed: run `seawall migrate`")));
    }
    // Only the first start writes, so that any later one can use a server that is read-only for now.
    if recorded_lanes(connection).await?.is_none() {
        run_all(connection, &sql!("INSERT IGNORE INTO settings VALUES ('lanes',", lanes, ")").0).await?;
    }
    Ok(match recorded_lanes(connection).await? {
        Some(recorded) if recorded != usize::from(lanes) => {
            Err(format!("likes.lanes is {lanes}, but this database was started with {recorded}, which cannot change"))
        }
        _ => Ok(()),
    })
}

/// `None` until an origin has started.
pub async fn recorded_lanes(connection: &mut Conn) -> StoreResult<Option<usize>> {
    number(connection, sql!("SELECT value FROM settings WHERE name='lanes'")).await
}

async fn number(connection: &mut Conn, sql: Sql) -> StoreResult<Option<usize>> {
    run_all(connection, &sql.0).await?.pop().map_or(Ok(None), |mut row| row.take())
}
