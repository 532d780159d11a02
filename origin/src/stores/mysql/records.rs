//! Reading the tables whole.

use async_trait::async_trait;
use seawall_shared::ids::Id;

use super::Mysql;
use super::client::{Row, Sql, sql};
use super::likes::keys::{CHANGE, after_member, after_subject, read_change};
use crate::ledger::{Fact, Kind, Purpose, Record, RecordKey, RecordTables};
use crate::support::StoreResult;

#[async_trait]
impl RecordTables for Mysql {
    async fn records(&self, kind: Kind, after: Option<&RecordKey>, limit: usize) -> StoreResult<Vec<Record>> {
        let (columns, table, condition, order) = match kind {
            Kind::Likes => (sql!("ns,id,", CHANGE), "likes", "TRUE", "ns,id,lane,visitor,user"),
            Kind::Bases => (sql!("ns,id,base,base_version"), "subjects", "(base>0 OR base_version>0)", "ns,id"),
            Kind::Aliases => (sql!("ns,id,alias,alias_version"), "subjects", "alias_version>0", "ns,id"),
            Kind::Bans => (sql!("visitor,user,banned,version"), "bans", "TRUE", "lane,visitor,user"),
            Kind::Items => (sql!("ns,id,body"), "items", "TRUE", "ns,id"),
        };
        let select = sql! {
            "SELECT ", &columns, " FROM ", table, " FORCE INDEX (PRIMARY) WHERE ", condition,
            " AND ", &after.map_or(sql!("TRUE"), |key| self.after(key)), " ORDER BY ", order, " LIMIT ", limit,
        };
        self.pool.query(Purpose::Scan, &self.pool.dialect().unlimited(&select), |row| read(kind, row)).await
    }
}

impl Mysql {
    fn after(&self, key: &RecordKey) -> Sql {
        match key {
            RecordKey::Subject(subject) => after_subject(subject),
            RecordKey::User(user) => after_member(self.lanes.of_user(user), user),
            RecordKey::Member(subject, user) => {
                let mut sql = sql!("(", &after_subject(subject), " OR ");
                sql.is_subject(subject).push(" AND ").push(&after_member(self.lanes.of_user(user), user)).push(")");
                sql
            }
        }
    }
}

fn read(kind: Kind, mut row: Row) -> StoreResult<Record> {
    Ok(match kind {
        Kind::Likes => Record::Like(row.subject()?, read_change(&mut row)?),
        Kind::Bases => Record::Fact(Fact::Base(row.subject()?, row.count()?), row.take()?),
        Kind::Aliases => Record::Fact(Fact::Alias(row.subject()?, Id::parse(&row.take::<String>()?).ok()), row.take()?),
        Kind::Bans => Record::Fact(Fact::Ban(row.user()?, row.take()?), row.take()?),
        Kind::Items => Record::Item(row.subject()?, row.take()?),
    })
}
