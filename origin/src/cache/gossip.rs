//! Tells the other origins to drop an item from memory. A message can be lost; that costs them `memory_ttl`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;

use super::{Front, Item};
use crate::stores::format;
use crate::stores::redis::{Call, Redis};

const RETRY_AFTER: Duration = Duration::from_millis(200);

/// Each line is an item's name, or a namespace that was flushed.
pub async fn announce(redis: &Redis, lines: impl Iterator<Item = String>) {
    if let Some(lane) = redis.keys.lanes().find(|lane| redis.is_up(*lane)) {
        let message = lines.collect::<Vec<_>>().join("\n");
        _ = redis.run_one::<()>(Call::new(lane, "PUBLISH").arg(redis.keys.invalidations()).arg(message)).await;
    }
}

pub async fn listen(redis: Arc<Redis>, front: Arc<Front<Option<Item>>>) {
    loop {
        let node = fastrand::choice(
            redis.topology().primaries.iter().filter(|node| node.breaker.is_up()).cloned().collect::<Vec<_>>(),
        );
        if let Some(node) = node
            && let Ok(connection) = node.subscribe(&redis.keys.invalidations()).await
        {
            let mut messages = std::pin::pin!(connection.into_on_message().take_until(node.breaker.opened()));
            while let Some(message) = messages.next().await {
                for line in String::from_utf8_lossy(message.get_payload_bytes()).lines() {
                    match format::named_subject(line) {
                        Ok(subject) => front.invalidate(&subject),
                        Err(_) => front.invalidate_all(),
                    }
                }
            }
        }
        tokio::time::sleep(RETRY_AFTER).await;
    }
}
