//! The transaction that writes likes: lock and read, then write and commit.
//!
//! A row that is missing cannot be locked, so a new slice's tally is first inserted empty. Where no rival is expected, it
//! is inserted once, with its values. So is the like of a user who is likely to be new. If there is a row after all, that
//! fails, and the merge is repeated the first way.

use seawall_shared::register::Value;

use super::keys::{CHANGE, read_buckets, read_change, read_tally, select_members};
use crate::ledger::{Merged, Merging, Purpose, StoredSlice};
use crate::model::{Change, Slice, SliceChanges};
use crate::stores::mysql::client::{Dialect, Lookup, Pool, Row, Sql, Transaction, sql};
use crate::stores::mysql::{log, queues};
use crate::support::hash::HashMap;
use crate::support::{StoreError, StoreResult};

const ATTEMPTS: usize = 4;
const TALLIES: Lookup = Lookup::new("lane_counts", "ns,id,lane");
const TALLY: &str = "ns,id,lane,TRUE,likes,reactions,buckets";

pub async fn merge(pool: &Pool, groups: &[SliceChanges], how: &Merging) -> StoreResult<Vec<Merged>> {
    if groups.is_empty() {
        return Ok(Vec::new());
    }
    for attempt in 0..ATTEMPTS {
        let locked = match how.expects_rivals || attempt > 0 {
            true => Locked::slices(pool, how.purpose, groups).await,
            false => Locked::existing_slices(pool, how, groups).await,
        };
        match async { merge_into(locked?, pool.dialect(), groups, how).await }.await {
            Err(StoreError::Conflict) => {}
            result => return result,
        }
    }
    Err(StoreError::Conflict)
}

async fn merge_into(
    locked: Locked<'_>,
    dialect: Dialect,
    groups: &[SliceChanges],
    how: &Merging,
) -> StoreResult<Vec<Merged>> {
    let Locked { mut transaction, slices } = locked;
    let is_new: Vec<_> = groups.iter().map(|group| !slices.contains_key(&group.slice())).collect();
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
    for are_new in [true, false] {
        let changed = merged.iter().zip(&is_new).filter(|(merged, is_new)| **is_new == are_new && merged.has_winners());
        write_tallies(&mut sql, dialect, changed.map(|(merged, _)| merged), are_new);
    }
    write_registers(&mut sql, dialect, &merged);
    sql.push(&queues::insert_roll_ups(&how.roll_ups(&merged))).push(&log::append(dialect, &how.log_rows(&merged)));
    transaction.commit(sql).await?;
    Ok(merged)
}

/// Those of new slices replace nothing, and fail if they meet any.
fn write_tallies<'a>(sql: &mut Sql, dialect: Dialect, changed: impl Iterator<Item = &'a Merged>, are_new: bool) {
    let update = "likes=new.likes, reactions=new.reactions, buckets=new.buckets, \
        members=lane_counts.members+new.members, revision=lane_counts.revision+1";
    sql.insert_in_parts(
        "INSERT INTO lane_counts (ns,id,lane,likes,reactions,buckets,members,revision)",
        &Vec::from_iter(changed),
        |sql, merged| {
            sql.push(&merged.applied.subject).push(",").push(merged.applied.lane).push(",");
            sql.push(merged.tally.likes).push(",").push(merged.tally.encoded_reactions().as_deref());
            sql.push(",").push(merged.buckets.encoded().as_deref()).push(",").push(merged.new_members()).push(",1")
        },
        &if are_new { Sql::default() } else { dialect.or_update(update) },
    );
}

/// One that met no row fails if there is one after all.
fn write_registers(sql: &mut Sql, dialect: Dialect, merged: &[Merged]) {
    let slices = Vec::from_iter(merged.iter().map(|it| sql!(&it.applied.subject, ",", it.applied.lane, ",")));
    // Most rows are new and plain. With fewer columns and nothing to update, MySQL takes a tenth less time for them.
    let (mut simple, mut valued, mut replacing) = (Vec::new(), Vec::new(), Vec::new());
    for (slice, merged) in slices.iter().zip(merged) {
        let mut winners = Vec::from_iter(merged.winners());
        // In key order, and stable: one user's changes must stay in theirs.
        winners.sort_by_key(|(change, _)| (change.user.is_visitor(), &change.user));
        for (change, previous) in winners {
            match (previous, change.register.value()) {
                (None, Value::PLAIN) => simple.push((slice, change)),
                (None, _) => valued.push((slice, change)),
                (Some(_), _) => replacing.push((slice, change)),
            }
        }
    }
    sql.insert_in_parts(
        "INSERT INTO likes (ns,id,lane,visitor,user,version,liked,liked_at)",
        &simple,
        |sql, (slice, change)| push_stamp(sql, slice, change),
        "",
    );
    // Liking again what is liked keeps the time of the first like.
    let update = "liked_at=IF(likes.liked AND new.liked, likes.liked_at, new.liked_at), \
        version=new.version, liked=new.liked, reaction=new.reaction, amount=new.amount";
    for (rows, after) in [(&valued, Sql::default()), (&replacing, dialect.or_update(update))] {
        sql.insert_in_parts(
            "INSERT INTO likes (ns,id,lane,visitor,user,version,liked,liked_at,reaction,amount)",
            rows,
            |sql, (slice, change)| match change.register.value() {
                Value::PLAIN => push_stamp(sql, slice, change).push(",NULL,NULL"),
                value => push_stamp(sql, slice, change).push(",").push(value.reaction()).push(",").push(value.amount()),
            },
            &after,
        );
    }
    sql.insert(
        "INSERT IGNORE INTO tombstones (ns,id,lane,visitor,user,version)",
        simple.iter().chain(&replacing).filter(|(_, change)| !change.register.liked()),
        |sql, (slice, change)| sql.push(*slice).push(&change.user).push(",").push(change.register.version()),
        "",
    );
}

/// The columns from `ns` to `liked_at`.
fn push_stamp<'a>(sql: &'a mut Sql, slice: &Sql, change: &Change) -> &'a mut Sql {
    sql.push(slice).push(&change.user).push(",").push(change.register.version());
    sql.push(",").push(change.register.liked()).push(",").push(change.at_us)
}

/// A transaction that holds the tallies of some slices, and with them the right to change those slices' likes.
pub struct Locked<'a> {
    pub transaction: Transaction<'a>,
    pub slices: HashMap<Slice, StoredSlice>,
}

impl<'a> Locked<'a> {
    pub async fn slices(pool: &'a Pool, purpose: Purpose, groups: &[SliceChanges]) -> StoreResult<Self> {
        let (keys, mut sql, lock) = (keys_of(groups), Sql::default(), " ON DUPLICATE KEY UPDATE revision=revision");
        sql.insert("INSERT INTO lane_counts (ns,id,lane)", &keys, |sql, key| sql.push(key), lock);
        sql.push(&pool.dialect().select_by_key(TALLY, TALLIES, &keys, ""));
        sql.push(&select_members(pool.dialect(), &sql!("ns,id,lane,FALSE,", CHANGE), groups));
        let (transaction, rows) = pool.begin(purpose, &sql).await?;
        Self { transaction, slices: HashMap::default() }.with(rows)
    }

    /// Leaves out those that have no tally, and so no likes, and does not look for slices or users that are likely to be new.
    async fn existing_slices(pool: &'a Pool, how: &Merging, groups: &[SliceChanges]) -> StoreResult<Self> {
        let hints = how.hints.as_deref();
        let keys =
            keys_of(groups.iter().filter(|group| hints.is_none_or(|it| !it.new_slices.contains(&group.slice()))));
        let tallies = pool.dialect().select_by_key(TALLY, TALLIES, &keys, " FOR UPDATE");
        let (transaction, rows) = pool.begin(how.purpose, &tallies).await?;
        let mut locked = Self { transaction, slices: HashMap::default() }.with(rows)?;
        let existing = groups.iter().filter(|group| locked.slices.contains_key(&group.slice()));
        let may_meet_row = |change: &&Change| hints.is_none_or(|it| it.known_users.contains(&change.user));
        let sought =
            Vec::from_iter(existing.map(|it| it.with(it.changes.iter().filter(may_meet_row).cloned().collect())));
        let members = select_members(pool.dialect(), &sql!("ns,id,lane,FALSE,", CHANGE), &sought);
        let rows = locked.transaction.query(&members).await?;
        locked.with(rows)
    }

    fn with(mut self, rows: Vec<Row>) -> StoreResult<Self> {
        for mut row in rows {
            let slice = self.slices.entry((row.subject()?, row.take()?)).or_default();
            let is_tally = row.take()?;
            match is_tally {
                true => (slice.tally, slice.buckets) = (read_tally(&mut row)?, read_buckets(&mut row)?),
                false => {
                    let Change { user, register, at_us } = read_change(&mut row)?;
                    slice.registers.insert(user, (register, at_us));
                }
            }
        }
        Ok(self)
    }
}

/// In the order in which everyone locks them, so that nobody deadlocks.
fn keys_of<'a>(groups: impl IntoIterator<Item = &'a SliceChanges>) -> Vec<Sql> {
    let mut keys: Vec<_> = groups.into_iter().map(|group| (&group.subject, group.lane)).collect();
    keys.sort_unstable();
    keys.into_iter().map(|(subject, lane)| sql!(subject, ",", lane)).collect()
}
