//! Whether a server's log can be followed, and at what cost.

use std::collections::BTreeMap;

use mysql_async::Conn;

use super::Binlog;
use super::position::Position;
use super::reader::Reader;
use super::schema::{Role, Schema};
use crate::config::Config;
use crate::source::Start;
use crate::stores::mysql::client::{Dialect, NAME, run_all, sql};
use crate::support::finding::{Finding, or_unchecked};
use crate::support::{StoreError, StoreResult};

const ASK: &str = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'log_slave_updates', 'log_replica_updates', \
    'read_only', 'binlog_format', 'binlog_row_image', 'log_bin_compress'); SHOW GLOBAL STATUS LIKE 'Slave_running'";

struct Settings(BTreeMap<String, String>);

impl Settings {
    async fn read(connection: &mut Conn) -> StoreResult<Self> {
        let rows = run_all(connection, &sql!(ASK)).await?.into_iter();
        rows.map(|mut row| Ok((row.take()?, row.take()?))).collect::<StoreResult<_>>().map(Self)
    }

    fn is(&self, name: &str, value: &str) -> bool {
        self.0.get(name).is_some_and(|actual| actual == value)
    }
}

/// Where the log ends. It fails if commits to a watched table could be missing from it.
pub(super) async fn usable_end(log: &Binlog, connection: &mut Conn) -> StoreResult<Position> {
    let refusal = |cause: &str| Err(StoreError::Unusable(cause.into()));
    if log.pool.dialect() == Dialect::Vitess {
        return refusal("Vitess does not pass its shards' logs on; invalidate these items yourself");
    }
    let settings = Settings::read(connection).await?;
    if !settings.is("log_bin", "ON") {
        return refusal("the binary log is off; start the server with log_bin");
    }
    let is_replica = settings.is("read_only", "ON") || settings.is("Slave_running", "ON");
    if is_replica && !settings.is("log_slave_updates", "ON") && !settings.is("log_replica_updates", "ON") {
        return refusal("this replica does not log what it applies; start it with log_slave_updates");
    }
    let mut rows = run_all(connection, &Position::query(log.pool.dialect(), connection)).await?;
    let end = Position::read(&mut rows)?;
    let (logged, ignored): (String, String) = (rows[1].take()?, rows[1].take()?);
    for database in log.watches.iter().map(|watch| &watch.table.database) {
        let is_in = |list: &str| list.split(',').any(|each| each == database);
        if if logged.is_empty() { is_in(&ignored) } else { !is_in(&logged) } {
            return refusal(&format!("binlog_do_db or binlog_ignore_db keeps {database} out of the log; change that"));
        }
    }
    Ok(end)
}

/// For `seawall doctor`.
pub async fn examine(config: &Config) -> Vec<Finding> {
    let logs = match Binlog::all(config).await {
        Ok(logs) => logs,
        Err(error) => return vec![Finding::problem(format!("{error:#}"), "correct the watch")],
    };
    let mut findings = Vec::new();
    for log in logs {
        findings.extend(or_unchecked(examine_log(&log).await, &log.pool.breaker.address));
    }
    findings
}

async fn examine_log(log: &Binlog) -> StoreResult<Vec<Finding>> {
    let address = &log.pool.breaker.address;
    let mut findings =
        Vec::from_iter(log.faults().await?.into_iter().map(|it| Finding::problem(it, "correct the watch")));
    let cannot = |error| format!("the binary log of {address} cannot be followed: {error}");
    match Reader::open(log.clone(), Start::End("")).await {
        Ok(_) => {}
        Err(error @ StoreError::Refused(NAME, _)) => {
            findings.push(Finding::problem(
                cannot(error),
                "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* to its user",
            ));
        }
        Err(error @ StoreError::Unusable(_)) => findings.push(Finding::problem(cannot(error), "or remove the watch")),
        Err(error) => return Err(error),
    }

    let settings = log.pool.directly(Settings::read).await?;
    for (name, wanted, cost) in [
        ("binlog_format", "ROW", "a write to any table can flush every watched namespace"),
        ("binlog_row_image", "FULL", "a write flushes the namespace, unless the watched column is in the primary key"),
        ("log_bin_compress", "OFF", "a write of a long row flushes the namespace"),
    ] {
        if let Some(actual) = settings.0.get(name).filter(|actual| *actual != wanted) {
            findings.push(Finding::warning(
                format!("{address} has {name}={actual}, so {cost}"),
                format!("set it to {wanted}"),
            ));
        }
    }
    for rule in Schema::read(&log.watches).await?.0 {
        if let (Role::Parent { on_update: true, .. }, Err(_)) = (rule.role, &rule.column) {
            let fact =
                format!("{} cascades to {}, so each update of it flushes the namespace", rule.table, rule.watch.table);
            findings
                .push(Finding::warning(rule.watch.named(&fact), "grant SELECT on it, so that only a changed key does"));
        }
    }
    Ok(findings)
}
