//! From one request's clicks to operations, one for each pair, and from those back to an answer for each click.

use seawall_shared::ids::Subject;
use seawall_shared::lanes::{Lane, Lanes};
use seawall_shared::problem::Problem;
use seawall_shared::register::Register;
use tokio::time::Instant;

use super::folding::{Answer, Click, Folding, fold};
use super::operation::Operation;
use crate::cache::Aged;
use crate::counts::Total;
use crate::model::{Change, Tally};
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
        let operations = clicks.into_iter().map(|Click { subject, user, said }| {
            let lane = lanes.of_user(&user);
            Operation::new(subject, lane, Change { user, register: Register::saying(said, version), at_us }, deadline)
        });
        (Self(folding), operations.collect())
    }

    pub fn subjects(&self) -> &[Subject] {
        &self.0.subjects
    }

    /// Each run of clicks on one subject, with its length.
    pub fn per_subject(&self) -> impl Iterator<Item = (&Subject, u64)> {
        let runs = self.0.places.chunk_by(|a, b| a.subject == b.subject);
        runs.map(|run| (&self.0.subjects[run[0].subject], run.len() as u64))
    }

    pub fn fail(&self, problem: Problem) -> Vec<Result<Answer, Problem>> {
        vec![Err(problem); self.0.places.len()]
    }

    /// Answers as if the clicks had been made one by one. A subject's count is its cached total with the fresh
    /// counts of the slices that this request wrote swapped in.
    pub fn answer(&self, operations: &[Operation], totals: &[Option<Aged<Total>>]) -> Vec<Result<Answer, Problem>> {
        let mut fresh = HashMap::<(usize, Lane), &Tally>::default();
        for place in &self.0.places {
            let operation = &operations[place.folded];
            if let (Ok(()), Some(tally)) = (operation.result(), &operation.slice_tally) {
                fresh.insert((place.subject, operation.lane), tally);
            }
        }
        let mut tallies =
            Vec::from_iter(totals.iter().map(|total| total.as_ref().map(|total| total.value.tally.clone())));
        for ((subject, lane), slice) in fresh {
            if let (Some(tally), Some(total)) = (&mut tallies[subject], &totals[subject]) {
                tally.add(slice);
                total.value.slice(lane).into_iter().for_each(|old| tally.subtract(&old.tally));
            }
        }
        self.0.unfold(operations.iter().map(|operation| operation.result().map(|()| operation.said_before)), tallies)
    }
}
