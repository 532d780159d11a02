//! The state of the whole system as one origin sees it: the body of `/admin/status`.

use std::collections::BTreeMap;

use futures_util::future::OptionFuture;
use seawall_shared::ids::Namespace;
use serde::Serialize;

use crate::app::App;
use crate::kafka::Kafka;
use crate::likes::outbox;
use crate::likes::reconciler::Report;
use crate::repairs;
use crate::stores::StoreResult;
use crate::stores::breaker::Breaker;

/// A value is null when an outage hides it.
#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Status {
    pub version: &'static str,
    /// 0 only when no operation, event or repair is waiting anywhere.
    pub backlog: Option<u64>,
    pub oldest_ms: Option<u64>,
    pub outbox: Option<u64>,
    pub outbox_limit: u64,
    pub repairs: Option<u64>,
    pub lanes_down: u32,
    pub redis: Vec<Primary>,
    pub mysql: Server,
    /// Left out unless it is configured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kafka: Option<KafkaStatus>,
    #[cfg_attr(test, schema(value_type = BTreeMap<String, Server>))]
    pub sources: BTreeMap<Namespace, Server>,
    pub last_reconcile: Option<Report>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Primary {
    pub address: String,
    pub up: bool,
    pub lanes: usize,
    pub replicas: usize,
    pub used_bytes: u64,
    /// 0 if there is no limit.
    pub max_bytes: u64,
    pub commands: u64,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Server {
    pub address: String,
    pub up: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct KafkaStatus {
    #[serde(flatten)]
    pub server: Server,
    pub lag: Option<u64>,
    pub dead_letters: Option<u64>,
}

impl KafkaStatus {
    async fn read(kafka: &Kafka) -> Self {
        let waiting = kafka.waiting().await.ok();
        Self {
            server: kafka.breaker().into(),
            lag: waiting.map(|waiting| waiting.lag),
            dead_letters: waiting.map(|waiting| waiting.dead_letters),
        }
    }
}

impl From<&Breaker> for Server {
    fn from(breaker: &Breaker) -> Self {
        Self { address: breaker.address.clone(), up: breaker.is_up() }
    }
}

impl Status {
    pub async fn read(app: &App) -> Self {
        let (redis, database) = (&app.stores.redis, &app.stores.database);
        // In the order in which work moves, so that nothing slips between the looks.
        let lanes = outbox::measure(redis, &redis.keys.lanes().collect::<Vec<_>>()).await;
        let lanes = lanes.into_iter().collect::<StoreResult<Vec<_>>>().ok();
        let outbox = lanes.as_ref().map(|lanes| {
            let oldest_ms = lanes.iter().map(|lane| lane.now_ms.saturating_sub(lane.oldest_ms)).max().unwrap_or(0);
            (lanes.iter().map(|lane| lane.operations).sum::<u64>(), oldest_ms)
        });
        let kafka = OptionFuture::from(app.stores.kafka.as_deref().map(KafkaStatus::read)).await;
        let marks = lanes.iter().flatten().filter_map(|lane| Some(lane.now_ms.saturating_sub(lane.in_kafka_since_ms?)));
        let marked_ms = marks.max();
        let events = match &kafka {
            Some(kafka) => kafka.lag.map(|lag| (lag, marked_ms.filter(|_| lag > 0).unwrap_or(0))),
            // Where another origin has sent likes to Kafka, this one cannot tell how many are left.
            None => marked_ms.is_none().then_some((0, 0)),
        };
        let (repairs, last_reconcile) = tokio::join!(repairs::pending(database), app.reconciler.last_report());
        let repairs = repairs.ok();
        let queues: Option<Vec<_>> = [outbox, events, repairs].into_iter().collect();

        let topology = redis.topology();
        let primaries = topology.primaries.iter().enumerate().map(|(index, node)| {
            let (Server { address, up }, vitals) = ((&node.breaker).into(), node.vitals());
            let lanes = topology.lanes_of(index).count();
            Primary {
                address,
                up,
                lanes,
                replicas: vitals.replicas,
                used_bytes: vitals.used_bytes,
                max_bytes: vitals.max_bytes,
                commands: vitals.commands,
            }
        });
        Self {
            version: env!("CARGO_PKG_VERSION"),
            backlog: queues.as_ref().map(|queues| queues.iter().map(|(waiting, _)| waiting).sum()),
            oldest_ms: queues.and_then(|queues| queues.into_iter().map(|(_, oldest_ms)| oldest_ms).max()),
            outbox: outbox.map(|(operations, _)| operations),
            outbox_limit: app.config.likes.outbox_limit.get(),
            repairs: repairs.map(|(rows, _)| rows),
            lanes_down: redis.keys.lanes().map(|lane| u32::from(!redis.is_up(lane))).sum(),
            redis: primaries.collect(),
            mysql: (&database.breaker).into(),
            kafka,
            sources: app.items.queries().map(|(ns, query)| (ns.clone(), (&query.database.breaker).into())).collect(),
            last_reconcile: last_reconcile.ok().flatten(),
        }
    }
}
