//! A pool of MySQL connections behind a breaker, with a limit on concurrency for each purpose.
//!
//! A connection goes back to the pool only after a call has ended cleanly. One whose call timed out or was dropped
//! is closed, which rolls its transaction back.

mod row;
mod sql;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, DriverError, Opts, OptsBuilder, Params};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::sync::{Semaphore, SemaphorePermit};

pub use self::row::Row;
pub use self::sql::Sql;
pub(crate) use self::sql::sql;
use crate::config::Secret;
use crate::ledger::Purpose;
use crate::support::breaker::Breaker;
use crate::support::{StoreError, StoreResult, prepare_tls};

pub const NAME: &str = "MySQL";
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
const IDLE_LIFE: Duration = Duration::from_secs(60);

/// Without the last setting, a look-up of many keys can silently become a table scan.
const SESSION: &str = "SET SESSION transaction_isolation='READ-COMMITTED', time_zone='+00:00', wait_timeout=120, \
    innodb_lock_wait_timeout=2, net_write_timeout=5, net_read_timeout=5, range_optimizer_max_mem_size=0";
/// MySQL hangs up on a transaction that is idle for 3 s, so a frozen origin cannot hold a row lock.
const BEGIN: &str = "SET SESSION wait_timeout=3; START TRANSACTION;";
const COMMIT: &str = "COMMIT; SET SESSION wait_timeout=120";

pub struct Pool {
    pub breaker: Breaker,
    /// Round trips, by [`Purpose`].
    pub queries: [Counter; 5],
    options: Opts,
    idle: Mutex<Vec<(Conn, Instant)>>,
    limits: [Semaphore; 5],
}

impl Pool {
    /// It refuses every call until [`Self::start_probing`].
    pub fn new(url: &Secret, ca_file: Option<&Path>) -> anyhow::Result<Arc<Self>> {
        prepare_tls();
        let given = Opts::from_url(url.expose())?;
        let mut options = OptsBuilder::from_opts(given.clone()).prefer_socket(false).setup(vec![SESSION]);
        if let Some(path) = ca_file {
            anyhow::ensure!(path.is_file(), "the CA file {} does not exist", path.display());
            let tls = given.ssl_opts().cloned().unwrap_or_default();
            options = options.ssl_opts(tls.with_root_certs(vec![path.to_owned().into()]));
        }
        Ok(Arc::new(Self {
            breaker: Breaker::new(NAME, format!("{}:{}", given.ip_or_hostname(), given.tcp_port())),
            queries: Default::default(),
            options: options.into(),
            idle: Mutex::default(),
            limits: Purpose::ALL.map(|purpose| Semaphore::new(purpose.connections())),
        }))
    }

    pub fn names_a_database(&self) -> bool {
        self.options.db_name().is_some()
    }

    /// A connection outside the pool and the breaker.
    pub async fn connect(&self) -> StoreResult<Conn> {
        let connect = async { Conn::new(self.options.clone()).await.map_err(failure) };
        self.breaker.within(2 * PROBE_TIMEOUT, connect).await
    }

    /// Returns after the first probe, and goes on probing until the pool is dropped.
    pub async fn start_probing(self: &Arc<Self>) {
        let (pool, mut connection) = (Arc::downgrade(self), None);
        self.probe(&mut connection).await;
        tokio::spawn(async move {
            while let Some(pool) = pool.upgrade() {
                pool.breaker.probe_due().await;
                pool.probe(&mut connection).await;
            }
        });
    }

    async fn probe(&self, kept: &mut Option<Conn>) {
        let ping = async {
            let mut connection = match kept.take() {
                Some(connection) => connection,
                None => self.connect().await?,
            };
            connection.ping().await.map_err(failure)?;
            *kept = Some(connection);
            Ok(())
        };
        let result = self.breaker.within(PROBE_TIMEOUT, ping).await;
        self.idle.lock().retain(|(_, since)| result.is_ok() && since.elapsed() < IDLE_LIFE);
        self.breaker.record_probe(&result);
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

    /// Runs a prepared statement, whose rows keep their column types. `None` if a parameter holds a character that
    /// its column's character set lacks.
    pub async fn query_prepared(
        &self,
        purpose: Purpose,
        text: &str,
        params: Params,
    ) -> StoreResult<Option<Vec<mysql_async::Row>>> {
        const IMPOSSIBLE_CONVERSION: u16 = 3988;
        let mut session = self.session(purpose).await?;
        self.queries[purpose as usize].inc();
        let run = async {
            match session.connection.exec(text, params).await {
                Err(mysql_async::Error::Server(error)) if error.code == IMPOSSIBLE_CONVERSION => Ok(None),
                rows => rows.map(Some).map_err(failure),
            }
        };
        let rows = self.breaker.guard(purpose.timeout(), run).await?;
        session.release();
        Ok(rows)
    }

    /// Starts a transaction with these statements, each ended by `;`, and returns their rows.
    pub async fn begin(&self, purpose: Purpose, sql: &Sql) -> StoreResult<(Transaction<'_>, Vec<Row>)> {
        let mut session = self.session(purpose).await?;
        let rows = session.run(&sql!(BEGIN, sql)).await?;
        Ok((Transaction(session), rows))
    }

    /// Runs these statements, each ended by `;`, all or none.
    pub async fn transact(&self, purpose: Purpose, sql: &Sql) -> StoreResult<()> {
        self.execute(purpose, &sql!(BEGIN, sql, COMMIT)).await
    }

    async fn session(&self, purpose: Purpose) -> StoreResult<Session<'_>> {
        let open = async {
            let turn = tokio::time::timeout(purpose.longest_wait(), self.limits[purpose as usize].acquire());
            let Ok(Ok(permit)) = turn.await else { return Err(StoreError::Busy(NAME)) };
            let idle = self.idle.lock().pop();
            let connection = match idle {
                Some((connection, _)) => connection,
                None => self.connect().await?,
            };
            Ok(Session { pool: self, purpose, connection, _permit: permit })
        };
        self.breaker.guard(purpose.timeout(), open).await
    }
}

struct Session<'a> {
    pool: &'a Pool,
    purpose: Purpose,
    connection: Conn,
    _permit: SemaphorePermit<'a>,
}

impl Session<'_> {
    async fn run(&mut self, statements: &Sql) -> StoreResult<Vec<Row>> {
        self.pool.queries[self.purpose as usize].inc();
        let run = async { run_all(&mut self.connection, statements).await };
        self.pool.breaker.guard(self.purpose.timeout(), run).await
    }

    fn release(self) {
        self.pool.idle.lock().push((self.connection, Instant::now()));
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
        self.0.run(sql.push(COMMIT)).await?;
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

pub fn failure(error: mysql_async::Error) -> StoreError {
    // A deadlock, and a key that exists.
    const CONFLICTS: [u16; 2] = [1213, 1062];
    // Too many connections, shutting down, and disconnected for being idle.
    const GOING_AWAY: [u16; 3] = [1040, 1053, 4031];
    match error {
        mysql_async::Error::Server(error) if CONFLICTS.contains(&error.code) => StoreError::Conflict,
        mysql_async::Error::Server(error) if !GOING_AWAY.contains(&error.code) => {
            StoreError::Refused(NAME, error.message)
        }
        // To hide which users exist, MySQL asks one that does not for a plugin picked at random.
        mysql_async::Error::Driver(DriverError::UnknownAuthPlugin { name }) => StoreError::Refused(
            NAME,
            format!("Access denied: the user does not exist, or needs the unsupported plugin {name}"),
        ),
        mysql_async::Error::Driver(error) if !matches!(error, DriverError::ConnectionClosed) => {
            StoreError::Refused(NAME, error.to_string())
        }
        other => StoreError::Connection(NAME, other.to_string()),
    }
}
