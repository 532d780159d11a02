//! Subjects that stand for others.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use seawall_shared::ids::{Id, Subject};
use seawall_shared::problem::Problem;

use super::Facts;
use crate::model::{Ruling, format};
use crate::support::hash::{HashMap, HashSet};

/// Every origin holds them all.
const MOST_ALIASES: usize = 100_000;

#[derive(Default)]
pub struct Aliases {
    /// To the end of each chain.
    targets: HashMap<Subject, Subject>,
    sources: HashMap<Subject, Vec<Subject>>,
    /// Those whose own aliases were dropped.
    ends_of_circles: HashSet<Subject>,
}

impl Aliases {
    /// Two origins or regions may have closed a circle between them. Of that, the alias with the lowest version is dropped.
    pub(super) fn new(facts: &BTreeMap<String, (String, u64)>) -> Self {
        let read = |(name, (id, version)): (&String, &(String, u64))| {
            let alias = format::named_subject(name).ok()?;
            Some((*version, Subject { ns: alias.ns.clone(), id: Id::parse(id).ok()? }, alias))
        };
        let mut links = Vec::from_iter(facts.iter().filter_map(read));
        links.sort_unstable();
        let mut aliases = Self::default();
        for (_, target, alias) in links.into_iter().rev() {
            let end = aliases.resolve(&target).clone();
            if end == alias {
                aliases.ends_of_circles.insert(end);
            } else {
                let mut moved = aliases.sources.remove(&alias).unwrap_or_default();
                moved.push(alias);
                aliases.targets.extend(moved.iter().map(|source| (source.clone(), end.clone())));
                aliases.sources.entry(end).or_default().extend(moved);
            }
        }
        aliases
    }

    pub fn target_of(&self, subject: &Subject) -> Option<&Subject> {
        self.targets.get(subject)
    }

    pub fn resolve<'a>(&'a self, subject: &'a Subject) -> &'a Subject {
        self.target_of(subject).unwrap_or(subject)
    }

    pub fn resolve_all<'a>(&self, subjects: &'a [Subject]) -> Cow<'a, [Subject]> {
        match subjects.iter().any(|subject| self.targets.contains_key(subject)) {
            true => subjects.iter().map(|subject| self.resolve(subject).clone()).collect(),
            false => subjects.into(),
        }
    }

    /// What a subject stands for, if a circle was cut there.
    pub fn end_of_circle(&self, subject: &Subject) -> Option<&Subject> {
        self.ends_of_circles.get(self.resolve(subject))
    }

    /// The subjects that stand for something else than they did before, and what they stood for then.
    pub fn changed_since<'a>(&'a self, before: &'a Self) -> impl Iterator<Item = &'a Subject> {
        let all = self.targets.keys().chain(before.targets.keys());
        let changed = all.filter(|subject| self.target_of(subject) != before.target_of(subject));
        changed.flat_map(|subject| [subject, before.resolve(subject)])
    }

    /// Those that stand for this one.
    pub fn sources_of(&self, subject: &Subject) -> &[Subject] {
        self.sources.get(subject).map_or(&[], Vec::as_slice)
    }
}

impl Facts {
    /// Why one subject cannot become an alias of another, if it cannot.
    pub async fn check_alias(&self, alias: &Subject, into: &Subject) -> Result<(), Problem> {
        self.refresh().await?;
        let (aliases, conflict) = (self.aliases(), |detail: String| Err(Problem::new(409, detail)));
        match (aliases.target_of(alias), aliases.resolve(into)) {
            _ if alias == into => conflict("a subject cannot be merged into itself".into()),
            (None, end) if end == alias => conflict(format!("\"{}\" already stands for \"{}\"", into.id, alias.id)),
            (Some(target), end) if target != end => conflict(format!("it is already merged into \"{}\"", target.id)),
            (None, _) if aliases.targets.len() >= MOST_ALIASES => {
                conflict(format!("there are {MOST_ALIASES} aliases, which is the limit"))
            }
            _ => Ok(()),
        }
    }

    pub async fn set_alias(&self, alias: &Subject, into: &Subject) -> Result<(), Problem> {
        self.check_alias(alias, into).await?;
        if self.aliases().target_of(alias).is_none() {
            self.rule(&Ruling::Alias(alias.clone(), into.id.clone()), Duration::ZERO).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chains_are_followed_and_a_circle_loses_its_oldest_link() {
        let links = [("a", "b", 5), ("b", "c", 3), ("x", "y", 2), ("y", "z", 1), ("z", "x", 4)];
        let aliases =
            Aliases::new(&links.map(|(id, into, version)| (format!("n:{id}"), (into.into(), version))).into());
        let subject = |id| Subject::parse("n", id).unwrap();
        let ends = ["a", "b", "c", "x", "y", "z"].map(|id| aliases.resolve(&subject(id)).id.to_string());
        assert_eq!(ends, ["c", "c", "c", "y", "y", "y"]);
        assert_eq!([None, Some(&subject("y"))], ["a", "z"].map(|id| aliases.end_of_circle(&subject(id))));
        assert_eq!([2, 0], ["c", "b"].map(|id| aliases.sources_of(&subject(id)).len()));
    }
}
