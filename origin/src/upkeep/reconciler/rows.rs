//! Within the Ledger: each slice's tally against its rows, and each subject's sum against its slices.

use seawall_shared::ids::Subject;

use crate::counts::RollUp;
use crate::ledger::{CountTables, Purpose, StoredCounts, Sum};
use crate::support::StoreResult;

/// Only those of the subjects that are `scanned` have their rows counted. Returns how many rows were wrong.
pub async fn check(
    ledger: &dyn CountTables,
    roll_up: &RollUp,
    subjects: &[Subject],
    scanned: &[Subject],
    dry_run: bool,
) -> StoreResult<u64> {
    let slices = ledger.census(scanned).await?.miscounted();
    for slice @ (subject, lane) in &slices {
        tracing::warn!(%subject.ns, %subject.id, lane, "a count row differs from its likes");
        if !dry_run {
            ledger.recount(slice).await?;
        }
    }

    let subjects: Vec<_> = subjects.iter().collect();
    let mut counts = ledger.counts(Purpose::Scan, &subjects).await?;
    counts.retain(|_, counts| rolled_up(counts) != counts.sum);
    if counts.values().any(|counts| rolled_up(counts).revision < counts.sum.revision) {
        // A sum trails its slices. It is wrong only if it stays behind once the roll-up has caught up.
        roll_up.catch_up().await?;
        let later = ledger.counts(Purpose::Scan, &subjects).await?;
        counts.retain(|subject, counts| {
            let is_through = |later: &StoredCounts| rolled_up(later).revision >= counts.sum.revision;
            rolled_up(counts).revision >= counts.sum.revision || !later.get(subject).is_some_and(is_through)
        });
    }
    for (subject, counts) in counts.iter().filter(|_| !dry_run) {
        ledger.store_sums(&[(subject, counts.sum)], rolled_up(counts).revision > counts.sum.revision).await?;
    }
    // A sum that is off because of a wrong slice is the same fault.
    counts.retain(|subject, _| !slices.iter().any(|(wrong, _)| wrong == subject));
    Ok((slices.len() + counts.len()) as u64)
}

fn rolled_up(counts: &StoredCounts) -> Sum {
    counts.rolled_up.map(|rolled_up| rolled_up.sum).unwrap_or_default()
}
