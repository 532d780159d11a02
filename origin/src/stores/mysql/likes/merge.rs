//! The transaction that writes likes. It takes two round trips: lock and read, then write and commit.

use seawall_shared::register::Value;

use super::keys::{CHANGE, read_change, read_tally, select_members};
use crate::ledger::{Merged, Merging, Purpose, StoredSlice};
use crate::model::{Slice, SliceChanges};
use crate::stores::mysql::client::{Pool, Sql, Transaction, sql};
use crate::stores::mysql::queues;
use crate::support::hash::HashMap;
use crate::support::{StoreError, StoreResult};

const DEADLOCK_RETRIES: usize = 3;

pub async fn merge(pool: &Pool, groups: &[SliceChanges], how: &Merging) -> StoreResult<Vec<Merged>> {
    if groups.is_empty() {
        return Ok(Vec::new());
    }
    for _ in 0..DEADLOCK_RETRIES {
        match merge_once(pool, groups, how).await {
            Err(StoreError::Deadlock) => {}
            result => return result,
        }
    }
    Err(StoreError::Deadlock)
}

async fn merge_once(pool: &Pool, groups: &[SliceChanges], how: &Merging) -> StoreResult<Vec<Merged>> {
    let Locked { mut transaction, slices } = Locked::slices(pool, how.purpose, groups).await?;
    let mut forgotten = 0;
    // This is raised before tombstones go, so it covers all that have gone from the slices that are locked.
    if how.is_replay
        && let Some(mut row) =
            transaction.query(&sql!("SELECT value FROM settings WHERE name='forgotten'")).await?.pop()
    {
        forgotten = row.take()?;
    }
    let merged = how.decide(groups, slices, forgotten);
    let mut sql = queues::insert_repairs(&how.repairs(&merged));
    write_rows(&mut sql, &merged);
    sql.push(&queues::insert_roll_ups(&how.roll_ups(&merged))).push(&queues::append_to_logs(&how.log_entries(&merged)));
    transaction.commit(sql).await?;
    Ok(merged)
}

fn write_rows(sql: &mut Sql, merged: &[Merged]) {
    let changed = merged.iter().filter(|merged| merged.has_winners());
    let changed: Vec<_> =
        changed.map(|merged| (sql!(&merged.applied.subject, ",", merged.applied.lane, ","), merged)).collect();
    let mut winners = Vec::new();
    for (slice, merged) in &changed {
        let first = winners.len();
        winners.extend(merged.winners().map(|(change, _)| (slice, change)));
        // In key order, and stable: one user's changes must stay in theirs.
        winners[first..].sort_by_key(|(_, change)| (change.user.is_visitor(), &change.user));
    }
    sql.insert(
        "INSERT INTO likes (ns,id,lane,visitor,user,version,liked,liked_at,reaction,amount)",
        &winners,
        |sql, (slice, change)| {
            sql.push(*slice).push(&change.user).push(",").push(change.register.version());
            sql.push(",").push(change.register.liked()).push(",").push(change.at_us);
            match change.register.value() {
                Value::PLAIN => sql.push(",NULL,NULL"),
                value => sql.push(",").push(value.reaction()).push(",").push(value.amount()),
            }
        },
        // Liking again what is liked keeps the time of the first like.
        " AS new ON DUPLICATE KEY UPDATE liked_at=IF(likes.liked AND new.liked, likes.liked_at, new.liked_at), \
         version=new.version, liked=new.liked, reaction=new.reaction, amount=new.amount",
    );
    sql.insert(
        "INSERT IGNORE INTO tombstones (ns,id,lane,visitor,user,version)",
        winners.iter().filter(|(_, change)| !change.register.liked()),
        |sql, (slice, change)| sql.push(*slice).push(&change.user).push(",").push(change.register.version()),
        "",
    );
    sql.insert(
        "INSERT INTO lane_counts (ns,id,lane,likes,reactions,members)",
        &changed,
        |sql, (slice, merged)| {
            sql.push(slice).push(merged.tally.likes).push(",").push(merged.tally.encoded_reactions().as_deref());
            sql.push(",").push(merged.new_members())
        },
        " AS new ON DUPLICATE KEY UPDATE likes=new.likes, reactions=new.reactions, \
         members=lane_counts.members+new.members, revision=lane_counts.revision+1",
    );
}

/// A transaction that holds the tallies of some slices, and with them the right to change those slices' likes.
pub struct Locked<'a> {
    pub transaction: Transaction<'a>,
    pub slices: HashMap<Slice, StoredSlice>,
}

impl<'a> Locked<'a> {
    pub async fn slices(pool: &'a Pool, purpose: Purpose, groups: &[SliceChanges]) -> StoreResult<Self> {
        // Everyone locks in the same order, so nobody deadlocks.
        let mut keys: Vec<_> = groups.iter().map(|group| (&group.subject, group.lane)).collect();
        keys.sort_unstable();
        let keys: Vec<_> = keys.into_iter().map(|(subject, lane)| sql!(subject, ",", lane)).collect();
        let (mut sql, lock) = (Sql::default(), " ON DUPLICATE KEY UPDATE revision=revision");
        sql.insert("INSERT INTO lane_counts (ns,id,lane)", &keys, |sql, key| sql.push(key), lock);
        sql.select_by_key("ns,id,lane,TRUE,likes,reactions", ("lane_counts", "ns,id,lane"), &keys, "");
        select_members(&mut sql, &sql!("ns,id,lane,FALSE,", CHANGE), groups);
        let (transaction, rows) = pool.begin(purpose, &sql).await?;

        let mut slices = HashMap::<Slice, StoredSlice>::default();
        for mut row in rows {
            let slice = slices.entry((row.subject()?, row.take()?)).or_default();
            let is_tally = row.take()?;
            match is_tally {
                true => slice.tally = read_tally(&mut row)?,
                false => {
                    _ = read_change(&mut row).map(|change| slice.registers.insert(change.user, change.register))?
                }
            }
        }
        Ok(Self { transaction, slices })
    }
}
