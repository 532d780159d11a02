//! What the clients did and saw, and when. Times are milliseconds of the virtual clock.

use std::fmt;
use std::ops::Range;

use parking_lot::Mutex;
use seawall_shared::ids::{Subject, User};

use crate::likes::Said;
use crate::model::Tally;
use crate::support::simulation::elapsed_ms;

const LINES_SHOWN: usize = 30;

#[derive(Clone, Debug, PartialEq)]
pub enum Deed {
    /// Through an edge, it is dated by when it was made, and may arrive late.
    Click {
        user: User,
        said: Said,
        through_edge: bool,
    },
    WriteItem(u64),
    ReadCount,
    ReadOwnLike(User),
    /// A count together with the user's own like.
    ReadFeed(User),
    ReadItem,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// The client hung up, or the origin died.
    None,
    Refused(String),
    Ok(Seen),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Seen {
    pub tally: Option<Tally>,
    /// The number in an item.
    pub number: Option<u64>,
    pub age_ms: u64,
    pub own: Option<Said>,
    pub changed: Option<bool>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub time: Range<u64>,
    pub origin: usize,
    pub subject: Subject,
    pub deed: Deed,
    pub answer: Answer,
}

impl Call {
    pub fn seen(&self) -> Option<&Seen> {
        if let Answer::Ok(seen) = &self.answer { Some(seen) } else { None }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "until {:>5} origin {}, {}: ", self.time.end, self.origin, self.subject.id)?;
        match &self.deed {
            Deed::Click { user, said, through_edge } => {
                write!(out, "{} {}{}", user.name(), verb(*said), if *through_edge { " through an edge" } else { "" })
            }
            Deed::WriteItem(number) => write!(out, "write item {number}"),
            Deed::ReadCount => write!(out, "read the count"),
            Deed::ReadOwnLike(user) => write!(out, "{} reads their like", user.name()),
            Deed::ReadFeed(user) => write!(out, "{} reads the feed", user.name()),
            Deed::ReadItem => write!(out, "read the item"),
        }?;
        match &self.answer {
            Answer::None => write!(out, " -> no answer"),
            Answer::Refused(detail) => write!(out, " -> 503, {detail}"),
            Answer::Ok(Seen { tally, number, age_ms, own, changed }) => {
                let parts = [
                    tally.as_ref().map(|it| {
                        format!(", {} {:?} aged {age_ms} ms", it.likes, [0, 1, 2].map(|slot| it.amount(slot)))
                    }),
                    number.map(|number| format!(", {number} aged {age_ms} ms")),
                    own.map(|said| format!(", {}", verb(said))),
                    changed.map(|changed| format!(", changed {changed}")),
                ];
                write!(out, " -> 200{}", String::from_iter(parts.into_iter().flatten()))
            }
        }
    }
}

pub fn verb(said: Said) -> &'static str {
    said.map_or("unlikes", |value| ["likes", "dislikes", "claps"][usize::from(value.reaction())])
}

#[derive(Debug, Default, PartialEq)]
pub struct History {
    pub calls: Vec<Call>,
    /// When a fault was at work.
    pub outages: Vec<Range<u64>>,
    /// When an origin was frozen, and so could not answer in time.
    pub freezes: Vec<Range<u64>>,
    /// The likes that a subject had before the run.
    pub crowd: Option<(Subject, u64)>,
    pub panic: Option<String>,
    notes: Vec<(u64, String)>,
}

#[derive(Debug)]
pub struct Violation {
    pub rule: &'static str,
    pub detail: String,
    pub subject: Option<Subject>,
    pub at_ms: u64,
}

impl Violation {
    pub fn new(rule: &'static str, subject: Option<&Subject>, detail: impl ToString) -> Self {
        Self { rule, detail: detail.to_string(), subject: subject.cloned(), at_ms: elapsed_ms() }
    }

    pub fn by(call: &Call, rule: &'static str, detail: impl fmt::Display) -> Self {
        Self {
            at_ms: call.time.start,
            ..Self::new(rule, Some(&call.subject), format!("{detail}\n{:>6} {call}", call.time.start))
        }
    }
}

impl History {
    /// Adds a region's.
    pub fn absorb(&mut self, name: &str, other: Self) {
        self.calls.extend(other.calls);
        self.calls.sort_by_key(|call| call.time.start);
        self.notes.extend(other.notes.into_iter().map(|(at_ms, note)| (at_ms, format!("{name}: {note}"))));
        self.panic = self.panic.take().or(other.panic);
    }

    /// The faults, and the last calls on the subject before the violation.
    pub fn leading_to(&self, Violation { subject, at_ms, .. }: &Violation) -> String {
        let calls =
            self.calls.iter().filter(|call| Some(&call.subject) == subject.as_ref() && call.time.start <= *at_ms);
        let (writes, reads): (Vec<_>, Vec<_>) =
            calls.partition(|call| matches!(call.deed, Deed::Click { .. } | Deed::WriteItem(_)));
        let shown = writes.iter().rev().take(LINES_SHOWN / 3 * 2).chain(reads.iter().rev().take(LINES_SHOWN / 3));
        let mut lines =
            Vec::from_iter(self.notes.iter().cloned().chain(shown.map(|call| (call.time.start, call.to_string()))));
        lines.sort_by_key(|(at_ms, _)| *at_ms);
        lines.iter().map(|(at_ms, line)| format!("{at_ms:>6} {line}\n")).collect()
    }
}

#[derive(Default)]
pub struct Recorder(Mutex<History>);

impl Recorder {
    pub fn note(&self, event: impl Into<String>) {
        self.0.lock().notes.push((elapsed_ms(), event.into()));
    }

    pub fn note_panic(&self, message: String) {
        self.0.lock().panic = Some(message);
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut History) -> T) -> T {
        change(&mut self.0.lock())
    }

    pub fn take(&self) -> History {
        self.change(std::mem::take)
    }
}
