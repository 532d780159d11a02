//! How a file's likes are spread over subjects and users, in flat memory. It shows a column that was mistaken for another.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;

use indicatif::HumanCount;
use seawall_shared::ids::{Subject, User};
use seawall_shared::lanes::{stable_hash, subject_hash};

use super::shown;
use crate::support::hash::HashMap;

const MOST_KEPT: usize = 1 << 16;
const SUBJECTS_NAMED: usize = 3;

/// Counts distinct hashes. Beyond those that it keeps, it estimates from how closely the lowest lie together.
#[derive(Debug, Default)]
struct Distinct(BTreeSet<u64>);

impl Distinct {
    fn add(&mut self, hash: u64) {
        if (self.0.len() < MOST_KEPT || Some(&hash) < self.0.last()) && self.0.insert(hash) && self.0.len() > MOST_KEPT
        {
            self.0.pop_last();
        }
    }
}

impl fmt::Display for Distinct {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.last().filter(|_| self.0.len() == MOST_KEPT) {
            None => write!(out, "{}", HumanCount(self.0.len() as u64)),
            Some(last) => {
                let estimate = MOST_KEPT as f64 * u64::MAX as f64 / *last as f64;
                write!(out, "about {}", HumanCount((estimate / 1_000.0).round() as u64 * 1_000))
            }
        }
    }
}

#[derive(Debug, Default)]
pub struct Spread {
    subjects: Distinct,
    users: Distinct,
    /// When it is full, the half with the fewest likes is forgotten.
    likes: HashMap<Subject, u64>,
    has_forgotten: bool,
}

impl Spread {
    pub(super) fn add(&mut self, subject: &Subject, user: Option<&User>, likes: u64) {
        self.subjects.add(subject_hash(subject));
        user.into_iter().for_each(|user| self.users.add(stable_hash(user.key().as_bytes())));
        if self.likes.len() == MOST_KEPT {
            self.likes = self.most_liked(MOST_KEPT / 2).into_iter().map(|(it, likes)| (it.clone(), likes)).collect();
            self.has_forgotten = true;
        }
        *self.likes.entry(subject.clone()).or_default() += likes;
    }

    fn most_liked(&self, count: usize) -> Vec<(&Subject, u64)> {
        let mut all = Vec::from_iter(self.likes.iter().map(|(subject, likes)| (subject, *likes)));
        all.sort_unstable_by_key(|&(subject, likes)| (Reverse(likes), subject));
        all.truncate(count);
        all
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Subjects: {}. Users: {}.", self.subjects, self.users)?;
        let bound = if self.has_forgotten { "at least " } else { "" };
        let named = self.most_liked(SUBJECTS_NAMED).into_iter();
        let named =
            named.map(|(it, likes)| format!("{} {} ({bound}{})", it.ns, shown(it.id.as_str()), HumanCount(likes)));
        match Vec::from_iter(named).join(", ") {
            named if named.is_empty() => Ok(()),
            named => write!(out, " Most liked: {named}."),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_file_is_estimated_and_its_most_liked_subject_is_found() {
        let (mut spread, ann) = (Spread::default(), User::parse("ann", false).unwrap());
        for number in 0..100_000 {
            let id = if number % 1_000 == 0 { "hot".into() } else { number.to_string() };
            spread.add(&Subject::parse("posts", &id).unwrap(), Some(&ann), 1);
        }
        let text = spread.to_string();
        assert!(
            text.starts_with(r#"Subjects: about 100,000. Users: 1. Most liked: posts "hot" (at least 100), "#),
            "{text}"
        );
    }
}
