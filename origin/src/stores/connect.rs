//! Connecting to the stores, while any may be away.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};

use super::StoreResult;
use super::mysql::{Database, schema};
use super::redis::Redis;
use crate::config::Config;
use crate::kafka::Kafka;
use crate::repairs::Behind;

/// What every part that keeps likes works with.
#[derive(Clone)]
pub struct Stores {
    pub redis: Arc<Redis>,
    pub database: Arc<Database>,
    pub behind: Arc<Behind>,
    pub kafka: Option<Arc<Kafka>>,
}

impl Stores {
    /// MySQL stays shut until [`Self::open_database`] has succeeded.
    pub async fn connect(config: &Config) -> anyhow::Result<Self> {
        let database = Database::new(&config.mysql.url, config.mysql.ca_file.as_deref()).context("mysql.url")?;
        let kafka = match &config.kafka {
            Some(kafka) => Some(Kafka::connect(kafka).await.context("kafka")?),
            None => None,
        };
        let redis = Redis::connect(&config.redis, config.likes.lanes).await?;
        Ok(Self { redis, database, behind: Arc::default(), kafka })
    }

    /// For a command that cannot do without MySQL.
    pub async fn connect_now(config: &Config) -> anyhow::Result<Self> {
        let stores = Self::connect(config).await?;
        stores.open_database().await?.context("mysql.url")?;
        Ok(stores)
    }

    /// Checks the schema and the number of lanes before anything is written. The outer error is final; the inner
    /// one says that MySQL is away.
    pub async fn open_database(&self) -> anyhow::Result<StoreResult<()>> {
        let verify = schema::verify(&self.database, self.redis.keys.lane_count());
        match self.database.breaker.within(Duration::from_secs(5), verify).await {
            Ok(fits) => fits.map_err(|cause| anyhow!(cause))?,
            Err(error) if error.is_outage() => return Ok(Err(error)),
            Err(error) => return Err(error).context("mysql.url"),
        }
        self.database.start_probing().await;
        self.behind.look(&self.database).await;
        Ok(Ok(()))
    }
}
