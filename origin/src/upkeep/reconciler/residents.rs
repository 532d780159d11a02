//! The subjects that only the LiveTier knows to have changed. A like that never reached the Ledger leaves no mark
//! there, so the Ledger's list of changed subjects would miss the very drift that matters most.

use foldhash::HashSet;
use seawall_shared::ids::Subject;
use seawall_shared::lanes::{Lane, subject_hash};

use crate::ledger::{CountTables, Purpose, StoredCounts};
use crate::live::LiveUpkeep;
use crate::support::StoreResult;

/// A subject is resident in many lanes. Beyond this many, one may be checked more than once.
const MOST_REMEMBERED: usize = 1 << 20;

/// A walk over every lane's resident set.
pub struct Residents<'a> {
    ledger: &'a dyn CountTables,
    live: &'a dyn LiveUpkeep,
    /// The Ledger's subjects that changed since then, or else all of them, have been covered already.
    since_us: Option<u64>,
    lane: Lane,
    cursor: u64,
    seen: HashSet<u64>,
}

impl<'a> Residents<'a> {
    pub fn new(ledger: &'a dyn CountTables, live: &'a dyn LiveUpkeep, since_us: Option<u64>) -> Self {
        Self { ledger, live, since_us, lane: 0, cursor: 0, seen: HashSet::default() }
    }

    /// A page may be empty. `None` after the last.
    pub async fn next_page(&mut self) -> StoreResult<Option<Vec<Subject>>> {
        if self.lane == self.live.lanes().count() {
            return Ok(None);
        }
        let (mut subjects, next) =
            self.live.residents(self.lane, self.since_us.unwrap_or(0) / 1_000, self.cursor).await?;
        self.cursor = next.unwrap_or(0);
        self.lane += Lane::from(next.is_none());

        if self.seen.len() >= MOST_REMEMBERED {
            self.seen.clear();
        }
        subjects.retain(|subject| self.seen.insert(subject_hash(subject)));
        if !subjects.is_empty() {
            let stored = self.ledger.counts(Purpose::Scan, &subjects.iter().collect::<Vec<_>>()).await?;
            let is_covered = |counts: &StoredCounts| counts.rolled_up.map(|sum| sum.at_us) >= self.since_us;
            subjects.retain(|subject| !stored.get(subject).is_some_and(is_covered));
        }
        Ok(Some(subjects))
    }
}
