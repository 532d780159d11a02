//! Removes unlikes that are so old that no retry, replay or repair of the like before them can still arrive.

use std::time::Duration;

use seawall_shared::register::Register;

use super::tables::{Locked, is_lane, is_member};
use super::{Change, group_by_lane, lanes};
use crate::stores::mysql::{Purpose, Sql, sql};
use crate::stores::{Reported, StoreResult, Stores};
use crate::support::clock;

const PER_ROUND: usize = 500;
const PAUSE: Duration = Duration::from_secs(5);

pub async fn expire_tombstones(stores: Stores, ttl: Duration) {
    loop {
        if expire_some(&stores, ttl).await.reported("expiring tombstones").unwrap_or(0) < PER_ROUND {
            tokio::time::sleep(PAUSE.min(ttl)).await;
        }
    }
}

async fn expire_some(stores: &Stores, ttl: Duration) -> StoreResult<usize> {
    let Stores { redis, database, .. } = stores;
    let select = sql! {
        "SELECT version,ns,id,visitor,user FROM tombstones",
        " WHERE version < FLOOR(UNIX_TIMESTAMP(NOW(6)) * 1000000) - ", clock::millis(ttl) * 1_000,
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
            sql.for_any("DELETE FROM likes WHERE ", &is_member([&group]), "").push(&sql! {
                "UPDATE like_counts SET members=members-", group.changes.len(), " WHERE ",
                &is_lane(&group.subject, group.lane), ";",
            });
        }
    }
    sql.push("DELETE FROM tombstones WHERE (version,ns,id,visitor,user) IN (");
    sql.list(",", &old, |sql, (subject, change)| {
        sql.push(&sql!("(", change.register.version(), ",", subject, ",", &change.user, ")"))
    });
    sql.push(");");
    transaction.commit(sql).await?;
    // A load between the two steps would have brought them back.
    lanes::forget(redis, &groups).await;
    Ok(old.len())
}
