//! Seawall's own `items` table.

use std::time::Duration;

use bytes::Bytes;
use seawall_shared::ids::{Id, Namespace, Subject};

use crate::cache::FilterBuild;
use crate::stores::mysql::{Database, Purpose, Sql, jobs, sql};
use crate::stores::{Reported, StoreResult, Stores};

const CHECK_FILTERS_EVERY: Duration = Duration::from_secs(2);
const IDS_PER_PAGE: usize = 1_000;

pub async fn load(database: &Database, ns: &Namespace, ids: &[Id]) -> StoreResult<Vec<(Id, Bytes)>> {
    let mut sql = sql!("SELECT id,body FROM items WHERE ns=", ns, " AND id IN ");
    sql.tuple(ids);
    database.query(Purpose::Items, &sql, |mut row| Ok((row.id()?, row.take::<Vec<u8>>()?.into()))).await
}

pub fn write(subject: &Subject, body: Option<&[u8]>) -> Sql {
    match body {
        Some(body) => sql! {
            "INSERT INTO items (ns,id,body) VALUES (", subject, ",", body,
            ") AS new ON DUPLICATE KEY UPDATE body=new.body;",
        },
        None => sql!("DELETE FROM items WHERE ns=", &subject.ns, " AND id=", &subject.id, ";"),
    }
}

pub async fn keep_filters(stores: Stores, namespaces: Vec<Namespace>) {
    loop {
        for ns in &namespaces {
            if FilterBuild::new(&stores.redis, ns).is_due().await.unwrap_or(false) {
                let built =
                    jobs::exclusively(&stores.database, &format!("filter:{ns}"), build_filter(&stores, ns)).await;
                _ = built.reported("building a Bloom filter");
            }
        }
        tokio::time::sleep(CHECK_FILTERS_EVERY).await;
    }
}

async fn build_filter(stores: &Stores, ns: &Namespace) -> StoreResult<()> {
    let (database, mut build) = (&stores.database, FilterBuild::new(&stores.redis, ns));
    if !build.is_due().await? {
        return Ok(());
    }
    let count =
        database.query(Purpose::Scan, &sql!("SELECT COUNT(*) FROM items WHERE ns=", ns), |mut row| row.count()).await?;
    build.begin(count.into_iter().sum()).await?;
    let mut after = String::new();
    loop {
        let page = sql! {
            "SELECT id FROM items WHERE ns=", ns, " AND id>", after.as_bytes(), " ORDER BY id LIMIT ", IDS_PER_PAGE,
        };
        let ids = database.query(Purpose::Background, &page, |mut row| row.id()).await?;
        let Some(last) = ids.last() else { return build.finish().await };
        after = last.to_string();
        build.add(&ids).await?;
    }
}
