//! What happens to an operation: Redis first, and MySQL where Redis alone cannot keep the promise.

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::ids::Subject;
use seawall_shared::keys::Lane;
use seawall_shared::problem::Problem;
use seawall_shared::register::Register;
use tokio::time::Instant;

use crate::config::Ack;
use crate::counts::Totals;
use crate::likes::lanes::{self, Accepted};
use crate::likes::tables::{self, Merging};
use crate::likes::{Change, LaneChanges, Loader, group_by_lane};
use crate::metrics::LikeMetrics;
use crate::stores::mysql::Purpose;
use crate::stores::redis::Copies;
use crate::stores::{Reported, Stores};

/// Each round is lost only to another origin that restamps the same pair at the same moment.
const RESTAMP_ROUNDS: usize = 8;
/// After this, likes on a subject that is not loaded are taken without knowing what they change.
const LOAD_WAIT: Duration = Duration::from_millis(1_000);

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Offer,
    /// Redis has not loaded its lane of the subject.
    Load,
    Commit(InRedis),
    Done,
    Failed(Problem),
}

/// Why an operation goes to MySQL before it is answered.
#[derive(Clone, Copy, Debug, PartialEq)]
enum InRedis {
    /// But no replica has confirmed it, or the mode is strict.
    Yes,
    /// The lane is too large to load now, so MySQL holds all of it and can say what changed.
    NotLoaded,
    /// Redis failed. Its outbox may hold earlier operations, so MySQL cannot say what changed.
    Unknown,
}

pub struct Operation {
    subject: Subject,
    pub lane: Lane,
    pub change: Change,
    deadline: Instant,
    step: Step,
    pub liked_before: Option<bool>,
    pub lane_likes: Option<u64>,
}

impl Operation {
    pub fn new(subject: Subject, lane: Lane, change: Change, deadline: Instant) -> Self {
        Self { subject, lane, change, deadline, step: Step::Offer, liked_before: None, lane_likes: None }
    }

    pub fn is_open(&self) -> bool {
        !matches!(self.step, Step::Done | Step::Failed(_))
    }

    pub fn fail(&mut self, problem: Problem) {
        self.step = Step::Failed(problem);
    }

    pub fn result(&self) -> Result<(), Problem> {
        match &self.step {
            Step::Done => Ok(()),
            Step::Failed(problem) => Err(problem.clone()),
            _ => Err(too_late()),
        }
    }
}

pub fn too_late() -> Problem {
    Problem::unavailable("the like could not be made safe in time; it may have been applied, and repeating it is safe")
}

pub struct Steps {
    pub stores: Stores,
    pub loader: Loader,
    pub totals: Arc<Totals>,
    pub ack: Ack,
    pub lane_limit: u64,
    pub metrics: LikeMetrics,
}

impl Steps {
    /// All that can be done without MySQL.
    pub async fn start(&self, operations: &mut [&mut Operation]) {
        self.metrics.batch_sizes.observe(operations.len() as f64);
        self.offer(operations, false).await;
    }

    pub async fn finish(&self, operations: &mut [&mut Operation]) {
        let mut cold = at(operations, |step| *step == Step::Load);
        if !cold.is_empty() {
            let lanes = cold.iter().map(|operation| (operation.subject.clone(), operation.lane)).collect();
            let blind = self.stores.database.breaker.within(LOAD_WAIT, self.loader.load(lanes)).await.is_err();
            cold.iter_mut().for_each(|operation| operation.step = Step::Offer);
            self.offer(&mut cold, blind).await;
            for operation in cold.into_iter().filter(|operation| operation.step == Step::Load) {
                operation.step = Step::Commit(InRedis::NotLoaded);
            }
        }
        self.commit(&mut at(operations, |step| matches!(step, Step::Commit(_)))).await;
    }

    async fn offer(&self, operations: &mut [&mut Operation], force: bool) {
        for _ in 0..RESTAMP_ROUNDS {
            let mut offered = at(operations, |step| *step == Step::Offer);
            if offered.is_empty() {
                return;
            }
            let (groups, places) = grouped(&offered);
            let replies = lanes::accept(&self.stores.redis, &groups, force, self.lane_limit).await;
            for (places, reply) in places.into_iter().zip(replies) {
                let reply = reply.reported("writing likes to Redis");
                for (index, place) in places.into_iter().enumerate() {
                    offered[place].step = match &reply {
                        Ok(Some(accepted)) => self.after_accepting(offered[place], accepted, accepted.previous[index]),
                        Ok(None) => Step::Load,
                        Err(_) => Step::Commit(InRedis::Unknown),
                    };
                }
            }
            self.totals.mark_changed(groups.iter().map(|group| &group.subject));
        }
        at(operations, |step| *step == Step::Offer).into_iter().for_each(|operation| operation.fail(too_late()));
    }

    fn after_accepting(&self, operation: &mut Operation, accepted: &Accepted, previous: Option<Register>) -> Step {
        if let Some(higher) = previous.and_then(|stored| operation.change.register.restamped_over(stored)) {
            operation.change.register = higher;
            return Step::Offer;
        }
        if accepted.loaded && !self.stores.behind.lane(operation.lane) {
            operation.liked_before = Some(previous.is_some_and(Register::liked));
            operation.lane_likes = Some(accepted.likes);
        }
        match (accepted.copies, self.ack) {
            (Copies::Replicated, Ack::Replica) => Step::Done,
            _ => Step::Commit(InRedis::Yes),
        }
    }

    async fn commit(&self, operations: &mut [&mut Operation]) {
        if operations.is_empty() {
            return;
        }
        let (groups, places) = grouped(operations);
        let in_redis = |operation: &Operation| operation.step == Step::Commit(InRedis::Yes);
        let restamp = |group: usize, index: usize| {
            let operation = &operations[places[group][index]];
            !in_redis(operation) && Instant::now() < operation.deadline
        };
        let how = Merging { purpose: Purpose::Likes, repair: true, restamp: &restamp };
        let merged = match tables::merge(&self.stores.database, &groups, how).await.reported("committing likes") {
            Ok(merged) => merged,
            Err(error) => {
                let problem = Problem::unavailable(format!(
                    "{}, and Redis alone cannot make this like safe",
                    Problem::from(error)
                ));
                return operations.iter_mut().for_each(|operation| operation.fail(problem.clone()));
            }
        };
        self.metrics.committed_directly.inc_by(operations.len() as u64);

        let mut unseen = Vec::new();
        for (places, merged) in places.into_iter().zip(merged) {
            let is_unseen = places.iter().any(|place| !in_redis(operations[*place]));
            for (place, liked_before) in places.into_iter().zip(merged.liked_before) {
                let operation = &mut *operations[place];
                if std::mem::replace(&mut operation.step, Step::Done) == Step::Commit(InRedis::NotLoaded) {
                    (operation.liked_before, operation.lane_likes) = (Some(liked_before), Some(merged.likes));
                }
            }
            unseen.extend(is_unseen.then_some(merged.applied));
        }
        // A load may have finished since Redis was asked. The repair would mend that, but the user's next read
        // must not have to wait for it.
        lanes::merge(&self.stores.redis, &unseen).await;
        self.totals.mark_changed(unseen.iter().map(|group| &group.subject));
        if let Some(kafka) = &self.stores.kafka {
            kafka.announce(&unseen);
        }
    }
}

/// The operations at a step. Those whose callers have given up fail here, and are never started or restamped.
fn at<'a>(operations: &'a mut [&mut Operation], wanted: impl Fn(&Step) -> bool) -> Vec<&'a mut Operation> {
    let now = Instant::now();
    let mut found: Vec<_> =
        operations.iter_mut().map(|operation| &mut **operation).filter(|operation| wanted(&operation.step)).collect();
    found.extract_if(.., |operation| operation.deadline <= now).for_each(|late| late.fail(too_late()));
    found
}

fn grouped(operations: &[&mut Operation]) -> (Vec<LaneChanges>, Vec<Vec<usize>>) {
    group_by_lane(operations.iter().map(|operation| (&operation.subject, operation.lane, operation.change.clone())))
}
