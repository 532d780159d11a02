//! One Redis server: its connections, its breaker, and what it last said of itself.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::Stream;
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{Cmd, InfoDict, Msg, Pipeline, PushKind, RedisError, Value};

use super::NAME;
use super::call::parse;
use super::connector::Connector;
use super::topology::Address;
use crate::live::Replication;
use crate::support::breaker::Breaker;
use crate::support::clock;
use crate::support::{StoreError, StoreResult};

/// A replica that has been silent for this long is not counted on.
const REPLICA_SILENCE_SECONDS: u64 = 3;
/// After a `WAIT` has run out, writes do not wait again for this long.
const REPLICA_REST: Duration = Duration::from_millis(500);
/// After Redis has refused `WAIT`, it is tried again this much later, in case it has been allowed since.
const WAIT_REFUSAL_LIFE: Duration = Duration::from_secs(10);
/// A like of the long tail makes up to four calls. So a node whose probes take over half of the time limit, this often in a
/// row, counts as down: its likes are then served by the Ledger in good time.
const SLOW_PROBES: u8 = 3;
const IDLE_WRITERS: usize = 16;

#[derive(Clone, Copy, Debug, Default)]
pub struct Vitals {
    pub replicas: usize,
    pub used_bytes: u64,
    /// 0 if there is no limit.
    pub max_bytes: u64,
    /// Whether it makes room by itself when it is full.
    pub evicts: bool,
    pub commands: u64,
}

pub struct Node {
    pub breaker: Breaker,
    pub(super) address: Address,
    connector: Connector,
    timeout: Duration,
    /// Carries every call that does not wait for a replica.
    shared: tokio::sync::Mutex<Option<MultiplexedConnection>>,
    /// `WAIT` covers its own connection's writes and blocks whatever is behind it, so each gets one to itself.
    writers: Mutex<Vec<MultiplexedConnection>>,
    vitals: Mutex<Vitals>,
    replica_failed_at: Mutex<Option<Instant>>,
    wait_refused_at: Mutex<Option<Instant>>,
}

#[derive(Default)]
struct Probing {
    kept: Option<MultiplexedConnection>,
    slow_in_a_row: u8,
}

impl Node {
    /// Returns after the first probe, and goes on probing until the node is dropped.
    pub(super) async fn start(address: Address, connector: Connector, timeout: Duration) -> Arc<Self> {
        let node = Arc::new(Self {
            breaker: Breaker::new(NAME, format!("{}:{}", address.0, address.1)),
            address,
            connector,
            timeout,
            shared: tokio::sync::Mutex::default(),
            writers: Mutex::default(),
            vitals: Mutex::default(),
            replica_failed_at: Mutex::default(),
            wait_refused_at: Mutex::default(),
        });
        let mut probing = Probing::default();
        node.probe(&mut probing).await;
        tokio::spawn(Self::keep_probing(Arc::downgrade(&node), probing));
        node
    }

    pub fn vitals(&self) -> Vitals {
        *self.vitals.lock()
    }

    pub async fn query(&self, command: Cmd) -> StoreResult<Value> {
        let mut replies = self.send(Pipeline::new().add_command(command)).await?;
        replies.pop().unwrap_or_default().extract_error().map_err(failure)
    }

    /// Whether a write can be confirmed by a replica.
    pub fn can_replicate(&self) -> bool {
        self.vitals().replicas > 0 && self.wait_refused_at.lock().is_none_or(|at| at.elapsed() >= WAIT_REFUSAL_LIFE)
    }

    /// What is published on `channel` anywhere in the cluster, until the connection ends.
    pub async fn subscribe(&self, channel: &str) -> StoreResult<impl Stream<Item = Msg> + use<>> {
        let (sender, pushes) = tokio::sync::mpsc::unbounded_channel();
        let subscribe = async {
            let mut connection = self.connector.connect_for_pushes(&self.address, sender).await?;
            connection.subscribe(channel).await.map(|()| connection).map_err(failure)
        };
        let connection = self.breaker.guard(self.timeout, subscribe).await?;
        Ok(futures_util::stream::unfold((connection, pushes), |(connection, mut pushes)| async move {
            loop {
                let push = pushes.recv().await.filter(|push| push.kind != PushKind::Disconnection)?;
                if let Some(message) = Msg::from_push_info(push) {
                    return Some((message, (connection, pushes)));
                }
            }
        }))
    }

    /// One reply for each command; a command's own error is a `Value::ServerError`.
    pub async fn send(&self, pipeline: &Pipeline) -> StoreResult<Vec<Value>> {
        let send = async {
            let mut connection = match &mut *self.shared.lock().await {
                Some(connection) => connection.clone(),
                none => none.insert(self.connector.connect(&self.address).await?).clone(),
            };
            connection.send_packed_commands(pipeline, 0, pipeline.len()).await.map_err(failure)
        };
        let replies = self.breaker.guard(self.timeout, send).await;
        if replies.is_err() {
            self.forget_connections();
        }
        replies
    }

    /// Like [`Self::send`], and then waits for a replica.
    pub(super) async fn send_replicated(&self, pipeline: &mut Pipeline) -> StoreResult<(Vec<Value>, Replication)> {
        if !self.can_replicate() {
            return Ok((self.send(pipeline).await?, Replication::NoReplica));
        }
        if self.replica_failed_at.lock().is_some_and(|at| at.elapsed() < REPLICA_REST) {
            return Ok((self.send(pipeline).await?, Replication::Unconfirmed));
        }
        pipeline.cmd("WAIT").arg(1).arg(clock::millis(self.timeout / 2).max(1));
        let send = async {
            let idle = self.writers.lock().pop();
            let mut connection = match idle {
                Some(connection) => connection,
                None => self.connector.connect(&self.address).await?,
            };
            let replies = connection.send_packed_commands(pipeline, 0, pipeline.len()).await.map_err(failure)?;
            let mut writers = self.writers.lock();
            if writers.len() < IDLE_WRITERS {
                writers.push(connection);
            }
            Ok(replies)
        };
        let mut replies = self.breaker.guard(self.timeout, send).await.inspect_err(|_| self.forget_connections())?;
        let replication = self.read_wait(replies.pop().unwrap_or_default());
        Ok((replies, replication))
    }

    fn read_wait(&self, reply: Value) -> Replication {
        match reply.extract_error() {
            Ok(Value::Int(1..)) => Replication::Confirmed,
            Err(error) if is_forbidden(&error) => {
                if self.can_replicate() {
                    let effect = "Redis refuses WAIT, so likes wait for the database: allow this user +wait";
                    tracing::error!(address = self.breaker.address, %error, "{effect}");
                }
                *self.wait_refused_at.lock() = Some(Instant::now());
                Replication::NoReplica
            }
            // When it runs out of time, WAIT answers 0 and not an error.
            _ => {
                *self.replica_failed_at.lock() = Some(Instant::now());
                Replication::Unconfirmed
            }
        }
    }

    fn forget_connections(&self) {
        self.writers.lock().clear();
        if let Ok(mut shared) = self.shared.try_lock() {
            *shared = None;
        }
    }

    async fn keep_probing(node: Weak<Self>, mut probing: Probing) {
        while let Some(node) = node.upgrade() {
            if !(1..SLOW_PROBES).contains(&probing.slow_in_a_row) {
                node.breaker.probe_due().await;
            }
            node.probe(&mut probing).await;
        }
    }

    async fn probe(&self, Probing { kept, slow_in_a_row }: &mut Probing) {
        let started_at = Instant::now();
        let ask = async {
            let mut connection = match kept.take() {
                Some(connection) => connection,
                None => self.connector.connect(&self.address).await?,
            };
            let mut info = redis::cmd("INFO");
            info.arg(&["replication", "memory", "stats", "persistence"]);
            let reply = connection.send_packed_command(&info).await.and_then(Value::extract_error).map_err(failure)?;
            *kept = Some(connection);
            read_vitals(&parse(reply)?)
        };
        let vitals = self.breaker.within(self.timeout, ask).await;
        match &vitals {
            Ok(vitals) => *self.vitals.lock() = *vitals,
            Err(_) => self.forget_connections(),
        }
        let is_slow = started_at.elapsed() > self.timeout / 2;
        *slow_in_a_row = if is_slow { slow_in_a_row.saturating_add(1) } else { 0 };
        let verdict = if *slow_in_a_row >= SLOW_PROBES { vitals.and(Err(StoreError::TimedOut(NAME))) } else { vitals };
        self.breaker.record_probe(&verdict);
    }
}

fn read_vitals(info: &InfoDict) -> StoreResult<Vitals> {
    if info.get::<String>("role").as_deref() != Some("master") {
        return Err(StoreError::Refused(NAME, "this node is not a primary".into()));
    }
    let number = |name: &str| info.get::<u64>(name).unwrap_or(0);
    if number("loading") != 0 {
        return Err(StoreError::Refused(NAME, "this node is still loading its data".into()));
    }
    Ok(Vitals {
        replicas: live_replicas(info),
        used_bytes: number("used_memory"),
        max_bytes: number("maxmemory"),
        evicts: number("maxmemory") > 0
            && info.get::<String>("maxmemory_policy").is_some_and(|policy| policy != "noeviction"),
        commands: number("total_commands_processed"),
    })
}

pub fn live_replicas(info: &InfoDict) -> usize {
    let is_live = |replica: &String| {
        let lag = replica.split(',').find_map(|field| field.strip_prefix("lag=")?.parse::<u64>().ok());
        replica.contains("state=online") && lag.is_some_and(|lag| lag <= REPLICA_SILENCE_SECONDS)
    };
    let replicas = (0..info.get("connected_slaves").unwrap_or(0u32))
        .filter_map(|index| info.get::<String>(&format!("slave{index}")));
    replicas.filter(is_live).count()
}

/// Whether an ACL denies the command, or a hosted service has removed it. Each service words that in its own way.
pub fn is_forbidden(error: &RedisError) -> bool {
    error.code() == Some("NOPERM") || error.detail().is_some_and(|detail| detail.to_lowercase().contains("command"))
}

pub fn failure(error: RedisError) -> StoreError {
    // These pass by themselves, so they must not stop an origin from starting as a wrong password does.
    let is_passing = matches!(error.code(), Some("LOADING" | "BUSY"));
    if error.is_io_error() || error.is_connection_dropped() || is_passing {
        StoreError::Connection(NAME, error.to_string())
    } else {
        StoreError::Refused(NAME, error.to_string())
    }
}
