//! Reading the tables whole.

use async_trait::async_trait;

use super::Mysql;
use super::client::{Row, sql};
use super::likes::keys::{CHANGE, after_row, after_subject, read_change};
use crate::ledger::{Kind, Purpose, Record, RecordKey, RecordTables, fact_records};
use crate::support::StoreResult;

type Read = fn(Row) -> StoreResult<Record>;

#[async_trait]
impl RecordTables for Mysql {
    async fn records(&self, kind: Kind, after: Option<&RecordKey>, limit: usize) -> StoreResult<Vec<Record>> {
        let (columns, table, condition, order, read): (_, _, _, _, Read) = match kind {
            Kind::Facts => return fact_records(self, after, limit).await,
            Kind::Likes => (CHANGE, "likes", "TRUE", "ns,id,lane,visitor,user", |mut row| {
                Ok(Record::Like(row.subject()?, read_change(&mut row)?))
            }),
            Kind::Bases => ("base,base_version", "subjects", "(base>0 OR base_version>0)", "ns,id", |mut row| {
                Ok(Record::Base(row.subject()?, row.count()?, row.take()?))
            }),
            Kind::Items => ("body", "items", "TRUE", "ns,id", |mut row| Ok(Record::Item(row.subject()?, row.take()?))),
        };
        let later = match after {
            Some(RecordKey::Subject(subject)) => after_subject(subject),
            Some(RecordKey::Member(subject, user)) => after_row(subject, self.lanes.of_user(user), user),
            Some(RecordKey::Fact(..)) | None => sql!("TRUE"),
        };
        let select = sql! {
            "SELECT ns,id,", columns, " FROM ", table, " FORCE INDEX (PRIMARY) WHERE ", condition,
            " AND ", &later, " ORDER BY ", order, " LIMIT ", limit,
        };
        self.pool.query(Purpose::Scan, &self.pool.dialect().unlimited(&select), read).await
    }
}
