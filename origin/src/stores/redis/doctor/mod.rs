//! Reaching every Redis node. Replicas are checked too, since a failover makes their settings count.

mod layout;
mod load;
mod settings;

use std::collections::BTreeSet;

use futures_util::future::join_all;
use redis::aio::MultiplexedConnection;
use redis::{Cmd, FromRedisValue, InfoDict, Pipeline};
use seawall_shared::keys::{FORMAT, Keyspace};
use seawall_shared::lanes::Lanes;

use super::client::{Address, Dialer, NAME, SlotRange, failure};
use crate::config::{LikesConfig, RedisConfig};
use crate::support::finding::{Check, Finding, PATIENCE, clock_skew, or_unchecked};
use crate::support::{StoreError, StoreResult, prepare_tls, within};

/// The checks of Redis, and apart from them what is wrong with its nodes' clocks.
pub async fn examine(config: &RedisConfig, likes: &LikesConfig) -> anyhow::Result<(Vec<Check>, Option<Vec<Finding>>)> {
    let survey = Survey::take(config, likes.lanes).await?;
    let checks = [
        (NAME, Some(survey.connections())),
        ("eviction policy", survey.of_each(async |server| Ok(settings::eviction(server, likes))).await),
        ("AOF", survey.of_each(async |server| settings::append_only_file(server, likes).await).await),
        ("replicas", survey.of_each(async |server| layout::replicas(server, likes).await).await),
        ("slot coverage", survey.of_each(async |server| Ok(layout::slot_coverage(server).await)).await),
        ("lane balance", layout::lane_balance(&survey)),
        // Before the search for big keys, whose own commands it should not find.
        ("slow log", survey.of_each(load::slow_log).await),
        ("big keys", survey.of_each(async |server| load::big_keys(server, &survey).await).await),
    ];
    let clocks = survey.of_each(async |server| {
        let read_ms = async || {
            let (seconds, microseconds): (u64, u64) = server.ask(&redis::cmd("TIME")).await?;
            Ok(seconds * 1_000 + microseconds / 1_000)
        };
        clock_skew(&server.address, read_ms).await
    });
    Ok((checks.map(|(name, findings)| Check { name, findings }).into(), clocks.await))
}

struct Survey {
    servers: Vec<Server>,
    keys: Keyspace,
    prefix: String,
    ranges: Vec<SlotRange>,
    unreachable: Vec<(String, StoreError)>,
}

struct Server {
    address: String,
    info: InfoDict,
    connection: MultiplexedConnection,
}

impl Survey {
    async fn take(config: &RedisConfig, lanes: Lanes) -> anyhow::Result<Self> {
        prepare_tls();
        let prefix = config.prefix.clone();
        let keys = Keyspace::new(&prefix, FORMAT, lanes).map_err(anyhow::Error::msg)?;
        let dialer = Dialer::new(&RedisConfig { timeout: PATIENCE, ..config.clone() })?;
        let mut survey = Self { keys, prefix, servers: Vec::new(), ranges: Vec::new(), unreachable: Vec::new() };
        match dialer.slot_ranges().await {
            Ok(ranges) => survey.ranges = ranges,
            Err(error) => survey.unreachable.push(("redis.urls".into(), error)),
        }
        let addresses: BTreeSet<_> = survey.ranges.iter().flat_map(|range| &range.nodes).collect();
        let servers =
            join_all(addresses.iter().map(|address| within(NAME, PATIENCE, Server::reach(&dialer, address)))).await;
        for (address, server) in addresses.into_iter().zip(servers) {
            match server {
                Ok(server) => survey.servers.push(server),
                Err(error) => survey.unreachable.push((name(address), error)),
            }
        }
        Ok(survey)
    }

    fn connections(&self) -> Vec<Finding> {
        let findings = self.unreachable.iter().map(|(address, error)| {
            let mend = match error {
                StoreError::TooOld(..) => "upgrade it",
                _ => {
                    "start Redis, or correct the address, password or TLS settings in redis.urls. Every origin must \
                    be able to reach every node of a cluster"
                }
            };
            Finding::problem(format!("{address}: {error}"), mend)
        });
        findings.collect()
    }

    /// Runs a check on all the servers at once. `None` if there are none.
    async fn of_each(&self, check: impl AsyncFn(&Server) -> StoreResult<Vec<Finding>>) -> Option<Vec<Finding>> {
        let checks = self.servers.iter().map(async |server| or_unchecked(check(server).await, &server.address));
        (!self.servers.is_empty()).then_some(join_all(checks).await.into_iter().flatten().collect())
    }
}

impl Server {
    async fn reach(dialer: &Dialer, address: &Address) -> StoreResult<Self> {
        let mut connection = dialer.connector.connect(address).await?;
        let info = redis::cmd("INFO").query_async(&mut connection).await.map_err(failure)?;
        Ok(Self { address: name(address), info, connection })
    }

    async fn ask<T: FromRedisValue>(&self, command: &Cmd) -> StoreResult<T> {
        within(NAME, PATIENCE, async { command.query_async(&mut self.connection.clone()).await.map_err(failure) }).await
    }

    async fn ask_all<T: FromRedisValue>(&self, commands: &Pipeline) -> StoreResult<Vec<T>> {
        within(NAME, PATIENCE, async { commands.query_async(&mut self.connection.clone()).await.map_err(failure) })
            .await
    }

    async fn setting(&self, name: &str) -> StoreResult<String> {
        let name_and_value: Vec<String> = self.ask(redis::cmd("CONFIG").arg("GET").arg(name)).await?;
        Ok(name_and_value.into_iter().nth(1).unwrap_or_default())
    }

    /// A field of `INFO`, which managed services allow where they forbid `CONFIG`.
    fn text(&self, field: &str) -> String {
        self.info.get(field).unwrap_or_default()
    }

    fn is_primary(&self) -> bool {
        self.text("role") == "master"
    }

    fn is_clustered(&self) -> bool {
        self.text("cluster_enabled") == "1"
    }
}

fn name((host, port): &Address) -> String {
    format!("{host}:{port}")
}

fn how_to_set(setting: &str) -> String {
    format!("run `CONFIG SET {setting}` on it, and put the same in its redis.conf")
}
