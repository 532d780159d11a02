//! A pool of MySQL connections behind a breaker, with a limit on concurrency for each purpose.
//!
//! A connection goes back to the pool only after a call has ended cleanly. One whose call timed out or was dropped
//! is closed, which rolls its transaction back.

mod dialect;
mod dialer;
mod failure;
mod probe;
mod row;
mod server;
mod shards;
mod sql;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use jiff::tz::Offset;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Params};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::sync::{Semaphore, SemaphorePermit};

pub use self::dialect::{Dialect, Lookup};
use self::dialer::Dialer;
pub use self::failure::failure;
pub use self::row::Row;
pub use self::shards::Shards;
pub use self::sql::Sql;
pub(crate) use self::sql::sql;
use crate::config::Secret;
use crate::ledger::Purpose;
use crate::support::breaker::Breaker;
use crate::support::{StoreError, StoreResult};

pub const NAME: &str = "MySQL";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1);
/// A connection takes about eight round trips, and a probe one.
const TIMEOUTS_TO_CONNECT: u32 = 4;
const IDLE_LIFE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub enum Usage {
    Ledger,
    /// It may be read-only, and older than the Ledger may be.
    Source,
}

pub struct Pool {
    pub breaker: Breaker,
    /// Round trips, by [`Purpose`].
    pub queries: [Counter; 5],
    /// As of the last probe.
    pub shards: ArcSwap<Shards>,
    usage: Usage,
    /// For a probe.
    timeout: Duration,
    dialer: Dialer,
    dialect: Mutex<Dialect>,
    /// Each with its session's time zone.
    idle: Mutex<Vec<(Conn, Offset, Instant)>>,
    limits: [Semaphore; 5],
}

impl Pool {
    /// It refuses every call until [`Self::start_probing`].
    pub fn new(
        usage: Usage,
        url: &Secret,
        ca_file: Option<&Path>,
        timeout: Option<Duration>,
    ) -> anyhow::Result<Arc<Self>> {
        let dialer = Dialer::new(url, ca_file)?;
        Ok(Arc::new(Self {
            breaker: Breaker::new(NAME, format!("{}:{}", dialer.options.ip_or_hostname(), dialer.options.tcp_port())),
            queries: Default::default(),
            shards: ArcSwap::default(),
            usage,
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
            dialer,
            dialect: Mutex::default(),
            idle: Mutex::default(),
            limits: Purpose::ALL.map(|purpose| Semaphore::new(purpose.connections())),
        }))
    }

    /// The one that the url names.
    pub fn database(&self) -> Option<&str> {
        self.dialer.options.db_name()
    }

    /// `user@host:port`
    pub fn account(&self) -> String {
        format!("{}@{}", self.dialer.options.user().unwrap_or_default(), self.breaker.address)
    }

    /// That of the server which was last connected to. The breaker lets no call through before there has been one.
    pub fn dialect(&self) -> Dialect {
        *self.dialect.lock()
    }

    /// A connection outside the pool and the breaker.
    pub async fn connect(&self) -> StoreResult<Conn> {
        self.breaker.within(TIMEOUTS_TO_CONNECT * self.timeout, self.dial()).await
    }

    /// Runs a few statements on such a connection.
    pub async fn directly<T>(&self, run: impl AsyncFnOnce(&mut Conn) -> StoreResult<T>) -> StoreResult<T> {
        let mut connection = self.connect().await?;
        self.breaker.within(TIMEOUTS_TO_CONNECT * self.timeout, run(&mut connection)).await
    }

    async fn dial(&self) -> StoreResult<Conn> {
        let (connection, server) = self.dialer.dial().await?;
        if self.usage == Usage::Ledger {
            server.check_version()?;
        }
        *self.dialect.lock() = server.dialect;
        Ok(connection)
    }

    /// Runs any number of statements, and reads each row that they return with `read`.
    pub async fn query<T>(
        &self,
        purpose: Purpose,
        sql: &Sql,
        read: impl FnMut(Row) -> StoreResult<T>,
    ) -> StoreResult<Vec<T>> {
        if sql.0.is_empty() {
            return Ok(Vec::new());
        }
        let mut session = self.session(purpose).await?;
        let rows = session.run(sql).await?;
        session.release();
        rows.into_iter().map(read).collect()
    }

    pub async fn execute(&self, purpose: Purpose, sql: &Sql) -> StoreResult<()> {
        self.query(purpose, sql, |_| Ok(())).await.map(drop)
    }

    /// Runs a prepared statement, and returns its columns and its typed rows. `None` if a parameter holds a character that
    /// its column's character set lacks.
    pub async fn query_prepared(
        &self,
        purpose: Purpose,
        zone: Offset,
        text: &str,
        params: Params,
    ) -> StoreResult<Option<(Vec<mysql_async::Column>, Vec<mysql_async::Row>)>> {
        // MySQL's word for it, and then MariaDB's "illegal mix of collations" of two operands, of three and of more.
        const IMPOSSIBLE_CONVERSION: [u16; 4] = [3988, 1267, 1270, 1271];
        let mut session = self.session(purpose).await?;
        if std::mem::replace(&mut session.zone, zone) != zone {
            let (sign, minutes) = (if zone.is_negative() { "-" } else { "+" }, zone.seconds().unsigned_abs() / 60);
            session
                .run(&sql!(
                    "SET time_zone='",
                    sign,
                    u64::from(minutes / 60),
                    ":",
                    u64::from(minutes % 60 / 10),
                    u64::from(minutes % 10),
                    "'"
                ))
                .await?;
        }
        self.queries[purpose as usize].inc();
        let run = async {
            let read = async {
                let result = session.connection.exec_iter(text, params).await?;
                Ok((result.columns_ref().to_vec(), result.collect_and_drop().await?))
            };
            match read.await {
                Err(mysql_async::Error::Server(error)) if IMPOSSIBLE_CONVERSION.contains(&error.code) => Ok(None),
                found => found.map(Some).map_err(failure),
            }
        };
        let rows = self.breaker.guard(purpose.timeout(), run).await?;
        session.release();
        Ok(rows)
    }

    /// Starts a transaction with these statements, each ended by `;`, and returns their rows.
    pub async fn begin(&self, purpose: Purpose, sql: &Sql) -> StoreResult<(Transaction<'_>, Vec<Row>)> {
        let mut session = self.session(purpose).await?;
        let rows = session.run(&sql!(&self.dialect().begin(purpose), sql)).await?;
        Ok((Transaction(session), rows))
    }

    /// Runs these statements, each ended by `;`, all or none.
    pub async fn transact(&self, purpose: Purpose, sql: &Sql) -> StoreResult<()> {
        let dialect = self.dialect();
        self.execute(purpose, &sql!(&dialect.begin(purpose), sql, dialect.commit())).await
    }

    async fn session(&self, purpose: Purpose) -> StoreResult<Session<'_>> {
        let open = async {
            let turn = tokio::time::timeout(purpose.longest_wait(), self.limits[purpose as usize].acquire());
            let Ok(Ok(permit)) = turn.await else { return Err(StoreError::Busy(NAME)) };
            let idle = self.idle.lock().pop();
            let (connection, zone) = match idle {
                Some((connection, zone, _)) => (connection, zone),
                None => (self.dial().await?, Offset::UTC),
            };
            Ok(Session { pool: self, purpose, connection, zone, _permit: permit })
        };
        self.breaker.guard(purpose.timeout(), open).await
    }
}

struct Session<'a> {
    pool: &'a Pool,
    purpose: Purpose,
    connection: Conn,
    zone: Offset,
    _permit: SemaphorePermit<'a>,
}

impl Session<'_> {
    async fn run(&mut self, statements: &Sql) -> StoreResult<Vec<Row>> {
        self.pool.queries[self.purpose as usize].inc();
        let run = async { run_all(&mut self.connection, statements).await };
        self.pool.breaker.guard(self.purpose.timeout(), run).await
    }

    fn release(self) {
        self.pool.idle.lock().push((self.connection, self.zone, Instant::now()));
    }
}

/// Rolled back if it is dropped.
pub struct Transaction<'a>(Session<'a>);

impl Transaction<'_> {
    pub async fn query(&mut self, sql: &Sql) -> StoreResult<Vec<Row>> {
        self.0.run(sql).await
    }

    /// Runs these last statements, each ended by `;`, and commits.
    pub async fn commit(mut self, mut sql: Sql) -> StoreResult<()> {
        self.0.run(sql.push(self.0.pool.dialect().commit())).await?;
        self.0.release();
        Ok(())
    }
}

/// The rows of every statement. MySQL stops at the first that fails.
pub async fn run_all(connection: &mut Conn, statements: &Sql) -> StoreResult<Vec<Row>> {
    let mut rows = Vec::new();
    if statements.0.is_empty() {
        return Ok(rows);
    }
    let mut results = connection.query_iter(&statements.0).await.map_err(failure)?;
    while !results.is_empty() {
        results.for_each(|row| rows.push(row.into())).await.map_err(failure)?;
    }
    // A later statement's error comes out only here.
    results.drop_result().await.map_err(failure)?;
    Ok(rows)
}
