//! The table `items`.

use std::collections::BTreeSet;

use async_trait::async_trait;
use bytes::Bytes;
use seawall_shared::ids::{Id, Namespace, Subject};

use super::client::sql;
use super::{Sqlite, queues};
use crate::ledger::{ItemTable, Purpose, Repairs};
use crate::support::StoreResult;

#[async_trait]
impl ItemTable for Sqlite {
    async fn items(&self, ns: &Namespace, ids: &[Id]) -> StoreResult<Vec<(Id, Bytes)>> {
        let select = |id| sql!("SELECT id,body FROM items WHERE ns=? AND id=?", ns, id);
        let selects = BTreeSet::from_iter(ids).into_iter().map(select).collect();
        self.query(Purpose::Items, selects, |row| Ok((row.id()?, row.take::<Vec<u8>>()?.into()))).await
    }

    async fn write_item(&self, subject: &Subject, body: Option<&[u8]>, repairs: Repairs) -> StoreResult<()> {
        let mut statements = queues::insert_repairs(&repairs);
        statements.push(match body {
            Some(body) => sql!("INSERT INTO items VALUES (?,?,?) ON CONFLICT DO UPDATE SET body=?3", subject, body),
            None => sql!("DELETE FROM items WHERE ns=? AND id=?", subject),
        });
        self.execute(Purpose::Likes, statements).await
    }

    async fn count_items(&self, ns: &Namespace) -> StoreResult<u64> {
        self.number(Purpose::Scan, sql!("SELECT COUNT(*) FROM items WHERE ns=?", ns)).await
    }

    async fn item_ids(&self, ns: &Namespace, after: Option<&Id>, limit: usize) -> StoreResult<Vec<Id>> {
        let page = sql!(
            "SELECT id FROM items WHERE ns=? AND id>? ORDER BY id LIMIT ?",
            ns,
            after.map_or("", Id::as_str),
            limit
        );
        self.query(Purpose::Background, vec![page], |row| row.id()).await
    }
}
