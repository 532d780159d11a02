//! Reporting the likes that an old origin has put in its outboxes since the upgrade. No new origin reads those.

use std::time::Duration;

use seawall_shared::lanes::Lanes;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::OLD_FORMAT;
use crate::config::RedisConfig;
use crate::live::Outboxes;
use crate::stores::redis::Redis;
use crate::support::finding::Finding;

const LOOK_EVERY: Duration = Duration::from_secs(60);

/// `None` too if Redis cannot be asked, which others report. It connects for this one look, and logs nothing of that.
pub async fn leftovers(config: &RedisConfig, lanes: Lanes) -> Option<Finding> {
    let look = async {
        let old = Redis::connect(config, OLD_FORMAT, lanes).await.ok()?;
        Some(old.backlogs(&lanes.all().collect::<Vec<_>>()).await)
    };
    let operations: u64 =
        look.with_subscriber(NoSubscriber::new()).await?.iter().flatten().map(|lane| lane.operations).sum();
    (operations > 0).then(|| {
        let fact = format!("{operations} operations wait in format 1 outboxes");
        Finding::problem(fact, "stop every origin of format 1, and run `seawall migrate`, which takes them over")
    })
}

pub async fn warn_of_leftovers(config: RedisConfig, lanes: Lanes) {
    loop {
        if let Some(finding) = leftovers(&config, lanes).await {
            tracing::warn!("{finding}");
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}
