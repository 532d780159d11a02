//! The tables of the queues, `changes` and `change_heads`.

use async_trait::async_trait;
use seawall_shared::lanes::Lane;

use super::Mysql;
use super::client::{Row, Sql, sql};
use crate::ledger::{Entry, Purpose, Queue, QueueTables, Queued, Repairs, next_number};
use crate::support::{StoreResult, clock};

#[async_trait]
impl QueueTables for Mysql {
    async fn record_repairs(&self, purpose: Purpose, repairs: Repairs) -> StoreResult<()> {
        self.pool.execute(purpose, &insert_repairs(&repairs)).await
    }

    async fn enqueue(&self, queue: Queue, entries: &[Entry]) -> StoreResult<()> {
        self.pool.transact(Purpose::Background, &insert(queue, entries, 0)).await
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
        let mut sql = Sql::default();
        let keys: Vec<_> = done.iter().map(|(lane, number)| sql!(*lane, ",", *number)).collect();
        sql.delete_by_key((queue.table(), "lane,number"), &keys);
        let rows: Vec<_> =
            postponed.iter().map(|(lane, number)| sql!("lane=", *lane, " AND number=", *number)).collect();
        sql.for_any(&sql!("UPDATE ", queue.table(), " SET due_at=NOW(6) + INTERVAL 1 SECOND WHERE "), &rows);
        self.pool.transact(Purpose::Background, &sql).await
    }

    async fn log(&self, lane: Lane, after: u64, limit: usize) -> StoreResult<Vec<Queued>> {
        let select = sql! {
            "SELECT lane,number,records FROM changes WHERE lane=", lane, " AND number>", after,
            " ORDER BY number LIMIT ", limit,
        };
        self.pool.query(Purpose::Background, &select, read_queued).await
    }
}

/// It goes first in a transaction that spans lanes, whose shards commit in the order in which they were reached.
pub fn insert_repairs(Repairs { entries, delay }: &Repairs) -> Sql {
    insert(Queue::Repairs, entries, clock::millis(*delay))
}

pub fn insert_roll_ups(entries: &[Entry]) -> Sql {
    insert(Queue::RollUps, entries, 0)
}

/// A lane's head stays locked until the commit, so its rows commit in the order of their numbers. This goes last in a
/// transaction, which keeps that short.
pub fn append_to_logs(entries: &[Entry]) -> Sql {
    entries.iter().fold(Sql::default(), |mut sql, (lane, records)| {
        sql.push(&sql! {
            "INSERT INTO change_heads VALUES (", *lane, ",1) ON DUPLICATE KEY UPDATE number=number+1;",
            "INSERT INTO changes SELECT lane,number,NOW(6),", &records[..],
            " FROM change_heads WHERE lane=", *lane, ";",
        });
        sql
    })
}

fn insert(queue: Queue, entries: &[Entry], delay_ms: u64) -> Sql {
    let into = &sql!("INSERT INTO ", queue.table(), " (lane,number,due_at,records)");
    let (due_at, mut sql) = (sql!(",NOW(6) + INTERVAL ", delay_ms * 1_000, " MICROSECOND,"), Sql::default());
    sql.insert(
        into,
        entries,
        |sql, (lane, records)| sql.push(&sql!(*lane, ",", next_number(), &due_at, &records[..])),
        "",
    );
    sql
}

fn read_queued(mut row: Row) -> StoreResult<Queued> {
    Ok(Queued { lane: row.take()?, number: row.take()?, records: row.take()? })
}
