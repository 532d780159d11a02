//! One member of the consumer group: from the topic into MySQL, and into a Redis that has lost the same changes.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::error::KafkaError;
use seawall_shared::ids::Subject;

use super::client::{Clients, blocking, failure};
use super::producer::DeadLetter;
use super::{Kafka, event};
use crate::counts::Totals;
use crate::likes::{Change, LaneChanges, fold, group_by_lane, lanes, tables};
use crate::repairs;
use crate::stores::mysql::{Purpose, Sql};
use crate::stores::redis::Copies;
use crate::stores::{Reported, StoreError, StoreResult, Stores};

const EVENTS_PER_BATCH: usize = 8_192;
const DEAD_LETTERS_PER_BATCH: usize = 64;
/// Until there is a backlog, this wait lets events gather into one transaction.
const GATHERING: Duration = Duration::from_millis(100);
const RETRIES: usize = 3;
const PAUSE: Duration = Duration::from_millis(250);

/// librdkafka commits, and tries again until it has, only the offsets that [`Consumer::take_part`] stores.
const SETTINGS: &[(&str, &str)] = &[
    ("enable.auto.offset.store", "false"),
    ("auto.commit.interval.ms", "100"),
    ("auto.offset.reset", "earliest"),
    ("session.timeout.ms", "6000"),
    ("heartbeat.interval.ms", "1000"),
    ("queued.max.messages.kbytes", "16384"),
    ("fetch.queue.backoff.ms", "20"),
];

pub struct Consumer {
    pub kafka: Arc<Kafka>,
    pub stores: Stores,
    pub totals: Arc<Totals>,
    pub consumed: Counter,
}

#[derive(Default)]
struct Batch {
    events: Vec<(Subject, Change)>,
    dead_letters: Vec<DeadLetter>,
}

impl Consumer {
    /// A member that cannot write leaves the group, so that its partitions go to one that can.
    pub async fn run(self) {
        loop {
            if self.kafka.breaker.is_up()
                && self.stores.database.breaker.is_up()
                && let Ok(member) = self.join().reported("joining the consumer group")
            {
                _ = self.take_part(&member).await.reported("consuming likes");
                _ = tokio::task::spawn_blocking(move || drop(member)).await;
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    fn join(&self) -> StoreResult<Arc<BaseConsumer<Clients>>> {
        let Kafka { clients, config, events, .. } = &*self.kafka;
        let member: BaseConsumer<Clients> = clients.create(&[SETTINGS, &[("group.id", &config.group)]].concat())?;
        member.subscribe(&[&events.name]).map_err(failure)?;
        Ok(Arc::new(member))
    }

    async fn take_part(&self, member: &Arc<BaseConsumer<Clients>>) -> StoreResult<Infallible> {
        let keys = &self.stores.redis.keys;
        loop {
            let polled = member.clone();
            let Batch { events, dead_letters } = blocking(move || gather(&polled)).await?;
            if !events.is_empty() {
                let changes =
                    events.iter().map(|(subject, change)| (subject, keys.lane_of_user(&change.user), change.clone()));
                self.store_patiently(&fold(group_by_lane(changes).0)).await?;
                self.consumed.inc_by(events.len() as u64);
            }
            if !dead_letters.is_empty() {
                self.bury(&dead_letters).await?;
            }
            // This is refused for a partition that has gone to another member, which then repeats the batch.
            _ = member.store_offsets(&member.position().map_err(failure)?);
        }
    }

    /// Leaving the group costs every member a rebalance, which one lock that was held too long is not worth.
    async fn store_patiently(&self, groups: &[LaneChanges]) -> StoreResult<()> {
        for _ in 0..RETRIES {
            match self.store(groups).await.reported("storing events") {
                Err(_) => tokio::time::sleep(PAUSE).await,
                stored => return stored,
            }
        }
        self.store(groups).await
    }

    async fn store(&self, groups: &[LaneChanges]) -> StoreResult<()> {
        let Stores { redis, database, .. } = &self.stores;
        let current = tables::merge_replayed(database, groups).await?;

        // Since these left their outboxes, Redis may have been wiped, and have loaded their subjects without them.
        let copies = lanes::merge(redis, &current).await;
        let is_settled = |copies: &StoreResult<Copies>| copies.as_ref().is_ok_and(|copies| copies.is_settled());
        let unsettled: Vec<_> = current.iter().zip(copies).filter(|(_, copies)| !is_settled(copies)).collect();
        let totals = self.totals.refresh_or_repair(current.iter().map(|group| group.subject.clone()).collect()).await;
        if unsettled.is_empty() && totals.is_empty() {
            return Ok(());
        }
        let mut sql = Sql::default();
        repairs::record_likes(&mut sql, unsettled.into_iter().map(|(group, _)| group));
        repairs::record(&mut sql, Duration::ZERO, totals);
        database.execute(Purpose::Background, &sql).await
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
