//! How the followers are doing, as any origin can tell from the Ledger.

use futures_util::future::join_all;
use jiff::Timestamp;
use serde::Serialize;

use super::following::{FollowerKind, Listed, Progress};
use crate::config::Config;
use crate::ledger::JobTable;
use crate::support::clock;
use crate::support::finding::Finding;

#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct ChangesStatus {
    /// This deployment's own `changes.region`.
    pub region: Option<String>,
    pub followers: Vec<FollowerStatus>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct FollowerStatus {
    pub kind: FollowerKind,
    /// Its key in the config, such as `webhooks[0]`.
    pub name: String,
    /// A URL's scheme, host and port, or the topic.
    pub address: String,
    /// The region that it follows, once that has answered.
    pub region: Option<String>,
    /// Null until it has begun, and while the database is away.
    pub lag_ms: Option<u64>,
    /// Whether its last try failed.
    pub failing: bool,
    pub last_error: Option<String>,
    pub last_error_at: Option<Timestamp>,
    /// When it last found changes gone that it had yet to read.
    pub missed_at: Option<Timestamp>,
    /// Whether it follows a region, and cannot go on until one of the two is rebuilt.
    pub needs_rebuild: bool,
}

impl ChangesStatus {
    /// `None` if the feed is off.
    pub async fn read(jobs: &dyn JobTable, config: &Config) -> Option<Self> {
        let (region, listed) = (config.changes.as_ref()?.region.clone(), Listed::all(config));
        let progress = join_all(listed.iter().map(|listed| Progress::read(jobs, &listed.job))).await;
        let now_us = jobs.now_us().await.ok();
        let followers = listed.into_iter().zip(progress).map(|(Listed { kind, name, address, .. }, progress)| {
            let Progress { as_of_us, failures, last_error, missed_us, region, .. } = progress.unwrap_or_default();
            let (failed_us, last_error) = last_error.unzip();
            FollowerStatus {
                kind,
                name,
                address,
                region,
                lag_ms: now_us.zip(as_of_us).map(|(now_us, as_of_us)| now_us.saturating_sub(as_of_us) / 1_000),
                failing: failures > 0,
                last_error,
                last_error_at: failed_us.map(clock::timestamp),
                missed_at: missed_us.map(clock::timestamp),
                needs_rebuild: kind == FollowerKind::Region && missed_us.is_some(),
            }
        });
        Some(Self { region, followers: followers.collect() })
    }
}

/// What `seawall doctor` says of it.
pub fn findings(status: &ChangesStatus) -> Vec<Finding> {
    let finding = |follower: &FollowerStatus| {
        let FollowerStatus { name, address, last_error, .. } = follower;
        let fact = format!("{name}, {address}: {}", last_error.as_deref().unwrap_or_default());
        match follower.needs_rebuild {
            true => {
                Finding::problem(fact, "rebuild the region that was away from the other, with `seawall copy --live`")
            }
            false => Finding::warning(fact, "mend that within changes.retention; the origins retry by themselves"),
        }
    };
    status.followers.iter().filter(|follower| follower.failing).map(finding).collect()
}
