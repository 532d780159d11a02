//! The simulator's LiveTier: a model of Redis and of its scripts, with primaries that lose writes when they fail.
//!
//! The conformance suite holds it to what the real one does. The files follow the folders of `stores/redis`.

mod cluster;
mod hot;
mod items;
mod likes;
mod outboxes;
mod totals;
mod upkeep;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;
use seawall_shared::lanes::{Lane, Lanes};
use tokio::time::sleep;

pub use self::cluster::Cluster;
use self::cluster::{LaneState, Replica};
use crate::live::{Primary, Replication, Tier};
use crate::support::simulation::Link;
use crate::support::{StoreError, StoreResult, grouped};

const NAME: &str = "Redis";
/// The default of `redis.timeout`.
const TIMEOUT: Duration = Duration::from_millis(750);

/// One origin's client of a [`Cluster`].
pub struct SimulatedRedis {
    cluster: Arc<Cluster>,
    /// For each primary, with whether it had a replica at the last probe.
    links: Vec<(Link, Arc<AtomicBool>)>,
}

impl SimulatedRedis {
    pub async fn connect(cluster: &Arc<Cluster>) -> Arc<Self> {
        let links = cluster.nodes.iter().map(|node| async {
            let has_replica = Arc::new(AtomicBool::new(false));
            let (probed, seen) = (node.clone(), has_replica.clone());
            (
                Link::open(node.server.clone(), TIMEOUT, move || seen.store(probed.lists_replica(), Relaxed)).await,
                has_replica,
            )
        });
        Arc::new(Self { cluster: cluster.clone(), links: join_all(links).await })
    }

    /// Runs `script` on each entry in its lane, with one call to each primary. One result for each entry, in order.
    async fn run<E: Send + 'static, R: Send + 'static>(
        &self,
        entries: impl IntoIterator<Item = (Lane, E)>,
        script: impl Fn(&mut LaneState, E) -> R + Clone + Send + Sync + 'static,
    ) -> Vec<StoreResult<R>> {
        self.send(Vec::from_iter(entries), false, script).await.into_iter().map(|reply| Ok(reply?.0)).collect()
    }

    async fn run_one<R: Send + 'static>(
        &self,
        lane: Lane,
        script: impl FnOnce(&mut LaneState) -> R + Send + 'static,
    ) -> StoreResult<R> {
        self.run([(lane, script)], |state, script| script(state)).await.remove(0)
    }

    /// For writes whose replies say nothing.
    async fn confirm<E: Send + 'static>(
        &self,
        entries: Vec<(Lane, E)>,
        script: impl Fn(&mut LaneState, E) + Clone + Send + Sync + 'static,
    ) -> Vec<StoreResult<Replication>> {
        self.send(entries, true, script).await.into_iter().map(|reply| Ok(reply?.1)).collect()
    }

    async fn send<E: Send + 'static, R: Send + 'static>(
        &self,
        entries: Vec<(Lane, E)>,
        waits_for_replica: bool,
        script: impl Fn(&mut LaneState, E) -> R + Clone + Send + Sync + 'static,
    ) -> Vec<StoreResult<(R, Replication)>> {
        let mut results = Vec::from_iter(entries.iter().map(|_| Err(StoreError::Down(NAME))));
        let placed = entries.into_iter().enumerate().map(|entry| (self.cluster.owner(entry.1.0), entry));
        let calls = grouped(placed).into_iter().map(|(owner, entries)| {
            let (places, entries): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
            let ((link, has_replica), node, script) =
                (&self.links[owner], self.cluster.nodes[owner].clone(), script.clone());
            let waits = waits_for_replica && has_replica.load(Relaxed);
            let work = async move {
                let replies = Vec::from_iter(
                    entries.into_iter().map(|(lane, entry)| node.in_lane(lane, |state| script(state, entry))),
                );
                let replication = match node.replica() {
                    _ if !waits => Replication::NoReplica,
                    Replica::InStep => Replication::Confirmed,
                    Replica::SilentSince(_) | Replica::Absent => {
                        sleep(TIMEOUT / 2).await;
                        Replication::Unconfirmed
                    }
                };
                Ok((replies, replication))
            };
            async move { (places, link.breaker.guard(TIMEOUT, link.send(work)).await) }
        });
        for (places, outcome) in join_all(calls).await {
            match outcome {
                Ok((replies, how)) => {
                    places.into_iter().zip(replies).for_each(|(place, reply)| results[place] = Ok((reply, how)))
                }
                Err(error) => places.into_iter().for_each(|place| results[place] = Err(error.clone())),
            }
        }
        results
    }
}

/// Entries that are nothing but their lanes.
fn each(lanes: &[Lane]) -> Vec<(Lane, Lane)> {
    lanes.iter().map(|lane| (*lane, *lane)).collect()
}

impl Tier for SimulatedRedis {
    fn lanes(&self) -> Lanes {
        self.cluster.lanes
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn is_up(&self, lane: Lane) -> bool {
        self.links[self.cluster.owner(lane)].0.breaker.is_up()
    }

    fn has_replicas(&self) -> bool {
        self.primaries().iter().any(|primary| primary.up && primary.replicas > 0)
    }

    fn primaries(&self) -> Vec<Primary> {
        let primaries = self.links.iter().map(|(link, has_replica)| Primary {
            address: String::new(),
            up: link.breaker.is_up(),
            lanes: usize::from(self.lanes().count()) / self.links.len(),
            replicas: has_replica.load(Relaxed).into(),
            used_bytes: 0,
            max_bytes: 0,
            commands: 0,
        });
        primaries.collect()
    }
}

mod tests {
    use super::*;

    crate::live::conformance::suite!(
        SimulatedRedis::connect(&Cluster::new(Lanes::default(), 2, true, usize::MAX)).await
    );
}
