//! A server's binary log, read as changes to items.

mod cascades;
mod column;
mod events;
mod position;
mod reader;
mod rows;
mod schema;
pub mod settings;
mod statement;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, bail};
use async_trait::async_trait;
use seawall_shared::ids::Namespace;
use seawall_shared::lanes::stable_hash;

use self::reader::Reader;
use self::schema::Schema;
use self::watch::Watch;
use super::pools::Server;
use crate::config::Config;
use crate::source::{ChangeLog, LogReader, Start};
use crate::stores::mysql::client::Pool;
use crate::support::StoreResult;

#[derive(Clone)]
pub struct Binlog {
    name: String,
    pool: Arc<Pool>,
    watched: BTreeMap<Namespace, u64>,
    watches: Vec<Arc<Watch>>,
}

impl Binlog {
    /// One for each server and user that a watched namespace names.
    pub async fn all(config: &Config) -> anyhow::Result<Vec<Self>> {
        let mut logs = BTreeMap::new();
        for (ns, source) in config.sources() {
            let Some(hash) = source.watch_hash() else { continue };
            let pool = Server::of(source, config.mysql.as_ref())?.shared_pool().await?;
            let name = format!("watch:{:016x}", stable_hash(pool.account().as_bytes()));
            let log = logs.entry(name.clone()).or_insert_with(|| Self {
                name,
                pool: pool.clone(),
                watched: BTreeMap::new(),
                watches: Vec::new(),
            });
            log.watched.insert(ns.clone(), hash);
            for table in &source.watch {
                let watch = Watch::new(ns, table, source.id_type, pool.clone());
                log.watches.push(Arc::new(watch.with_context(|| format!("namespaces.{ns}.source.watch"))?));
            }
        }
        Ok(logs.into_values().collect())
    }

    /// Fails if the server is reachable, and a watch names what it does not have.
    pub async fn check(&self) -> anyhow::Result<()> {
        match self.faults().await {
            Ok(faults) if faults.is_empty() => {}
            Ok(faults) => bail!(faults.join("; ")),
            Err(error) => tracing::warn!(%error, "starting without a watched source, whose tables are unchecked"),
        }
        Ok(())
    }

    async fn faults(&self) -> StoreResult<Vec<String>> {
        let mut faults = Schema::read(&self.watches).await?.faults();
        for watch in &self.watches {
            faults.extend(watch.ids_of(Vec::new()).await?.err().map(|fault| watch.named(&fault)));
        }
        Ok(faults)
    }
}

#[async_trait]
impl ChangeLog for Binlog {
    fn name(&self) -> &str {
        &self.name
    }

    fn watched(&self) -> &BTreeMap<Namespace, u64> {
        &self.watched
    }

    async fn open(&self, start: Start<'_>) -> StoreResult<Box<dyn LogReader>> {
        Ok(Box::new(Reader::open(self.clone(), start).await?))
    }
}
