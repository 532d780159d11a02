//! Reading the log: events become changes, and the log's end is asked for now and then, to know how far behind that is.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt};
use mysql_async::BinlogStream;
use mysql_async::binlog::events::Event;
use tokio::time::{Instant, sleep, timeout_at};

use super::events::Decoder;
use super::position::{self, Position};
use super::{Binlog, settings};
use crate::ledger::Purpose;
use crate::source::{Changes, LogReader, Mark, Start};
use crate::stores::mysql::client::{NAME, Sql, failure};
use crate::support::{StoreError, StoreResult};

const OPEN_PATIENCE: Duration = Duration::from_secs(10);
/// Events gather in the socket for this long, so that they are read and invalidated in bulk.
const GATHER: Duration = Duration::from_millis(20);
const LONGEST_READ: Duration = Duration::from_millis(100);
const MARK_EVERY: Duration = Duration::from_millis(250);
/// The server sends a heartbeat five times a second.
const LONGEST_SILENCE: Duration = Duration::from_secs(5);
/// A reader that takes longer to reach a mark skips to the end.
const MOST_BEHIND: Duration = Duration::from_secs(60);

pub struct Reader {
    log: Binlog,
    stream: BinlogStream,
    decoder: Decoder,
    server: String,
    ask_end: Sql,
    /// The end of the log, as it was at some time, until it has been passed.
    mark: Option<(Position, Instant)>,
    marked_at: Instant,
    heard_at: Instant,
}

impl Reader {
    pub async fn open(log: Binlog, mut start: Start<'_>) -> StoreResult<Self> {
        let reason;
        if let Start::Position(_) = start {
            match Self::connect(&log, start).await {
                Err(StoreError::Refused(_, cause)) => reason = format!("its log cannot be resumed: {cause}"),
                opened => return opened,
            }
            start = Start::End(&reason);
        }
        Self::connect(&log, start).await
    }

    async fn connect(log: &Binlog, start: Start<'_>) -> StoreResult<Self> {
        let connect = async {
            let (mut decoder, mut connection) = (Decoder::new(log.watches.clone()).await?, log.pool.connect().await?);
            let (dialect, marked_at) = (log.pool.dialect(), Instant::now());
            let end = settings::usable_end(log, &mut connection).await?;
            let stored: Position;
            let request = match start {
                Start::End(reason) => {
                    decoder.flush_all(reason);
                    end.by_offset()
                }
                Start::Position(text) => {
                    stored =
                        serde_json::from_str(text).map_err(|error| StoreError::Refused(NAME, error.to_string()))?;
                    stored
                        .resume(&end, dialect, &mut connection)
                        .await?
                        .map_err(|why| StoreError::Refused(NAME, why))?
                }
            };
            let ask_end = Position::query(dialect, &connection);
            let mut stream = position::stream(connection, request).await?;
            // Only this shows that the server has accepted the request.
            decoder.place = position::first_place(&event(stream.next().await)?, dialect)?;
            let (log, server, mark) = (log.clone(), end.server.clone(), Some((end, marked_at)));
            Ok(Self { log, stream, decoder, server, ask_end, mark, marked_at, heard_at: Instant::now() })
        };
        log.pool.breaker.guard(OPEN_PATIENCE, connect).await
    }

    /// It is asked on the connections that load items, since after a failover those may reach another server.
    async fn take_mark(&mut self) -> StoreResult<()> {
        self.marked_at = Instant::now();
        let end = Position::read(&mut self.log.pool.query(Purpose::Background, &self.ask_end, Ok).await?)?;
        if end.server != self.server {
            return Err(StoreError::Connection(NAME, "another server has taken over".into()));
        }
        self.mark = Some((end, self.marked_at));
        Ok(())
    }

    fn is_behind(&self) -> bool {
        self.mark.as_ref().is_some_and(|(end, _)| self.decoder.place < end.place())
    }

    /// Returns the reason, if the rest of the log must be skipped.
    async fn drain(&mut self) -> StoreResult<Option<String>> {
        let deadline = Instant::now() + LONGEST_READ;
        while Instant::now() < deadline {
            let next = match self.is_behind() {
                true => timeout_at(deadline, self.stream.next()).await.ok(),
                false => self.stream.next().now_or_never(),
            };
            let event = match next.map(event) {
                None if self.heard_at.elapsed() > LONGEST_SILENCE => return Err(StoreError::TimedOut(NAME)),
                None => break,
                Some(Err(StoreError::Refused(_, cause))) => {
                    return Ok(Some(format!("its log cannot be read on: {cause}")));
                }
                Some(event) => event?,
            };
            self.heard_at = Instant::now();
            self.decoder.take(&event, &self.stream).await?;
            if std::mem::take(&mut self.decoder.has_new_schema) {
                self.mark = None;
            }
        }
        let is_lost = self.is_behind() && self.marked_at.elapsed() > MOST_BEHIND;
        Ok(is_lost.then(|| "its log grows faster than it can be read".into()))
    }
}

#[async_trait]
impl LogReader for Reader {
    async fn read(&mut self) -> StoreResult<(Changes, Option<Mark>)> {
        if !self.is_behind() {
            sleep(GATHER).await;
        }
        if self.mark.is_none() && self.marked_at.elapsed() >= MARK_EVERY {
            self.take_mark().await?;
        }
        if let Some(reason) = self.drain().await? {
            *self = Self::connect(&self.log, Start::End(&reason)).await?;
        }
        let passed = if self.is_behind() { None } else { self.mark.take() };
        let mark = passed.map(|(end, at)| Mark { position: serde_json::json!(end).to_string(), at });
        Ok((self.decoder.changes().await?, mark))
    }
}

fn event(next: Option<mysql_async::Result<Event>>) -> StoreResult<Event> {
    next.ok_or_else(|| StoreError::Connection(NAME, "the server ended its log".into()))?.map_err(failure)
}
