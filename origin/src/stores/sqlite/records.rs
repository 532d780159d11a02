//! Reading the tables whole.

use async_trait::async_trait;

use super::Sqlite;
use super::client::{Row, sql};
use crate::ledger::{Kind, Purpose, Record, RecordKey, RecordTables, fact_records};
use crate::support::StoreResult;

type Read = fn(&mut Row) -> StoreResult<Record>;

#[async_trait]
impl RecordTables for Sqlite {
    async fn records(&self, kind: Kind, after: Option<&RecordKey>, limit: usize) -> StoreResult<Vec<Record>> {
        let (select, read): (_, Read) = match kind {
            Kind::Likes => (
                sql! {
                    "SELECT ns,id,visitor,user,liked,version,reaction,amount,liked_at FROM likes WHERE {}
                     ORDER BY ns,id,lane,visitor,user LIMIT ?"
                },
                |row| Ok(Record::Like(row.subject()?, row.change()?)),
            ),
            Kind::Bases => (
                sql!(
                    "SELECT ns,id,base,base_version FROM subjects WHERE base+base_version>0 AND {} ORDER BY ns,id LIMIT ?"
                ),
                |row| Ok(Record::Base(row.subject()?, row.count()?, row.take()?)),
            ),
            Kind::Facts => return fact_records(self, after, limit).await,
            Kind::Items => (sql!("SELECT ns,id,body FROM items WHERE {} ORDER BY ns,id LIMIT ?"), |row| {
                Ok(Record::Item(row.subject()?, row.take()?))
            }),
        };
        let select = match after {
            Some(RecordKey::Fact(..)) | None => select.with("TRUE"),
            Some(RecordKey::Subject(subject)) => select.with("(ns,id)>(?,?)").bind(subject),
            Some(RecordKey::Member(subject, user)) => select
                .with("(ns,id,lane,visitor,user)>(?,?,?,?,?)")
                .bind(subject)
                .bind(self.lanes.of_user(user))
                .bind(user),
        };
        self.query(Purpose::Scan, vec![select.bind(limit)], read).await
    }
}
