//! Whether MySQL takes writes and keeps them, in tables that fit this release and this config.

use mysql_async::Conn;
use mysql_async::prelude::{FromRow, Queryable};

use super::client::{Dialect, NAME, failure};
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
            let mend = match error {
                StoreError::TooOld(..) => "upgrade it",
                _ => {
                    "start MySQL and create the database, or correct the address, password or TLS settings in mysql.url"
                }
            };
            return (checks(vec![Finding::problem(format!("{address}: {error}"), mend)], None), None);
        }
    };
    let mut server = or_unchecked(settings(&mut connection, mysql).await, address);
    server.extend(or_unchecked(shard_balance(&mut connection, mysql).await, address));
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

async fn settings(connection: &mut Conn, mysql: &Mysql) -> StoreResult<Vec<Finding>> {
    let (read_only, flush): (String, u8) =
        ask(connection, "SELECT @@global.read_only, @@global.innodb_flush_log_at_trx_commit").await?;
    let (address, mut findings) = (&mysql.pool.breaker.address, Vec::new());
    if !matches!(read_only.as_str(), "0" | "OFF") {
        findings.push(Finding::problem(format!("{address} is read-only"), "point mysql.url at the primary"));
    }
    if flush != 1 {
        findings.push(Finding::problem(
            format!("{address} does not sync its commits, so a crash of its machine can lose acknowledged likes"),
            match mysql.pool.dialect() {
                Dialect::Mysql => "run `SET PERSIST innodb_flush_log_at_trx_commit = 1`",
                Dialect::Mariadb => {
                    "run `SET GLOBAL innodb_flush_log_at_trx_commit = 1`, and put the same in its my.cnf"
                }
                Dialect::Vitess => "set innodb_flush_log_at_trx_commit = 1 in every tablet's my.cnf",
            },
        ));
    }
    Ok(findings)
}

async fn shard_balance(connection: &mut Conn, mysql: &Mysql) -> StoreResult<Vec<Finding>> {
    let shards = within(NAME, PATIENCE, mysql.pool.read_shards(connection)).await?;
    let (all, used) = (shards.count(), shards.split(mysql.lanes.all(), |lane| *lane).len());
    let finding = Finding::warning(
        format!("the {} lanes reach only {used} of the {all} shards", mysql.lanes.count()),
        "use fewer shards, or `seawall copy` into a new keyspace with more likes.lanes",
    );
    Ok(Vec::from_iter((used < all).then_some(finding)))
}
