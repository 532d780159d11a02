//! The table `items`.

use async_trait::async_trait;
use bytes::Bytes;
use seawall_shared::ids::{Id, Namespace, Subject};

use super::client::sql;
use super::{Mysql, queues};
use crate::ledger::{ItemTable, Purpose, Repairs};
use crate::support::StoreResult;

#[async_trait]
impl ItemTable for Mysql {
    async fn items(&self, ns: &Namespace, ids: &[Id]) -> StoreResult<Vec<(Id, Bytes)>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let mut sql = sql!("SELECT id,body FROM items WHERE ns=", ns, " AND id IN ");
        sql.tuple(ids);
        self.pool.query(Purpose::Items, &sql, |mut row| Ok((row.id()?, row.take::<Vec<u8>>()?.into()))).await
    }

    async fn write_item(&self, subject: &Subject, body: Option<&[u8]>, repairs: Repairs) -> StoreResult<()> {
        let write = match body {
            Some(body) => sql! {
                "INSERT INTO items (ns,id,body) VALUES (", subject, ",", body, ")",
                &self.pool.dialect().or_update("body=new.body"), ";",
            },
            None => sql!("DELETE FROM items WHERE ns=", &subject.ns, " AND id=", &subject.id, ";"),
        };
        self.pool.transact(Purpose::Likes, queues::insert_repairs(&repairs).push(&write)).await
    }

    async fn count_items(&self, ns: &Namespace) -> StoreResult<u64> {
        self.number(Purpose::Scan, &sql!("SELECT COUNT(*) FROM items WHERE ns=", ns)).await
    }

    async fn item_ids(&self, ns: &Namespace, after: Option<&Id>, limit: usize) -> StoreResult<Vec<Id>> {
        let after = after.map_or("", Id::as_str).as_bytes();
        let page = sql!("SELECT id FROM items WHERE ns=", ns, " AND id>", after, " ORDER BY id LIMIT ", limit);
        self.pool.query(Purpose::Background, &page, |mut row| row.id()).await
    }
}
