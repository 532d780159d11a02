//! Within a batch, one user's clicks on one subject are applied as the last of them. Each is still answered as if
//! the batch had been applied one click at a time.

use std::collections::HashMap;

use foldhash::fast::RandomState;

use crate::ids::Subject;
use crate::problem::Problem;
use crate::wire::{Click, Outcome};

/// What [`fold`] remembers of a batch.
pub struct Folding {
    subjects: Vec<Subject>,
    places: Vec<Place>,
}

/// Where one of the batch's clicks went.
pub struct Place {
    /// An index into [`Folding::subjects`].
    pub subject: usize,
    /// An index into the folded clicks.
    pub folded: usize,
    is_first: bool,
    liked: bool,
}

/// Leaves one click for each (subject, user). It stands where their first click stood, and says what their last said.
pub fn fold(mut clicks: Vec<Click>) -> (Folding, Vec<Click>) {
    let mut subjects = Vec::new();
    let mut subject_indices = HashMap::with_hasher(RandomState::default());
    let mut pairs = HashMap::with_capacity_and_hasher(clicks.len(), RandomState::default());
    let places = clicks.iter().map(|click| {
        let subject = *subject_indices.entry(&click.subject).or_insert_with(|| {
            subjects.push(click.subject.clone());
            subjects.len() - 1
        });
        let next = pairs.len();
        let folded = *pairs.entry((subject, &click.user)).or_insert(next);
        Place { subject, folded, is_first: folded == next, liked: click.liked }
    });
    let (places, kept): (Vec<_>, _) = (places.collect(), pairs.len());
    if kept < clicks.len() {
        for (index, place) in places.iter().enumerate() {
            if place.is_first {
                clicks.swap(place.folded, index);
            }
            clicks[place.folded].liked = place.liked;
        }
        clicks.truncate(kept);
    }
    (Folding { subjects, places }, clicks)
}

impl Folding {
    /// The batch's distinct subjects.
    pub fn subjects(&self) -> &[Subject] {
        &self.subjects
    }

    /// One for each of the batch's clicks.
    pub fn places(&self) -> &[Place] {
        &self.places
    }

    /// For each folded click, an index into [`Self::subjects`].
    pub fn subject_indices(&self) -> impl Iterator<Item = usize> {
        self.places.iter().filter(|place| place.is_first).map(|place| place.subject)
    }

    /// An answer to each of the batch's clicks.
    ///
    /// `liked_before` has an entry for each folded click: why it failed, or whether the user liked the subject before
    /// it. `counts` has one for each subject: its count after the whole batch. `None` is what an outage hides. Clicks
    /// on an unknown state get no count, since the count may not include them.
    pub fn unfold(
        &self,
        liked_before: impl IntoIterator<Item = Result<Option<bool>, Problem>>,
        mut counts: Vec<Option<u64>>,
    ) -> Vec<Result<Outcome, Problem>> {
        // Beside whether it was known at the start, each user's state as the clicks go by.
        let mut states: Vec<_> =
            liked_before.into_iter().map(|result| result.map(|liked| (liked.is_some(), liked))).collect();
        let answers = self.places.iter().map(|&Place { folded, liked, .. }| match &mut states[folded] {
            Ok((_, now)) => Ok(Outcome { liked, changed: now.replace(liked).map(|was| was != liked), count: None }),
            Err(problem) => Err(problem.clone()),
        });
        let mut answers: Vec<_> = answers.collect();
        // Going backwards from the last count, each click is undone in turn.
        for (place, answer) in self.places.iter().zip(&mut answers).rev() {
            if let (Ok(outcome), Some(count), Ok((true, _))) =
                (answer, &mut counts[place.subject], &states[place.folded])
            {
                outcome.count = Some((*count).max(outcome.liked.into()));
                if outcome.changed == Some(true) {
                    *count = if outcome.liked { count.saturating_sub(1) } else { count.saturating_add(1) };
                }
            }
        }
        answers
    }

    /// [`Self::unfold`], from the answers that another tier gave to the folded clicks, one each and in their order.
    pub fn unfold_answers(&self, answers: Vec<Result<Outcome, Problem>>) -> Vec<Result<Outcome, Problem>> {
        let mut counts = vec![None; self.subjects.len()];
        for (subject, answer) in self.subject_indices().zip(&answers) {
            counts[subject] = answer.as_ref().ok().and_then(|outcome| outcome.count).or(counts[subject]);
        }
        let liked_before = |outcome: Outcome| outcome.changed.map(|changed| outcome.liked != changed);
        self.unfold(answers.into_iter().map(|answer| answer.map(liked_before)), counts)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::ids::User;

    type Likes = BTreeSet<(Subject, User)>;

    fn click(id: &str, user: &str, liked: bool) -> Click {
        Click { subject: Subject::parse("posts", id).unwrap(), user: User::parse(user, false).unwrap(), liked }
    }

    /// The user `r` is always refused.
    fn batches() -> impl Strategy<Value = Vec<Click>> {
        let each = ("[abc]", "[ruvw]", any::<bool>()).prop_map(|(id, user, liked)| click(&id, &user, liked));
        prop::collection::vec(each, 0..24)
    }

    fn one_by_one(likes: &mut Likes, clicks: &[Click]) -> Vec<Result<Outcome, Problem>> {
        let apply = |Click { subject, user, liked }: Click| {
            if user.name() == "r" {
                return Err(Problem::forbidden("no"));
            }
            let pair = (subject.clone(), user);
            let changed = if liked { likes.insert(pair) } else { likes.remove(&pair) };
            let count = likes.iter().filter(|(other, _)| *other == subject).count() as u64;
            Ok(Outcome { liked, changed: Some(changed), count: Some(count) })
        };
        clicks.iter().cloned().map(apply).collect()
    }

    fn outcome(liked: bool, changed: Option<bool>, count: Option<u64>) -> Result<Outcome, Problem> {
        Ok(Outcome { liked, changed, count })
    }

    #[test]
    fn what_an_outage_hides_stays_hidden() {
        let clicks = vec![click("a", "u", true), click("a", "v", true), click("a", "u", false), click("b", "u", true)];
        let (folding, folded) = fold(clicks);
        assert_eq!(folded, [click("a", "u", false), click("a", "v", true), click("b", "u", true)]);
        assert_eq!(
            folding.unfold([Ok(None), Ok(Some(false)), Ok(Some(true))], vec![Some(7), None]),
            [
                outcome(true, None, None),
                outcome(true, Some(true), Some(7)),
                outcome(false, Some(true), None),
                outcome(true, Some(false), None)
            ]
        );
    }

    #[test]
    fn a_count_that_trails_still_includes_the_users_own_like() {
        let (folding, _) = fold(vec![click("a", "u", true)]);
        assert_eq!(folding.unfold([Ok(Some(true))], vec![Some(0)]), [outcome(true, Some(false), Some(1))]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_pair_is_left_once_and_its_subject_is_known(clicks in batches()) {
            let pairs: Likes = clicks.iter().map(|click| (click.subject.clone(), click.user.clone())).collect();
            let (folding, folded) = fold(clicks);
            prop_assert_eq!(folded.len(), pairs.len());
            let subjects = folding.subject_indices().map(|index| &folding.subjects()[index]);
            prop_assert!(subjects.eq(folded.iter().map(|click| &click.subject)));
            prop_assert_eq!(folding.subjects().len(), BTreeSet::from_iter(folding.subjects()).len());
        }

        #[test]
        fn folding_equals_applying_each_click(earlier in batches(), clicks in batches()) {
            let mut likes = Likes::new();
            one_by_one(&mut likes, &earlier);
            let mut expected_likes = likes.clone();
            let expected = one_by_one(&mut expected_likes, &clicks);
            let (folding, folded) = fold(clicks);
            prop_assert_eq!(folding.unfold_answers(one_by_one(&mut likes, &folded)), expected);
            prop_assert_eq!(likes, expected_likes);
        }
    }
}
