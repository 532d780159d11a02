//! What `/metrics` reports. No label holds an id, so the number of series is bounded by the config.

use std::sync::atomic::AtomicU64;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};

use super::App;
use super::status::Status;
use crate::changes::FollowerStatus;
use crate::items::Audit;
use crate::ledger::Purpose;
use crate::metrics::REPLY_CLASSES;

type Labels = Vec<(&'static str, String)>;

/// The OpenMetrics text. It is put together at each scrape, so that requests touch nothing but bare counters.
pub fn render(app: &App, status: &Status) -> String {
    let (metrics, mut registry) = (&app.core.metrics, Registry::with_prefix("seawall"));
    for (name, help, counter) in [
        ("like_operations", "Likes and unlikes received", &metrics.likes.operations),
        ("likes_refused", "Likes and unlikes that got 503, those in batches too", &metrics.likes.refused),
        (
            "likes_committed_directly",
            "Operations committed to the database before their reply",
            &metrics.likes.committed_directly,
        ),
        ("likes_relayed", "Operations moved out of the outboxes", &metrics.relayed),
        ("kafka_produced", "Events that the relay has written to Kafka", &metrics.kafka_produced),
        ("kafka_consumed", "Events that this origin's consumer has merged into the database", &metrics.kafka_consumed),
        ("edge_like_calls", "Batches of likes received from edges", &metrics.edge_like_calls),
        ("edge_hits", "Reads that edges answered themselves, as they report them", &metrics.edge_hits),
        ("repairs_retired", "Rows of repairs replayed into Redis", &metrics.repairs_retired),
        ("lanes_swept", "Slices removed from Redis, and cached counts left to expire", &metrics.swept),
    ] {
        registry.register(name, help, ConstCounter::new(counter.get()));
    }
    registry.register(
        "like_batch_size",
        "Operations in each batch sent to Redis, or without Redis to the database",
        metrics.likes.batch_sizes.clone(),
    );
    registry.register("reply_seconds", "Time to answer on the public port", metrics.reply_seconds.clone());

    let label = |name, value: &str| vec![(name, value.to_lowercase())];
    let replies =
        REPLY_CLASSES.iter().zip(&metrics.replies).map(|(class, count)| (label("status", class), count.get()));
    registry.register("replies", "Replies on the public port", counters(replies));
    let reads = [("item", &app.items.cache.memory().reads), ("count", &app.core.counts.memory.reads)]
        .into_iter()
        .flat_map(|(kind, reads)| {
            let tiers = ["memory", "redis", "mysql", "stale"].into_iter().zip(reads);
            tiers.map(move |(tier, count)| ([label("kind", kind), label("tier", tier)].concat(), count.get()))
        });
    registry.register("reads", "Reads, by the tier that answered", counters(reads));
    let of_sources: u64 = app.items.sources.load().values().map(|source| source.round_trips()).sum();
    let queries = Purpose::ALL.map(|purpose| {
        let more = if matches!(purpose, Purpose::Items) { of_sources } else { 0 };
        (label("purpose", &format!("{purpose:?}")), app.core.ledger.round_trips(purpose) + more)
    });
    registry.register("mysql_queries", "Round trips to MySQL or SQLite", counters(queries));

    let nodes = || status.redis.iter().map(|node| (label("node", &node.address), node));
    registry.register(
        "redis_commands",
        "Commands that a primary has run, for all its clients",
        counters(nodes().map(|(labels, node)| (labels, node.commands))),
    );
    registry.register(
        "redis_up",
        "Whether a primary's breaker is closed",
        gauges(nodes().map(|(labels, node)| (labels, node.up.into()))),
    );
    registry.register(
        "redis_replicas",
        "A primary's working replicas",
        gauges(nodes().map(|(labels, node)| (labels, node.replicas as f64))),
    );
    registry.register(
        "redis_used_bytes",
        "A primary's memory",
        gauges(nodes().map(|(labels, node)| (labels, node.used_bytes as f64))),
    );
    registry.register(
        "redis_max_bytes",
        "A primary's maxmemory; 0 if it has none",
        gauges(nodes().map(|(labels, node)| (labels, node.max_bytes as f64))),
    );
    let sources = status.sources.iter().map(|(ns, source)| (label("namespace", ns.as_str()), source.server.up.into()));
    registry.register("source_up", "Whether an item source's breaker is closed", gauges(sources));
    let lags = status.sources.iter().filter_map(|(ns, source)| {
        let lag = source.watch.as_ref()?.lag_ms.map_or(f64::INFINITY, |ms| ms as f64 / 1_000.0);
        Some((label("namespace", ns.as_str()), lag))
    });
    registry.register("source_lag_seconds", "How far the follower of a binary log is behind", gauges(lags));
    if let Some(changes) = &status.changes {
        let each = |value: fn(&FollowerStatus) -> f64| {
            gauges(changes.followers.iter().map(move |follower| {
                let names =
                    [("kind", follower.kind.name()), ("follower", &follower.name), ("address", &follower.address)];
                (names.map(|(name, value)| label(name, value)).concat(), value(follower))
            }))
        };
        let lag = each(|follower| follower.lag_ms.map_or(f64::INFINITY, |ms| ms as f64 / 1_000.0));
        registry.register("follower_lag_seconds", "How far a webhook, the topic or this region is behind", lag);
        let missed = each(|follower| follower.missed_at.map_or(0.0, |at| at.as_second() as f64));
        registry.register("follower_missed_seconds", "When it last found changes gone, in Unix time; or 0", missed);
    }
    if let Some(Audit { checked, stale }) = status.audit {
        registry.register("audit_checked", "Items that all origins have audited", ConstCounter::new(checked));
        registry.register("audit_stale", "Those of them that were stale", ConstCounter::new(stale));
    }

    let (last, kafka) = (status.last_reconcile.as_ref(), status.kafka.as_ref());
    let hot = app.core.hot.promoted();
    let short_of_replicas = hot.values().filter(|hot| app.core.hot.is_short_of_copies(hot)).count();
    for (name, help, value) in [
        ("mysql_up", "Whether the database's breaker is closed", Some(status.mysql.up.into())),
        ("kafka_up", "Whether Kafka's breaker is closed", kafka.map(|kafka| kafka.server.up.into())),
        (
            "kafka_lag",
            "Events that the consumer group has yet to commit",
            kafka.and_then(|kafka| Some(kafka.lag? as f64)),
        ),
        (
            "kafka_dead_letters",
            "Messages in the dead-letter topic",
            kafka.and_then(|kafka| Some(kafka.dead_letters? as f64)),
        ),
        ("redis_lanes_down", "Lanes whose primary cannot be reached", Some(status.lanes_down.into())),
        (
            "backlog",
            "Operations, events, repairs, roll-ups and jobs that are waiting; absent when unknown",
            status.backlog.map(|count| count as f64),
        ),
        ("backlog_oldest_seconds", "The age of the oldest of them", status.oldest_ms.map(|ms| ms as f64 / 1_000.0)),
        ("set_aside", "Rows that keep failing to commit, or cannot be read", status.set_aside.map(|rows| rows as f64)),
        ("jobs", "Merges, bans and other jobs that are running", status.jobs.map(|jobs| jobs as f64)),
        ("outbox_operations", "Operations in the outboxes", status.outbox.map(|count| count as f64)),
        ("outbox_limit", "How many operations the outboxes may hold", Some(status.outbox_limit as f64)),
        ("hot_keys", "Promoted keys", Some(hot.len() as f64)),
        (
            "hot_keys_short_of_replicas",
            "Promoted keys that want more replicas than there are primaries",
            Some(short_of_replicas as f64),
        ),
        ("reconcile_repaired", "What the last reconciliation mended", last.map(|report| report.repaired as f64)),
        (
            "reconcile_finished_seconds",
            "When it finished, in Unix time",
            last.map(|report| report.finished_at.as_second() as f64),
        ),
    ] {
        if let Some(value) = value {
            registry.register(name, help, prometheus_client::metrics::gauge::ConstGauge::<f64>::new(value));
        }
    }

    let mut text = String::new();
    // Writing to a string cannot fail.
    _ = encode(&mut text, &registry);
    text
}

fn counters(values: impl IntoIterator<Item = (Labels, u64)>) -> impl Metric {
    let family = Family::<Labels, Counter>::default();
    values.into_iter().for_each(|(labels, value)| _ = family.get_or_create(&labels).inc_by(value));
    family
}

fn gauges(values: impl IntoIterator<Item = (Labels, f64)>) -> impl Metric {
    let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
    values.into_iter().for_each(|(labels, value)| _ = family.get_or_create(&labels).set(value));
    family
}
