//! From one request's clicks to operations, one for each pair, and from those back to an answer for each click.

use foldhash::HashMap;
use seawall_shared::ids::Subject;
use seawall_shared::keys::{Keyspace, Lane};
use seawall_shared::problem::Problem;
use seawall_shared::register::Register;
use seawall_shared::wire::{Click, Outcome};
use tokio::time::Instant;

use super::steps::Operation;
use crate::counts::Total;
use crate::likes::Change;
use crate::support::clock;

pub struct Clicks {
    subjects: Vec<Subject>,
    each: Vec<Place>,
}

struct Place {
    subject: usize,
    operation: usize,
    liked: bool,
}

impl Clicks {
    /// Stamps on arrival, so that an operation that is delayed cannot undo one that came later.
    pub fn fold(clicks: Vec<Click>, keys: &Keyspace, deadline: Instant) -> (Self, Vec<Operation>) {
        let (version, at_us) = (clock::next_version(), clock::now_us());
        let mut subjects = HashMap::default();
        let mut pairs = HashMap::with_capacity_and_hasher(clicks.len(), Default::default());
        let each = clicks.iter().map(|click| {
            let (next_subject, next_pair) = (subjects.len(), pairs.len());
            let subject = *subjects.entry(&click.subject).or_insert(next_subject);
            Place { subject, operation: *pairs.entry((subject, &click.user)).or_insert(next_pair), liked: click.liked }
        });
        let mut folded = Self { each: each.collect(), subjects: Vec::new() };

        let mut operations: Vec<Operation> = Vec::with_capacity(clicks.len());
        for (Click { subject, user, liked }, place) in clicks.into_iter().zip(&folded.each) {
            if place.subject == folded.subjects.len() {
                folded.subjects.push(subject.clone());
            }
            let register = Register::new(liked, version);
            match operations.get_mut(place.operation) {
                Some(earlier) => earlier.change.register = register,
                None => operations.push(Operation::new(
                    subject,
                    keys.lane_of_user(&user),
                    Change { user, register, at_us },
                    deadline,
                )),
            }
        }
        (folded, operations)
    }

    pub fn subjects(&self) -> &[Subject] {
        &self.subjects
    }

    pub fn fail(&self, problem: Problem) -> Vec<Result<Outcome, Problem>> {
        vec![Err(problem); self.each.len()]
    }

    /// Answers as if the clicks had been made one by one. A subject's count is its cached total with the fresh
    /// counts of the lanes that this request wrote swapped in.
    pub fn answer(&self, operations: &[Operation], totals: &[Option<Total>]) -> Vec<Result<Outcome, Problem>> {
        let mut fresh = HashMap::<(usize, Lane), u64>::default();
        let mut liked_now: Vec<_> = operations.iter().map(|operation| operation.liked_before).collect();
        let mut results = Vec::with_capacity(self.each.len());
        for Place { subject, operation: index, liked } in &self.each {
            let operation = &operations[*index];
            results.push(operation.result().map(|()| {
                fresh.extend(operation.lane_likes.map(|likes| ((*subject, operation.lane), likes)));
                Outcome {
                    liked: *liked,
                    changed: liked_now[*index].replace(*liked).map(|before| before != *liked),
                    count: None,
                }
            }));
        }

        let mut counts: Vec<_> = totals.iter().map(|total| total.as_ref().map(Total::count)).collect();
        for ((subject, lane), likes) in fresh {
            if let (Some(count), Some(total)) = (&mut counts[subject], &totals[subject]) {
                *count = *count + likes - total.lane(lane);
            }
        }
        // Those are the counts after the last click; going backwards, each click is undone in turn.
        for (place, result) in self.each.iter().zip(&mut results).rev() {
            if let (Ok(outcome), Some(count), Some(_)) =
                (result, &mut counts[place.subject], operations[place.operation].lane_likes)
            {
                outcome.count = Some((*count).max(outcome.liked.into()));
                if outcome.changed == Some(true) {
                    *count = if outcome.liked { count.saturating_sub(1) } else { *count + 1 };
                }
            }
        }
        results
    }
}
