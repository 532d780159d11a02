//! How much of a node's memory is in keys with a TTL. Redis does not say, so this weighs a random sample of keys.

use redis::Pipeline;

use crate::stores::redis::client::{Node, parse};
use crate::support::StoreResult;

const SAMPLES: usize = 512;

pub async fn estimate(node: &Node) -> StoreResult<u64> {
    let (mut draw, mut weigh) = (Pipeline::new(), Pipeline::new());
    (0..SAMPLES).for_each(|_| _ = draw.cmd("RANDOMKEY"));
    let keys: u64 = parse(node.query(redis::cmd("DBSIZE")).await?)?;
    for key in node.send(&draw).await?.into_iter().flat_map(parse::<Option<Vec<u8>>>).flatten() {
        weigh.cmd("PTTL").arg(&key).cmd("MEMORY").arg("USAGE").arg(&key);
    }
    if weigh.is_empty() {
        return Ok(0);
    }
    let numbers: Vec<i64> = node.send(&weigh).await?.into_iter().map(|reply| parse(reply).unwrap_or(0)).collect();
    let bytes: i64 = numbers.as_chunks().0.iter().filter(|[left_ms, _]| *left_ms > 0).map(|[_, bytes]| bytes).sum();
    Ok(bytes as u64 * keys / SAMPLES as u64)
}
