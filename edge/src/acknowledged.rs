//! The subjects on which this isolate has acknowledged clicks, so that the counts that it serves include them.
//!
//! An origin's count includes the clicks that it had acknowledged when the call left, and those in the call itself.
//! So a batch's reply brings a count with all of them, unless another batch was acknowledged while it was away.

use std::cell::{Cell, RefCell};
use std::num::NonZeroUsize;

use foldhash::fast::FixedState;
use lru::LruCache;
use seawall_shared::bodies::Count;
use seawall_shared::freshness::COUNT;
use seawall_shared::ids::Subject;

/// More than an isolate can take likes for while a count stays fresh.
const MOST_SUBJECTS: NonZeroUsize = NonZeroUsize::new(16_384).unwrap();

/// Orders calls and acknowledgements, which the clock is too coarse for.
pub type Turn = u64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dated {
    pub count: Count,
    /// When its age was 0, by the edge's clock.
    pub born_ms: u64,
}

/// The last acknowledgement on a subject.
#[derive(Clone)]
pub struct Latest {
    pub turn: Turn,
    /// A count born after this includes every click, wherever it comes from.
    pub at_ms: u64,
    pub best: Option<Dated>,
    /// Whether `best` includes every click.
    pub is_complete: bool,
}

pub struct Acknowledged {
    subjects: RefCell<LruCache<Subject, Latest, FixedState>>,
    turn: Cell<Turn>,
}

impl Acknowledged {
    pub fn new(seed: u64) -> Self {
        let subjects = LruCache::with_hasher(MOST_SUBJECTS, FixedState::with_seed(seed));
        Self { subjects: RefCell::new(subjects), turn: Cell::new(0) }
    }

    /// To be read before a call leaves.
    pub fn turn(&self) -> Turn {
        self.turn.get()
    }

    pub fn latest(&self, subject: &Subject) -> Option<Latest> {
        self.subjects.borrow().peek(subject).cloned()
    }

    /// A batch that left at the turn `left` has been answered, perhaps with a count.
    pub fn note_clicks(&self, subject: &Subject, left: Turn, count: Option<Dated>, at_ms: u64) {
        let (before, turn) = (self.latest(subject), self.turn() + 1);
        let is_complete = count.is_some() && before.as_ref().is_none_or(|before| before.turn <= left);
        let best = count.or(before.and_then(|before| before.best));
        self.turn.set(turn);
        self.subjects.borrow_mut().put(subject.clone(), Latest { turn, at_ms, best, is_complete });
    }

    /// A complete count stays until it is due for a refresh, since a load may have reached another origin.
    pub fn note_load(&self, subject: &Subject, left: Turn, count: Dated, now_ms: u64) {
        let is_young = |best: &Dated| now_ms < best.born_ms + COUNT.edge_refresh_ms;
        if let Some(latest) = self.subjects.borrow_mut().peek_mut(subject)
            && latest.turn <= left
            && !(latest.is_complete && latest.best.as_ref().is_some_and(is_young))
        {
            (latest.best, latest.is_complete) = (Some(count), true);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_complete_only_if_its_call_left_after_every_other_acknowledgement() {
        let (acknowledged, post) = (Acknowledged::new(0), Subject::parse("posts", "a").unwrap());
        let dated = |count| Dated { count: Count { count, ..Count::default() }, born_ms: 0 };
        let complete = || acknowledged.latest(&post).filter(|it| it.is_complete).and_then(|it| it.best);
        acknowledged.note_clicks(&post, 0, Some(dated(1)), 0);
        assert_eq!(complete(), Some(dated(1)));
        acknowledged.note_clicks(&post, 0, Some(dated(1)), 0);
        acknowledged.note_load(&post, 1, dated(1), 0);
        assert_eq!(complete(), None);
        acknowledged.note_load(&post, 2, dated(2), 0);
        acknowledged.note_load(&post, 2, dated(0), 0);
        assert_eq!(complete(), Some(dated(2)));
        acknowledged.note_load(&post, 2, dated(5), COUNT.edge_refresh_ms);
        assert_eq!(complete(), Some(dated(5)));
        acknowledged.note_clicks(&post, 2, None, 0);
        assert_eq!(complete(), None);
    }
}
