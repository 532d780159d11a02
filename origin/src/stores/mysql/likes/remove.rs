//! The transaction that removes rows of `likes`.

use super::keys::{delete_members, is_slice};
use super::merge::Locked;
use crate::ledger::{Purpose, Removed, Repairs};
use crate::model::SliceChanges;
use crate::stores::mysql::client::{Lookup, Pool, sql};
use crate::stores::mysql::{log, queues};
use crate::support::StoreResult;

pub async fn remove(pool: &Pool, groups: Vec<SliceChanges>, repair: bool, log: bool) -> StoreResult<()> {
    let Locked { transaction, mut slices } = Locked::slices(pool, Purpose::Background, &groups).await?;
    let removed =
        Vec::from_iter(groups.iter().map(|group| slices.remove(&group.slice()).unwrap_or_default().remove(group)));
    let mut sql = queues::insert_repairs(&Repairs::of_removals(groups.iter().filter(|_| repair)));
    for removed @ Removed { rows, tally, buckets } in removed.iter().filter(|removed| !removed.rows.changes.is_empty())
    {
        sql.push(&delete_members(pool.dialect(), rows)).push(&sql! {
            "UPDATE lane_counts SET members=members-", rows.changes.len(), ", likes=", tally.likes,
            ", reactions=", tally.encoded_reactions().as_deref(), ", buckets=", buckets.encoded().as_deref(),
            ", revision=revision+", removed.has_likes(), " WHERE ", &is_slice(&rows.subject, rows.lane), ";",
        });
    }
    let listed = groups.iter().flat_map(|group| {
        let unlikes = group.changes.iter().filter(|change| !change.register.liked());
        unlikes.map(|change| sql!(change.register.version(), ",", &group.subject, ",", &change.user, ",", group.lane))
    });
    let tombstones = Lookup::new("tombstones", "version,ns,id,visitor,user,lane");
    sql.push(&pool.dialect().delete_by_key(tombstones, &Vec::from_iter(listed)));
    sql.push(&queues::insert_roll_ups(&Removed::roll_ups(&removed)));
    if log {
        sql.push(&log::append(pool.dialect(), &Removed::log_rows(&removed)));
    }
    transaction.commit(sql).await
}
