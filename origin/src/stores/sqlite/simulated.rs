//! The simulator's Ledger: this store's own SQL on a database in memory, behind a link, and with the ways of failing
//! that a database server has.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use rusqlite::Connection;
use seawall_shared::ids::Subject;
use seawall_shared::lanes::{Lane, Lanes};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};

use super::client::{NAME, Work};
use super::{Place, Sqlite};
use crate::ledger::{Purpose, SCHEMA_VERSION};
use crate::support::simulation::{Link, Server, this_host};
use crate::support::{StoreError, StoreResult};

/// These two are as in MySQL's client.
const PROBE_PATIENCE: Duration = Duration::from_secs(1);
const LOCK_WAIT: Duration = Duration::from_secs(2);
const LOCKED: &str = "the row is locked";
/// The tables that a like's transaction writes.
const BY_LANE: [&str; 7] = ["likes", "lane_counts", "tombstones", "repairs", "rollups", "changes", "change_heads"];

pub struct Database {
    pub server: Arc<Server>,
    lanes: Lanes,
    connection: Mutex<Connection>,
    ailments: Mutex<Ailments>,
}

#[derive(Clone, Copy, Default)]
pub struct Ailments {
    /// Writes wait until then, as they do for a locked table.
    pub locked_until: Option<Instant>,
    /// What each row costs that is written.
    pub row_time: Duration,
    /// One write in this many is committed in every lane but one, and fails.
    pub splits_one_in: Option<u32>,
}

impl Database {
    pub fn new(lanes: Lanes) -> Arc<Self> {
        let connection = Connection::open_in_memory().unwrap();
        connection.set_prepared_statement_cache_capacity(128);
        connection.execute_batch(include_str!("schema.sql")).unwrap();
        connection.execute("INSERT INTO settings VALUES ('schema',?)", [SCHEMA_VERSION]).unwrap();
        Arc::new(Self { server: Server::new(NAME), lanes, connection: connection.into(), ailments: Mutex::default() })
    }

    pub async fn connect(self: &Arc<Self>) -> Arc<Sqlite> {
        self.connect_through(Link::open(self.server.clone(), PROBE_PATIENCE, || {}).await)
    }

    /// For looking on, by a way that no fault touches.
    pub async fn connect_directly(self: &Arc<Self>) -> Arc<Sqlite> {
        self.connect_through(Link::open(Server::new(NAME), PROBE_PATIENCE, || {}).await)
    }

    pub fn ailments(&self) -> MutexGuard<'_, Ailments> {
        self.ailments.lock()
    }

    /// Holds a subject's rows in a table, until [`Self::unlock`].
    pub fn lock(&self, table: &str, subject: &Subject) {
        let id = subject.id.as_str();
        self.change(&format!(
            "CREATE TRIGGER held BEFORE INSERT ON {table} WHEN NEW.id='{id}' BEGIN SELECT RAISE(ABORT,'{LOCKED}'); END"
        ));
    }

    pub fn unlock(&self) {
        self.change("DROP TRIGGER held");
    }

    fn change(&self, statements: &str) {
        self.connection.lock().execute_batch(statements).unwrap();
    }

    fn connect_through(self: &Arc<Self>, link: Link) -> Arc<Sqlite> {
        let (breaker, limits) =
            (link.breaker.clone(), Purpose::ALL.map(|purpose| Semaphore::new(purpose.connections())));
        let place = Place::Simulated(Client { database: self.clone(), link, limits }.into());
        Arc::new(Sqlite { place, breaker, lanes: self.lanes, queries: Default::default() })
    }

    /// Returns the result, and how long it takes. One that takes longer than its caller waits is rolled back.
    fn write<T>(&self, patience: Duration, work: impl Work<T>) -> (StoreResult<T>, Duration) {
        let (Ailments { row_time, splits_one_in, .. }, mut connection) = (*self.ailments(), self.connection.lock());
        let cut_lane = splits_one_in
            .filter(|writes| fastrand::u32(..writes) == 0)
            .and_then(|_| fastrand::choice(self.lanes.all()));
        let (rows_before, transaction) = (connection.total_changes(), connection.transaction().unwrap());
        let result = match cut_lane {
            Some(lane) => without_lane(&transaction, lane, work),
            None => work(&transaction),
        };
        let time = row_time * (transaction.total_changes() - rows_before) as u32;
        match result {
            Err(StoreError::Refused(_, cause)) if cause == LOCKED => (Err(StoreError::Refused(NAME, cause)), LOCK_WAIT),
            Ok(value) if time <= patience => {
                transaction.commit().unwrap();
                (
                    if cut_lane.is_some() {
                        Err(StoreError::Connection(NAME, "a shard is away".into()))
                    } else {
                        Ok(value)
                    },
                    time,
                )
            }
            result => (result.and(Err(StoreError::TimedOut(NAME))), time),
        }
    }
}

/// An item is never committed without its repair, so writing one fails whole.
fn without_lane<T>(connection: &Connection, lane: Lane, work: impl Work<T>) -> StoreResult<T> {
    let ignore = BY_LANE.map(|table| (table, format!("WHEN NEW.lane={lane} BEGIN SELECT RAISE(IGNORE); END")));
    let rules = [&ignore[..], &[("items", "BEGIN SELECT RAISE(ABORT,'a shard is away'); END".into())]].concat();
    for (table, rule) in &rules {
        connection.execute_batch(&format!("CREATE TRIGGER cut_{table} BEFORE INSERT ON {table} {rule}"))?;
    }
    let value = work(connection)?;
    rules.iter().try_for_each(|(table, _)| connection.execute_batch(&format!("DROP TRIGGER cut_{table}")))?;
    Ok(value)
}

pub(super) struct Client {
    database: Arc<Database>,
    link: Link,
    limits: [Semaphore; 5],
}

impl Client {
    pub async fn transact<T: Send + 'static>(
        &self,
        purpose: Purpose,
        writes: bool,
        work: impl Work<T>,
    ) -> StoreResult<T> {
        let turn = tokio::time::timeout(purpose.longest_wait(), self.limits[purpose as usize].acquire());
        let Ok(_turn) = turn.await else { return Err(StoreError::Busy(NAME)) };
        let (database, host) = (self.database.clone(), this_host());
        // A merge is decided by the origin, and so by its clock.
        let work = move |connection: &Connection| match host {
            Some(host) => host.enter(|| work(connection)),
            None => work(connection),
        };
        let serve = async move {
            if !writes {
                return work(&database.connection.lock());
            }
            let locked_until = database.ailments().locked_until.filter(|until| *until > Instant::now());
            if let Some(until) = locked_until {
                sleep_until(until).await;
            }
            let (result, time) = database.write(purpose.timeout(), work);
            if !time.is_zero() {
                sleep(time).await;
            }
            result
        };
        self.link.send(serve).await
    }
}

mod tests {
    use super::*;
    use crate::ledger::conformance::{Tested, suite};

    suite!(with_ledger);

    async fn with_ledger(case: impl AsyncFnOnce(&dyn Tested)) {
        case(&*Database::new(Lanes::default()).connect().await).await;
    }
}
