//! What stands in for Kafka in a build without it.

use std::sync::Arc;

use super::Waiting;
use crate::config::KafkaConfig;
use crate::counts::Totals;
use crate::likes::LaneChanges;
use crate::metrics::Metrics;
use crate::stores::breaker::Breaker;
use crate::stores::{StoreResult, Stores};
use crate::support::tasks::Tasks;

/// There is no value of this type, so none of its methods can be called.
pub enum Kafka {}

impl Kafka {
    pub async fn connect(_: &KafkaConfig) -> anyhow::Result<Arc<Self>> {
        anyhow::bail!("this seawall was built without Kafka: build it with `--features kafka`, or remove the section")
    }

    pub fn breaker(&self) -> &Breaker {
        match *self {}
    }

    pub fn takes_events(&self, _: &Stores) -> bool {
        match *self {}
    }

    pub async fn produce(&self, _: &[LaneChanges]) -> StoreResult<()> {
        match *self {}
    }

    pub fn announce(&self, _: &[LaneChanges]) {
        match *self {}
    }

    pub async fn waiting(&self) -> StoreResult<Waiting> {
        match *self {}
    }

    pub async fn caught_up(&self) -> StoreResult<()> {
        match *self {}
    }

    pub fn spawn_work(&self, _: &mut Tasks, _: &Stores, _: &Arc<Totals>, _: &Metrics) {
        match *self {}
    }
}

#[cfg(test)]
mod tests {
    use crate::config::Config;
    use crate::stores::Stores;

    #[tokio::test]
    async fn a_kafka_section_is_refused_before_anything_is_reached() {
        let text =
            "mysql.url = 'mysql://127.0.0.1:1/a'\nredis.urls = 'redis://127.0.0.1:1'\nkafka.brokers = '127.0.0.1:1'";
        let refusal = Stores::connect(&Config::parse(text, []).unwrap()).await.err().unwrap();
        assert!(format!("{refusal:#}").starts_with("kafka: this seawall was built without Kafka"), "{refusal:#}");
    }
}
