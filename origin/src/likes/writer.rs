//! The write path. A request becomes a job; jobs share batches; a job is answered once each of its operations is on
//! a Redis primary and its replica, or committed in the Ledger.
//!
//! There are two queues, so that a slow Ledger holds up only the operations that need it.

use std::mem::replace;
use std::sync::Arc;
use std::time::Duration;

use seawall_shared::problem::Problem;
use seawall_shared::register::Register;
use tokio::sync::{Mutex, oneshot};
use tokio::time::Instant;

use super::operation::{InRedis, Operation, Step, at, grouped, out_of_order, too_late};
use super::replies::Clicks;
use super::{Answer, Click, Loader};
use crate::commit::{Cause, Committer};
use crate::config::Ack;
use crate::counts::{Counted, Counts};
use crate::hot::Sketch;
use crate::ledger::Database;
use crate::live::{Accepted, Doubts, Head, LiveLikes, Offered, Replication, Unloaded};
use crate::metrics::LikeMetrics;
use crate::model::{Encounter, SliceChanges, Via, fold};
use crate::support::batcher::{Batcher, Bounds, MOST_STALL, OVERDUE_AFTER};
use crate::support::hash::HashMap;
use crate::support::tasks::spawn;
use crate::support::{Reported, clock};

/// How long a caller waits, at most.
const PATIENCE: Duration = Duration::from_millis(2_500);
const REDIS_QUEUE: Bounds = Bounds {
    batch_weight: 8_192,
    queue_weight: 32_768,
    batches_at_once: 4,
    most_stall: MOST_STALL,
    overdue_after: OVERDUE_AFTER,
};
/// Dropping a job here saves little, since the relay commits what Redis has taken. So these wait longer.
/// A slow batch is also passed later, since those behind it would only queue for its locks on the busiest slices.
const LEDGER_QUEUE: Bounds = Bounds {
    batch_weight: 2_048,
    most_stall: Duration::from_millis(500),
    overdue_after: Duration::from_millis(1_500),
    ..REDIS_QUEUE
};
/// Each round is lost only to another origin that restamps the same pair at the same moment.
const RESTAMP_ROUNDS: usize = 8;
/// After this, likes on a subject that is not loaded are taken without knowing what they change.
const LOAD_WAIT: Duration = Duration::from_millis(1_000);
const LONG_TAIL_SLICES: usize = 64;
const MOST_LIKED_WINDOW: Duration = Duration::from_secs(5);

struct Job {
    operations: Vec<Operation>,
    reply: oneshot::Sender<Vec<Operation>>,
}

pub struct Writer {
    pub most_liked: Sketch,
    steps: Arc<Steps>,
    queue: Arc<Batcher<Job>>,
    slow_queue: Arc<Batcher<Job>>,
}

impl Writer {
    pub fn new(steps: Steps) -> Self {
        let steps = Arc::new(steps);
        let slow_queue = Batcher::new(LEDGER_QUEUE, {
            let steps = steps.clone();
            move |jobs| finish_in_ledger(steps.clone(), jobs)
        });
        let queue = Batcher::new(REDIS_QUEUE, {
            let (steps, slow_queue) = (steps.clone(), slow_queue.clone());
            move |jobs| start_in_redis(steps.clone(), slow_queue.clone(), jobs)
        });
        Self { most_liked: Sketch::new(MOST_LIKED_WINDOW), steps, queue, slow_queue }
    }

    /// Refuses a batch early, before its body is parsed. Every click in it has one key of this name.
    pub fn admit_batch(&self, json: &[u8]) -> Result<(), Problem> {
        const KEY: &[u8] = b"\"liked\"";
        let clicks = || json.array_windows::<{ KEY.len() }>().filter(|text| *text == KEY).count();
        self.admit().inspect_err(|_| _ = self.steps.metrics.refused.inc_by(clicks() as u64))
    }

    fn admit(&self) -> Result<(), Problem> {
        if self.queue.is_full() || (self.every_like_needs_ledger() && self.slow_queue.is_crowded(self.queue.load())) {
            return Err(overloaded());
        }
        let ledger = self.steps.ledger.breaker();
        if (self.steps.ack == Ack::Database || !self.steps.live.is_shared()) && !ledger.is_up() {
            let name = ledger.store;
            return Err(Problem::unavailable(format!(
                "{name} is unavailable, and likes are acknowledged only by {name}"
            )));
        }
        Ok(())
    }

    /// Then a like that the Ledger has no room for must not enter Redis, whose outbox would bring it there all the same.
    fn every_like_needs_ledger(&self) -> bool {
        self.steps.ack == Ack::Database || !self.steps.live.has_replicas()
    }

    /// One result for each click. After the outer error, nothing was applied.
    pub async fn write(&self, clicks: Vec<Click>) -> Result<Vec<Result<Answer, Problem>>, Problem> {
        self.write_for_edge(clicks, PATIENCE, u64::MAX).await.map(|(results, _)| results)
    }

    /// For clicks that were made no later than a time in Unix microseconds. Nothing is started after `patience`. Also
    /// returns the age in milliseconds of the oldest count in the results.
    pub async fn write_for_edge(
        &self,
        clicks: Vec<Click>,
        patience: Duration,
        made_by_us: u64,
    ) -> Result<(Vec<Result<Answer, Problem>>, u64), Problem> {
        let (all, answers) = (clicks.len(), self.apply(clicks, patience, made_by_us).await);
        let acknowledged = answers.iter().flat_map(|(answers, _)| answers).flatten().count();
        self.steps.metrics.acknowledged.inc_by(acknowledged as u64);
        self.steps.metrics.refused.inc_by((all - acknowledged) as u64);
        answers
    }

    async fn apply(
        &self,
        mut clicks: Vec<Click>,
        patience: Duration,
        made_by_us: u64,
    ) -> Result<(Vec<Result<Answer, Problem>>, u64), Problem> {
        if clicks.is_empty() {
            return Ok(Default::default());
        }
        self.admit()?;
        self.steps.metrics.operations.inc_by(clicks.len() as u64);
        let deadline = Instant::now() + patience.min(PATIENCE);
        for click in &mut clicks {
            if let Some(target) = self.steps.committer.facts.aliases().target_of(&click.subject) {
                click.subject = target.clone();
            }
        }
        let (clicks, mut operations) = Clicks::fold(clicks, self.steps.live.lanes(), deadline, made_by_us);
        self.most_liked.add(clicks.per_subject());
        let (reply, done) = oneshot::channel();
        let weight = operations.len();
        let mut queue = &self.queue;
        if !self.steps.live.is_shared() {
            operations.iter_mut().for_each(|operation| operation.step = Step::Commit(InRedis::NotLoaded));
            queue = &self.slow_queue;
        }
        queue.push(Job { operations, reply }, weight).map_err(|_| overloaded())?;

        let done = tokio::time::timeout_at(deadline, done);
        Ok(match tokio::join!(done, self.steps.counts.for_replies(clicks.subjects(), deadline)) {
            (Ok(Ok(operations)), totals) => (
                clicks.answer(&operations, &totals),
                totals.iter().flatten().map(|total| total.age_ms).max().unwrap_or(0),
            ),
            _ => (clicks.fail(too_late()), 0),
        })
    }
}

async fn start_in_redis(steps: Arc<Steps>, slow_queue: Arc<Batcher<Job>>, mut jobs: Vec<Job>) {
    steps.open(&mut Vec::from_iter(jobs.iter_mut().flat_map(|job| &mut job.operations))).await;
    // A job that waits for a load anyway is offered whole after it.
    let ready = jobs.iter_mut().filter(|job| !job.operations.iter().any(|it| matches!(it.step, Step::Load(_))));
    steps.offer(&mut Vec::from_iter(ready.flat_map(|job| &mut job.operations)), &Unloaded::default()).await;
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

async fn finish_in_ledger(steps: Arc<Steps>, mut jobs: Vec<Job>) {
    steps.finish(&mut jobs.iter_mut().flat_map(|job| &mut job.operations).collect::<Vec<_>>()).await;
    for job in jobs {
        _ = job.reply.send(job.operations);
    }
}

/// What happens to an operation: Redis first, and the Ledger where Redis alone cannot keep the promise.
pub struct Steps {
    pub live: Arc<dyn LiveLikes>,
    pub ledger: Arc<dyn Database>,
    pub doubts: Arc<Doubts>,
    pub loader: Loader,
    pub committer: Arc<Committer>,
    pub counts: Arc<Counts>,
    pub ack: Ack,
    /// How many operations one outbox may hold.
    pub lane_limit: u64,
    pub metrics: LikeMetrics,
    /// Held while a batch that failed is searched for the subjects at fault.
    pub searching: Arc<Mutex<()>>,
}

impl Steps {
    /// Many slices that this origin has not written lately are a long tail, of which few are loaded. Asking which costs
    /// the LiveTier far less than turning their likes down does.
    async fn open(&self, operations: &mut [&mut Operation]) {
        self.metrics.count_batch(operations.len());
        let unseen = self.counts.recent.lacking(operations.iter().map(|it| (&it.subject, it.lane)));
        if unseen.len() < LONG_TAIL_SLICES {
            return;
        }
        let fences = self.live.open(&unseen).await;
        let fences = HashMap::from_iter(unseen.iter().map(|(subject, lane)| (subject, *lane)).zip(fences));
        for operation in operations {
            operation.step = match fences.get(&(&operation.subject, operation.lane)) {
                Some(Ok(Some(fence))) => Step::Load(fence.clone()),
                Some(Err(_)) => Step::Commit(InRedis::Unknown),
                _ => Step::Offer,
            };
        }
    }

    async fn finish(&self, operations: &mut [&mut Operation]) {
        let mut cold = at(operations, |step| matches!(step, Step::Load(_) | Step::Offer));
        if !cold.is_empty() {
            let opened = cold.iter_mut().filter_map(|operation| match replace(&mut operation.step, Step::Offer) {
                Step::Load(fence) => Some(((operation.subject.clone(), operation.lane), fence)),
                _ => None,
            });
            let empty = self.ledger.breaker().within(LOAD_WAIT, self.loader.load(opened.collect())).await;
            self.offer(&mut cold, &Unloaded { force: empty.is_err(), empty: empty.unwrap_or_default() }).await;
            self.leave_to_ledger(&mut at(&mut cold, |step| matches!(step, Step::Load(_)))).await;
        }
        let left = at(operations, |step| matches!(step, Step::Commit(_))).into_iter();
        let (mut stuck, mut left): (Vec<_>, Vec<_>) =
            left.partition(|operation| self.committer.failing.contains(&operation.subject));
        tokio::join!(self.commit(&mut left), self.set_aside(&mut stuck));
        self.commit(&mut at(&mut left, |step| matches!(step, Step::Commit(_)))).await;
    }

    /// For slices that are too large to load now. The Ledger has all of such a slice, unless the outbox still holds likes that
    /// were taken without loading.
    async fn leave_to_ledger(&self, operations: &mut [&mut Operation]) {
        if operations.is_empty() {
            return;
        }
        let (groups, places) = grouped(operations);
        let slices = Vec::from_iter(groups.iter().map(|group| (&group.subject, group.lane)));
        for (places, head) in places.into_iter().zip(self.live.heads(&slices).await) {
            let step = match head {
                Ok((Head::InLedger, _)) => Step::Commit(InRedis::NotLoaded),
                Ok((Head::Loaded(_), _)) => Step::Offer,
                Ok((Head::Unknown { .. }, _)) | Err(_) => Step::Commit(InRedis::Unknown),
            };
            places.into_iter().for_each(|place| operations[place].step = step.clone());
        }
        self.offer(operations, &Unloaded::default()).await;
        for operation in at(operations, |step| matches!(step, Step::Load(_))) {
            operation.step = Step::Commit(InRedis::Unknown);
        }
    }

    async fn offer(&self, operations: &mut [&mut Operation], unloaded: &Unloaded) {
        for _ in 0..RESTAMP_ROUNDS {
            let mut offered = at(operations, |step| *step == Step::Offer);
            if offered.is_empty() {
                return;
            }
            let (groups, places) = grouped(&offered);
            let replies = self.live.accept(&groups, unloaded, self.lane_limit).await;
            self.counts.recent.note(groups.iter().zip(&replies).filter_map(|(group, reply)| {
                let Ok(Offered::Taken(Accepted { loaded: true, ref tally, ticket, .. })) = *reply else { return None };
                let is_believed = !self.doubts.cover(&group.subject, group.lane);
                is_believed.then(|| (&group.subject, Counted { lane: group.lane, tally: tally.clone(), ticket }))
            }));
            for (places, reply) in places.into_iter().zip(replies) {
                let reply = reply.reported("writing likes to Redis");
                for (index, place) in places.into_iter().enumerate() {
                    offered[place].step = match &reply {
                        Ok(Offered::Taken(accepted)) => {
                            self.after_accepting(offered[place], accepted, accepted.previous[index])
                        }
                        Ok(Offered::Opened(fence)) => Step::Load(fence.clone()),
                        Err(_) => Step::Commit(InRedis::Unknown),
                    };
                }
            }
        }
        at(operations, |step| *step == Step::Offer).into_iter().for_each(|operation| operation.fail(too_late()));
    }

    fn after_accepting(&self, operation: &mut Operation, accepted: &Accepted, previous: Option<Register>) -> Step {
        match operation.change.encounter(previous, clock::now_us()) {
            Encounter::Merge => {}
            Encounter::Refuse => return Step::Failed(out_of_order()),
            Encounter::Restamp(higher) => {
                operation.change.register = higher;
                return Step::Offer;
            }
        }
        if accepted.loaded && !self.doubts.cover(&operation.subject, operation.lane) {
            operation.said_before = Some(previous.and_then(Register::said));
            operation.slice_tally = Some(accepted.tally.clone());
        }
        match (accepted.replication, self.ack) {
            (Replication::Confirmed, Ack::Replica) => Step::Done,
            _ => Step::Commit(InRedis::Yes),
        }
    }

    async fn commit(&self, operations: &mut [&mut Operation]) {
        if operations.is_empty() {
            return;
        }
        let (groups, places) = grouped(operations);
        let wait = |place: &usize| {
            Some(&operations[*place]).filter(|it| it.step != Step::Commit(InRedis::Yes)).map(|it| it.deadline)
        };
        let cause = Cause::Callers(places.iter().map(|places| places.iter().map(wait).collect()).collect());
        let merged = match self.committer.commit(&groups, cause).await.reported("committing likes") {
            Ok(merged) => merged,
            Err(error) => {
                if error.may_be_of_rows() && operations.iter().any(|it| it.step != Step::Commit(InRedis::Yes)) {
                    self.find_failing(groups);
                }
                let more = if self.live.is_shared() { ", and Redis alone cannot make this like safe" } else { "" };
                let problem = Problem::unavailable(format!("{}{more}", Problem::from(error)));
                return operations.iter_mut().for_each(|operation| operation.fail(problem.clone()));
            }
        };
        self.metrics.committed_directly.inc_by(operations.len() as u64);
        if !self.live.is_shared() {
            self.metrics.count_batch(operations.len());
        }
        for (places, merged) in places.into_iter().zip(merged) {
            for ((place, previous), change) in places.into_iter().zip(merged.previous).zip(&merged.applied.changes) {
                let operation = &mut *operations[place];
                let is_beaten = previous > Some(change.register)
                    && operation.change.encounter(previous, clock::now_us()) != Encounter::Merge;
                if is_beaten && operation.step == Step::Commit(InRedis::Yes) {
                    // The Ledger has a click from a clock that is ahead, which Redis did not have yet. It restamps only
                    // what Redis has not taken, so this is committed again as that.
                    (operation.said_before, operation.slice_tally) = (None, None);
                    operation.step = Step::Commit(InRedis::Unknown);
                } else if is_beaten {
                    operation.fail(out_of_order());
                } else if replace(&mut operation.step, Step::Done) == Step::Commit(InRedis::NotLoaded) {
                    operation.said_before = Some(previous.and_then(Register::said));
                    operation.slice_tally = Some(merged.tally.clone());
                }
            }
        }
    }

    /// A subject that keeps failing to commit would make its whole batch fail.
    async fn set_aside(&self, operations: &mut [&mut Operation]) {
        if operations.is_empty() {
            return;
        }
        let result = self.committer.set_aside(&grouped(operations).0).await.reported("setting likes aside");
        let step = result.map_or_else(|error| Step::Failed(error.into()), |()| Step::Done);
        operations.iter_mut().for_each(|operation| operation.step = step.clone());
    }

    /// The relay finds such a subject among the likes that Redis has taken. This does so for one other batch at a time.
    fn find_failing(&self, groups: Vec<SliceChanges>) {
        let (Ok(turn), committer) = (self.searching.clone().try_lock_owned(), self.committer.clone()) else { return };
        spawn(async move {
            _ = committer.commit_or_set_aside(&fold(groups), Cause::Replay(Via::Click)).await;
            drop(turn);
        });
    }
}

fn overloaded() -> Problem {
    Problem::unavailable("the origin has too many likes waiting")
}
