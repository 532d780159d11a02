//! The connection to Kafka, with the probe that works its breaker and creates the topics.

mod client;
mod consumer;
mod event;
mod offsets;
mod producer;

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwap;
use async_trait::async_trait;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{FutureProducer, Producer};

use self::client::{Clients, NAME, blocking, failure};
use crate::config::KafkaConfig;
use crate::events::{EventTopic, GroupMember, Offsets};
use crate::model::{SliceChanges, Vocabulary};
use crate::support::breaker::Breaker;
use crate::support::{StoreError, StoreResult};

/// For each question to a broker.
const TIMEOUT: Duration = Duration::from_secs(2);
const BROKERS_DEFAULT: TopicReplication<'_> = TopicReplication::Fixed(-1);

pub struct Kafka {
    config: KafkaConfig,
    vocabulary: Vocabulary,
    breaker: Breaker,
    clients: Clients,
    producer: ArcSwap<FutureProducer<Clients>>,
    /// Reads the group's offsets without joining it.
    observer: Arc<BaseConsumer<Clients>>,
    events: Topic,
    dead_letters: Topic,
    /// When producing last failed, in Unix milliseconds.
    failed_at_ms: AtomicU64,
}

struct Topic {
    name: String,
    /// As the last probe found them.
    partitions: AtomicI32,
}

impl Topic {
    fn new(name: String, partitions: u16) -> Self {
        Self { name, partitions: AtomicI32::new(partitions.into()) }
    }

    fn partitions(&self) -> i32 {
        self.partitions.load(Relaxed)
    }
}

#[async_trait]
impl EventTopic for Kafka {
    fn breaker(&self) -> &Breaker {
        &self.breaker
    }

    fn takes_events(&self, is_ledger_up: bool) -> bool {
        self.config.produce && self.breaker.is_up() && (self.is_rested() || !is_ledger_up)
    }

    async fn produce(&self, groups: &[SliceChanges]) -> StoreResult<()> {
        self.send_and_confirm(groups).await
    }

    fn announce(&self, groups: &[SliceChanges]) {
        if self.config.produce && self.breaker.is_up() {
            self.send_and_forget(groups);
        }
    }

    async fn offsets(&self) -> StoreResult<Offsets> {
        let observer = self.observer.clone();
        let topics = [&self.events, &self.dead_letters].map(|topic| (topic.name.clone(), topic.partitions()));
        self.breaker.guard(TIMEOUT, blocking(move || offsets::read(&observer, &topics))).await
    }

    fn join(self: Arc<Self>) -> StoreResult<Box<dyn GroupMember>> {
        Ok(Box::new(consumer::Member::join(self)?))
    }
}

impl Kafka {
    /// Returns after the first probe, whatever that found. Only a wrong setting is an error.
    pub async fn connect(config: &KafkaConfig, vocabulary: Vocabulary) -> anyhow::Result<Arc<Self>> {
        let clients = Clients::new(config);
        let kafka = Arc::new(Self {
            config: config.clone(),
            vocabulary,
            breaker: Breaker::new(NAME, config.brokers.join(",")),
            producer: ArcSwap::from_pointee(clients.create(producer::SETTINGS)?),
            observer: Arc::new(clients.create(&[("group.id", &config.group), ("enable.auto.commit", "false")])?),
            events: Topic::new(config.topic.clone(), config.partitions.get()),
            dead_letters: Topic::new(config.dead_letter_topic(), 1),
            failed_at_ms: AtomicU64::new(0),
            clients,
        });
        kafka.probe().await;
        let probed = kafka.clone();
        tokio::spawn(async move {
            loop {
                probed.breaker.probe_due().await;
                probed.probe().await;
            }
        });
        Ok(kafka)
    }

    async fn probe(&self) {
        // What the observer reports would pile up, since nothing else polls it.
        while self.observer.poll(Duration::ZERO).is_some() {}
        let checks = async {
            self.replace_broken_producer()?;
            self.check(&self.events).await?;
            self.check(&self.dead_letters).await
        };
        let result = match (checks.await, self.clients.take_complaint()) {
            (Err(error), Some(cause)) if error.is_outage() => Err(StoreError::Connection(NAME, cause)),
            (result, _) => result,
        };
        self.breaker.record_probe(&result);
    }

    /// An idempotent producer that has lost track of its sequence numbers refuses everything from then on.
    fn replace_broken_producer(&self) -> StoreResult<()> {
        if let Some((_, cause)) = self.producer.load().client().fatal_error() {
            tracing::warn!(cause, "replacing the Kafka producer");
            self.producer.store(Arc::new(self.clients.create(producer::SETTINGS)?));
        }
        Ok(())
    }

    async fn check(&self, topic: &Topic) -> StoreResult<()> {
        let (producer, name) = (self.producer.load_full(), topic.name.clone());
        match blocking(move || count_partitions(&producer, &name)).await? {
            Some(partitions) => topic.partitions.store(partitions, Relaxed),
            None => self.create(topic).await?,
        }
        Ok(())
    }

    async fn create(&self, topic: &Topic) -> StoreResult<()> {
        let admin: AdminClient<Clients> = self.clients.create(&[])?;
        let wanted = NewTopic::new(&topic.name, topic.partitions(), BROKERS_DEFAULT);
        let options = AdminOptions::new().request_timeout(Some(2 * TIMEOUT)).operation_timeout(Some(TIMEOUT));
        match admin.create_topics([&wanted], &options).await.map_err(failure)?.pop() {
            Some(Err((_, RDKafkaErrorCode::TopicAlreadyExists))) => {}
            Some(Err((name, cause))) => return Err(StoreError::Refused(NAME, format!("creating {name}: {cause}"))),
            _ => tracing::info!(topic = topic.name, partitions = topic.partitions(), "created a Kafka topic"),
        }
        Ok(())
    }
}

/// `None` if the topic does not exist. Every partition must have a leader, since a batch may need any of them.
fn count_partitions(producer: &FutureProducer<Clients>, name: &str) -> StoreResult<Option<i32>> {
    let metadata = producer.client().fetch_metadata(Some(name), TIMEOUT).map_err(failure)?;
    let Some(topic) = metadata.topics().first() else { return Ok(None) };
    let partitions = topic.partitions();
    match topic.error().map(RDKafkaErrorCode::from) {
        Some(RDKafkaErrorCode::UnknownTopicOrPartition) => Ok(None),
        Some(code) => Err(failure(KafkaError::MetadataFetch(code))),
        None if partitions.is_empty() || partitions.iter().any(|partition| partition.leader() < 0) => {
            Err(StoreError::Refused(NAME, format!("a partition of {name} has no leader")))
        }
        None => Ok(Some(partitions.len() as i32)),
    }
}
