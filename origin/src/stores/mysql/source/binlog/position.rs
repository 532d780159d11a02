//! Places in the log, and asking the server to send it from one.

use mysql_async::binlog::events::{Event, RotateEvent};
use mysql_async::prelude::Queryable;
use mysql_async::{BinlogStream, BinlogStreamRequest, Conn, Sid};
use serde::{Deserialize, Serialize};

use super::watch::Answer;
use crate::stores::mysql::client::{Dialect, NAME, Row, Sql, failure, run_all, sql};
use crate::support::{StoreError, StoreResult};

/// The heartbeat is in nanoseconds. Without the last setting MariaDB rewrites its events for an older reader.
const SESSION: &str = "SET net_write_timeout=120, @master_heartbeat_period=200000000, \
    @source_heartbeat_period=200000000, @mariadb_slave_capability=4";

#[derive(Clone, Serialize, Deserialize)]
pub struct Position {
    /// A file and an offset mean something only on this server.
    pub server: String,
    file: String,
    offset: u64,
    /// Empty if the server has none. They are read first, so they may trail the offset but never lead it.
    gtids: String,
}

/// The number of a file, and an offset in it.
pub type Place = (u64, u64);

pub fn place(file: &str, offset: u64) -> Place {
    (file.rsplit('.').next().and_then(|number| number.parse().ok()).unwrap_or(0), offset)
}

/// From a stream's first event, which names the file that it starts in.
pub fn first_place(event: &Event, dialect: Dialect) -> StoreResult<Place> {
    let first: RotateEvent<'_> = event.read_event().map_err(|error| StoreError::Connection(NAME, error.to_string()))?;
    // MariaDB ends it with a checksum, which the driver does not expect until the next event has announced them.
    let length = first.name_raw().len().saturating_sub(if dialect == Dialect::Mariadb { 4 } else { 0 });
    Ok(place(&String::from_utf8_lossy(&first.name_raw()[..length]), first.position()))
}

impl Position {
    /// The statements that ask where the log ends.
    pub fn query(dialect: Dialect, connection: &Conn) -> Sql {
        const OF_MYSQL: &str = "SELECT @@server_uuid, IF(@@gtid_mode='ON', @@global.gtid_executed, '');";
        match dialect {
            Dialect::Mariadb => sql!("SELECT @@server_id, @@gtid_binlog_pos; SHOW MASTER STATUS"),
            _ if connection.server_version() < (8, 2, 0) => sql!(OF_MYSQL, "SHOW MASTER STATUS"),
            _ => sql!(OF_MYSQL, "SHOW BINARY LOG STATUS"),
        }
    }

    /// From their rows. The last has the lists of databases that are logged and that are not still to be taken.
    pub fn read(rows: &mut [Row]) -> StoreResult<Self> {
        let [server, log] = rows else { return Err(StoreError::Refused(NAME, "the binary log is off".into())) };
        Ok(Self { server: server.take()?, gtids: server.take()?, file: log.take()?, offset: log.take()? })
    }

    pub fn place(&self) -> Place {
        place(&self.file, self.offset)
    }

    /// How to go on from here, on a server whose log now ends at `end`.
    pub async fn resume(&self, end: &Self, dialect: Dialect, connection: &mut Conn) -> Answer<BinlogStreamRequest<'_>> {
        let has_gtids = !self.gtids.is_empty() && !end.gtids.is_empty();
        if has_gtids && dialect == Dialect::Mariadb {
            // The server itself refuses a state that it never had.
            run_all(connection, &sql!("SET @slave_connect_state=", self.gtids.as_bytes())).await?;
            return Ok(Ok(request()));
        }
        if has_gtids {
            let has_all = connection.exec_first("SELECT GTID_SUBSET(?, ?)", (&self.gtids, &end.gtids));
            if has_all.await.map_err(failure)? != Some(true) {
                return Ok(Err("the server lacks commits that were followed before".into()));
            }
        }
        Ok(match () {
            () if self.server == end.server && self.place() <= end.place() => Ok(self.by_offset()),
            () if self.server == end.server => Err("its log has been reset".into()),
            () if has_gtids => {
                match self.gtids.split(',').map(|set| set.trim().parse()).collect::<Result<Vec<Sid>, _>>() {
                    Ok(sets) => Ok(request().with_gtid().with_gtid_set(sets)),
                    Err(error) => Err(format!("another server has taken over, and the GTIDs cannot be used: {error}")),
                }
            }
            () => Err("another server has taken over, and there are no GTIDs".into()),
        })
    }

    pub fn by_offset(&self) -> BinlogStreamRequest<'_> {
        request().with_filename(self.file.as_bytes()).with_pos(self.offset)
    }
}

/// Two readers with one server id cut each other off, and people choose low ones for their replicas.
fn request() -> BinlogStreamRequest<'static> {
    BinlogStreamRequest::new(fastrand::u32(1 << 31..))
}

pub async fn stream(mut connection: Conn, request: BinlogStreamRequest<'_>) -> StoreResult<BinlogStream> {
    run_all(&mut connection, &sql!(SESSION)).await?;
    connection.get_binlog_stream(request).await.map_err(failure)
}
