//! Choosing the stores that a config names, and connecting to them while any may be away.

use std::sync::Arc;

use anyhow::Context;
use seawall_shared::ids::Namespace;
use seawall_shared::keys::FORMAT;

use crate::config::{Config, KafkaConfig, SourceConfig};
use crate::events::EventTopic;
use crate::items::{Logs, Sources};
use crate::ledger::Ledger;
use crate::live::{LiveTier, NoLiveTier};
use crate::model::Vocabulary;
use crate::source::ItemSource;
use crate::stores::mysql::Mysql;
use crate::stores::mysql::source::Query;
use crate::stores::mysql::source::binlog::Binlog;
use crate::stores::redis::Redis;
use crate::stores::sqlite::{Role, Sqlite};

/// It stays shut until it is opened.
pub fn ledger(config: &Config, role: Role) -> anyhow::Result<Arc<dyn Ledger>> {
    Ok(match (&config.mysql, &config.sqlite) {
        (Some(mysql), _) => Mysql::new(mysql, config.likes.lanes)?,
        (None, sqlite) => Sqlite::new(sqlite.as_ref().context("there is no database")?, config.likes.lanes, role)?,
    })
}

pub async fn live_tier(config: &Config) -> anyhow::Result<Arc<dyn LiveTier>> {
    Ok(match &config.redis {
        Some(redis) => Redis::connect(redis, FORMAT, config.likes.lanes).await?,
        None => Arc::new(NoLiveTier::new(config.likes.lanes)),
    })
}

#[cfg(feature = "kafka")]
pub async fn topic(config: &KafkaConfig, vocabulary: Vocabulary) -> anyhow::Result<Arc<dyn EventTopic>> {
    Ok(crate::stores::kafka::Kafka::connect(config, vocabulary).await?)
}

#[cfg(not(feature = "kafka"))]
pub async fn topic(_: &KafkaConfig, _: Vocabulary) -> anyhow::Result<Arc<dyn EventTopic>> {
    anyhow::bail!("this seawall was built without Kafka: build it with `--features kafka`, or remove the section")
}

/// Fails if a source is reachable and its query is broken. Those that `running` has go on as they are.
pub async fn sources(
    config: &Config,
    running: impl Fn(&Namespace, &SourceConfig) -> Option<Arc<dyn ItemSource>>,
) -> anyhow::Result<Sources> {
    let mut sources = Sources::new();
    for (ns, source) in config.sources() {
        let source = match running(ns, source) {
            Some(running) => running,
            None => {
                let query = Query::start(source, config.mysql.as_ref()).await;
                Arc::new(query.with_context(|| format!("namespaces.{ns}.source"))?)
            }
        };
        sources.insert(ns.clone(), source);
    }
    Ok(sources)
}

/// Without Redis no item is kept beyond its bound, so there is nothing to follow a log for.
pub async fn logs(config: &Config) -> anyhow::Result<Logs> {
    let mut logs = Logs::new();
    for log in Binlog::all(config).await? {
        log.check().await?;
        logs.extend(config.redis.as_ref().map(|_| Arc::new(log) as _));
    }
    Ok(logs)
}

#[cfg(all(test, not(feature = "kafka")))]
mod tests {
    use super::*;
    use crate::app::Core;

    #[tokio::test]
    async fn a_kafka_section_is_refused_before_anything_is_reached() {
        let text =
            "mysql.url = 'mysql://127.0.0.1:1/a'\nredis.urls = 'redis://127.0.0.1:1'\nkafka.brokers = '127.0.0.1:1'";
        let refusal = Core::connect(&Config::parse(text, []).unwrap(), Role::Tool).await.err().unwrap();
        assert!(format!("{refusal:#}").starts_with("kafka: this seawall was built without Kafka"), "{refusal:#}");
    }
}
