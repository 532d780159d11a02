//! Reading all likes or totals from the Ledger, in pages along the primary key. No transaction stays open, so a slow
//! reader costs the database nothing, and a row that stands throughout comes exactly once.

use std::io::Write;

use super::Output;
use crate::ledger::{Chosen, CountTables, Ledger};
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
    content: Content,
    output: &mut Output<impl Write>,
    progress: &dyn Fn(u64),
) -> anyhow::Result<()> {
    let (mut last_like, mut last_subject) = (None, None);
    loop {
        let rows = match content {
            Content::Likes => {
                let likes = ledger.likes(None, last_like.as_ref(), ROWS_PER_PAGE).await?;
                likes.iter().try_for_each(|like| output.like(&like.subject, &like.user, like.at_us))?;
                last_like = likes.last().cloned();
                likes.len()
            }
            Content::Totals => {
                let totals = ledger.subjects(Chosen::WithBase, last_subject.as_ref(), ROWS_PER_PAGE).await?;
                totals.iter().try_for_each(|(subject, base)| output.total(subject, *base))?;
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
