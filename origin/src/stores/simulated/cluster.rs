//! The servers: what each holds, and what it loses when it fails.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use seawall_shared::lanes::{Lane, Lanes};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;

use super::{NAME, hot, items, likes, outboxes, totals};
use crate::live::Invalidation;
use crate::support::simulation::Server;
use crate::support::{clock, unique_token};

/// The real client counts on a silent replica for as long.
const REPLICA_SILENCE: Duration = Duration::from_secs(4);

pub struct Cluster {
    pub nodes: Vec<Arc<Node>>,
    pub(super) lanes: Lanes,
    /// The most changed subjects that a lane gives out at once. A low one makes a backlog out of little traffic.
    pub(super) portion: usize,
    pub(super) listeners: Mutex<Vec<UnboundedSender<Invalidation>>>,
}

impl Cluster {
    pub fn new(lanes: Lanes, primaries: usize, has_replicas: bool, portion: usize) -> Arc<Self> {
        let node = |_| {
            let replica = if has_replicas { Replica::InStep } else { Replica::Absent };
            let state = NodeState { lanes: Data::new(), kept: None, replica, history: unique_token() };
            Arc::new(Node { server: Server::new(NAME), state: state.into() })
        };
        Arc::new(Self { nodes: (0..primaries).map(node).collect(), lanes, portion, listeners: Mutex::default() })
    }

    pub(super) fn owner(&self, lane: Lane) -> usize {
        usize::from(lane) % self.nodes.len()
    }
}

/// A primary, and whichever server takes its place.
pub struct Node {
    pub server: Arc<Server>,
    state: Mutex<NodeState>,
}

type Data = BTreeMap<Lane, LaneState>;

struct NodeState {
    lanes: Data,
    /// What a replica or a disk has, where that is not everything.
    kept: Option<Data>,
    replica: Replica,
    history: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Replica {
    InStep,
    SilentSince(Instant),
    Absent,
}

#[derive(Clone, Default)]
pub(super) struct LaneState {
    /// The time and the node's history, for the script that is running.
    pub now_us: u64,
    pub history: String,
    pub slices: likes::Slices,
    pub outbox: outboxes::Outbox,
    pub totals: totals::Totals,
    pub items: items::Items,
    pub board: hot::Board,
    /// The history in which the lane was last noted to be in use, and when.
    pub note: Option<(String, u64)>,
}

impl LaneState {
    pub fn now_ms(&self) -> u64 {
        self.now_us / 1_000
    }
}

impl Node {
    /// From now on, nothing that is written would survive a restart. With `is_replica_silent`, nor a failover.
    pub fn fall_behind(&self, is_replica_silent: bool) {
        let mut state = self.state.lock();
        state.kept = state.kept.take().or_else(|| Some(state.lanes.clone()));
        if is_replica_silent && state.replica == Replica::InStep {
            state.replica = Replica::SilentSince(Instant::now());
        }
    }

    /// Comes back with what was kept, and as yet with no replica.
    pub fn come_back(&self) {
        let mut state = self.state.lock();
        if let Some(kept) = state.kept.take() {
            state.lanes = kept;
        }
        (state.replica, state.history) = (Replica::Absent, unique_token());
        self.server.condition().is_down = false;
    }

    pub fn catch_replica_up(&self) {
        let mut state = self.state.lock();
        (state.replica, state.kept) = (Replica::InStep, None);
    }

    pub fn wipe(&self) {
        self.state.lock().lanes.clear();
    }

    pub(super) fn replica(&self) -> Replica {
        self.state.lock().replica
    }

    pub(super) fn lists_replica(&self) -> bool {
        match self.replica() {
            Replica::SilentSince(since) => since.elapsed() < REPLICA_SILENCE,
            replica => replica == Replica::InStep,
        }
    }

    pub(super) fn in_lane<R>(&self, lane: Lane, script: impl FnOnce(&mut LaneState) -> R) -> R {
        let NodeState { lanes, history, .. } = &mut *self.state.lock();
        let state = lanes.entry(lane).or_default();
        state.now_us = clock::machine_us();
        state.history.clone_from(history);
        script(state)
    }
}
