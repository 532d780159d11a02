//! Finding the rows of `likes`, and reading them.

use std::collections::BTreeSet;

use seawall_shared::ids::{Subject, User};
use seawall_shared::lanes::Lane;
use seawall_shared::register::{Register, Value};

use crate::model::{Buckets, Change, SliceChanges, Tally};
use crate::stores::mysql::client::{Dialect, Lookup, Row, Sql, sql};
use crate::support::StoreResult;

/// The columns that [`read_change`] reads.
pub const CHANGE: &str = "visitor,user,version,liked,reaction,amount,liked_at";
/// From this many users of one slice, a list of them is cheaper for MySQL than a key for each.
const LONG_LIST: usize = 8;
/// A statement has up to 32 lists, and Vitess fails one that finds more than 10,000 rows.
const USERS_PER_LIST: usize = 300;
const LIKES: Lookup = Lookup::new("likes", "ns,id,lane,visitor,user");

/// The key `ns,id` of each subject, once and in order.
pub fn subject_keys(subjects: &[&Subject]) -> Vec<Sql> {
    BTreeSet::from_iter(subjects).into_iter().map(|subject| sql!(*subject)).collect()
}

/// `ns=… AND id=… AND lane=…`
pub fn is_slice(subject: &Subject, lane: Lane) -> Sql {
    let mut sql = Sql::default();
    sql.is_subject(subject).push(" AND lane=").push(lane);
    sql
}

/// Rows that come later in key order. Spelled out, because MySQL answers `(ns,id) > (…)` with a scan from the start.
pub fn after_subject(Subject { ns, id }: &Subject) -> Sql {
    sql!("(ns>", ns, " OR ns=", ns, " AND id>", id, ")")
}

/// The same for the rows of `likes`.
pub fn after_row(subject: &Subject, lane: Lane, user: &User) -> Sql {
    let mut sql = sql!("(", &after_subject(subject), " OR ");
    sql.is_subject(subject).push(" AND ").push(&after_member(lane, user)).push(")");
    sql
}

/// The same, within a subject.
pub fn after_member(lane: Lane, user: &User) -> Sql {
    sql!("(lane>", lane, " OR lane=", lane, " AND ", &after_user(user), ")")
}

/// The same, within a slice.
pub fn after_user(user: &User) -> Sql {
    let (visitor, name) = (user.is_visitor(), user.name().as_bytes());
    sql!("(visitor>", visitor, " OR visitor=", visitor, " AND user>", name, ")")
}

/// Conditions that between them match the rows of `likes` for these changes' users.
fn is_member<'a>(groups: impl IntoIterator<Item = &'a SliceChanges>) -> Vec<Sql> {
    let mut conditions = Vec::new();
    for (group, visitor) in groups.into_iter().flat_map(|group| [(group, false), (group, true)]) {
        let users = group.changes.iter().map(|change| &change.user).filter(|user| user.is_visitor() == visitor);
        for users in Vec::from_iter(users).chunks(USERS_PER_LIST) {
            let mut sql = sql!(&is_slice(&group.subject, group.lane), " AND visitor=", visitor, " AND user IN ");
            sql.tuple(users.iter().map(|user| user.name().as_bytes()));
            conditions.push(sql);
        }
    }
    conditions
}

/// Statements that select these columns of the rows of `likes` for these changes' users.
pub fn select_members<'a>(dialect: Dialect, columns: &Sql, groups: impl IntoIterator<Item = &'a SliceChanges>) -> Sql {
    let (long, short): (Vec<_>, Vec<_>) = groups.into_iter().partition(|group| group.changes.len() >= LONG_LIST);
    let mut sql = dialect.select_by_key(columns, LIKES, &Vec::from_iter(short.into_iter().flat_map(member_keys)), "");
    sql.for_any(&sql!("SELECT ", columns, " FROM likes FORCE INDEX (PRIMARY) WHERE "), &is_member(long));
    sql
}

/// Statements that delete the rows of `likes` for these changes' users.
pub fn delete_members(dialect: Dialect, group: &SliceChanges) -> Sql {
    dialect.delete_by_key(LIKES, &Vec::from_iter(member_keys(group)))
}

fn member_keys(SliceChanges { subject, lane, changes }: &SliceChanges) -> impl Iterator<Item = Sql> {
    changes.iter().map(move |change| sql!(subject, ",", *lane, ",", &change.user))
}

pub fn read_change(row: &mut Row) -> StoreResult<Change> {
    let (user, version) = (row.user()?, row.take()?);
    Ok(Change { user, register: Register::new(row.take()?, version).with(read_value(row)?), at_us: row.take()? })
}

/// The columns `reaction,amount`.
pub fn read_value(row: &mut Row) -> StoreResult<Value> {
    Ok(Value::new(row.take::<Option<u8>>()?.unwrap_or(0), row.take::<Option<u8>>()?.unwrap_or(1)))
}

/// The columns `likes,reactions`.
pub fn read_tally(row: &mut Row) -> StoreResult<Tally> {
    Tally::decode(row.take()?, row.take::<Option<Vec<u8>>>()?.as_deref())
}

pub fn read_buckets(row: &mut Row) -> StoreResult<Buckets> {
    Buckets::decode(row.take::<Option<Vec<u8>>>()?.as_deref())
}
