//! The tables of the queues.

use std::iter::repeat;

use async_trait::async_trait;
use seawall_shared::lanes::Lane;

use super::Mysql;
use super::client::{Lookup, Row, Sql, sql};
use crate::ledger::{Entry, Purpose, Queue, QueueTables, Queued, Repairs, next_number};
use crate::support::{StoreResult, clock};

#[async_trait]
impl QueueTables for Mysql {
    async fn record_repairs(&self, purpose: Purpose, repairs: Repairs) -> StoreResult<()> {
        self.pool.execute(purpose, &insert_repairs(&repairs)).await
    }

    async fn enqueue(&self, queue: Queue, entries: &[Entry]) -> StoreResult<()> {
        self.pool.transact(Purpose::Background, &insert(queue, entries, 0, None)).await
    }

    async fn lateness(&self, queue: Queue) -> StoreResult<Vec<(Lane, i64)>> {
        let select = sql! {
            "SELECT lane, TIMESTAMPDIFF(MICROSECOND, MIN(due_at), NOW(6)) DIV 1000 FROM ", queue.table(),
            " GROUP BY lane",
        };
        self.pool.query(Purpose::Background, &select, |mut row| Ok((row.take()?, row.take()?))).await
    }

    async fn length(&self, queue: Queue) -> StoreResult<u64> {
        self.number(Purpose::Background, &sql!("SELECT COUNT(*) FROM ", queue.table())).await
    }

    async fn due(&self, queue: Queue, lanes: &[Lane], rows_each: usize) -> StoreResult<Vec<Queued>> {
        let mut select = Sql::default();
        select.list(" UNION ALL ", lanes, |sql, lane| {
            sql.push(&sql! {
                "(SELECT lane,number,records FROM ", queue.table(), " WHERE due_at <= NOW(6) AND lane=", *lane,
                " ORDER BY due_at LIMIT ", rows_each, ")",
            })
        });
        self.pool.query(Purpose::Background, &select, read_queued).await
    }

    async fn finish(&self, queue: Queue, done: &[(Lane, u64)], postponed: &[(Lane, u64)]) -> StoreResult<()> {
        let finish = |rows: Vec<((Lane, u64), bool)>| async move {
            let (mut keys, mut later) = (Vec::new(), Vec::new());
            for ((lane, number), is_done) in rows {
                match is_done {
                    true => keys.push(sql!(lane, ",", number)),
                    false => later.push(sql!("lane=", lane, " AND number=", number)),
                }
            }
            let mut sql = self.pool.dialect().delete_by_key(Lookup::new(queue.table(), "lane,number"), &keys);
            sql.for_any(&sql!("UPDATE ", queue.table(), " SET due_at=NOW(6) + INTERVAL 1 SECOND WHERE "), &later);
            self.pool.transact(Purpose::Background, &sql).await
        };
        let rows = done.iter().copied().zip(repeat(true)).chain(postponed.iter().copied().zip(repeat(false)));
        self.on_each_shard(rows, |((lane, _), _)| *lane, finish).await.map(drop)
    }
}

/// It goes first in a transaction that spans lanes, whose shards commit in the order in which they were reached.
pub fn insert_repairs(Repairs { entries, delay, number }: &Repairs) -> Sql {
    insert(Queue::Repairs, entries, clock::millis(*delay), *number)
}

pub fn insert_roll_ups(entries: &[Entry]) -> Sql {
    insert(Queue::RollUps, entries, 0, None)
}

fn insert(queue: Queue, entries: &[Entry], delay_ms: u64, number: Option<u64>) -> Sql {
    let into = &sql!("INSERT INTO ", queue.table(), " (lane,number,due_at,records)");
    let (due_at, mut sql) = (sql!(",NOW(6) + INTERVAL ", delay_ms * 1_000, " MICROSECOND,"), Sql::default());
    sql.insert(
        into,
        entries,
        |sql, (lane, records)| sql.push(&sql!(*lane, ",", number.unwrap_or_else(next_number), &due_at, &records[..])),
        "",
    );
    sql
}

fn read_queued(mut row: Row) -> StoreResult<Queued> {
    Ok(Queued { lane: row.take()?, number: row.take()?, records: row.take()? })
}
