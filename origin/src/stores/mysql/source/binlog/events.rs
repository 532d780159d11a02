//! What each event means for the watched namespaces. Whatever cannot be read as rows flushes those that it can concern.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use mysql_async::binlog::EventFlags;
use mysql_async::binlog::events::{Event, EventData, QueryEvent};
use mysql_async::{BinlogStream, Value};
use seawall_shared::ids::Namespace;

use super::column::Kind;
use super::position::{Place, place};
use super::rows;
use super::schema::{Role, Rule, Schema};
use super::statement::Statement;
use super::watch::Watch;
use crate::source::{Changes, MOST_CHANGED_IDS};
use crate::support::StoreResult;

/// Beyond this many, they are forgotten, and their commits flush everything.
const MOST_PREPARED: usize = 1_024;

pub struct Decoder {
    /// Every event before this has been taken.
    pub place: Place,
    /// Set when the tables are found changed. A mark from before then proves nothing: see [`Schema`].
    pub has_new_schema: bool,
    watches: Vec<Arc<Watch>>,
    schema: Schema,
    /// The ids under which watched tables were last seen. A table gets a new one when it is altered, even off the log.
    table_ids: HashMap<String, u64>,
    changes: Changes,
    /// Keys whose ids are yet to be looked up, by their watch's place and their text.
    keys: BTreeMap<usize, BTreeMap<String, Value>>,
    /// What the present transaction has touched, and the same of each that is prepared and waits for its commit.
    touched: BTreeSet<Namespace>,
    prepared: HashMap<String, BTreeSet<Namespace>>,
    awaits_payload: bool,
}

/// What an event's type code stands for, in both MySQL and MariaDB.
enum Class {
    Rotation,
    Statement,
    Rows,
    /// It starts a transaction.
    Gtid,
    /// A compressed transaction, whose events the driver hands over next.
    Payload,
    Harmless,
    Unknown,
}

impl Class {
    fn of(code: u8) -> Self {
        match code {
            4 => Self::Rotation,
            2 => Self::Statement,
            // Versions 1 and 2, partial updates of JSON, and MariaDB's compressed rows.
            23..=25 | 30..=32 | 39 | 166..=171 => Self::Rows,
            33 | 34 | 42 | 162 => Self::Gtid,
            40 => Self::Payload,
            // Stops, formats, commits, table maps, heartbeats, notes, and what goes before a statement.
            3 | 5 | 13..=16 | 19 | 27..=29 | 35..=38 | 41 | 160 | 161 | 163 | 164 => Self::Harmless,
            _ => Self::Unknown,
        }
    }
}

impl Decoder {
    pub async fn new(watches: Vec<Arc<Watch>>) -> StoreResult<Self> {
        Ok(Self {
            place: (0, 0),
            has_new_schema: false,
            schema: Schema::read(&watches).await?,
            watches,
            table_ids: HashMap::new(),
            changes: Changes::default(),
            keys: BTreeMap::new(),
            touched: BTreeSet::new(),
            prepared: HashMap::new(),
            awaits_payload: false,
        })
    }

    pub fn flush_all(&mut self, reason: &str) {
        self.watches.iter().for_each(|watch| self.changes.flush(&watch.ns, reason));
    }

    /// Those since the last call.
    pub async fn changes(&mut self) -> StoreResult<Changes> {
        for (index, keys) in std::mem::take(&mut self.keys) {
            let watch = &self.watches[index];
            if !self.changes.flushes(&watch.ns) {
                match watch.ids_of(keys.into_values().collect()).await? {
                    Ok(ids) => self.changes.add(&watch.ns, ids),
                    Err(reason) => self.changes.flush(&watch.ns, &reason),
                }
            }
        }
        Ok(std::mem::take(&mut self.changes))
    }

    pub async fn take(&mut self, event: &Event, stream: &BinlogStream) -> StoreResult<()> {
        let (code, end) = (event.header().event_type_raw(), u64::from(event.header().log_pos()));
        // A payload's events have no place of their own. The driver passes over one that it cannot unpack.
        if std::mem::take(&mut self.awaits_payload) && end != 0 {
            self.flush_all("a compressed transaction cannot be unpacked");
        }
        match Class::of(code) {
            Class::Rotation if let Ok(Some(EventData::RotateEvent(next))) = event.read_data() => {
                self.place = place(&next.name(), next.position());
                return Ok(());
            }
            Class::Payload => {
                self.awaits_payload = true;
                return Ok(());
            }
            Class::Statement if let Ok(query) = event.read_event::<QueryEvent<'_>>() => {
                self.take_statement(Statement::of(&query.query(), &query.schema())).await?;
            }
            Class::Rows => self.take_rows(event, stream).await?,
            Class::Gtid => self.touched.clear(),
            Class::Harmless => {}
            Class::Unknown if event.header().flags().contains(EventFlags::LOG_EVENT_IGNORABLE_F) => {}
            _ => self.flush_all(&format!("its log has an event of type {code}, which is not made of rows")),
        }
        self.place.1 = self.place.1.max(end);
        Ok(())
    }

    async fn take_statement(&mut self, statement: Statement) -> StoreResult<()> {
        match statement {
            Statement::Harmless => {}
            Statement::Write => self.flush_all("a write was logged as a statement; set binlog_format to ROW"),
            Statement::Definition(names) => {
                for watch in self.watches.iter().filter(|watch| names.include(&watch.table)) {
                    self.changes.flush(&watch.ns, &format!("{} was run on {}", names.verb, watch.table));
                }
                if self.schema.0.iter().any(|rule| names.include(&rule.table)) {
                    self.read_schema().await?;
                }
            }
            Statement::XaEnd(xid) => {
                if self.prepared.len() >= MOST_PREPARED {
                    self.prepared.clear();
                }
                self.prepared.insert(xid, std::mem::take(&mut self.touched));
            }
            Statement::XaCommit(xid) => match self.prepared.remove(&xid) {
                Some(touched) => touched.iter().for_each(|ns| self.changes.flush(ns, "an XA transaction changed it")),
                None => self.flush_all("an XA transaction from before was committed"),
            },
        }
        Ok(())
    }

    async fn read_schema(&mut self) -> StoreResult<()> {
        let old = std::mem::replace(&mut self.schema, Schema::read(&self.watches).await?).0;
        let new = &self.schema.0;
        for rule in old.iter().filter(|rule| !new.contains(rule)).chain(new.iter().filter(|rule| !old.contains(rule))) {
            self.changes.flush(&rule.watch.ns, &format!("{} has been altered", rule.table));
            self.has_new_schema = true;
        }
        Ok(())
    }

    /// The rows of other tables are never decoded.
    async fn take_rows(&mut self, event: &Event, stream: &BinlogStream) -> StoreResult<()> {
        let table_id = event.data().iter().take(6).rfold(0, |id, byte| id << 8 | u64::from(*byte));
        let Some(map) = stream.get_tme(table_id) else {
            self.flush_all("its log has rows of a table that it does not name");
            return Ok(());
        };
        let applies = |rule: &&Rule| rule.table.is(map.database_name_raw(), map.table_name_raw());
        let Some(table) = self.schema.0.iter().find(applies).map(|rule| rule.table.to_string()) else { return Ok(()) };
        if self.table_ids.insert(table.clone(), table_id) != Some(table_id) {
            self.read_schema().await?;
        }
        for rule in Vec::from_iter(self.schema.0.iter().filter(applies).cloned()) {
            let ns = &rule.watch.ns;
            self.touched.insert(ns.clone());
            let values = match event.read_data() {
                _ if self.changes.flushes(ns) => continue,
                Ok(Some(EventData::RowsEvent(data))) => rows::read(&rule, &data, map),
                _ => Err(format!("rows of {table} are logged in a form that cannot be read")),
            };
            match values {
                Ok(values) if rule.role == Role::Watched => self.take_values(&rule, values),
                Ok(_) => {}
                Err(reason) => self.changes.flush(ns, &reason),
            }
        }
        // Decoding rows is the one thing here that takes long.
        tokio::task::coop::consume_budget().await;
        Ok(())
    }

    fn take_values(&mut self, Rule { watch, column, table, .. }: &Rule, values: Vec<Value>) {
        if watch.ids.is_none() {
            let is_binary = column.as_ref().is_ok_and(|column| matches!(column.kind, Kind::Binary { .. }));
            return self.changes.add(&watch.ns, values.iter().filter_map(|value| watch.id_type.id(value, is_binary)));
        }
        let index = self.watches.iter().position(|each| Arc::ptr_eq(each, watch)).unwrap_or_default();
        let keys = self.keys.entry(index).or_default();
        keys.extend(values.into_iter().map(|value| (value.as_sql(false), value)));
        if keys.len() > MOST_CHANGED_IDS {
            self.changes.flush(&watch.ns, &format!("more than {MOST_CHANGED_IDS} rows of {table} changed at once"));
        }
    }
}
