//! The state of the whole system as one origin sees it: the body of `/admin/status`.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::OptionFuture;
use seawall_shared::ids::Namespace;
use serde::Serialize;

use super::{App, Core};
use crate::changes::ChangesStatus;
use crate::events::{EventTopic, Offsets};
use crate::items::{Audit, WatchStatus};
use crate::ledger::{Queue, QueueTables};
use crate::live::Primary;
use crate::source::ItemSource;
use crate::support::StoreResult;
use crate::support::breaker::Breaker;
use crate::upkeep::reconciler::Report;

/// A value is null when an outage hides it.
#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Status {
    pub version: &'static str,
    /// `mysql` or `sqlite`.
    pub ledger: String,
    /// `redis` or `none`.
    pub live_tier: &'static str,
    /// 0 only when no operation, event, repair, roll-up or job is waiting anywhere, apart from what is set aside.
    pub backlog: Option<u64>,
    pub oldest_ms: Option<u64>,
    pub outbox: Option<u64>,
    pub outbox_limit: u64,
    pub repairs: Option<u64>,
    /// Those that are running. They may take long, and so do not count for `oldest_ms`.
    pub jobs: Option<u64>,
    /// Rows that keep failing to commit, or cannot be read. They are not part of `backlog`.
    pub set_aside: Option<u64>,
    pub lanes_down: u32,
    pub redis: Vec<Primary>,
    /// The database, whichever it is.
    pub mysql: Server,
    /// Left out unless it is configured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kafka: Option<KafkaStatus>,
    /// Left out unless the feed is on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<ChangesStatus>,
    #[cfg_attr(test, schema(value_type = BTreeMap<String, SourceStatus>))]
    pub sources: BTreeMap<Namespace, SourceStatus>,
    pub audit: Option<Audit>,
    pub last_reconcile: Option<Report>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Server {
    pub address: String,
    pub up: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct SourceStatus {
    #[serde(flatten)]
    pub server: Server,
    /// Left out unless its binary log is followed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watch: Option<WatchStatus>,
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
    async fn read(topic: &dyn EventTopic) -> Self {
        let offsets = topic.offsets().await.ok();
        Self {
            server: topic.breaker().into(),
            lag: offsets.as_ref().map(Offsets::lag),
            dead_letters: offsets.map(|offsets| offsets.dead_letters),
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
        let Core { ledger, live, topic, reconciler, .. } = &*app.core;
        // In the order in which work moves, so that nothing slips between the looks.
        let lanes = live.backlogs(&live.lanes().all().collect::<Vec<_>>()).await;
        let lanes = lanes.into_iter().collect::<StoreResult<Vec<_>>>().ok();
        let outbox = lanes.as_ref().map(|lanes| {
            let oldest_ms = lanes.iter().map(|lane| lane.now_ms.saturating_sub(lane.oldest_ms)).max().unwrap_or(0);
            (lanes.iter().map(|lane| lane.operations).sum::<u64>(), oldest_ms)
        });
        let kafka = OptionFuture::from(topic.as_deref().map(KafkaStatus::read)).await;
        let marks = lanes.iter().flatten().filter_map(|lane| Some(lane.now_ms.saturating_sub(lane.in_kafka_since_ms?)));
        let marked_ms = marks.max();
        let events = match &kafka {
            Some(kafka) => kafka.lag.map(|lag| (lag, marked_ms.filter(|_| lag > 0).unwrap_or(0))),
            // Where another origin has sent likes to Kafka, this one cannot tell how many are left.
            None => marked_ms.is_none().then_some((0, 0)),
        };
        let repairs = async { if live.is_shared() { waiting(&**ledger, Queue::Repairs).await } else { Some((0, 0)) } };
        let stuck_likes = waiting(&**ledger, Queue::StuckLikes).await;
        // A job leaves repairs and roll-ups behind, and a roll-up may start a job.
        let jobs_before = ledger.count_running_jobs().await.ok();
        let (repairs, roll_ups, last_reconcile) =
            tokio::join!(repairs, waiting(&**ledger, Queue::RollUps), reconciler.last_report());
        let (stuck_sums, unreadable, audit, changes) = tokio::join!(
            waiting(&**ledger, Queue::StuckSums),
            waiting(&**ledger, Queue::Unreadable),
            Audit::read(&**ledger),
            ChangesStatus::read(&**ledger, &app.config)
        );
        let jobs = jobs_before.zip(ledger.count_running_jobs().await.ok()).map(|(before, after)| before.max(after));
        let queues = [outbox, events, repairs, roll_ups, jobs.map(|jobs| (jobs, 0))];
        let queues: Option<Vec<_>> = queues.into_iter().collect();
        let source = |(ns, source): (&Namespace, &Arc<dyn ItemSource>)| {
            (ns.clone(), SourceStatus { server: source.breaker().into(), watch: app.followers.status(ns) })
        };

        Self {
            version: env!("CARGO_PKG_VERSION"),
            ledger: ledger.breaker().store.to_lowercase(),
            live_tier: if live.is_shared() { "redis" } else { "none" },
            backlog: queues.as_ref().map(|queues| queues.iter().map(|(waiting, _)| waiting).sum()),
            oldest_ms: queues.and_then(|queues| queues.into_iter().map(|(_, oldest_ms)| oldest_ms).max()),
            outbox: outbox.map(|(operations, _)| operations),
            outbox_limit: app.config.likes.outbox_limit.get(),
            repairs: repairs.map(|(rows, _)| rows),
            jobs,
            set_aside: [stuck_likes, stuck_sums, unreadable].into_iter().map(|queue| Some(queue?.0)).sum(),
            lanes_down: live.lanes().all().map(|lane| u32::from(!live.is_up(lane))).sum(),
            redis: live.primaries(),
            mysql: ledger.breaker().into(),
            kafka,
            changes,
            sources: app.items.sources.load().iter().map(source).collect(),
            audit: audit.ok(),
            last_reconcile: last_reconcile.ok().flatten(),
        }
    }
}

/// How many rows a queue has, and for how many milliseconds the first has been due.
async fn waiting(queues: &dyn QueueTables, queue: Queue) -> Option<(u64, u64)> {
    let rows = queues.length(queue).await.ok()?;
    let lanes = if rows == 0 { Vec::new() } else { queues.lateness(queue).await.ok()? };
    Some((rows, lanes.iter().map(|(_, late_ms)| *late_ms).fold(0, i64::max) as u64))
}
