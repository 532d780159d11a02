//! Within a batch, one user's clicks on one subject travel as the last of them.

use std::collections::BTreeMap;

use seawall_shared::problem::Problem;
use seawall_shared::register;
use seawall_shared::wire::{Click, Outcome};

/// For each click that was kept, the clicks that it stands for: their places in the batch, and what they said.
pub struct Folding(Vec<Vec<(usize, bool)>>);

impl Folding {
    pub fn new(clicks: Vec<Click>) -> (Self, Vec<Click>) {
        let mut by_pair = BTreeMap::<_, Vec<_>>::new();
        for (place, Click { subject, user, liked }) in clicks.into_iter().enumerate() {
            by_pair.entry((user, subject)).or_default().push((place, liked));
        }
        let fold = |((user, subject), group): (_, Vec<(usize, bool)>)| {
            let liked = group.last().is_some_and(|&(_, liked)| liked);
            (group, Click { subject, user, liked })
        };
        let (groups, kept) = by_pair.into_iter().map(fold).unzip();
        (Self(groups), kept)
    }

    /// From the answers to the kept clicks, an answer to every click.
    pub fn unfold(self, answers: Vec<Result<Outcome, Problem>>) -> Vec<Result<Outcome, Problem>> {
        let mut all = Vec::new();
        for (group, answer) in self.0.iter().zip(answers) {
            let places = group.iter().map(|&(place, _)| place);
            match answer {
                Ok(last) => all.extend(places.zip(register::unfold(last, group.iter().map(|click| click.1)).map(Ok))),
                Err(problem) => all.extend(places.map(|place| (place, Err(problem.clone())))),
            }
        }
        all.sort_unstable_by_key(|&(place, _)| place);
        all.into_iter().map(|(_, answer)| answer).collect()
    }
}

#[cfg(test)]
mod tests {
    use seawall_shared::ids::{Subject, User};

    use super::*;

    fn click(user: &str, liked: bool) -> Click {
        Click { subject: Subject::parse("posts", "a").unwrap(), user: User::parse(user, false).unwrap(), liked }
    }

    fn outcome(liked: bool, changed: bool, count: u64) -> Result<Outcome, Problem> {
        Ok(Outcome { liked, changed: Some(changed), count: Some(count) })
    }

    #[test]
    fn every_click_gets_its_own_answer() {
        let clicks = vec![click("v", true), click("u", true), click("u", true), click("v", true), click("u", false)];
        let (folding, kept) = Folding::new(clicks);
        assert_eq!(kept, [click("u", false), click("v", true)]);
        let refused = Err(Problem::forbidden("no"));
        assert_eq!(
            folding.unfold(vec![outcome(false, false, 7), refused.clone()]),
            [refused.clone(), outcome(true, true, 8), outcome(true, false, 8), refused, outcome(false, true, 7)]
        );
    }
}
