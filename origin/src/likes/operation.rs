//! One user's click on one subject, while its caller waits.

use seawall_shared::ids::Subject;
use seawall_shared::lanes::Lane;
use seawall_shared::problem::Problem;
use tokio::time::Instant;

use super::Said;
use crate::live::Fence;
use crate::model::{Change, SliceChanges, Tally, group_by_slice};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Offer,
    /// Redis has not loaded its slice, and has opened it.
    Load(Fence),
    Commit(InRedis),
    Done,
    Failed(Problem),
}

/// Why an operation goes to the Ledger before it is answered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InRedis {
    /// But no replica has confirmed it, or the mode is strict.
    Yes,
    /// There is no Redis, or the slice is too large to load now. So the Ledger holds all of it and can say what changed.
    NotLoaded,
    /// The outbox holds earlier operations, or Redis failed and it may. So the Ledger cannot say what changed.
    Unknown,
}

pub struct Operation {
    pub subject: Subject,
    pub lane: Lane,
    pub change: Change,
    pub deadline: Instant,
    pub step: Step,
    pub said_before: Option<Said>,
    pub slice_tally: Option<Tally>,
}

impl Operation {
    pub fn new(subject: Subject, lane: Lane, change: Change, deadline: Instant) -> Self {
        Self { subject, lane, change, deadline, step: Step::Offer, said_before: None, slice_tally: None }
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

/// The operations at a step. Those whose callers have given up fail here, and are never started or restamped.
pub fn at<'a>(operations: &'a mut [&mut Operation], wanted: impl Fn(&Step) -> bool) -> Vec<&'a mut Operation> {
    let now = Instant::now();
    let mut found: Vec<_> =
        operations.iter_mut().map(|operation| &mut **operation).filter(|operation| wanted(&operation.step)).collect();
    found.extract_if(.., |operation| operation.deadline <= now).for_each(|late| late.fail(too_late()));
    found
}

pub fn grouped(operations: &[&mut Operation]) -> (Vec<SliceChanges>, Vec<Vec<usize>>) {
    group_by_slice(operations.iter().map(|operation| (&operation.subject, operation.lane, operation.change.clone())))
}

pub fn out_of_order() -> Problem {
    Problem::unavailable("this like waited too long to tell whether another came after it; repeating it is safe")
}
