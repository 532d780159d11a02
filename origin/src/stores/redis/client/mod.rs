//! Routes calls to the primaries that hold their lanes, one pipeline for each primary.
//!
//! The redis crate's cluster client does not fit here: it cannot pipeline several slots ahead of one `WAIT`, it
//! resends commands that may have run, and it has no breaker for each node. This one repeats a call only when
//! Redis has said that it did not run.

mod call;
mod connector;
mod node;
mod scatter;
mod topology;

use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use redis::{FromRedisValue, Pipeline, ServerError, Value};
use seawall_shared::keys::Keyspace;
use seawall_shared::lanes::Lanes;
use tokio::sync::Notify;

pub(crate) use self::call::script;
pub use self::call::{Call, Script, parse};
pub use self::node::{Node, failure, is_forbidden, live_replicas};
pub use self::scatter::Scatter;
use self::topology::Topology;
pub use self::topology::{Address, Dialer, SlotRange};
use crate::config::RedisConfig;
use crate::live::Replication;
use crate::support::{Reported, StoreError, StoreResult, grouped, prepare_tls};

pub const NAME: &str = "Redis";
/// Enough for a redirection and then a script that the new node lacks.
const REPEATS: u8 = 3;
const DISCOVER_EVERY: Duration = Duration::from_secs(1);
const DISCOVER_AT_MOST_EVERY: Duration = Duration::from_millis(100);

type Reply = StoreResult<(Value, Replication)>;

pub struct Redis {
    pub keys: Keyspace,
    dialer: Dialer,
    topology: ArcSwap<Topology>,
    moved: Arc<Notify>,
}

/// How one pipeline is sent.
#[derive(Clone, Copy)]
struct Delivery {
    replicated: bool,
    asking: bool,
    load_scripts: bool,
    repeats_left: u8,
}

impl Redis {
    /// Succeeds while Redis is away, and finds it when it comes. Fails if Redis is there and refuses us.
    pub async fn connect(config: &RedisConfig, format: u8, lanes: Lanes) -> anyhow::Result<Arc<Self>> {
        prepare_tls();
        let keys = Keyspace::new(&config.prefix, format, lanes).map_err(anyhow::Error::msg)?;
        let dialer = Dialer::new(config)?;
        let topology = match dialer.discover(&keys, &Topology::default()).await {
            Ok(topology) => topology,
            Err(error) if error.is_outage() => {
                tracing::warn!(%error, "starting without Redis");
                Topology::default()
            }
            Err(error) => anyhow::bail!("redis.urls: {error}"),
        };
        let redis = Arc::new(Self { keys, dialer, topology: ArcSwap::from_pointee(topology), moved: Arc::default() });
        tokio::spawn(Self::follow_topology(Arc::downgrade(&redis), redis.moved.clone()));
        Ok(redis)
    }

    pub fn topology(&self) -> Arc<Topology> {
        self.topology.load_full()
    }

    /// One result for each call, in order. Calls to one lane run in order, unless Redis has one repeated.
    pub async fn run<T: FromRedisValue>(&self, calls: Vec<Call>) -> Vec<StoreResult<T>> {
        self.route(calls, false).await.into_iter().map(|reply| parse(reply?.0)).collect()
    }

    pub async fn run_one<T: FromRedisValue>(&self, call: Call) -> StoreResult<T> {
        self.run(vec![call]).await.pop().unwrap_or(Err(StoreError::Down(NAME)))
    }

    /// Also waits for a replica. That proves something only for a call that wrote.
    pub async fn run_replicated<T: FromRedisValue>(&self, calls: Vec<Call>) -> Vec<StoreResult<(T, Replication)>> {
        let replies = self.route(calls, true).await.into_iter();
        replies.map(|reply| reply.and_then(|(value, replication)| Ok((parse(value)?, replication)))).collect()
    }

    /// For writes whose replies say nothing.
    pub async fn confirm(&self, calls: Vec<Call>) -> Vec<StoreResult<Replication>> {
        self.run_replicated(calls).await.into_iter().map(|reply| reply.map(|((), replication)| replication)).collect()
    }

    async fn route(&self, calls: Vec<Call>, replicated: bool) -> Vec<Reply> {
        let topology = self.topology();
        let mut replies = vec![Err(StoreError::Down(NAME)); calls.len()];
        let calls = calls.into_iter().enumerate();
        let by_primary =
            grouped(calls.filter_map(|(index, call)| Some((topology.owner_index(call.lane)?, (index, call)))));
        let delivery = Delivery { replicated, asking: false, load_scripts: false, repeats_left: REPEATS };
        let sends =
            by_primary.into_iter().map(|(owner, calls)| self.send(topology.primaries[owner].clone(), calls, delivery));
        for (index, reply) in join_all(sends).await.into_iter().flatten() {
            replies[index] = reply;
        }
        replies
    }

    fn send(
        &self,
        node: Arc<Node>,
        calls: Vec<(usize, Call)>,
        delivery: Delivery,
    ) -> BoxFuture<'_, Vec<(usize, Reply)>> {
        async move {
            let mut pipeline = Pipeline::with_capacity(calls.len() + 1);
            if delivery.load_scripts {
                let sources = grouped(calls.iter().filter_map(|(_, call)| Some((call.script?.source, ()))));
                for source in sources.into_keys() {
                    pipeline.cmd("SCRIPT").arg("LOAD").arg(source);
                }
            }
            let mut sent = Vec::with_capacity(calls.len());
            for (index, call) in calls {
                if delivery.asking {
                    pipeline.cmd("ASKING");
                }
                sent.push((index, pipeline.len(), call.lane, call.script));
                pipeline.add_command(call.command);
            }
            let outcome = match delivery.replicated {
                true => node.send_replicated(&mut pipeline).await,
                false => node.send(&pipeline).await.map(|values| (values, Replication::Unconfirmed)),
            };
            let (mut values, replication) = match outcome {
                Ok(outcome) => outcome,
                Err(error) => return sent.into_iter().map(|(index, ..)| (index, Err(error.clone()))).collect(),
            };

            let (mut replies, mut repeats) = (Vec::with_capacity(sent.len()), Vec::new());
            for (index, position, lane, script) in sent {
                match values.get_mut(position).map(std::mem::take).unwrap_or_default() {
                    Value::ServerError(error) => {
                        match (Detour::of(&error, &node.address.0), pipeline.cmd_iter().nth(position)) {
                            (Some(detour), Some(command)) if delivery.repeats_left > 0 => {
                                repeats.push((detour, (index, Call { lane, command: command.clone(), script })));
                            }
                            _ => replies.push((index, Err(StoreError::Refused(NAME, error.to_string())))),
                        }
                    }
                    value => replies.push((index, Ok((value, replication)))),
                }
            }
            for (detour, calls) in grouped(repeats) {
                replies.extend(self.repeat(&node, detour, calls, delivery).await);
            }
            replies
        }
        .boxed()
    }

    async fn repeat(
        &self,
        node: &Arc<Node>,
        detour: Detour,
        calls: Vec<(usize, Call)>,
        delivery: Delivery,
    ) -> Vec<(usize, Reply)> {
        let delivery = Delivery { load_scripts: true, repeats_left: delivery.repeats_left - 1, ..delivery };
        let Detour::Elsewhere { address, asking } = detour else {
            return self.send(node.clone(), calls, delivery).await;
        };
        self.moved.notify_one();
        match self.dialer.redirected_to(&address, &self.topology()).await {
            Ok(node) => self.send(node, calls, Delivery { asking, ..delivery }).await,
            Err(error) => calls.into_iter().map(|(index, _)| (index, Err(error.clone()))).collect(),
        }
    }

    async fn follow_topology(redis: Weak<Self>, moved: Arc<Notify>) {
        let mut is_whole = false;
        loop {
            tokio::time::sleep(DISCOVER_AT_MOST_EVERY).await;
            if is_whole {
                _ = tokio::time::timeout(DISCOVER_EVERY, moved.notified()).await;
            }
            let Some(redis) = redis.upgrade() else { return };
            match redis.dialer.discover(&redis.keys, &redis.topology()).await {
                Ok(topology) => redis.topology.store(Arc::new(topology)),
                Err(error) if error.is_outage() => {}
                refusal => _ = refusal.reported("finding Redis's primaries"),
            }
            is_whole = redis.topology().is_whole();
        }
    }
}

/// The errors with which Redis says that a call did not run, and how to make it run.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Detour {
    LoadScript,
    Elsewhere { address: Address, asking: bool },
}

impl Detour {
    /// A redirection without a host means the one that was asked.
    fn of(error: &ServerError, asked_host: &str) -> Option<Self> {
        match error.code() {
            "NOSCRIPT" => Some(Self::LoadScript),
            code @ ("MOVED" | "ASK") => {
                let (host, port) = error.details()?.split_once(' ')?.1.rsplit_once(':')?;
                let host = if host.is_empty() { asked_host } else { host };
                Some(Self::Elsewhere { address: (host.to_owned(), port.parse().ok()?), asking: code == "ASK" })
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redirection(reply: &[u8]) -> (topology::Address, bool) {
        let Ok(Value::ServerError(error)) = redis::parse_redis_value(reply) else { panic!("not an error") };
        let Some(Detour::Elsewhere { address, asking }) = Detour::of(&error, "asked") else { panic!("no redirection") };
        (address, asking)
    }

    #[test]
    fn a_redirection_without_a_host_stays_on_the_host() {
        assert_eq!(redirection(b"-MOVED 512 other:7001\r\n"), (("other".into(), 7001), false));
        assert_eq!(redirection(b"-ASK 512 :7002\r\n"), (("asked".into(), 7002), true));
    }
}
