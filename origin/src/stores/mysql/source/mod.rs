//! Items from the site's own tables, through a configured query.

pub mod binlog;
pub mod doctor;
mod id_type;
mod json;
mod pools;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::ensure;
use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use mysql_async::prelude::Queryable;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use seawall_shared::ids::Id;

use self::id_type::{IdType, id_column};
use self::pools::Server;
use super::client::{NAME, Pool, failure};
use crate::config::{MysqlConfig, SourceConfig};
use crate::ledger::Purpose;
use crate::source::ItemSource;
use crate::support::breaker::Breaker;
use crate::support::{StoreError, StoreResult};

const PLACEHOLDER: &str = ":ids";
const IDS_PER_QUERY: usize = 512;

pub struct Query {
    pool: Arc<Pool>,
    text: String,
    /// What the config says of the `id` column, or else the last result.
    id_type: Mutex<IdType>,
    zone: Option<TimeZone>,
    loads: Counter,
}

impl Query {
    fn new(source: &SourceConfig, pool: Arc<Pool>) -> anyhow::Result<Self> {
        ensure!(
            source.query.matches(PLACEHOLDER).count() == 1,
            "the query must hold {PLACEHOLDER} once, as in \"WHERE id IN ({PLACEHOLDER})\""
        );
        let id_type = Mutex::new(source.id_type.map_or(IdType::Text, IdType::Binary));
        let zone = source.time_zone.clone().map(|zone| zone.0);
        Ok(Self { pool, text: source.query.clone(), id_type, zone, loads: Counter::default() })
    }

    pub async fn start(source: &SourceConfig, fallback: Option<&MysqlConfig>) -> anyhow::Result<Self> {
        let query = Self::new(source, Server::of(source, fallback)?.shared_pool().await?)?;
        match query.check().await {
            Err(error) if error.is_outage() => {
                tracing::warn!(%error, "starting without an item source, whose query is unchecked")
            }
            checked => checked?,
        }
        Ok(query)
    }

    /// Has MySQL prepare the query, without running it.
    async fn check(&self) -> StoreResult<()> {
        let mut connection = self.pool.connect().await?;
        let prepare = async {
            let statement = connection.prep(self.text_for(2)).await.map_err(failure)?;
            // A function of two arguments passes for a list of two.
            Ok((statement, connection.prep(self.text_for(8)).await.map_err(failure)))
        };
        let (statement, longer) = self.pool.breaker.within(std::time::Duration::from_secs(5), prepare).await?;
        let columns = statement.columns();
        let mut names: Vec<_> = columns.iter().map(|column| column.name_str().into_owned()).collect();
        names.sort();
        let is_number = matches!(IdType::of(&columns), IdType::Signed | IdType::Unsigned);
        let fault = if statement.num_params() != 2 {
            format!("the query may have no parameter but {PLACEHOLDER}")
        } else if let Err(StoreError::Refused(..)) = longer {
            format!("{PLACEHOLDER} is a list, and must stand bare in IN (…); for a binary key, set id_type")
        } else if id_column(&columns).is_none() {
            "the query must return a column named id".to_owned()
        } else if let Some([twice, _]) = names.array_windows().find(|[a, b]| a == b) {
            format!("the query returns two columns named {twice}")
        } else if matches!(self.learn_id_type(&columns), IdType::Binary(_)) && is_number {
            "id_type is for a binary key, and the column id is a number".to_owned()
        } else {
            return Ok(());
        };
        Err(StoreError::Refused(NAME, fault))
    }

    fn learn_id_type(&self, columns: &[mysql_async::Column]) -> IdType {
        let mut id_type = self.id_type.lock();
        if !matches!(*id_type, IdType::Binary(_)) {
            *id_type = IdType::of(columns);
        }
        *id_type
    }

    fn text_for(&self, ids: usize) -> String {
        self.text.replace(PLACEHOLDER, &vec!["?"; ids].join(","))
    }

    /// A row counts under the id that it has. So when MySQL answers `sku1` with `SKU1`, `sku1` is not found, and
    /// no copy arises that an invalidation of `SKU1` would miss.
    async fn rows(&self, purpose: Purpose, ids: &[Id]) -> StoreResult<Vec<(Id, Bytes)>> {
        // As an offset, since many servers have not loaded the names of zones.
        let clock = self.zone.as_ref().map(|zone| (zone, zone.to_offset(Timestamp::now())));
        let (mut found, mut parts) = (Vec::new(), Vec::from_iter(ids.chunks(IDS_PER_QUERY)));
        while let Some(ids) = parts.pop() {
            // Rounding up keeps the number of prepared statements small.
            let (places, assumed) = (ids.len().next_power_of_two(), *self.id_type.lock());
            let (offset, params) = (clock.map_or(Offset::UTC, |(_, offset)| offset), assumed.parameters(ids, places));
            self.loads.inc_by(matches!(purpose, Purpose::Items).into());
            match self.pool.query_prepared(purpose, offset, &self.text_for(places), params).await? {
                Some((columns, rows)) => match self.learn_id_type(&columns) {
                    actual if actual == assumed => {
                        found.extend(rows.iter().filter_map(|row| json::from_row(row, actual, clock)))
                    }
                    // The table has been altered, and may now have the ids that were left out.
                    _ => parts.push(ids),
                },
                // An id that the column cannot hold is in no row. Halving finds it, and spares the others.
                None if ids.len() > 1 => parts.extend(ids.chunks(ids.len().div_ceil(2))),
                None => {}
            }
        }
        Ok(found)
    }
}

#[async_trait]
impl ItemSource for Query {
    fn breaker(&self) -> &Breaker {
        &self.pool.breaker
    }

    fn round_trips(&self) -> u64 {
        self.loads.get()
    }

    async fn load(&self, ids: &[Id]) -> StoreResult<Vec<(Id, Bytes)>> {
        self.rows(Purpose::Items, ids).await
    }

    async fn look_up(&self, ids: &[Id]) -> StoreResult<Vec<(Id, Bytes)>> {
        self.rows(Purpose::Background, ids).await
    }

    /// Only a collation knows which texts it takes for the same, so the table is asked. A row that is gone cannot
    /// tell how it was spelled, and gets the likely spellings.
    async fn spellings(&self, ids: &[Id]) -> StoreResult<Vec<Id>> {
        let id_type = *self.id_type.lock();
        if id_type != IdType::Text {
            return Ok(ids.iter().filter_map(|id| id_type.usual_spelling(id)).collect());
        }
        let found = BTreeSet::from_iter(self.look_up(ids).await?.into_iter().map(|(id, _)| id));
        let others = ids.iter().filter(|id| !found.contains(*id)).map(|id| id.as_str().trim_end_matches(' '));
        let likely = others.flat_map(|id| [id.to_owned(), id.to_lowercase(), id.to_uppercase()]);
        Ok(Vec::from_iter(likely.flat_map(|id| Id::parse(&id))).into_iter().chain(found).collect())
    }
}
