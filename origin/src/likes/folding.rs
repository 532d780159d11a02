//! Within a batch, one user's clicks on one subject are applied as the last of them. Each is still answered as if
//! the batch had been applied one click at a time.

use seawall_shared::ids::{Subject, User};
use seawall_shared::problem::Problem;
use seawall_shared::register::Value;

use crate::model::Tally;
use crate::support::hash::{HashMap, Hasher};

/// What a click says: a like of some value, or with `None` an unlike.
pub type Said = Option<Value>;

#[derive(Clone, Debug, PartialEq)]
pub struct Click {
    pub subject: Subject,
    pub user: User,
    pub said: Said,
}

/// What a click did. `None` in the last two is what an outage hides.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub said: Said,
    pub changed: Option<bool>,
    /// The subject's, with its base.
    pub tally: Option<Tally>,
}

/// What [`fold`] remembers of a batch.
pub struct Folding {
    /// The distinct ones.
    pub subjects: Vec<Subject>,
    /// One for each of the batch's clicks.
    pub places: Vec<Place>,
}

/// Where one of the batch's clicks went.
pub struct Place {
    /// An index into [`Folding::subjects`].
    pub subject: usize,
    /// An index into the folded clicks.
    pub folded: usize,
    is_first: bool,
    said: Said,
}

/// Leaves one click for each (subject, user). It stands where their first click stood, and says what their last said.
pub fn fold(mut clicks: Vec<Click>) -> (Folding, Vec<Click>) {
    let (mut subjects, mut subject_indices) = (Vec::new(), HashMap::default());
    let mut pairs = HashMap::with_capacity_and_hasher(clicks.len(), Hasher::default());
    let places = clicks.iter().map(|click| {
        let subject = *subject_indices.entry(&click.subject).or_insert_with(|| {
            subjects.push(click.subject.clone());
            subjects.len() - 1
        });
        let next = pairs.len();
        let folded = *pairs.entry((subject, &click.user)).or_insert(next);
        Place { subject, folded, is_first: folded == next, said: click.said }
    });
    let (places, kept): (Vec<_>, _) = (places.collect(), pairs.len());
    if kept < clicks.len() {
        for (index, place) in places.iter().enumerate() {
            if place.is_first {
                clicks.swap(place.folded, index);
            }
            clicks[place.folded].said = place.said;
        }
        clicks.truncate(kept);
    }
    (Folding { subjects, places }, clicks)
}

impl Folding {
    /// An answer to each of the batch's clicks.
    ///
    /// `before` has an entry for each folded click: why it failed, or what the user had said before it. `tallies` has
    /// one for each subject, as it is after the whole batch. `None` is what an outage hides. Clicks on an unknown state
    /// get no tally, since that may not include them.
    pub fn unfold(
        &self,
        before: impl IntoIterator<Item = Result<Option<Said>, Problem>>,
        mut tallies: Vec<Option<Tally>>,
    ) -> Vec<Result<Answer, Problem>> {
        // Beside whether it was known at the start, each user's state as the clicks go by.
        let mut states = Vec::from_iter(before.into_iter().map(|result| result.map(|said| (said.is_some(), said))));
        let met = self.places.iter().map(|place| {
            let (was_known, now) = states[place.folded].as_mut().map_err(|problem| problem.clone())?;
            Ok((*was_known, now.replace(place.said)))
        });
        let met: Vec<Result<_, Problem>> = met.collect();
        // Going backwards from the last tally, each click is undone in turn.
        let answers = self.places.iter().zip(met).rev().map(|(&Place { subject, said, .. }, met)| {
            let (was_known, met) = met?;
            let tally = tallies[subject].as_mut().filter(|_| was_known).map(|tally| {
                let mut after = tally.clone();
                said.into_iter().filter(|_| tally.likes <= 0).for_each(|value| after.add_likes(value, 1));
                tally.change(said, met.flatten());
                after
            });
            Ok(Answer { said, changed: met.map(|met| met != said), tally })
        });
        let mut answers = Vec::from_iter(answers);
        answers.reverse();
        answers
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    type Likes = BTreeMap<(Subject, User), Value>;

    fn click(id: &str, user: &str, said: Said) -> Click {
        Click { subject: Subject::parse("posts", id).unwrap(), user: User::parse(user, false).unwrap(), said }
    }

    /// The user `r` is always refused.
    fn batches() -> impl Strategy<Value = Vec<Click>> {
        let said = prop::option::of((0..2u8, 1..3u8).prop_map(|(reaction, amount)| Value::new(reaction, amount)));
        prop::collection::vec(("[abc]", "[ruvw]", said).prop_map(|(id, user, said)| click(&id, &user, said)), 0..24)
    }

    fn tally_of(likes: &Likes, subject: &Subject) -> Tally {
        let mut tally = Tally::default();
        likes.iter().filter(|((other, _), _)| other == subject).for_each(|(_, value)| tally.add_likes(*value, 1));
        tally
    }

    /// Returns what the user had said.
    fn apply(likes: &mut Likes, Click { subject, user, said }: &Click) -> Result<Said, Problem> {
        let pair = (subject.clone(), user.clone());
        match said {
            _ if user.name() == "r" => Err(Problem::forbidden("no")),
            Some(value) => Ok(likes.insert(pair, *value)),
            None => Ok(likes.remove(&pair)),
        }
    }

    fn answer(said: Said, changed: Option<bool>, count: Option<u64>) -> Result<Answer, Problem> {
        Ok(Answer { said, changed, tally: count.map(Tally::of) })
    }

    const LIKE: Said = Some(Value::PLAIN);

    #[test]
    fn what_an_outage_hides_stays_hidden() {
        let clicks = vec![click("a", "u", LIKE), click("a", "v", LIKE), click("a", "u", None), click("b", "u", LIKE)];
        let (folding, folded) = fold(clicks);
        assert_eq!(folded, [click("a", "u", None), click("a", "v", LIKE), click("b", "u", LIKE)]);
        assert_eq!(
            folding.unfold([Ok(None), Ok(Some(None)), Ok(Some(LIKE))], vec![Some(Tally::of(7)), None]),
            [
                answer(LIKE, None, None),
                answer(LIKE, Some(true), Some(7)),
                answer(None, Some(true), None),
                answer(LIKE, Some(false), None)
            ]
        );
    }

    #[test]
    fn a_count_that_trails_still_includes_the_users_own_like() {
        let (folding, _) = fold(vec![click("a", "u", LIKE)]);
        assert_eq!(folding.unfold([Ok(Some(LIKE))], vec![Some(Tally::of(0))]), [answer(LIKE, Some(false), Some(1))]);
    }

    proptest! {
        #![proptest_config(crate::support::seeded())]

        #[test]
        fn folding_equals_applying_each_click(earlier in batches(), clicks in batches()) {
            let mut likes = Likes::new();
            earlier.iter().for_each(|click| _ = apply(&mut likes, click));
            let mut expected_likes = likes.clone();
            let expected = Vec::from_iter(clicks.iter().map(|click| {
                let changed = Some(apply(&mut expected_likes, click)? != click.said);
                Ok(Answer { said: click.said, changed, tally: Some(tally_of(&expected_likes, &click.subject)) })
            }));
            let (folding, folded) = fold(clicks);
            let before = Vec::from_iter(folded.iter().map(|click| apply(&mut likes, click).map(Some)));
            let tallies = folding.subjects.iter().map(|subject| Some(tally_of(&likes, subject))).collect();
            prop_assert_eq!(folding.unfold(before, tallies), expected);
            prop_assert_eq!(likes, expected_likes);
        }
    }
}
