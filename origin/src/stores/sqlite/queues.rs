//! The tables of the queues.

use async_trait::async_trait;
use seawall_shared::lanes::Lane;

use super::Sqlite;
use super::client::{Now, Row, Sql, sql};
use crate::ledger::{Entry, Purpose, Queue, QueueTables, Queued, Repairs, next_number};
use crate::support::{StoreResult, clock};

#[async_trait]
impl QueueTables for Sqlite {
    async fn record_repairs(&self, purpose: Purpose, repairs: Repairs) -> StoreResult<()> {
        self.execute(purpose, insert_repairs(&repairs)).await
    }

    async fn enqueue(&self, queue: Queue, entries: &[Entry]) -> StoreResult<()> {
        self.execute(Purpose::Background, entries.iter().map(|entry| insert(queue, entry, 0, None)).collect()).await
    }

    async fn lateness(&self, queue: Queue) -> StoreResult<Vec<(Lane, i64)>> {
        // This skips from lane to lane, where GROUP BY would read the whole queue.
        let select = sql! {
            "WITH RECURSIVE lanes(this) AS (
               SELECT MIN(lane) FROM {}
               UNION ALL SELECT (SELECT MIN(lane) FROM {} WHERE lane>this) FROM lanes WHERE this IS NOT NULL
             )
             SELECT this, (?-(SELECT MIN(due_at) FROM {} WHERE lane=this))/1000 FROM lanes WHERE this IS NOT NULL",
            Now,
        };
        self.query(Purpose::Background, vec![select.with(queue.table())], |row| Ok((row.take()?, row.take()?))).await
    }

    async fn length(&self, queue: Queue) -> StoreResult<u64> {
        self.number(Purpose::Background, sql!("SELECT COUNT(*) FROM {}").with(queue.table())).await
    }

    async fn due(&self, queue: Queue, lanes: &[Lane], rows_each: usize) -> StoreResult<Vec<Queued>> {
        let selects = lanes.iter().map(|&lane| {
            sql!(
                "SELECT lane,number,records FROM {} WHERE lane=? AND due_at<=? ORDER BY due_at LIMIT ?",
                lane,
                Now,
                rows_each
            )
        });
        self.query(Purpose::Background, selects.map(|select| select.with(queue.table())).collect(), read_queued).await
    }

    async fn finish(&self, queue: Queue, done: &[(Lane, u64)], postponed: &[(Lane, u64)]) -> StoreResult<()> {
        let delete = |&(lane, number)| sql!("DELETE FROM {} WHERE lane=? AND number=?", lane, number);
        let postpone =
            |&(lane, number)| sql!("UPDATE {} SET due_at=?+1000000 WHERE lane=? AND number=?", Now, lane, number);
        let statements = done.iter().map(delete).chain(postponed.iter().map(postpone));
        self.execute(Purpose::Background, statements.map(|statement| statement.with(queue.table())).collect()).await
    }
}

pub fn insert_repairs(Repairs { entries, delay, number }: &Repairs) -> Vec<Sql> {
    entries.iter().map(|entry| insert(Queue::Repairs, entry, clock::millis(*delay), *number)).collect()
}

pub fn insert_roll_up(entry: &Entry) -> Sql {
    insert(Queue::RollUps, entry, 0, None)
}

fn insert(queue: Queue, (lane, records): &Entry, delay_ms: u64, number: Option<u64>) -> Sql {
    sql!(
        "INSERT INTO {} VALUES (?,?,?+?*1000,?)",
        *lane,
        number.unwrap_or_else(next_number),
        Now,
        delay_ms,
        &records[..]
    )
    .with(queue.table())
}

fn read_queued(row: &mut Row) -> StoreResult<Queued> {
    Ok(Queued { lane: row.take()?, number: row.take()?, records: row.take()? })
}
