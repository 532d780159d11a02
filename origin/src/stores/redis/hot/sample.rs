//! Redis's own view of its hottest keys (`HOTKEYS`, from Redis 8.6), as a cross-check for operators.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::join_all;
use redis::Value;

use crate::live::{KeySample, NodeSample};
use crate::stores::redis::client::{Node, Redis, parse};
use crate::support::StoreResult;

const KEYS_PER_NODE: u8 = 10;

/// Watches every primary for this many seconds.
pub async fn sample(redis: &Redis, seconds: u64) -> Vec<NodeSample> {
    let topology = redis.topology();
    let samples = topology.primaries.iter().map(|node| async move {
        let keys = sample_node(node, seconds).await;
        NodeSample {
            node: node.breaker.address.clone(),
            error: keys.as_ref().err().map(ToString::to_string),
            keys: keys.unwrap_or_default(),
        }
    });
    join_all(samples).await
}

async fn sample_node(node: &Node, seconds: u64) -> StoreResult<Vec<KeySample>> {
    let hotkeys = |action: &str| redis::cmd("HOTKEYS").arg(action).take();
    let mut start = hotkeys("START");
    start.arg(&["METRICS", "1", "CPU", "COUNT"]).arg(KEYS_PER_NODE).arg("DURATION").arg(seconds);
    node.query(start).await?;
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    node.query(hotkeys("STOP")).await?;
    let reports: Vec<HashMap<String, Value>> = parse(node.query(hotkeys("GET")).await?)?;
    let by_cpu = reports.into_iter().find_map(|mut report| report.remove("by-cpu-time-us"));
    let keys: Vec<(Vec<u8>, u64)> = parse(by_cpu.unwrap_or_default())?;
    Ok(keys
        .into_iter()
        .map(|(key, cpu_us)| KeySample { key: String::from_utf8_lossy(&key).into_owned(), cpu_us })
        .collect())
}
