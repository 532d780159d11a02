//! The one way in which likes are written to MySQL: by the relay, the consumer, the direct path, imports and repair.

use std::collections::BTreeMap;

use foldhash::HashMap;
use seawall_shared::ids::{Subject, User};
use seawall_shared::register::Register;

use super::{read_change, select_members};
use crate::likes::{Change, LaneChanges, SubjectLane, tombstones};
use crate::repairs;
use crate::stores::mysql::{Database, Purpose, Sql, Transaction, sql};
use crate::stores::{StoreError, StoreResult};

const DEADLOCK_RETRIES: usize = 3;

pub struct Merging<'a> {
    pub purpose: Purpose,
    /// Whether Redis may lack these changes.
    pub repair: bool,
    /// Whether a caller still waits for this change, given by the index of its group and its own, so that it
    /// must win over a stored version from a clock that is ahead.
    pub restamp: &'a (dyn Fn(usize, usize) -> bool + Sync),
}

impl Merging<'static> {
    /// For changes that were acknowledged earlier, whose versions stand.
    pub fn in_background(repair: bool) -> Self {
        Self { purpose: Purpose::Background, repair, restamp: &|_, _| false }
    }
}

/// What became of one group.
pub struct Merged {
    pub likes: u64,
    /// By how much this merge changed `likes`.
    pub gained: i64,
    /// For each change, whether its user liked the subject just before it.
    pub liked_before: Vec<bool>,
    /// The changes with the versions that they ended with.
    pub applied: LaneChanges,
}

/// Merges rows and adjusts the counts by the real transitions, in one transaction. No two groups may have the same
/// subject and lane, and none may be empty.
pub async fn merge(database: &Database, groups: &[LaneChanges], how: Merging<'_>) -> StoreResult<Vec<Merged>> {
    merge_with_retries(database, groups, &how, false).await
}

/// For changes that may have been merged before, however long ago. Returns those that still stand.
#[cfg(feature = "kafka")]
pub async fn merge_replayed(database: &Database, groups: &[LaneChanges]) -> StoreResult<Vec<LaneChanges>> {
    let merged = merge_with_retries(database, groups, &Merging::in_background(false), true).await?;
    Ok(merged.into_iter().map(|merged| merged.applied).filter(|group| !group.changes.is_empty()).collect())
}

async fn merge_with_retries(
    database: &Database,
    groups: &[LaneChanges],
    how: &Merging<'_>,
    is_replay: bool,
) -> StoreResult<Vec<Merged>> {
    for _ in 0..DEADLOCK_RETRIES {
        match merge_once(database, groups, how, is_replay).await {
            Err(StoreError::Deadlock) => {}
            result => return result,
        }
    }
    Err(StoreError::Deadlock)
}

async fn merge_once(
    database: &Database,
    groups: &[LaneChanges],
    how: &Merging<'_>,
    is_replay: bool,
) -> StoreResult<Vec<Merged>> {
    if groups.is_empty() {
        return Ok(Vec::new());
    }
    let Locked { mut transaction, mut lanes } = Locked::lanes(database, how.purpose, groups).await?;
    let forgotten = if is_replay { Some(tombstones::forgotten_up_to(&mut transaction).await?) } else { None };
    let (mut writes, mut merged) = (Writes::default(), Vec::with_capacity(groups.len()));
    for (group_index, group) in groups.iter().enumerate() {
        let LockedLane { likes, mut rows } = lanes.remove(&(group.subject.clone(), group.lane)).unwrap_or_default();
        let (mut applied, mut liked_before) = (group.clone(), Vec::with_capacity(group.changes.len()));
        if let Some(forgotten) = forgotten {
            // With no row, so old a change was merged before, and the unlike that undid it has expired since.
            applied.changes.retain(|Change { user, register, .. }| {
                rows.get(user).map_or(register.version() > forgotten, |stored| register >= stored)
            });
        }
        let (mut winners, mut gained, rows_before) = (Vec::new(), 0, rows.len());
        for (index, change) in applied.changes.iter_mut().enumerate() {
            let stored = rows.get(&change.user).copied();
            let was_liked = stored.is_some_and(Register::liked);
            if let Some(higher) = stored.and_then(|stored| change.register.restamped_over(stored))
                && (how.restamp)(group_index, index)
            {
                change.register = higher;
            }
            if Some(change.register) > stored {
                rows.insert(change.user.clone(), change.register);
                gained += i64::from(change.register.liked()) - i64::from(was_liked);
                winners.push(&*change);
            }
            liked_before.push(was_liked);
        }
        writes.add(group, winners, gained, rows.len() - rows_before);
        merged.push(Merged { likes: (likes + gained).max(0) as u64, gained, liked_before, applied });
    }
    let mut sql = Sql::default();
    if how.repair {
        repairs::record_likes(&mut sql, merged.iter().map(|merged| &merged.applied));
    }
    transaction.commit(writes.finish(sql)).await?;
    Ok(merged)
}

/// A transaction that holds the count rows of some lanes, and with them the right to change those lanes' likes.
pub struct Locked<'a> {
    pub transaction: Transaction<'a>,
    pub lanes: HashMap<SubjectLane, LockedLane>,
}

#[derive(Default)]
pub struct LockedLane {
    pub likes: i64,
    /// The stored registers of the users that were asked for.
    pub rows: HashMap<User, Register>,
}

impl<'a> Locked<'a> {
    pub async fn lanes(database: &'a Database, purpose: Purpose, groups: &[LaneChanges]) -> StoreResult<Self> {
        // Everyone locks in the same order, so nobody deadlocks.
        let mut keys: Vec<_> = groups.iter().map(|group| (&group.subject, group.lane)).collect();
        keys.sort_unstable();
        let keys: Vec<_> = keys.into_iter().map(|(subject, lane)| sql!(subject, ",", lane)).collect();
        let mut sql = sql!("INSERT INTO like_counts (ns,id,lane) VALUES (");
        sql.list("),(", &keys, |sql, key| sql.push(key)).push(") ON DUPLICATE KEY UPDATE lane=lane;");
        sql.select_by_key("ns,id,lane,likes", ("like_counts", "ns,id,lane"), &keys, "");
        select_members(&mut sql, "ns,id,lane,NULL,visitor,user,version,liked,liked_at", groups);
        let (transaction, rows) = database.begin(purpose, &sql).await?;

        let mut lanes = HashMap::<SubjectLane, LockedLane>::default();
        for mut row in rows {
            let lane = lanes.entry((row.subject()?, row.take()?)).or_default();
            match row.take()? {
                Some(likes) => lane.likes = likes,
                None => _ = read_change(&mut row).map(|change| lane.rows.insert(change.user, change.register))?,
            }
        }
        Ok(Self { transaction, lanes })
    }
}

/// The rows that a merge writes, as lists of values.
#[derive(Default)]
struct Writes<'a> {
    likes: Values,
    tombstones: Values,
    counts: Values,
    gained: BTreeMap<&'a Subject, i64>,
}

#[derive(Default)]
struct Values(Option<Sql>);

impl Values {
    fn row(&mut self) -> &mut Sql {
        match &mut self.0 {
            Some(sql) => sql.push("),("),
            none => none.insert(sql!("(")),
        }
    }

    fn insert(self, sql: &mut Sql, before: &'static str, after: &'static str) {
        if let Some(values) = self.0 {
            sql.push(before).push(&values).push(")").push(after);
        }
    }
}

impl<'a> Writes<'a> {
    fn add(&mut self, group: &'a LaneChanges, mut winners: Vec<&Change>, gained: i64, new_members: usize) {
        if winners.is_empty() {
            return;
        }
        // In key order, and stable: one user's changes must stay in theirs.
        winners.sort_by_key(|change| (change.user.is_visitor(), &change.user));
        let lane = sql!(&group.subject, ",", group.lane, ",");
        for Change { user, register, at_us } in winners {
            let row = self.likes.row().push(&lane).push(user).push(",").push(register.version());
            row.push(",").push(register.liked()).push(",").push(*at_us);
            if !register.liked() {
                self.tombstones.row().push(register.version()).push(",").push(&group.subject).push(",").push(user);
            }
        }
        self.counts.row().push(&lane).push(gained).push(",").push(new_members);
        *self.gained.entry(&group.subject).or_default() += gained;
    }

    fn finish(self, mut sql: Sql) -> Sql {
        // Liking again what is liked keeps the time of the first like.
        self.likes.insert(
            &mut sql,
            "INSERT INTO likes (ns,id,lane,visitor,user,version,liked,liked_at) VALUES ",
            " AS new ON DUPLICATE KEY UPDATE liked_at=IF(likes.liked AND new.liked, likes.liked_at, new.liked_at), \
             version=new.version, liked=new.liked;",
        );
        self.tombstones.insert(&mut sql, "INSERT IGNORE INTO tombstones (version,ns,id,visitor,user) VALUES ", ";");
        self.counts.insert(
            &mut sql,
            "INSERT INTO like_counts (ns,id,lane,likes,members) VALUES ",
            " AS new ON DUPLICATE KEY UPDATE likes=like_counts.likes+new.likes, members=like_counts.members+new.members;",
        );
        // Last, because every lane of a viral post wants this one row.
        let mut subjects = Values::default();
        for (subject, gained) in self.gained {
            subjects.row().push(subject).push(",").push(gained);
        }
        subjects.insert(
            &mut sql,
            "INSERT INTO subjects (ns,id,likes) VALUES ",
            " AS new ON DUPLICATE KEY UPDATE likes=subjects.likes+new.likes, changed_at=NOW(6);",
        );
        sql
    }
}
