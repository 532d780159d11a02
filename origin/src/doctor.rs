//! Checks a deployment for what would break a promise, or slow it down. It changes nothing, and has connections of
//! its own, so it works where an origin would refuse to start.

use futures_util::future::OptionFuture;

use crate::app;
use crate::changes::{self, ChangesStatus};
use crate::config::Config;
use crate::stores::mysql::source::binlog;
use crate::stores::mysql::{self, Mysql};
use crate::stores::redis;
use crate::stores::sqlite::{self, Role};
use crate::support::finding::{Check, or_unchecked};
use crate::upkeep::set_aside;

/// Fails only if the config cannot be used at all.
pub async fn examine(config: &Config) -> anyhow::Result<Vec<Check>> {
    let (lanes, uses_redis) = (config.likes.lanes, config.redis.is_some());
    let mysql = config.mysql.as_ref().map(|mysql| Mysql::new(mysql, lanes)).transpose()?;
    let (redis, mysql, sqlite, sources) = tokio::join!(
        OptionFuture::from(config.redis.as_ref().map(|redis| redis::doctor::examine(redis, &config.likes))),
        OptionFuture::from(mysql.as_deref().map(|mysql| mysql::doctor::examine(mysql, uses_redis))),
        OptionFuture::from(config.sqlite.as_ref().map(|sqlite| sqlite::doctor::examine(sqlite, lanes, uses_redis))),
        mysql::source::doctor::examine(config),
    );
    let (servers, clocks): (Vec<_>, Vec<_>) = redis.transpose()?.into_iter().chain(mysql).unzip();
    let mut checks: Vec<_> = servers.into_iter().chain(sqlite).flatten().collect();
    let is_usable = |check: &Check| check.findings.as_ref().is_some_and(Vec::is_empty);
    if checks.iter().any(|check| check.name == "schema version" && is_usable(check))
        && config.sqlite.as_ref().is_none_or(|sqlite| sqlite.path.exists())
    {
        let ledger = app::ledger(config, Role::Tool)?;
        ledger.clone().open().await;
        let findings = or_unchecked(set_aside::findings(&*ledger).await, &ledger.breaker().address);
        checks.extend((!findings.is_empty()).then_some(Check { name: "set aside", findings: Some(findings) }));
        let followers = ChangesStatus::read(&*ledger, config).await.filter(|status| !status.followers.is_empty());
        checks.extend(followers.map(|status| Check { name: "followers", findings: Some(changes::findings(&status)) }));
    }
    checks.push(Check { name: "source queries", findings: Some(sources) });
    if config.sources().any(|(_, source)| !source.watch.is_empty()) {
        checks.push(Check { name: "binary logs", findings: Some(binlog::settings::examine(config).await) });
    }
    if !clocks.is_empty() {
        let findings = clocks.into_iter().flatten().reduce(|all, more| all.into_iter().chain(more).collect());
        checks.push(Check { name: "clock skew", findings });
    }
    Ok(checks)
}
