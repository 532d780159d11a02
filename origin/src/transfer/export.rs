//! Reading all likes or totals from the Ledger, in pages along the primary key. No transaction stays open, so a slow
//! reader costs the database nothing, and a row that stands throughout comes exactly once.

use std::io::Write;

use seawall_shared::ids::Subject;

use super::Output;
use crate::facts::Aliases;
use crate::ledger::{Chosen, CountTables, Ledger, LikeRow, Purpose};
use crate::support::StoreResult;

const ROWS_PER_PAGE: usize = 5_000;

#[derive(Clone, Copy)]
pub enum Content {
    Likes,
    Totals,
}

pub async fn expected_rows(ledger: &dyn CountTables, content: Content) -> StoreResult<u64> {
    Ok(match content {
        Content::Likes => ledger.size(Chosen::All).await?.1,
        Content::Totals => ledger.size(Chosen::WithBase).await?.0,
    })
}

/// `progress` is told how many more rows have been written.
pub async fn export(
    ledger: &dyn Ledger,
    aliases: &Aliases,
    content: Content,
    output: &mut Output<impl Write>,
    progress: &dyn Fn(u64),
) -> anyhow::Result<()> {
    let (mut last_like, mut last_subject) = (None, None);
    loop {
        let rows = match content {
            Content::Likes => {
                let likes = ledger.likes(None, last_like.as_ref(), ROWS_PER_PAGE).await?;
                for LikeRow { subject, user, at_us, value, .. } in &likes {
                    output.like(aliases.resolve(subject), user, *at_us, *value)?;
                }
                last_like = likes.last().cloned();
                likes.len()
            }
            Content::Totals => {
                let totals = ledger.subjects(Chosen::WithBase, last_subject.as_ref(), ROWS_PER_PAGE).await?;
                for (subject, base) in &totals {
                    if let Some(base) = with_aliases(ledger, aliases, subject, *base).await? {
                        output.total(aliases.resolve(subject), base)?;
                    }
                }
                last_subject = totals.last().map(|(subject, _)| subject.clone());
                totals.len()
            }
        };
        progress(rows as u64);
        if rows < ROWS_PER_PAGE {
            return Ok(());
        }
    }
}

/// A file has no aliases, so a subject and its aliases get one total. It is written in place of the first that has a base.
async fn with_aliases(
    ledger: &dyn Ledger,
    aliases: &Aliases,
    subject: &Subject,
    base: u64,
) -> StoreResult<Option<u64>> {
    let target = aliases.resolve(subject);
    if aliases.sources_of(target).is_empty() {
        return Ok(Some(base));
    }
    let mut stored =
        ledger.counts(Purpose::Scan, &Vec::from_iter(aliases.sources_of(target).iter().chain([target]))).await?;
    stored.retain(|_, counts| counts.base > 0);
    Ok((stored.keys().min() == Some(subject)).then(|| stored.values().map(|counts| counts.base).sum()))
}
