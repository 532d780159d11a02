//! The Ledger on SQLite. `schema.sql` has the tables.

mod backup;
mod client;
mod counts;
pub mod doctor;
mod facts;
mod file;
mod items;
mod jobs;
mod likes;
mod log;
mod queues;
mod records;
mod roster;
#[cfg(test)]
pub mod simulated;
mod sums;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use prometheus_client::metrics::counter::Counter;
use rusqlite::Connection;
use seawall_shared::lanes::Lanes;

pub use self::backup::backup;
use self::client::{NAME, Pool, Row, Sql, Work, sql};
use self::file::Opened;
use crate::config::SqliteConfig;
use crate::ledger::{Database, Purpose, Settings};
use crate::support::breaker::Breaker;
use crate::support::{StoreResult, clock};

/// Long enough for a server that is polling for the write lock to get it.
const TOOLS_PAUSE: Duration = Duration::from_millis(3);

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A file has one at most.
    Server,
    /// A command that runs beside the server, and makes way for it.
    Tool,
}

pub struct Sqlite {
    place: Place,
    /// Once closed it stays so, since a file cannot be away.
    breaker: Arc<Breaker>,
    lanes: Lanes,
    /// Transactions, by [`Purpose`].
    queries: [Counter; 5],
}

enum Place {
    File {
        pool: Box<Pool>,
        _lock: Option<File>,
    },
    #[cfg(test)]
    Simulated(Box<simulated::Client>),
}

impl Sqlite {
    /// Makes the file and its tables if they are missing.
    pub fn new(config: &SqliteConfig, lanes: Lanes, role: Role) -> anyhow::Result<Arc<Self>> {
        let file = Opened::new(&config.path, true)?;
        let _lock = (role == Role::Server).then(|| file.lock()).transpose()?;
        file.prepare()?;
        let pool = Pool::new(file.path, file.connection, if role == Role::Tool { TOOLS_PAUSE } else { Duration::ZERO });
        let (place, breaker) =
            (Place::File { pool: pool.into(), _lock }, Breaker::new(NAME, config.path.display().to_string()));
        Ok(Arc::new(Self { place, breaker: breaker.into(), lanes, queries: Default::default() }))
    }

    /// This passes the breaker by.
    async fn transact<T: Send + 'static>(&self, purpose: Purpose, writes: bool, work: impl Work<T>) -> StoreResult<T> {
        self.queries[purpose as usize].inc();
        match &self.place {
            Place::File { pool, .. } if writes => pool.write(purpose, work).await,
            Place::File { pool, .. } => pool.read(purpose, work).await,
            #[cfg(test)]
            Place::Simulated(client) => client.transact(purpose, writes, work).await,
        }
    }

    async fn read<T: Send + 'static>(&self, purpose: Purpose, work: impl Work<T>) -> StoreResult<T> {
        self.breaker.guard(purpose.timeout(), self.transact(purpose, false, work)).await
    }

    async fn write<T: Send + 'static>(&self, purpose: Purpose, work: impl Work<T>) -> StoreResult<T> {
        self.breaker.guard(purpose.timeout(), self.transact(purpose, true, work)).await
    }

    /// The rows of each statement in turn.
    async fn query<T: Send + 'static>(
        &self,
        purpose: Purpose,
        selects: Vec<Sql>,
        read: fn(&mut Row) -> StoreResult<T>,
    ) -> StoreResult<Vec<T>> {
        let all = move |connection: &Connection| {
            let each = selects.iter().map(|select| select.rows(connection, read));
            Ok(each.collect::<StoreResult<Vec<_>>>()?.into_iter().flatten().collect())
        };
        self.read(purpose, all).await
    }

    /// The one number that a statement selects, or 0.
    async fn number(&self, purpose: Purpose, select: Sql) -> StoreResult<u64> {
        Ok(self.query(purpose, vec![select], |row| row.count()).await?.pop().unwrap_or(0))
    }

    /// Runs all of these or none.
    async fn execute(&self, purpose: Purpose, statements: Vec<Sql>) -> StoreResult<()> {
        if statements.is_empty() {
            return Ok(());
        }
        self.write(purpose, |connection| run_all(connection, statements)).await
    }
}

fn run_all(connection: &Connection, statements: impl IntoIterator<Item = Sql>) -> StoreResult<()> {
    statements.into_iter().try_for_each(|statement| statement.run(connection).map(drop))
}

#[async_trait]
impl Database for Sqlite {
    fn breaker(&self) -> &Breaker {
        &self.breaker
    }

    fn round_trips(&self, purpose: Purpose) -> u64 {
        self.queries[purpose as usize].get()
    }

    async fn settings(&self) -> StoreResult<Settings> {
        self.transact(Purpose::Background, false, file::settings).await
    }

    async fn record_settings(&self, values: &[(&'static str, u64)], replace: bool) -> StoreResult<()> {
        let or = if replace { "REPLACE" } else { "IGNORE" };
        let insert = |&(name, value)| sql!("INSERT OR {} INTO settings VALUES (?,?)", name, value).with(or);
        let inserts: Vec<_> = values.iter().map(insert).collect();
        self.transact(Purpose::Background, true, |connection| run_all(connection, inserts)).await
    }

    async fn open(self: Arc<Self>) {
        self.breaker.record_probe(&Ok(()));
    }

    async fn now_us(&self) -> StoreResult<u64> {
        Ok(clock::machine_us())
    }
}
