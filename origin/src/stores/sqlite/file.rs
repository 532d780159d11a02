//! Opening the file, making its tables, and keeping a second server out.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use rusqlite::{Connection, ErrorCode, MAIN_DB, OpenFlags};

use super::client::{connect, sql, wait_up_to};
use crate::ledger::{SCHEMA_VERSION, Settings};
use crate::support::StoreResult;

const PATIENCE: Duration = Duration::from_secs(5);
/// Each commit is synced, and on macOS through the drive's cache too. The cache's size is in KiB.
const WRITER: &str = "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA cache_size=-8192";

pub struct Opened {
    /// Absolute.
    pub path: PathBuf,
    pub connection: Connection,
}

impl Opened {
    /// A file that can be written, and is empty or Seawall's. Nothing is written to it yet.
    pub fn new(path: &Path, may_create: bool) -> anyhow::Result<Self> {
        let path = std::path::absolute(path).context("sqlite.path")?;
        let (name, folder) = (path.display(), path.parent().unwrap_or(&path));
        ensure!(!path.is_dir(), "{name} is a folder, not a database");
        let is_missing = |path: &Path| matches!(path.try_exists(), Ok(false));
        ensure!(!is_missing(folder), "the folder of {name} does not exist");
        ensure!(may_create || !is_missing(&path), "{name} does not exist");
        if may_create {
            // If this fails, either the file is there or opening it says why not.
            _ = create_private(&path);
        }
        let explain = |error| explained(&path, error);
        let mut connection = connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE).map_err(explain)?;
        // SQLite would go on to read such a file, and leave a read-only log that blocks writes even after a chmod.
        ensure!(!connection.is_readonly(MAIN_DB)?, "{name} cannot be written: it is read-only");
        wait_up_to(&mut connection, PATIENCE)?;
        let select = "SELECT COUNT(*)=0 OR SUM(name='lane_counts') FROM sqlite_schema";
        let is_ours: bool = connection.query_one(select, [], |row| row.get(0)).map_err(explain)?;
        ensure!(is_ours, "{name} holds another program's tables, and Seawall needs a file of its own");
        Ok(Self { path, connection })
    }

    /// The system releases the lock when the file that is returned is closed, however the process ends. It is not on
    /// the database itself, since closing that would release SQLite's own locks.
    pub fn lock(&self) -> anyhow::Result<File> {
        let (name, mut lock) = (self.path.display(), self.path.canonicalize()?.into_os_string());
        lock.push(".lock");
        let file = File::options().create(true).append(true).open(&lock);
        let file = file.with_context(|| format!("{} cannot be written", lock.display()))?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => bail!("{name} is in use by another `seawall serve`"),
            Err(TryLockError::Error(error)) => bail!("{} cannot be locked: {error}", lock.display()),
        }
    }

    /// Makes this the connection that writes, and makes the tables if they are missing.
    pub fn prepare(&self) -> anyhow::Result<()> {
        let run =
            |statements: &str| self.connection.execute_batch(statements).map_err(|error| explained(&self.path, error));
        run(WRITER)?;
        if settings(&self.connection).with_context(|| self.path.display().to_string())?.schema() == 0 {
            let tables = include_str!("schema.sql");
            run(&format!(
                "BEGIN IMMEDIATE; {tables} REPLACE INTO settings VALUES ('schema',{SCHEMA_VERSION}); COMMIT"
            ))?;
        }
        Ok(())
    }
}

/// For its owner alone. SQLite gives the files beside it the same permissions.
pub fn create_private(path: &Path) -> std::io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)
}

pub fn settings(connection: &Connection) -> StoreResult<Settings> {
    if sql!("SELECT 1 FROM sqlite_schema WHERE name='settings'").row(connection, |_| Ok(()))?.is_none() {
        return Ok(Settings::default());
    }
    let rows = sql!("SELECT name,value FROM settings").rows(connection, |row| Ok((row.take()?, row.count()?)))?;
    Ok(Settings(rows.into_iter().collect()))
}

fn explained(path: &Path, error: rusqlite::Error) -> anyhow::Error {
    let name = path.display();
    match error.sqlite_error_code() {
        Some(ErrorCode::NotADatabase) => anyhow!("{name} is not a database"),
        Some(ErrorCode::DatabaseBusy) => anyhow!("{name} is locked by another program"),
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly) => {
            anyhow!("{name} cannot be written: this user must be able to write both the file and its folder")
        }
        _ => anyhow!("{name}: {error}"),
    }
}
