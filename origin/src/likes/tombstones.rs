//! Removes unlikes that are so old that no retry or repair of the like before them can still arrive.
//!
//! A replay of the Kafka topic can come at any time. For that, MySQL keeps the highest version that was removed.

use std::time::Duration;

use seawall_shared::register::Register;

use super::tables::{Locked, delete_members, is_lane};
use super::{Change, group_by_lane, lanes, outbox};
use crate::stores::mysql::{Purpose, Sql, Transaction, sql};
use crate::stores::{Reported, StoreResult, Stores};
use crate::support::clock;

const PER_ROUND: usize = 500;
const PAUSE: Duration = Duration::from_secs(5);
const DRAIN_PATIENCE: Duration = Duration::from_secs(600);

pub async fn expire_tombstones(stores: Stores, ttl: Duration) {
    loop {
        _ = expire_due(&stores, ttl).await.reported("expiring tombstones");
        tokio::time::sleep(PAUSE.min(ttl)).await;
    }
}

/// The highest version of any tombstone that has been removed. Every change up to it has reached MySQL. It holds
/// for the lanes that the transaction has locked.
pub async fn forgotten_up_to(transaction: &mut Transaction<'_>) -> StoreResult<u64> {
    let mut rows = transaction.query(&sql!("SELECT value FROM settings WHERE name='forgotten'")).await?;
    rows.pop().map_or(Ok(0), |mut row| row.take())
}

async fn expire_due(stores: &Stores, ttl: Duration) -> StoreResult<()> {
    let newest_due = sql! {
        "SELECT version FROM tombstones",
        " WHERE version < FLOOR(UNIX_TIMESTAMP(NOW(6)) * 1000000) - ", clock::millis(ttl) * 1_000,
        " ORDER BY version DESC LIMIT 1",
    };
    if let Some(version) = stores.database.query(Purpose::Background, &newest_due, |mut row| row.take()).await?.pop() {
        // The like that one of them undoes may still be on its way.
        outbox::drained(stores, &stores.redis.keys.lanes().collect::<Vec<_>>(), DRAIN_PATIENCE).await?;
        while expire_some(stores, version).await? == PER_ROUND {}
    }
    Ok(())
}

async fn expire_some(stores: &Stores, up_to_version: u64) -> StoreResult<usize> {
    let Stores { redis, database, .. } = stores;
    let select = sql! {
        "SELECT version,ns,id,visitor,user FROM tombstones WHERE version <= ", up_to_version,
        " ORDER BY version LIMIT ", PER_ROUND,
    };
    let old = database.query(Purpose::Background, &select, |mut row| {
        let register = Register::new(false, row.take()?);
        Ok((row.subject()?, Change { user: row.user()?, register, at_us: 0 }))
    });
    let old = old.await?;
    if old.is_empty() || !redis.topology().is_whole() {
        return Ok(0);
    }
    let (groups, _) = group_by_lane(
        old.iter().map(|(subject, change)| (subject, redis.keys.lane_of_user(&change.user), change.clone())),
    );
    lanes::forget(redis, &groups).await.into_iter().collect::<StoreResult<Vec<_>>>()?;

    let Locked { transaction, lanes } = Locked::lanes(database, Purpose::Background, &groups).await?;
    let mut sql = Sql::default();
    for mut group in groups.iter().cloned() {
        let stored = lanes.get(&(group.subject.clone(), group.lane));
        group.changes.retain(|change| stored.and_then(|lane| lane.rows.get(&change.user)) == Some(&change.register));
        if !group.changes.is_empty() {
            delete_members(&mut sql, &group);
            sql.push(&sql! {
                "UPDATE like_counts SET members=members-", group.changes.len(), " WHERE ",
                &is_lane(&group.subject, group.lane), ";",
            });
        }
    }
    let keys = old.iter().map(|(subject, change)| sql!(change.register.version(), ",", subject, ",", &change.user));
    sql.delete_by_key(("tombstones", "version,ns,id,visitor,user"), &keys.collect::<Vec<_>>()).push(&sql! {
        "INSERT INTO settings VALUES ('forgotten',", up_to_version, ") AS new",
        " ON DUPLICATE KEY UPDATE value=GREATEST(settings.value,new.value);",
    });
    transaction.commit(sql).await?;
    // A load between the two steps would have brought them back.
    lanes::forget(redis, &groups).await;
    Ok(old.len())
}
