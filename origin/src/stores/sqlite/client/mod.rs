//! One connection that writes and a few that read, each used on a thread that may block.
//!
//! Such a thread cannot be stopped, so it asks whether its caller is still there: while it waits for a lock, before
//! it begins, and before it commits.

mod row;
mod sql;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};
use tokio::sync::{Mutex, Semaphore};

pub use self::row::Row;
pub(crate) use self::sql::sql;
pub use self::sql::{Now, Sql};
use crate::ledger::Purpose;
use crate::support::{StoreError, StoreResult, within};

pub const NAME: &str = "SQLite";
const READERS_PER_PURPOSE: usize = 4;
/// SQLite's own handler backs off to 100 ms, and so would miss the short gaps between another process's writes.
const POLL_EVERY: Duration = Duration::from_millis(1);
/// SQLite starts its log afresh at 4 MB, but only at a moment when nobody is reading it.
const LONG_LOG_BYTES: u64 = 64 << 20;
const CUT_LOG_EVERY: Duration = Duration::from_secs(1);
const CUT_LOG_PATIENCE: Duration = Duration::from_millis(50);

pub struct Pool {
    path: PathBuf,
    idle: Arc<parking_lot::Mutex<Vec<Connection>>>,
    limits: [Arc<Semaphore>; 5],
    writer: Arc<Mutex<Writer>>,
}

struct Writer {
    connection: Connection,
    /// After each transaction, for other processes to get the lock in.
    pause: Duration,
    log_checked: Instant,
}

impl Pool {
    pub fn new(path: PathBuf, connection: Connection, pause: Duration) -> Self {
        Self {
            path,
            idle: Arc::default(),
            limits: Purpose::ALL.map(|purpose| Semaphore::new(purpose.connections().min(READERS_PER_PURPOSE)).into()),
            writer: Arc::new(Mutex::new(Writer { connection, pause, log_checked: Instant::now() })),
        }
    }

    /// All that `work` reads is of one moment.
    pub async fn read<T: Send + 'static>(&self, purpose: Purpose, work: impl Work<T>) -> StoreResult<T> {
        let turn = tokio::time::timeout(purpose.longest_wait(), self.limits[purpose as usize].clone().acquire_owned());
        let Ok(Ok(permit)) = turn.await else { return Err(StoreError::Busy(NAME)) };
        let (idle, path) = (self.idle.clone(), self.path.clone());
        let read = self.on_thread(purpose, move |caller| {
            let kept = idle.lock().pop();
            let mut connection = kept.map_or_else(|| connect(&path, OpenFlags::SQLITE_OPEN_READ_ONLY), Ok)?;
            let result = transact(&mut connection, TransactionBehavior::Deferred, &caller, work);
            idle.lock().push(connection);
            drop(permit);
            result
        });
        read.await
    }

    /// Commits all that `work` writes, or nothing.
    pub async fn write<T: Send + 'static>(&self, purpose: Purpose, work: impl Work<T>) -> StoreResult<T> {
        let mut writer = self.writer.clone().lock_owned().await;
        let write = self.on_thread(purpose, move |caller| {
            let result = transact(&mut writer.connection, TransactionBehavior::Immediate, &caller, work);
            writer.cut_long_log();
            sleep(writer.pause);
            result
        });
        write.await
    }

    async fn on_thread<T: Send + 'static>(
        &self,
        purpose: Purpose,
        call: impl FnOnce(Caller) -> StoreResult<T> + Send + 'static,
    ) -> StoreResult<T> {
        let waiting = Arc::new(());
        let caller = Caller(Arc::downgrade(&waiting));
        let thread = tokio::task::spawn_blocking(|| call(caller));
        let joined = async { thread.await.unwrap_or_else(|error| Err(StoreError::Refused(NAME, error.to_string()))) };
        within(NAME, purpose.timeout(), joined).await
    }
}

pub trait Work<T>: FnOnce(&Connection) -> StoreResult<T> + Send + 'static {}

impl<T, F: FnOnce(&Connection) -> StoreResult<T> + Send + 'static> Work<T> for F {}

#[derive(Clone)]
struct Caller(Weak<()>);

impl Caller {
    fn is_waiting(&self) -> StoreResult<()> {
        self.0.upgrade().map(drop).ok_or(StoreError::TimedOut(NAME))
    }
}

fn transact<T>(
    connection: &mut Connection,
    kind: TransactionBehavior,
    caller: &Caller,
    work: impl Work<T>,
) -> StoreResult<T> {
    caller.is_waiting()?;
    let asked = caller.clone();
    poll_while(connection, move |_| asked.is_waiting().is_ok())?;
    let transaction = connection.transaction_with_behavior(kind)?;
    let result = work(&transaction)?;
    caller.is_waiting()?;
    transaction.commit()?;
    Ok(result)
}

impl Writer {
    /// Under reads that always overlap, the log would grow without end. This waits briefly for those under way.
    fn cut_long_log(&mut self) {
        if self.log_checked.elapsed() < CUT_LOG_EVERY {
            return;
        }
        let log = std::fs::metadata([self.connection.path().unwrap_or_default(), "-wal"].concat());
        if log.is_ok_and(|log| log.len() > LONG_LOG_BYTES) && wait_up_to(&mut self.connection, CUT_LOG_PATIENCE).is_ok()
        {
            _ = self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        }
        self.log_checked = Instant::now();
    }
}

/// The path must be absolute, or SQLite would take some names for a URI or for a database in memory.
pub fn connect(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

/// Sets about how long the connection waits for each lock that another process holds.
pub fn wait_up_to(connection: &mut Connection, patience: Duration) -> rusqlite::Result<()> {
    poll_while(connection, move |polls| POLL_EVERY * polls < patience)
}

fn poll_while(connection: &mut Connection, goes_on: impl Fn(u32) -> bool + Send + 'static) -> rusqlite::Result<()> {
    connection.busy_handler(Some(move |polls: i32| {
        sleep(POLL_EVERY);
        goes_on(polls.unsigned_abs())
    }))
}

/// This must run on the thread that met the error. SQLite reports a quota or a limit on a file's size as it does a
/// broken disk, and only `errno` tells them apart.
impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        match (error.sqlite_error_code(), std::io::Error::last_os_error().kind()) {
            (Some(ErrorCode::DiskFull), _) => Self::Full(NAME),
            (Some(ErrorCode::SystemIoFailure), FileTooLarge | QuotaExceeded | StorageFull) => Self::Full(NAME),
            (Some(ErrorCode::DatabaseBusy), _) => Self::TimedOut(NAME),
            _ => Self::Refused(NAME, error.to_string()),
        }
    }
}
