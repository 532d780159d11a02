//! One entry of a namespace's `watch`: a table, and the way from its rows to ids.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use jiff::tz::Offset;
use mysql_async::{Params, Row, Value};
use seawall_shared::ids::{Id, Namespace};

use crate::config::{BinaryId, WatchConfig};
use crate::ledger::Purpose;
use crate::source::MOST_CHANGED_IDS;
use crate::stores::mysql::client::Pool;
use crate::stores::mysql::source::id_type::IdType;
use crate::stores::mysql::source::json::is_binary;
use crate::support::{StoreError, StoreResult};

const PLACEHOLDER: &str = ":keys";
const KEYS_PER_QUERY: usize = 512;

/// The outer error is an outage, which passes. The inner one says what is wrong with the config, a table or a grant.
pub type Answer<T> = StoreResult<Result<T, String>>;

pub struct Watch {
    pub ns: Namespace,
    pub table: Table,
    pub column: String,
    /// The query from that column's values to ids. Without one, they are the ids.
    pub ids: Option<String>,
    pub id_type: IdType,
    pool: Arc<Pool>,
}

impl Watch {
    pub fn new(
        ns: &Namespace,
        config: &WatchConfig,
        id_type: Option<BinaryId>,
        pool: Arc<Pool>,
    ) -> anyhow::Result<Self> {
        let WatchConfig { table, id, key, ids } = config;
        let column = match (id, key, ids) {
            (Some(column), None, None) | (None, Some(column), Some(_)) => column.clone(),
            _ => bail!("{table} needs either id, or both key and ids"),
        };
        let has_placeholder = ids.iter().all(|ids| ids.matches(PLACEHOLDER).count() == 1);
        ensure!(has_placeholder, "the ids of {table} must hold {PLACEHOLDER} once, as in \"… IN ({PLACEHOLDER})\"");
        let table = Table::parse(table, pool.database())
            .with_context(|| format!("write {table} as database.table, since the url names no database"))?;
        let id_type = id_type.map_or(IdType::Text, IdType::Binary);
        Ok(Self { ns: ns.clone(), table, column, ids: ids.clone(), id_type, pool })
    }

    pub fn named(&self, fault: &str) -> String {
        format!("namespaces.{}.source.watch: {fault}", self.ns)
    }

    /// Stops once it has more than are worth invalidating. With no keys, it only tries the query.
    pub async fn ids_of(&self, mut keys: Vec<Value>) -> Answer<Vec<Id>> {
        let Some(query) = &self.ids else { return Ok(Ok(Vec::new())) };
        keys.resize(keys.len().max(1), Value::NULL);
        let mut ids = Vec::new();
        for keys in keys.chunks(KEYS_PER_QUERY) {
            // Rounding up keeps the number of prepared statements small.
            let places = keys.len().next_power_of_two().max(8);
            let query = query.trim_end_matches([';', ' ', '\n']).replace(PLACEHOLDER, &vec!["?"; places].join(","));
            let limited = format!("SELECT DISTINCT * FROM ({query}\n) AS ids LIMIT {}", MOST_CHANGED_IDS + 1);
            let rows = match self.query(&limited, keys.iter().cycle().take(places).cloned().collect()).await? {
                Ok((1, rows)) => rows,
                Ok(_) => return Ok(Err(format!("the ids of {} must return one column", self.table))),
                Err(cause) => return Ok(Err(format!("the ids of {} failed: {cause}", self.table))),
            };
            if rows.len() + ids.len() > MOST_CHANGED_IDS {
                return Ok(Err(format!("a change of {} reaches more than {MOST_CHANGED_IDS} items", self.table)));
            }
            ids.extend(rows.iter().filter_map(|row| self.id_type.id(row.as_ref(0)?, is_binary(&row.columns_ref()[0]))));
        }
        Ok(Ok(ids))
    }

    /// How many columns it has, and its rows.
    pub async fn query(&self, text: &str, values: Vec<Value>) -> Answer<(usize, Vec<Row>)> {
        match self.pool.query_prepared(Purpose::Background, Offset::UTC, text, Params::from(values)).await {
            Ok(Some((columns, rows))) => Ok(Ok((columns.len(), rows))),
            Ok(None) => Ok(Err("its character sets do not match".into())),
            Err(error @ StoreError::Refused(..)) => Ok(Err(error.to_string())),
            Err(error) => Err(error),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub database: String,
    pub name: String,
}

impl Table {
    /// From `database.name` or `name`, either of which may be quoted.
    pub fn parse(text: &str, database: Option<&str>) -> Option<Self> {
        let (database, name) = text.split_once('.').or(database.map(|database| (database, text)))?;
        Some(Self { database: unquoted(database), name: unquoted(name) })
    }

    /// Some servers ignore the case of these names. On the others, a wrong match only invalidates too much.
    pub fn is(&self, database: &[u8], name: &[u8]) -> bool {
        self.name.as_bytes().eq_ignore_ascii_case(name) && self.database.as_bytes().eq_ignore_ascii_case(database)
    }

    pub fn quoted(&self) -> String {
        format!("`{}`.`{}`", self.database.replace('`', "``"), self.name.replace('`', "``"))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.database, self.name)
    }
}

pub fn unquoted(name: &str) -> String {
    name.trim_matches([' ', '`', '"']).to_owned()
}
