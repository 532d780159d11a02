//! A walk over the subjects that the LiveTier has used since a time, in any lane.

use seawall_shared::ids::Subject;
use seawall_shared::lanes::{Lane, subject_hash};

use crate::live::LiveUpkeep;
use crate::support::StoreResult;
use crate::support::hash::HashSet;

/// A subject is resident in many lanes. Beyond this many, one may come more than once.
const MOST_REMEMBERED: usize = 1 << 20;

pub struct Residents<'a> {
    live: &'a dyn LiveUpkeep,
    since_ms: u64,
    lane: Lane,
    cursor: u64,
    seen: HashSet<u64>,
}

impl<'a> Residents<'a> {
    pub fn new(live: &'a dyn LiveUpkeep, since_ms: u64) -> Self {
        Self { live, since_ms, lane: 0, cursor: 0, seen: HashSet::default() }
    }

    /// `None` after the last.
    pub async fn next_page(&mut self) -> StoreResult<Option<Vec<Subject>>> {
        while self.lane < self.live.lanes().count() {
            let (mut subjects, next) = self.live.residents(self.lane, self.since_ms, self.cursor).await?;
            self.cursor = next.unwrap_or(0);
            self.lane += Lane::from(next.is_none());
            if self.seen.len() >= MOST_REMEMBERED {
                self.seen.clear();
            }
            subjects.retain(|subject| self.seen.insert(subject_hash(subject)));
            if !subjects.is_empty() {
                return Ok(Some(subjects));
            }
        }
        Ok(None)
    }
}
