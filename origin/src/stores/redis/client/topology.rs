//! Finding out which primary holds which lane.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures_util::FutureExt;
use futures_util::future::{join_all, select_ok};
use redis::{ConnectionAddr, InfoDict, IntoConnectionInfo, Value};
use seawall_shared::keys::Keyspace;
use seawall_shared::lanes::Lane;

use super::NAME;
use super::call::parse;
use super::connector::Connector;
use super::node::{self, Node};
use crate::config::RedisConfig;
use crate::support::{StoreError, StoreResult};

pub type Address = (String, u16);

/// The first to take the flags at the top of a script. Valkey calls itself Redis 7.2.
const OLDEST_MAJOR_VERSION: u32 = 7;
const STRANGER_IDLE_LIFE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Topology {
    /// Also those that hold no lane.
    pub primaries: Vec<Arc<Node>>,
    addresses: Vec<Address>,
    /// Primaries and replicas: whom to ask when the seeds are gone.
    members: Vec<Address>,
    /// For each lane, an index into `primaries`.
    owners: Vec<Option<usize>>,
    pub is_cluster: bool,
}

impl Topology {
    pub fn owner_index(&self, lane: Lane) -> Option<usize> {
        *self.owners.get(usize::from(lane))?
    }

    pub fn owner(&self, lane: Lane) -> Option<&Arc<Node>> {
        self.primaries.get(self.owner_index(lane)?)
    }

    pub fn at(&self, address: &Address) -> Option<&Arc<Node>> {
        self.primaries.get(self.addresses.iter().position(|known| known == address)?)
    }

    pub fn lanes_of(&self, primary: usize) -> impl Iterator<Item = Lane> {
        (0..).zip(&self.owners).filter(move |(_, owner)| **owner == Some(primary)).map(|(lane, _)| lane)
    }

    pub fn is_whole(&self) -> bool {
        let is_up = |owner: &Option<usize>| owner.is_some_and(|index| self.primaries[index].breaker.is_up());
        !self.owners.is_empty() && self.owners.iter().all(is_up)
    }
}

pub struct SlotRange {
    pub slots: std::ops::RangeInclusive<u16>,
    /// The primary comes first.
    pub nodes: Vec<Address>,
}

/// Finds the nodes, starting from those that the config names.
pub struct Dialer {
    pub connector: Connector,
    seeds: Vec<Address>,
    timeout: Duration,
    /// Nodes that only redirections name, and when each last did. A new primary is one until it has a whole slot.
    strangers: tokio::sync::Mutex<HashMap<Address, (Arc<Node>, Instant)>>,
}

impl Dialer {
    pub fn new(config: &RedisConfig) -> anyhow::Result<Self> {
        let urls = config.urls.iter().map(|url| url.expose().into_connection_info());
        let urls: Vec<_> = urls.collect::<Result<_, _>>().context("redis.urls")?;
        let seeds = urls.iter().map(|url| match url.addr() {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => Ok((host.clone(), *port)),
            _ => anyhow::bail!("redis.urls: each must start with redis:// or rediss://"),
        });
        let seeds = seeds.collect::<Result<_, _>>()?;
        let first = urls.into_iter().next().context("redis.urls: at least one URL is needed")?;
        let connector = Connector::new(first, config)?;
        Ok(Self { connector, seeds, timeout: config.timeout, strangers: Default::default() })
    }

    /// Asks the cluster for its layout. Nodes that are still primaries keep their connections.
    pub async fn discover(&self, keys: &Keyspace, known: &Topology) -> StoreResult<Topology> {
        if let Ok(mut strangers) = self.strangers.try_lock() {
            strangers.retain(|_, (_, used_at)| used_at.elapsed() < STRANGER_IDLE_LIFE);
        }
        let (ranges, is_cluster) = match self.ask_a_primary(known).await {
            Some(layout) => layout,
            None => {
                let others = self.seeds.iter().filter(|seed| !known.members.contains(seed));
                select_ok(known.members.iter().chain(others).map(|address| self.ask(address).boxed())).await?.0
            }
        };
        let distinct = |mut addresses: Vec<Address>| {
            addresses.sort();
            addresses.dedup();
            addresses
        };
        let addresses = distinct(ranges.iter().filter_map(|range| range.nodes.first().cloned()).collect());
        let index_of: HashMap<_, _> = addresses.iter().zip(0..).collect();
        let owners = keys.lanes.all().map(|lane| {
            let range = ranges.iter().find(|range| range.slots.contains(&keys.slot(lane)))?;
            index_of.get(range.nodes.first()?).copied()
        });
        let owners = owners.collect();
        let primaries = join_all(addresses.iter().map(|address| self.node(address, known))).await;
        Ok(Topology {
            primaries: primaries.into_iter().collect::<StoreResult<_>>()?,
            members: distinct(ranges.into_iter().flat_map(|range| range.nodes).collect()),
            addresses,
            owners,
            is_cluster,
        })
    }

    /// Keeps a node that the layout lacks, so that a stream of redirections does not become one of connections.
    pub async fn redirected_to(&self, address: &Address, known: &Topology) -> StoreResult<Arc<Node>> {
        if let Some(node) = known.at(address) {
            return Ok(node.clone());
        }
        let mut strangers = self.strangers.lock().await;
        let node = match strangers.get(address) {
            Some((node, _)) => node.clone(),
            None => self.node(address, known).await?,
        };
        strangers.insert(address.clone(), (node.clone(), Instant::now()));
        Ok(node)
    }

    async fn node(&self, address: &Address, known: &Topology) -> StoreResult<Arc<Node>> {
        match known.at(address) {
            Some(node) => Ok(node.clone()),
            None => Ok(Node::start(address.clone(), self.connector.clone(), self.timeout).await),
        }
    }

    /// The layout, according to the first of the configured nodes that answers.
    pub async fn slot_ranges(&self) -> StoreResult<Vec<SlotRange>> {
        let ((ranges, _), _) = select_ok(self.seeds.iter().map(|address| self.ask(address).boxed())).await?;
        Ok(ranges)
    }

    /// The cheap way, over a connection that is already open.
    async fn ask_a_primary(&self, known: &Topology) -> Option<(Vec<SlotRange>, bool)> {
        let up: Vec<_> =
            known.primaries.iter().zip(&known.addresses).filter(|(node, _)| node.breaker.is_up()).collect();
        let (node, address) = fastrand::choice(up)?;
        if !known.is_cluster {
            return Some((every_slot(address), false));
        }
        Some((read_slots(node.query(cluster_slots()).await.ok()?, address).ok()?, true))
    }

    async fn ask(&self, address: &Address) -> StoreResult<(Vec<SlotRange>, bool)> {
        let ask = async {
            let mut connection = self.connector.connect(address).await?;
            let info = redis::cmd("INFO");
            let info: InfoDict = info.query_async(&mut connection).await.map_err(node::failure)?;
            check_version(&info)?;
            if info.get("cluster_enabled") == Some(1) {
                let slots = cluster_slots().query_async(&mut connection).await.map_err(node::failure)?;
                Ok((read_slots(slots, address)?, true))
            } else if info.get::<String>("role").as_deref() == Some("master") {
                Ok((every_slot(address), false))
            } else {
                Err(StoreError::Refused(NAME, format!("{}:{} is not a primary", address.0, address.1)))
            }
        };
        tokio::time::timeout(self.timeout, ask).await.unwrap_or(Err(StoreError::TimedOut(NAME)))
    }
}

fn check_version(info: &InfoDict) -> StoreResult<()> {
    let version: String = info.get("redis_version").unwrap_or_default();
    match version.split('.').next().and_then(|major| major.parse::<u32>().ok()) {
        Some(..OLDEST_MAJOR_VERSION) => Err(StoreError::TooOld(format!("Redis {version}"), "Redis 7.0")),
        _ => Ok(()),
    }
}

fn cluster_slots() -> redis::Cmd {
    redis::cmd("CLUSTER").arg("SLOTS").take()
}

fn every_slot(address: &Address) -> Vec<SlotRange> {
    vec![SlotRange { slots: 0..=u16::MAX, nodes: vec![address.clone()] }]
}

fn read_slots(reply: Value, asked: &Address) -> StoreResult<Vec<SlotRange>> {
    let read_node = |node: Value| {
        let mut fields = parse::<Vec<Value>>(node)?.into_iter();
        let host: Option<String> = parse(fields.next().unwrap_or_default())?;
        // A node that does not know its own name means the one that we reached it by.
        let host = host.filter(|host| !host.is_empty()).unwrap_or_else(|| asked.0.clone());
        Ok((host, parse(fields.next().unwrap_or_default())?))
    };
    let read_range = |range: Vec<Value>| {
        let mut fields = range.into_iter();
        let slots = parse(fields.next().unwrap_or_default())?..=parse(fields.next().unwrap_or_default())?;
        Ok(SlotRange { slots, nodes: fields.map(read_node).collect::<StoreResult<_>>()? })
    };
    let ranges: Vec<_> = parse::<Vec<Vec<Value>>>(reply)?.into_iter().map(read_range).collect::<StoreResult<_>>()?;
    if ranges.is_empty() {
        return Err(StoreError::Refused(NAME, "the cluster has no slots assigned".into()));
    }
    Ok(ranges)
}
