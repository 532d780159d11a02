//! The write path. A request becomes a job; jobs share batches; a job is answered once each of its operations is on
//! a Redis primary and its replica, or committed in MySQL.
//!
//! There are two queues, so that a slow MySQL holds up only the operations that need it.

mod clicks;
mod steps;

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::problem::Problem;
use seawall_shared::wire::{Click, Outcome};
use tokio::sync::oneshot;
use tokio::time::Instant;

use self::clicks::Clicks;
use self::steps::{Operation, Steps};
use super::Loader;
use crate::config::{Ack, LikesConfig};
use crate::counts::Counts;
use crate::metrics::LikeMetrics;
use crate::stores::Stores;
use crate::support::batcher::{Batcher, Bounds, OVERDUE_AFTER};

/// How long a caller waits, at most.
const PATIENCE: Duration = Duration::from_millis(2_500);
const REDIS_QUEUE: Bounds =
    Bounds { batch_weight: 8_192, queue_weight: 32_768, batches_at_once: 4, overdue_after: OVERDUE_AFTER };
/// Dropping a job here saves little, since the relay commits what Redis has taken. So these wait longer.
const DATABASE_QUEUE: Bounds =
    Bounds { batch_weight: 2_048, overdue_after: Duration::from_millis(1_500), ..REDIS_QUEUE };

struct Job {
    operations: Vec<Operation>,
    reply: oneshot::Sender<Vec<Operation>>,
}

pub struct Writer {
    steps: Arc<Steps>,
    counts: Arc<Counts>,
    queue: Arc<Batcher<Job>>,
    slow_queue: Arc<Batcher<Job>>,
}

impl Writer {
    pub fn new(
        stores: Stores,
        loader: Loader,
        counts: Arc<Counts>,
        config: &LikesConfig,
        metrics: LikeMetrics,
    ) -> Self {
        let lane_limit = config.outbox_limit.get().div_ceil(config.lanes.into());
        let steps =
            Arc::new(Steps { stores, loader, totals: counts.totals.clone(), ack: config.ack, lane_limit, metrics });
        let slow_queue = Batcher::new(DATABASE_QUEUE, {
            let steps = steps.clone();
            move |jobs| finish_with_database(steps.clone(), jobs)
        });
        let queue = Batcher::new(REDIS_QUEUE, {
            let (steps, slow_queue) = (steps.clone(), slow_queue.clone());
            move |jobs| start_in_redis(steps.clone(), slow_queue.clone(), jobs)
        });
        Self { steps, counts, queue, slow_queue }
    }

    /// Refuses early, before a request's body is parsed.
    pub fn admit(&self) -> Result<(), Problem> {
        if self.queue.is_full() || (self.every_like_needs_database() && self.slow_queue.is_crowded(self.queue.load())) {
            return Err(overloaded());
        }
        if self.steps.ack == Ack::Database && !self.steps.stores.database.breaker.is_up() {
            return Err(Problem::unavailable("MySQL is unavailable, and likes are acknowledged only by MySQL"));
        }
        Ok(())
    }

    /// Then a like that MySQL has no room for must not enter Redis, whose outbox would bring it to MySQL all the same.
    fn every_like_needs_database(&self) -> bool {
        let topology = self.steps.stores.redis.topology();
        self.steps.ack == Ack::Database
            || !topology.primaries.iter().any(|node| node.breaker.is_up() && node.vitals().replicas > 0)
    }

    /// One result for each click. After the outer error, nothing was applied. Nothing is started after `patience`.
    pub async fn write(
        &self,
        clicks: Vec<Click>,
        patience: Option<Duration>,
    ) -> Result<Vec<Result<Outcome, Problem>>, Problem> {
        if clicks.is_empty() {
            return Ok(Vec::new());
        }
        self.admit()?;
        self.steps.metrics.operations.inc_by(clicks.len() as u64);
        let deadline = Instant::now() + patience.map_or(PATIENCE, |patience| patience.min(PATIENCE));
        let (clicks, operations) = Clicks::fold(clicks, &self.steps.stores.redis.keys, deadline);
        let (reply, done) = oneshot::channel();
        let weight = operations.len();
        self.queue.push(Job { operations, reply }, weight).map_err(|_| overloaded())?;

        let done = tokio::time::timeout_at(deadline, done);
        Ok(match tokio::join!(done, self.counts.for_replies(clicks.subjects(), deadline)) {
            (Ok(Ok(operations)), totals) => clicks.answer(&operations, &totals),
            _ => clicks.fail(steps::too_late()),
        })
    }
}

async fn start_in_redis(steps: Arc<Steps>, slow_queue: Arc<Batcher<Job>>, mut jobs: Vec<Job>) {
    steps.start(&mut jobs.iter_mut().flat_map(|job| &mut job.operations).collect::<Vec<_>>()).await;
    for job in jobs {
        let left = match job.operations.iter().any(Operation::is_open) {
            true => {
                let weight = job.operations.len();
                slow_queue.push(job, weight).err()
            }
            false => Some(job),
        };
        if let Some(Job { mut operations, reply }) = left {
            operations
                .iter_mut()
                .filter(|operation| operation.is_open())
                .for_each(|operation| operation.fail(overloaded()));
            _ = reply.send(operations);
        }
    }
}

async fn finish_with_database(steps: Arc<Steps>, mut jobs: Vec<Job>) {
    steps.finish(&mut jobs.iter_mut().flat_map(|job| &mut job.operations).collect::<Vec<_>>()).await;
    for job in jobs {
        _ = job.reply.send(job.operations);
    }
}

fn overloaded() -> Problem {
    Problem::unavailable("the origin has too many likes waiting")
}
