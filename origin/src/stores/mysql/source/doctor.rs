//! Whether each namespace's query can be run, and finds its rows by an index.

use futures_util::future::join_all;
use mysql_async::Row;
use mysql_async::prelude::Queryable;
use seawall_shared::ids::Namespace;

use super::Query;
use super::pools::Server;
use crate::config::{Config, MysqlConfig, SourceConfig};
use crate::stores::mysql::client::{NAME, failure};
use crate::support::finding::{Finding, PATIENCE, or_unchecked};
use crate::support::{StoreResult, within};

pub async fn examine(config: &Config) -> Vec<Finding> {
    let findings =
        join_all(config.sources().map(|(ns, source)| examine_source(ns, source, config.mysql.as_ref()))).await;
    findings.into_iter().flatten().collect()
}

async fn examine_source(ns: &Namespace, source: &SourceConfig, fallback: Option<&MysqlConfig>) -> Vec<Finding> {
    let key = format!("namespaces.{ns}.source");
    let broken = |cause: String| {
        let mend = "correct its query or its url, or grant its user SELECT on the query's tables";
        vec![Finding::problem(format!("{key}: {cause}"), mend)]
    };
    let query = match Server::of(source, fallback).and_then(|server| Query::new(source, server.own_pool()?)) {
        Ok(query) => query,
        Err(error) => return broken(format!("{error:#}")),
    };
    match query.check().await {
        Ok(()) => or_unchecked(scans(&query, &key).await, &key),
        Err(error) if error.is_outage() => {
            let address = &query.pool.breaker.address;
            vec![Finding::problem(format!("{key}: {error}"), format!("start MySQL at {address}, or correct the url"))]
        }
        Err(error) => broken(error.to_string()),
    }
}

async fn scans(query: &Query, key: &str) -> StoreResult<Vec<Finding>> {
    let mut connection = query.pool.connect().await?;
    let explain = format!("EXPLAIN FORMAT=TRADITIONAL {}", query.text_for(2));
    let plan: Vec<Row> =
        within(NAME, PATIENCE, async { connection.exec(explain, ("1", "2")).await.map_err(failure) }).await?;
    let findings = plan.iter().filter_map(|step| {
        let column = |name: &str| step.get_opt::<String, _>(name).and_then(Result::ok);
        // MySQL may scan a small table by choice, so only one that has no index to choose counts. A name in angle
        // brackets is a result of the query's own making.
        let must_scan = matches!(column("type")?.as_str(), "ALL" | "index") && column("possible_keys").is_none();
        let table = column("table").filter(|table| must_scan && !table.starts_with('<'))?;
        Some(Finding::warning(
            format!("{key} reads all of the table {table} for every miss"),
            "index the column that is compared with :ids, and compare it bare, outside any function",
        ))
    });
    Ok(findings.collect())
}
