//! Within the Ledger: each slice's tally against its rows, and each subject's sum against its slices.

use seawall_shared::ids::Subject;

use crate::counts::RollUp;
use crate::ledger::{Ledger, Sum};
use crate::support::StoreResult;

/// Only those of the subjects that are `scanned` have their rows counted. Returns how many rows were wrong.
pub async fn check(
    ledger: &dyn Ledger,
    roll_up: &RollUp,
    subjects: &[Subject],
    scanned: &[Subject],
    dry_run: bool,
) -> StoreResult<u64> {
    let slices = ledger.census(scanned).await?.miscounted();
    for (subject, lane) in &slices {
        tracing::warn!(%subject.ns, %subject.id, lane, "a count row differs from its likes");
        if !dry_run {
            ledger.recount(*lane, std::slice::from_ref(subject)).await?;
        }
    }

    let subjects: Vec<_> = subjects.iter().collect();
    let rolled_up = async || {
        let sums = ledger.rolled_up(&subjects).await?;
        StoreResult::Ok(move |subject: &Subject| Some(sums.get(subject)?.sum))
    };
    let (before, mut wrong) = (rolled_up().await?, roll_up.summarise(&subjects).await?.each);
    wrong.retain(|(subject, summary)| before(subject).unwrap_or_default() != summary.sum);
    let is_behind = |stored: Option<Sum>, sum: Sum| stored.unwrap_or_default().revision < sum.revision;
    if wrong.iter().any(|(subject, summary)| is_behind(before(subject), summary.sum)) {
        // A sum trails its slices. It is wrong only if it stays behind once the roll-up has caught up.
        roll_up.catch_up().await?;
        let later = rolled_up().await?;
        wrong.retain(|(subject, it)| !is_behind(before(subject), it.sum) || is_behind(later(subject), it.sum));
    }
    for entry @ (subject, summary) in wrong.iter().filter(|_| !dry_run) {
        let is_ahead = before(subject).is_some_and(|stored| stored.revision > summary.sum.revision);
        ledger.store_sums(std::slice::from_ref(entry), is_ahead).await?;
    }
    // A sum that is off because of a wrong slice is the same fault.
    wrong.retain(|(subject, _)| !slices.iter().any(|(miscounted, _)| miscounted == *subject));
    Ok((slices.len() + wrong.len()) as u64)
}
