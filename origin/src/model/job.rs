//! Work that grows with the data, as it is stored between its steps.

use std::ops::{Range, RangeInclusive};

use jiff::Timestamp;
use seawall_shared::ids::{Id, Namespace, Subject, User};
use seawall_shared::problem::Problem;
use serde::{Deserialize, Serialize};

use super::Change;

/// A stored format: variants are only ever added, at the end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Work {
    /// Moves an alias's registers to the subject that it stands for.
    Merge(Subject),
    Remove(Selection),
    /// Removes the likes of a user who has been banned.
    Ban(User),
    Erase(User),
    /// Rolls a namespace up again, whose weights have changed.
    Rescore(Namespace),
    /// Makes the buckets of the likes from format 1, which had none.
    FillBuckets,
    /// Tells the other regions again of all the registers of a subject that a circle of aliases ends at. Any of them may
    /// have taken it for an alias for a time, and moved its own away.
    Retell(Subject),
}

/// Some of a namespace's likes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub ns: Namespace,
    pub id: Option<Id>,
    /// When they were made, in Unix microseconds.
    pub made_us: Range<u64>,
    pub visitors_only: bool,
}

impl Selection {
    pub fn all_of(Subject { ns, id }: &Subject) -> Self {
        Self { ns: ns.clone(), id: Some(id.clone()), made_us: 0..i64::MAX as u64, visitors_only: false }
    }

    pub fn between(
        ns: Namespace,
        id: Option<&str>,
        made: RangeInclusive<Timestamp>,
        visitors_only: bool,
    ) -> Result<Self, Problem> {
        if made.is_empty() {
            return Err(Problem::bad_request("from is later than to"));
        }
        let [from_us, to_us] =
            [made.start().as_microsecond(), made.end().as_microsecond() + 1].map(|us| us.max(0) as u64);
        Ok(Self { ns, id: id.map(Id::parse).transpose()?, made_us: from_us..to_us, visitors_only })
    }

    /// For a row of its namespace and its id.
    pub fn has(&self, row: &Change) -> bool {
        row.register.liked() && self.made_us.contains(&row.at_us) && (row.user.is_visitor() || !self.visitors_only)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub work: Work,
    /// By the Ledger's clock.
    pub called_us: u64,
    pub stage: Stage,
    /// The last row that its walk has passed. A walk over subjects has no change.
    pub after: Option<(Subject, Option<Change>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    /// Until every origin knows of it, and the Ledger has all the likes from before that.
    Waiting,
    Walking,
    /// The walk is through, and what follows from it is left.
    Finishing,
}

impl Job {
    pub fn new(work: Work, called_us: u64) -> Self {
        Self { work, called_us, stage: Stage::Waiting, after: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::format;

    #[test]
    fn the_stored_form_is_pinned() {
        let subject = Subject::parse("n", "a").unwrap();
        let work = Work::Remove(Selection { made_us: 3..4, ..Selection::all_of(&subject) });
        let job = Job { stage: Stage::Walking, after: Some((subject, None)), ..Job::new(work, 9) };
        assert_eq!(format::encode(&job), b"\x01\x01\x01n\x01\x01a\x03\x04\0\x09\x01\x01\x01n\x01a\0");
    }
}
