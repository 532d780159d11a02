//! The `repairs` table.

use std::time::Duration;

use seawall_shared::ids::{Namespace, Subject};
use seawall_shared::keys::Lane;
use serde::{Deserialize, Serialize};

use crate::likes::LaneChanges;
use crate::stores::mysql::{Database, Purpose, Sql, sql};
use crate::stores::{StoreError, StoreResult, format};
use crate::support::{clock, grouped};

/// Keeps a row, and so one round of replaying, small.
const WEIGHT_PER_ROW: usize = 500;

/// A stored format: variants are only ever added, at the end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Repair {
    /// Merge these registers, and recompute the subject's total.
    Likes(LaneChanges),
    Total(Subject),
    Item(Subject),
    /// Drop the lane's share of a namespace's items.
    Flush(Namespace),
}

/// Appends the statement that records these repairs, packed into few rows, to fall due after `delay`.
pub fn record(sql: &mut Sql, delay: Duration, repairs: impl IntoIterator<Item = (Lane, Repair)>) {
    let mut rows: Vec<(Lane, usize, Vec<u8>)> = Vec::new();
    for (lane, repairs) in grouped(repairs) {
        for repair in repairs {
            let weight = if let Repair::Likes(group) = &repair { group.changes.len() + 4 } else { 4 };
            match rows.last_mut() {
                Some((last, held, body)) if *last == lane && *held + weight <= WEIGHT_PER_ROW => {
                    *held += weight;
                    body.extend(format::encode(&repair));
                }
                _ => rows.push((lane, weight, format::encode(&repair))),
            }
        }
    }
    if !rows.is_empty() {
        let due_at = sql!("NOW(6) + INTERVAL ", clock::millis(delay) * 1_000, " MICROSECOND");
        sql.push("INSERT INTO repairs (lane,due_at,body) VALUES ");
        sql.list(",", &rows, |sql, (lane, _, body)| sql.push(&sql!("(", *lane, ",", &due_at, ",", &body[..], ")")));
        sql.push(";");
    }
}

pub fn record_likes<'a>(sql: &mut Sql, groups: impl IntoIterator<Item = &'a LaneChanges>) {
    let parts = groups.into_iter().flat_map(|group| group.parts(WEIGHT_PER_ROW));
    record(sql, Duration::ZERO, parts.map(|part| (part.lane, Repair::Likes(part))));
}

/// Records these by themselves, to be replayed at once. With none, MySQL is not asked.
pub async fn record_now(database: &Database, repairs: Vec<(Lane, Repair)>) -> StoreResult<()> {
    if repairs.is_empty() {
        return Ok(());
    }
    let mut sql = Sql::default();
    record(&mut sql, Duration::ZERO, repairs);
    database.execute(Purpose::Background, &sql).await
}

/// How many rows are waiting, and the age of the oldest in milliseconds.
pub async fn pending(database: &Database) -> StoreResult<(u64, u64)> {
    let sql =
        sql!("SELECT COUNT(*), COALESCE(TIMESTAMPDIFF(MICROSECOND, MIN(due_at), NOW(6)) DIV 1000, 0) FROM repairs");
    let rows = database.query(Purpose::Background, &sql, |mut row| Ok((row.count()?, row.count()?))).await?;
    Ok(rows.first().copied().unwrap_or_default())
}

/// Waits until every repair that is due by now has been replayed.
pub async fn replayed(database: &Database, patience: Duration) -> StoreResult<()> {
    let numbers =
        |sql: Sql| async move { database.query(Purpose::Background, &sql, |mut row| row.take::<u64>()).await };
    let wait = async {
        let last = numbers(sql!("SELECT COALESCE(MAX(number), 0) FROM repairs")).await?.pop().unwrap_or(0);
        while !numbers(sql!("SELECT 1 FROM repairs WHERE due_at <= NOW(6) AND number <= ", last, " LIMIT 1"))
            .await?
            .is_empty()
        {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    };
    tokio::time::timeout(patience, wait).await.unwrap_or(Err(StoreError::TimedOut("the replaying of repairs")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_pinned() {
        let subject = Subject::parse("n", "a").unwrap();
        let likes = LaneChanges { subject: subject.clone(), lane: 3, changes: vec![] };
        let repairs = [
            Repair::Likes(likes),
            Repair::Total(subject.clone()),
            Repair::Item(subject.clone()),
            Repair::Flush(subject.ns),
        ];
        let body = b"\x01\x00\x01n\x01a\x03\x00\x01\x01\x01n\x01a\x01\x02\x01n\x01a\x01\x03\x01n";
        assert_eq!(repairs.iter().flat_map(format::encode).collect::<Vec<_>>(), body);
        assert_eq!(format::decode_all::<Repair>(body).unwrap(), repairs);
    }
}
