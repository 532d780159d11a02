//! Whether MySQL takes writes and keeps them, in tables that fit this release and this config.

use mysql_async::Conn;
use mysql_async::prelude::{FromRow, Queryable};

use super::{Finding, or_unchecked, patiently};
use crate::stores::mysql::{Database, failure, schema};
use crate::stores::{StoreError, StoreResult};

pub const NAME: &str = "MySQL";

/// What is wrong with the server, and if it can be reached, with the schema.
pub async fn examine(database: &Database, lanes: u16) -> (Vec<Finding>, Option<Vec<Finding>>) {
    let address = &database.breaker.address;
    let mut connection = match database.connect().await {
        Ok(connection) => connection,
        Err(error) => {
            let mend =
                "start MySQL and create the database, or correct the address, password or TLS settings in mysql.url";
            return (vec![Finding::problem(format!("{address}: {error}"), mend)], None);
        }
    };
    let server = or_unchecked(settings(&mut connection, address).await, address);
    let schema = patiently(NAME, tables(&mut connection, lanes)).await.unwrap_or_else(|error| {
        let mend = "give the user in mysql.url all privileges on its database";
        vec![Finding::problem(format!("the schema cannot be read: {error}"), mend)]
    });
    (server, Some(schema))
}

pub async fn ask<T: FromRow + Send + 'static>(connection: &mut Conn, question: &str) -> StoreResult<T> {
    let row = patiently(NAME, async { connection.query_first(question).await.map_err(failure) }).await?;
    let answer = row.and_then(|row| T::from_row_opt(row).ok());
    answer.ok_or_else(|| StoreError::Unreadable(NAME, format!("the answer to {question}")))
}

async fn settings(connection: &mut Conn, address: &str) -> StoreResult<Vec<Finding>> {
    let (is_read_only, flush): (bool, u8) =
        ask(connection, "SELECT @@read_only, @@innodb_flush_log_at_trx_commit").await?;
    let mut findings = Vec::new();
    if is_read_only {
        findings.push(Finding::problem(format!("{address} is read-only"), "point mysql.url at the primary"));
    }
    if flush != 1 {
        findings.push(Finding::problem(
            format!("{address} does not sync its commits, so a crash of its machine can lose acknowledged likes"),
            "run `SET PERSIST innodb_flush_log_at_trx_commit = 1`",
        ));
    }
    Ok(findings)
}

async fn tables(connection: &mut Conn, lanes: u16) -> StoreResult<Vec<Finding>> {
    let (found, needed, mut findings) = (schema::version(connection).await?, schema::VERSION, Vec::new());
    if found < needed {
        let fact = format!("the schema is at version {found}, and this release needs {needed}");
        return Ok(vec![Finding::problem(fact, "run `seawall migrate`")]);
    }
    if found > needed {
        let fact = format!("the schema is at version {found}, from a later release than this one, which has {needed}");
        findings.push(Finding::warning(fact, "finish the upgrade: install that release on every origin"));
    }
    if let Some(recorded) = schema::recorded_lanes(connection).await?.filter(|recorded| *recorded != usize::from(lanes))
    {
        let fact = format!("likes.lanes is {lanes}, but this database was started with {recorded}");
        findings.push(Finding::problem(fact, format!("set likes.lanes = {recorded}")));
    }
    Ok(findings)
}
