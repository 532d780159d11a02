//! The tables `changes` and `change_heads`.

use std::collections::BTreeMap;
use std::ops::Range;

use async_trait::async_trait;
use seawall_shared::lanes::Lane;

use super::client::{Dialect, Lookup, Row, Sql, sql};
use super::{Mysql, datetime, micros_of};
use crate::ledger::{Heads, LogRow, LogTables, Purpose, Settings, StoredLogRow, WRITES_PER_ROW};
use crate::support::StoreResult;

#[async_trait]
impl LogTables for Mysql {
    async fn append(&self, rows: &[LogRow]) -> StoreResult<()> {
        self.pool.transact(Purpose::Background, &append(self.pool.dialect(), rows)).await
    }

    async fn log_heads(&self) -> StoreResult<Heads> {
        let select = sql! {
            "SELECT NULL,NULL,", &micros_of("NOW(6)"), "; SELECT NULL,name,value FROM settings;",
            "SELECT lane,NULL,number FROM change_heads",
        };
        let mut heads = Heads { now_us: 0, settings: Settings::default(), numbers: Vec::new() };
        let read = self.pool.query(Purpose::Background, &select, |mut row| {
            match (row.take()?, row.take()?, row.take()?) {
                (Some(lane), _, number) => heads.numbers.push((lane, number)),
                (_, Some(name), value) => _ = heads.settings.0.insert(name, value),
                (None, None, now_us) => heads.now_us = now_us,
            }
            Ok(())
        });
        read.await?;
        Ok(heads)
    }

    async fn log_starts(&self, since_us: u64) -> StoreResult<Vec<(Lane, u64)>> {
        // For a lane that comes twice, the later row counts.
        let select = sql! {
            "SELECT lane,number FROM change_heads;",
            "SELECT changes.lane,number-size FROM (SELECT lane,MIN(number) AS first FROM changes GROUP BY lane) AS kept",
            " JOIN changes ON changes.lane=kept.lane AND number=kept.first;",
            "SELECT lane,MAX(number) FROM changes FORCE INDEX (by_time) WHERE committed_at<", &datetime(since_us),
            " GROUP BY lane",
        };
        let starts = self.pool.query(Purpose::Background, &select, |mut row| Ok((row.take()?, row.take()?))).await?;
        Ok(BTreeMap::from_iter(starts).into_iter().collect())
    }

    async fn log_rows(&self, stretches: &[(Lane, Range<u64>)]) -> StoreResult<Vec<StoredLogRow>> {
        let conditions = stretches.iter().map(|&(lane, Range { start, end })| {
            sql!(
                "lane=",
                lane,
                " AND number>",
                start,
                " AND number<",
                end + WRITES_PER_ROW as u64,
                " AND number<",
                end,
                "+size"
            )
        });
        let select = sql! {
            "SELECT lane,size,records,number,", &micros_of("committed_at"), " FROM changes FORCE INDEX (PRIMARY) WHERE ",
        };
        let read = |mut row: Row| {
            let stored = LogRow { lane: row.take()?, size: row.take()?, records: row.take()? };
            Ok(StoredLogRow { row: stored, number: row.take()?, committed_us: row.take()? })
        };
        self.pool.query(Purpose::Background, Sql::default().for_any(&select, &Vec::from_iter(conditions)), read).await
    }

    async fn trim_log(&self, before_us: u64, limit: usize) -> StoreResult<usize> {
        let select = sql! {
            "SELECT lane,number FROM changes FORCE INDEX (by_time) WHERE committed_at<", &datetime(before_us),
            " ORDER BY committed_at LIMIT ", limit,
        };
        let key = |mut row: Row| Ok(sql!(row.take::<Lane>()?, ",", row.take::<u64>()?));
        let keys = self.pool.query(Purpose::Background, &select, key).await?;
        let delete = self.pool.dialect().delete_by_key(Lookup::new("changes", "lane,number"), &keys);
        self.pool.execute(Purpose::Background, &delete).await.map(|()| keys.len())
    }
}

/// It goes last in a transaction, in one round trip with the commit. So the heads are held briefly, and not for as long as
/// an origin is frozen.
pub fn append(dialect: Dialect, rows: &[LogRow]) -> Sql {
    let (mut added, mut sql) = (BTreeMap::<Lane, u64>::new(), Sql::default());
    rows.iter().for_each(|row| *added.entry(row.lane).or_default() += row.size);
    sql.insert(
        "INSERT INTO change_heads (lane,number)",
        &added,
        |sql, (lane, size)| sql.push(*lane).push(",").push(*size),
        &dialect.or_update("number=change_heads.number+new.number"),
    );
    for LogRow { lane, size, records } in rows {
        let later = added.entry(*lane).or_default();
        *later -= size;
        sql.push("INSERT INTO changes (lane,number,size,committed_at,records) SELECT lane,number-").push(*later);
        sql.push(",").push(*size).push(",NOW(6),").push(&records[..]);
        sql.push(" FROM change_heads WHERE lane=").push(*lane).push(";");
    }
    sql
}
