//! The tables `changes` and `change_heads`.

use std::ops::Range;

use async_trait::async_trait;
use rusqlite::Connection;
use seawall_shared::lanes::Lane;

use super::client::{Now, Row, Sql, sql};
use super::{Sqlite, file};
use crate::ledger::{Heads, LogRow, LogTables, Purpose, StoredLogRow, WRITES_PER_ROW};
use crate::support::{StoreResult, clock};

#[async_trait]
impl LogTables for Sqlite {
    async fn append(&self, rows: &[LogRow]) -> StoreResult<()> {
        self.execute(Purpose::Background, rows.iter().flat_map(append).collect()).await
    }

    async fn log_heads(&self) -> StoreResult<Heads> {
        let read = |connection: &Connection| {
            let (now_us, settings) = (clock::machine_us(), file::settings(connection)?);
            Ok(Heads {
                now_us,
                settings,
                numbers: sql!("SELECT lane,number FROM change_heads").rows(connection, pair)?,
            })
        };
        self.read(Purpose::Background, read).await
    }

    async fn log_starts(&self, since_us: u64) -> StoreResult<Vec<(Lane, u64)>> {
        let select = sql! {
            "SELECT lane, COALESCE(
               old.last, (SELECT number-size FROM changes WHERE lane=head.lane ORDER BY number LIMIT 1), head.number
             ) FROM change_heads AS head LEFT JOIN (
               SELECT lane, MAX(number) AS last FROM changes INDEXED BY changes_by_time WHERE committed_at<? GROUP BY lane
             ) AS old USING (lane)",
            since_us,
        };
        self.query(Purpose::Background, vec![select], pair).await
    }

    async fn log_rows(&self, stretches: &[(Lane, Range<u64>)]) -> StoreResult<Vec<StoredLogRow>> {
        let selects = stretches.iter().map(|&(lane, Range { start, end })| {
            sql! {
                "SELECT lane,size,records,number,committed_at FROM changes
                 WHERE lane=?1 AND number>?2 AND number<?3+?4 AND number<?3+size",
                lane, start, end, WRITES_PER_ROW,
            }
        });
        let read = |row: &mut Row| {
            let stored = LogRow { lane: row.take()?, size: row.take()?, records: row.take()? };
            Ok(StoredLogRow { row: stored, number: row.take()?, committed_us: row.take()? })
        };
        self.query(Purpose::Background, selects.collect(), read).await
    }

    async fn trim_log(&self, before_us: u64, limit: usize) -> StoreResult<usize> {
        let delete = sql! {
            "DELETE FROM changes WHERE rowid IN (SELECT rowid FROM changes WHERE committed_at<? ORDER BY committed_at LIMIT ?)",
            before_us, limit,
        };
        self.write(Purpose::Background, move |connection| delete.run(connection)).await
    }
}

pub fn append(LogRow { lane, size, records }: &LogRow) -> [Sql; 2] {
    [
        sql!("INSERT INTO change_heads VALUES (?,?) ON CONFLICT DO UPDATE SET number=number+?2", *lane, *size),
        sql!(
            "INSERT INTO changes SELECT lane,number,?,?,? FROM change_heads WHERE lane=?",
            *size,
            Now,
            &records[..],
            *lane
        ),
    ]
}

fn pair(row: &mut Row) -> StoreResult<(Lane, u64)> {
    Ok((row.take()?, row.take()?))
}
