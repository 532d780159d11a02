//! Items: where they come from, and how a change reaches every tier.

mod json;
mod own_table;
mod query;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use seawall_shared::ids::{Id, Namespace, Subject};
use seawall_shared::keys::Lane;
use seawall_shared::problem::Problem;

pub use self::query::Query;
use crate::cache::{Loaded, Parts, TieredCache};
use crate::config::Config;
use crate::repairs::{self, Repair};
use crate::stores::mysql::{Purpose, Sql};
use crate::stores::{Reported, Stores};
use crate::support::tasks::Tasks;

pub struct Items {
    pub cache: TieredCache,
    stores: Stores,
    queries: Arc<HashMap<Namespace, Query>>,
    source_lags: HashMap<Namespace, Duration>,
}

impl Items {
    /// Fails if a source is reachable and its query is broken.
    pub async fn start(config: &Config, stores: Stores, parts: Parts) -> anyhow::Result<Self> {
        let mut queries = HashMap::new();
        for (ns, namespace) in &config.namespaces {
            if let Some(source) = &namespace.source {
                let query =
                    Query::start(source, &config.mysql).await.with_context(|| format!("namespaces.{ns}.source"))?;
                queries.insert(ns.clone(), query);
            }
        }
        let queries = Arc::new(queries);
        let (database, sources) = (stores.database.clone(), queries.clone());
        let cache = TieredCache::assemble(parts, Tasks::default(), move |ns: Namespace, ids: Vec<Id>| {
            let (database, sources) = (database.clone(), sources.clone());
            async move {
                let found = match sources.get(&ns) {
                    Some(query) => query.load(&ids).await,
                    None => own_table::load(&database, &ns, &ids).await,
                };
                Loaded::Ok(found.reported("loading items")?)
            }
        });
        let source_lags = config.namespaces.iter().map(|(ns, namespace)| (ns.clone(), namespace.source_lag)).collect();
        Ok(Self { cache, stores, queries, source_lags })
    }

    pub fn queries(&self) -> impl Iterator<Item = (&Namespace, &Query)> {
        self.queries.iter()
    }

    /// Keeps the Bloom filters of the namespaces in Seawall's own table.
    pub fn keep_filters(&self) -> impl Future<Output = ()> + use<> {
        let own = self.source_lags.keys().filter(|ns| !self.queries.contains_key(*ns)).cloned().collect();
        own_table::keep_filters(self.stores.clone(), own)
    }

    /// Stores a document in Seawall's own table, or with `None` deletes it.
    pub async fn write(&self, subject: &Subject, body: Option<&[u8]>) -> Result<(), Problem> {
        if self.queries.contains_key(&subject.ns) {
            let detail =
                format!("\"{}\" reads the site's own table: change the row there, and then invalidate it", subject.ns);
            return Err(Problem::new(409, detail));
        }
        body.map(json::check).transpose()?;
        self.change(subject, own_table::write(subject, body), true).await
    }

    pub async fn invalidate(&self, subject: &Subject) -> Result<(), Problem> {
        self.change(subject, Sql::default(), false).await
    }

    pub async fn flush(&self, ns: &Namespace) -> Result<(), Problem> {
        let repairs = self.stores.redis.keys.lanes().map(|lane| (lane, Repair::Flush(ns.clone())));
        let recorded = self.commit(ns, Sql::default(), repairs).await;
        _ = self.cache.flush(ns).await;
        recorded
    }

    async fn change(&self, subject: &Subject, sql: Sql, is_write: bool) -> Result<(), Problem> {
        let repair = (self.stores.redis.keys.home_of(subject), Repair::Item(subject.clone()));
        let recorded = self.commit(&subject.ns, sql, [repair]).await;
        // A failed write leaves the cache alone, where the old value may be the only copy that can be reached.
        // The site's own table has changed whether or not we could record it.
        if recorded.is_ok() || !is_write {
            _ = self.cache.invalidate(subject).await;
        }
        recorded
    }

    /// The repair falls due after the source's lag. So it is both the retry of an invalidation that was lost, and
    /// the second delete that removes whatever was read from a lagging replica in between.
    async fn commit(
        &self,
        ns: &Namespace,
        mut sql: Sql,
        repairs: impl IntoIterator<Item = (Lane, Repair)>,
    ) -> Result<(), Problem> {
        repairs::record(&mut sql, self.source_lags.get(ns).copied().unwrap_or_default(), repairs);
        Ok(self.stores.database.transact(Purpose::Likes, &sql).await.reported("changing an item")?)
    }
}
