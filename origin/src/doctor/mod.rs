//! Checks a deployment for what would break a promise, or slow it down. It changes nothing, and has connections of
//! its own, so it works where an origin would refuse to start.

mod clocks;
mod mysql;
mod redis;
mod sources;

use std::time::Duration;

use anyhow::Context;

use self::redis::{Survey, layout, load, settings};
use crate::config::Config;
use crate::stores::mysql::Database;
use crate::stores::{StoreError, StoreResult};

/// For each question to a server.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Check {
    pub name: &'static str,
    /// `None` if the servers that it needs cannot be reached, which another check reports.
    pub findings: Option<Vec<Finding>>,
}

pub struct Finding {
    pub severity: Severity,
    pub fact: String,
    pub mend: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    /// Likes can be lost or refused, or an origin cannot start.
    Problem,
    /// The promises hold, at a cost; or something could not be checked.
    Warning,
}

impl Finding {
    fn problem(fact: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { severity: Severity::Problem, fact: fact.into(), mend: mend.into() }
    }

    fn warning(fact: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, fact: fact.into(), mend: mend.into() }
    }
}

/// Fails only if the config cannot be used at all.
pub async fn examine(config: &Config) -> anyhow::Result<Vec<Check>> {
    let database = Database::new(&config.mysql.url, config.mysql.ca_file.as_deref()).context("mysql.url")?;
    let (redis, (mysql, schema), sources) =
        tokio::join!(Survey::take(config), mysql::examine(&database, config.likes.lanes), sources::examine(config));
    let redis = redis?;
    let checks = [
        ("Redis", Some(redis.connections())),
        ("eviction policy", redis.of_each(async |server| Ok(settings::eviction(server, &config.likes))).await),
        ("AOF", redis.of_each(settings::append_only_file).await),
        ("replicas", redis.of_each(async |server| Ok(layout::replicas(server))).await),
        ("slot coverage", redis.of_each(layout::slot_coverage).await),
        ("lane balance", layout::lane_balance(&redis)),
        // Before the search for big keys, whose own commands it should not find.
        ("slow log", redis.of_each(load::slow_log).await),
        ("big keys", redis.of_each(async |server| load::big_keys(server, &redis).await).await),
        ("MySQL", Some(mysql)),
        ("schema version", schema),
        ("source queries", Some(sources)),
        ("clock skew", clocks::examine(&redis, &database).await),
    ];
    Ok(checks.map(|(name, findings)| Check { name, findings }).into())
}

/// A managed service may forbid a command, and that is no fault of the deployment.
fn or_unchecked(findings: StoreResult<Vec<Finding>>, address: &str) -> Vec<Finding> {
    findings.unwrap_or_else(|error| {
        let mend = "run this again as a user who may ask, or check it in your provider's console";
        vec![Finding::warning(format!("{address} could not be checked: {error}"), mend)]
    })
}

async fn patiently<T>(store: &'static str, call: impl Future<Output = StoreResult<T>>) -> StoreResult<T> {
    tokio::time::timeout(PATIENCE, call).await.unwrap_or(Err(StoreError::TimedOut(store)))
}
