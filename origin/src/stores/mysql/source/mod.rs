//! Items from the site's own tables, through a configured query with its own connections.

pub mod doctor;
mod id_type;
mod json;

use std::sync::Arc;

use anyhow::{bail, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use mysql_async::prelude::Queryable;
use parking_lot::Mutex;
use seawall_shared::ids::Id;

use self::id_type::IdType;
use super::client::{NAME, Pool, Usage, failure};
use crate::config::{MysqlConfig, SourceConfig};
use crate::ledger::Purpose;
use crate::source::ItemSource;
use crate::support::breaker::Breaker;
use crate::support::{StoreError, StoreResult};

const PLACEHOLDER: &str = ":ids";

pub struct Query {
    pool: Arc<Pool>,
    text: String,
    /// What the last result said of its `id` column.
    id_type: Mutex<IdType>,
}

impl Query {
    fn new(source: &SourceConfig, fallback: Option<&MysqlConfig>) -> anyhow::Result<Self> {
        ensure!(
            source.query.matches(PLACEHOLDER).count() == 1,
            "the query must hold {PLACEHOLDER} once, as in \"WHERE id IN ({PLACEHOLDER})\""
        );
        let (url, ca_file, timeout) = match (&source.url, fallback) {
            (Some(url), _) => (url, None, None),
            (None, Some(own)) => (&own.url, own.ca_file.as_deref(), own.timeout),
            (None, None) => bail!("it needs the url of a MySQL, since Seawall's own tables are in SQLite"),
        };
        let pool = Pool::new(Usage::Source, url, source.ca_file.as_deref().or(ca_file), source.timeout.or(timeout))?;
        Ok(Self { pool, text: source.query.clone(), id_type: Mutex::default() })
    }

    pub async fn start(source: &SourceConfig, fallback: Option<&MysqlConfig>) -> anyhow::Result<Self> {
        let query = Self::new(source, fallback)?;
        match query.check().await {
            Err(error) if error.is_outage() => {
                tracing::warn!(%error, "starting without an item source, whose query is unchecked")
            }
            checked => checked?,
        }
        query.pool.start_probing().await;
        Ok(query)
    }

    /// Has MySQL prepare the query, without running it.
    async fn check(&self) -> StoreResult<()> {
        let mut connection = self.pool.connect().await?;
        let prepare = async { connection.prep(self.text_for(2)).await.map_err(failure) };
        let statement = self.pool.breaker.within(std::time::Duration::from_secs(5), prepare).await?;
        *self.id_type.lock() = IdType::of(&statement.columns());
        let mut names: Vec<_> = statement.columns().iter().map(|column| column.name_str().into_owned()).collect();
        names.sort();
        let fault = if statement.num_params() != 2 {
            format!("the query may have no parameter but {PLACEHOLDER}")
        } else if !names.iter().any(|name| name.eq_ignore_ascii_case("id")) {
            "the query must return a column named id".to_owned()
        } else if let Some([twice, _]) = names.array_windows().find(|[a, b]| a == b) {
            format!("the query returns two columns named {twice}")
        } else {
            return Ok(());
        };
        Err(StoreError::Refused(NAME, fault))
    }

    fn text_for(&self, ids: usize) -> String {
        self.text.replace(PLACEHOLDER, &vec!["?"; ids].join(","))
    }
}

#[async_trait]
impl ItemSource for Query {
    fn breaker(&self) -> &Breaker {
        &self.pool.breaker
    }

    fn round_trips(&self) -> u64 {
        self.pool.queries[Purpose::Items as usize].get()
    }

    /// A row counts under the id that it has. So when MySQL answers `sku1` with `SKU1`, `sku1` is not found, and
    /// no copy arises that an invalidation of `SKU1` would miss.
    async fn load(&self, ids: &[Id]) -> StoreResult<Vec<(Id, Bytes)>> {
        let (mut found, mut parts) = (Vec::new(), vec![ids]);
        while let Some(ids) = parts.pop() {
            // Rounding up keeps the number of prepared statements small.
            let places = ids.len().next_power_of_two();
            let assumed = *self.id_type.lock();
            let params = assumed.parameters(ids, places);
            match self.pool.query_prepared(Purpose::Items, &self.text_for(places), params).await? {
                Some((columns, rows)) => {
                    let actual = IdType::of(&columns);
                    *self.id_type.lock() = actual;
                    match assumed == actual || assumed == IdType::Text {
                        true => found.extend(rows.iter().filter_map(json::from_row)),
                        // The table has been altered, and may now have the ids that were left out.
                        false => parts.push(ids),
                    }
                }
                // An id that the column cannot hold is in no row. Halving finds it, and spares the others.
                None if ids.len() > 1 => parts.extend(ids.chunks(ids.len().div_ceil(2))),
                None => {}
            }
        }
        Ok(found)
    }
}
