//! Reading all likes or totals from MySQL, in pages along the primary key. No transaction stays open, so a slow
//! reader costs the database nothing, and a row that stands throughout comes exactly once.

use std::io::Write;

use seawall_shared::ids::{Subject, User};
use seawall_shared::keys::Lane;

use super::Output;
use crate::likes::tables::{after_member, after_subject};
use crate::stores::StoreResult;
use crate::stores::mysql::{Database, Purpose, Row, Sql, sql};

const ROWS_PER_PAGE: usize = 5_000;

#[derive(Clone, Copy)]
pub enum Content {
    Likes,
    Totals,
}

pub async fn expected_rows(database: &Database, content: Content) -> StoreResult<u64> {
    let count = match content {
        Content::Likes => sql!("SELECT COALESCE(SUM(likes),0) FROM subjects"),
        Content::Totals => sql!("SELECT COUNT(*) FROM subjects WHERE base>0"),
    };
    Ok(database.query(Purpose::Scan, &count, |mut row| row.count()).await?.into_iter().sum())
}

/// `progress` is told how many more rows have been written.
pub async fn export(
    database: &Database,
    content: Content,
    output: &mut Output<impl Write>,
    progress: &dyn Fn(u64),
) -> anyhow::Result<()> {
    let mut after = Some(sql!("TRUE"));
    while let Some(condition) = after {
        let rows;
        (rows, after) = match content {
            Content::Likes => page_of_likes(database, &condition, output).await?,
            Content::Totals => page_of_totals(database, &condition, output).await?,
        };
        progress(rows as u64);
    }
    Ok(())
}

/// How many rows a page had, and the condition for the next.
type Page = (usize, Option<Sql>);

async fn page_of_likes(database: &Database, after: &Sql, output: &mut Output<impl Write>) -> anyhow::Result<Page> {
    let select = sql! {
        "SELECT ns,id,lane,visitor,user,liked_at FROM likes FORCE INDEX (PRIMARY) WHERE liked=1 AND (", after,
        ") ORDER BY ns,id,lane,visitor,user LIMIT ", ROWS_PER_PAGE,
    };
    let read = |mut row: Row| Ok((row.subject()?, row.take::<Lane>()?, row.user()?, row.take::<u64>()?));
    let likes = database.query(Purpose::Scan, &select, read).await?;
    for (subject, _, user, at_us) in &likes {
        output.like(subject, user, *at_us)?;
    }
    Ok((likes.len(), likes.get(ROWS_PER_PAGE - 1).map(|(subject, lane, user, _)| after_like(subject, *lane, user))))
}

async fn page_of_totals(database: &Database, after: &Sql, output: &mut Output<impl Write>) -> anyhow::Result<Page> {
    let select = sql! {
        "SELECT ns,id,base FROM subjects FORCE INDEX (PRIMARY) WHERE base>0 AND (", after,
        ") ORDER BY ns,id LIMIT ", ROWS_PER_PAGE,
    };
    let totals = database.query(Purpose::Scan, &select, |mut row| Ok((row.subject()?, row.count()?))).await?;
    for (subject, count) in &totals {
        output.total(subject, *count)?;
    }
    Ok((totals.len(), totals.get(ROWS_PER_PAGE - 1).map(|(subject, _)| after_subject(subject))))
}

fn after_like(subject: &Subject, lane: Lane, user: &User) -> Sql {
    let mut sql = after_subject(subject);
    sql.push(" OR ").is_subject(subject).push(" AND ").push(&after_member(lane, user));
    sql
}
