//! Spares a large subject the scan of its rows until enough of it has changed, so that a run's cost follows the
//! changes and not the history. Until then only its tallies are compared, which any lost like moves.

use seawall_shared::ids::Subject;
use seawall_shared::lanes::{Lane, subject_hash};
use serde::{Deserialize, Serialize};

use super::Reconciler;
use crate::ledger::{Purpose, StoredCounts, Sum};
use crate::live::Head;
use crate::model::Tally;
use crate::support::StoreResult;

const LARGE_LIKES: i64 = 10_000;
/// A scan reads at most this many rows for each change since the last.
const ROWS_PER_CHANGE: u64 = 20;
/// They are stored with the run's report. A subject that has dropped out is scanned when it next changes.
const MOST_REMEMBERED: usize = 1_000;

/// For each large subject, its hash and the likes and revision that it had at its last scan. The latest is last.
#[derive(Default, Serialize, Deserialize)]
pub struct Scans(Vec<(u64, i64, u64)>);

impl Scans {
    /// Returns the subjects to scan, and notes that they have been.
    pub async fn choose(&mut self, parts: &Reconciler, subjects: &[Subject]) -> StoreResult<Vec<Subject>> {
        let stored = parts.ledger.counts(Purpose::Scan, &Vec::from_iter(subjects)).await?;
        let mut chosen = Vec::new();
        for subject in subjects {
            let large = stored.get(subject).filter(|counts| counts.sum.likes >= LARGE_LIKES);
            if let Some(counts) = large {
                let hash = subject_hash(subject);
                if !self.is_due(hash, counts.sum) && !tallies_differ(parts, subject, counts).await? {
                    continue;
                }
                self.note(hash, counts.sum);
            }
            chosen.push(subject.clone());
        }
        Ok(chosen)
    }

    fn is_due(&self, hash: u64, now: Sum) -> bool {
        self.0.iter().find(|(scanned, ..)| *scanned == hash).is_none_or(|(_, likes, revision)| {
            let changes = now.likes.abs_diff(*likes).max(now.revision.abs_diff(*revision));
            changes.saturating_mul(ROWS_PER_CHANGE) >= now.likes.unsigned_abs()
        })
    }

    fn note(&mut self, hash: u64, now: Sum) {
        self.0.retain(|(scanned, ..)| *scanned != hash);
        self.0.push((hash, now.likes, now.revision));
        self.0.drain(..self.0.len().saturating_sub(MOST_REMEMBERED));
    }
}

/// Whether a slice's head differs from its tally in the Ledger, and stays as it is while all that was in flight lands.
async fn tallies_differ(parts: &Reconciler, subject: &Subject, stored: &StoredCounts) -> StoreResult<bool> {
    let before = differing_heads(parts, subject, stored).await?;
    if before.is_empty() {
        return Ok(false);
    }
    parts.settle().await?;
    let stored = parts.ledger.counts(Purpose::Scan, &[subject]).await?.remove(subject).unwrap_or_default();
    Ok(differing_heads(parts, subject, &stored).await?.iter().any(|head| before.contains(head)))
}

async fn differing_heads(
    parts: &Reconciler,
    subject: &Subject,
    stored: &StoredCounts,
) -> StoreResult<Vec<(Lane, Tally)>> {
    let (slices, mut differing) = (Vec::from_iter(parts.live.lanes().all().map(|lane| (subject, lane))), Vec::new());
    for (&(_, lane), head) in slices.iter().zip(parts.live.heads(&slices).await) {
        let in_ledger = stored.slices.iter().find(|(its_lane, _)| *its_lane == lane).map(|(_, tally)| tally.clone());
        if let (Head::Loaded(tally), _) = head?
            && tally != in_ledger.unwrap_or_default()
        {
            differing.push((lane, tally));
        }
    }
    Ok(differing)
}
