//! Whether MySQL takes writes and keeps them, in tables that fit this release and this config.

use mysql_async::Conn;
use mysql_async::prelude::{FromRow, Queryable};

use super::client::{NAME, failure};
use super::{Mysql, schema};
use crate::support::finding::{Check, Finding, PATIENCE, clock_skew, or_unchecked};
use crate::support::{StoreError, StoreResult, within};

/// The checks of the server and of the schema, and apart from them what is wrong with the server's clock.
pub async fn examine(mysql: &Mysql, uses_redis: bool) -> (Vec<Check>, Option<Vec<Finding>>) {
    let address = &mysql.pool.breaker.address;
    let checks = |server, schema| {
        vec![Check { name: NAME, findings: Some(server) }, Check { name: "schema version", findings: schema }]
    };
    let mut connection = match mysql.pool.connect().await {
        Ok(connection) => connection,
        Err(error) => {
            let mend =
                "start MySQL and create the database, or correct the address, password or TLS settings in mysql.url";
            return (checks(vec![Finding::problem(format!("{address}: {error}"), mend)], None), None);
        }
    };
    let server = or_unchecked(settings(&mut connection, address).await, address);
    let recorded = within(NAME, PATIENCE, schema::settings(&mut connection)).await;
    let schema = recorded.map(|recorded| recorded.findings(mysql.lanes, uses_redis)).unwrap_or_else(|error| {
        let mend = "give the user in mysql.url all privileges on its database";
        vec![Finding::problem(format!("the schema cannot be read: {error}"), mend)]
    });
    let read_ms = async || ask(&mut connection, "SELECT CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS UNSIGNED)").await;
    (checks(server, Some(schema)), Some(or_unchecked(clock_skew(address, read_ms).await, address)))
}

async fn ask<T: FromRow + Send + 'static>(connection: &mut Conn, question: &str) -> StoreResult<T> {
    let row = within(NAME, PATIENCE, async { connection.query_first(question).await.map_err(failure) }).await?;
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
