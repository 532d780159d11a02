//! From one request's clicks to operations, one for each pair, and from those back to an answer for each click.

use seawall_shared::folding::{Folding, fold};
use seawall_shared::ids::Subject;
use seawall_shared::lanes::{Lane, Lanes};
use seawall_shared::problem::Problem;
use seawall_shared::register::Register;
use seawall_shared::wire::{Click, Outcome};
use tokio::time::Instant;

use super::operation::Operation;
use crate::cache::Aged;
use crate::counts::Total;
use crate::model::Change;
use crate::support::clock;
use crate::support::hash::HashMap;

pub struct Clicks(Folding);

impl Clicks {
    /// Stamps on arrival, or with the time by which an edge had them, so that an operation that is delayed cannot undo
    /// one that came later.
    pub fn fold(clicks: Vec<Click>, lanes: Lanes, deadline: Instant, made_by_us: u64) -> (Self, Vec<Operation>) {
        let (version, at_us) = (clock::next_version(), clock::now_us());
        let (version, at_us) = if made_by_us < at_us { (made_by_us, made_by_us) } else { (version, at_us) };
        let (folding, clicks) = fold(clicks);
        let operations = clicks.into_iter().map(|Click { subject, user, liked }| {
            let lane = lanes.of_user(&user);
            Operation::new(subject, lane, Change { user, register: Register::new(liked, version), at_us }, deadline)
        });
        (Self(folding), operations.collect())
    }

    pub fn subjects(&self) -> &[Subject] {
        self.0.subjects()
    }

    pub fn fail(&self, problem: Problem) -> Vec<Result<Outcome, Problem>> {
        vec![Err(problem); self.0.places().len()]
    }

    /// Answers as if the clicks had been made one by one. A subject's count is its cached total with the fresh
    /// counts of the slices that this request wrote swapped in.
    pub fn answer(&self, operations: &[Operation], totals: &[Option<Aged<Total>>]) -> Vec<Result<Outcome, Problem>> {
        let mut fresh = HashMap::<(usize, Lane), u64>::default();
        for place in self.0.places() {
            let operation = &operations[place.folded];
            if let (Ok(()), Some(likes)) = (operation.result(), operation.slice_likes) {
                fresh.insert((place.subject, operation.lane), likes);
            }
        }
        let mut counts: Vec<_> = totals.iter().map(|total| total.as_ref().map(|total| total.value.count())).collect();
        for ((subject, lane), likes) in fresh {
            if let (Some(count), Some(total)) = (&mut counts[subject], &totals[subject]) {
                *count = *count + likes - total.value.slice(lane).likes;
            }
        }
        self.0.unfold(operations.iter().map(|operation| operation.result().map(|()| operation.liked_before)), counts)
    }
}
