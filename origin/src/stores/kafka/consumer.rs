//! One member of the consumer group.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;

use super::client::{Clients, blocking, failure};
use super::producer::DeadLetter;
use super::{Kafka, event};
use crate::events::{Event, GroupMember};
use crate::support::{Reported, StoreError, StoreResult};

const EVENTS_PER_BATCH: usize = 8_192;
const DEAD_LETTERS_PER_BATCH: usize = 64;
/// Until there is a backlog, this wait lets events gather into one transaction.
const GATHERING: Duration = Duration::from_millis(100);

/// librdkafka commits, and tries again until it has, only the offsets that [`Member::confirm`] stores.
const SETTINGS: &[(&str, &str)] = &[
    ("enable.auto.offset.store", "false"),
    ("auto.commit.interval.ms", "100"),
    ("auto.offset.reset", "earliest"),
    ("session.timeout.ms", "6000"),
    ("heartbeat.interval.ms", "1000"),
    ("queued.max.messages.kbytes", "16384"),
    ("fetch.queue.backoff.ms", "20"),
];

pub struct Member {
    kafka: Arc<Kafka>,
    client: Arc<BaseConsumer<Clients>>,
    /// Those that came with the last events.
    dead_letters: Vec<DeadLetter>,
}

#[derive(Default)]
struct Batch {
    events: Vec<Event>,
    dead_letters: Vec<DeadLetter>,
}

#[async_trait]
impl GroupMember for Member {
    async fn poll(&mut self) -> StoreResult<Vec<Event>> {
        let client = self.client.clone();
        let batch = blocking(move || gather(&client)).await?;
        self.dead_letters = batch.dead_letters;
        Ok(batch.events)
    }

    async fn confirm(&mut self) -> StoreResult<()> {
        if !self.dead_letters.is_empty() {
            self.bury(&self.dead_letters).await?;
        }
        // This is refused for a partition that has gone to another member, which then repeats the batch.
        _ = self.client.store_offsets(&self.client.position().map_err(failure)?);
        Ok(())
    }
}

impl Member {
    pub fn join(kafka: Arc<Kafka>) -> StoreResult<Self> {
        let Kafka { clients, config, events, .. } = &*kafka;
        let client: BaseConsumer<Clients> = clients.create(&[SETTINGS, &[("group.id", &config.group)]].concat())?;
        client.subscribe(&[&events.name]).map_err(failure)?;
        Ok(Self { client: Arc::new(client), kafka, dead_letters: Vec::new() })
    }

    /// A dead-letter topic that refuses must not block the events. What it lacks stays in their topic.
    async fn bury(&self, letters: &[DeadLetter]) -> StoreResult<()> {
        match self.kafka.bury(letters).await {
            Ok(()) => tracing::warn!(count = letters.len(), "moved malformed events to the dead-letter topic"),
            Err(error) if error.is_outage() => return Err(error),
            Err(error) => {
                for DeadLetter { partition, offset, cause, .. } in letters {
                    tracing::error!(partition, offset, cause, %error, "skipped a malformed event without a dead letter");
                }
            }
        }
        Ok(())
    }
}

fn gather(member: &BaseConsumer<Clients>) -> StoreResult<Batch> {
    let (mut batch, deadline) = (Batch::default(), Instant::now() + GATHERING);
    while batch.events.len() < EVENTS_PER_BATCH && batch.dead_letters.len() < DEAD_LETTERS_PER_BATCH {
        match member.poll(deadline.saturating_duration_since(Instant::now())) {
            Some(Ok(message)) => match event::decode(message.payload().unwrap_or_default()) {
                Ok(event) => batch.events.push(event),
                Err(cause) => batch.dead_letters.push(DeadLetter::new(&message, cause)),
            },
            Some(Err(fatal @ KafkaError::MessageConsumptionFatal(_))) => return Err(failure(fatal)),
            Some(Err(error)) => report(failure(error)),
            None => break,
        }
    }
    Ok(batch)
}

/// librdkafka recovers from these by itself, and the breaker has told of an outage.
fn report(error: StoreError) {
    if !error.is_outage() {
        _ = StoreResult::<()>::Err(error).reported("reading events");
    }
}
